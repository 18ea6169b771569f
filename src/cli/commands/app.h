// Video applications are left to a program of their own, so that no other command loads GStreamer.
#pragma once

#include <map>
#include <string>

#include "cli/common/build_flags.h"

namespace tare::cli {

// Does not return if the file is one of deepstream-app's configs, and not a model.
void plan_if_app(const std::string& path, const BuildFlags& flags, bool json);

// By its name: a file's ending, or a camera's address.
bool is_video(const std::string& input);

struct VideoRun {
  std::string model;  // or its config
  std::map<std::string, std::string> overrides;
  std::string video;
  std::string drawing;
  std::string results;  // "-" is standard output
};
[[noreturn]] void run_video(const VideoRun& run, const BuildOptions& options, bool json);

}  // namespace tare::cli
