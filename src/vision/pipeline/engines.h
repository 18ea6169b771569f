// Getting the engines for some configs. The `tare` program finds or builds them in a process of
// its own (build/), so that the builder and NVRTC leave no mark on this one's memory.
#pragma once

#include "base/json.h"
#include "vision/config/infer_config.h"

namespace tare::vision {

// Follows the program's name, and comes before the request as JSON.
constexpr const char* kRequestFlag = "--find-engines";

struct EngineRequest {
  std::vector<InferConfig> configs;
  PipelineOptions host;  // the process in which they are to run
  bool afresh = false;   // pass over what is in the cache

  Json json() const;
  static EngineRequest of(const Json& json);  // reads the configs again
};

// scale.cu and score_filter.cu, compiled for a GPU.
struct Kernels {
  std::string scale = {};
  std::string score_filter = {};

  bool empty() const { return scale.empty(); }
};

struct EngineReply {
  std::vector<std::string> engines;  // a path for each config
  std::vector<std::string> warnings;
  Kernels kernels;
  // Of the target.
  Ledger empty = {};  // a process with no model
  int cores = 1;
  int64_t memory_bytes = 0;
};

// What the program writes to standard output.
std::string answer_of(const Result<EngineReply>& reply);

EngineReply request_engines(const EngineRequest& request);

}  // namespace tare::vision
