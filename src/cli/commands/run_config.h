// tare run --config: one of nvinfer's configs on a photograph, as tareinfer runs it on a frame. And
// a config or an export on a video.
#pragma once

#include <map>
#include <span>

#include "cli/common/build_flags.h"
#include "tare/vision/pipeline.h"

namespace tare::cli {

class ConfigRun {
 public:
  using Save = std::function<void(const std::string& name, DataType, const Dims&,
                                  std::span<const std::byte>)>;

  // After the command's other options, since the config takes the place of most of them.
  void declare(Options& options);
  bool is_asked_for() const;  // fails unless there is either a config or an engine

  // `save` gets each output and the mask, if --output is given.
  void run(const BuildOptions& options, bool json, const Save& save) const;

 private:
  vision::Overrides overrides(const BuildOptions& options) const;
  std::string value_of(const std::string& option) const;

  std::string path_;
  std::multimap<std::string, std::string> given_;  // by the option's long name
};

}  // namespace tare::cli
