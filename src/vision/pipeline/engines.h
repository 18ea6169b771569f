// Getting the engines for some configs. The `tare` program finds or builds them in a process of
// its own (build/), so that the builder and NVRTC leave no mark on this one's memory.
#pragma once

#include "base/json.h"
#include "vision/config/infer_config.h"

namespace tare::vision {

// Follows the program's name, and comes before the request as JSON.
constexpr const char* kRequestFlag = "--find-engines";

// The process in which models are to run.
struct Host {
  std::string program;  // the path of `tare`
  Resources resources = {};
  int64_t reserve = 0;        // host memory that others in the process take from the budget
  bool exclusive = false;     // as LoadOptions has it
  int64_t reserve_doubt = 0;  // how much more the reserve may come to in another run
};

struct EngineRequest {
  std::vector<InferConfig> configs;
  Host host;
  bool afresh = false;  // pass over what is in the cache

  Json json() const;
  static EngineRequest of(const Json& json);  // reads the configs again
};

struct EngineReply {
  std::vector<std::string> engines;  // a path for each config
  std::vector<std::string> warnings;
  std::string kernel;  // the GPU's scaler, if there can be one
};

// What the program writes to standard output.
std::string answer_of(const Result<EngineReply>& reply);

EngineReply request_engines(const EngineRequest& request);

// Whether the config's own model-engine-file is used, for lack of a model to build from.
bool is_prebuilt(const InferConfig& config);

}  // namespace tare::vision
