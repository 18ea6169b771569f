// Video applications are left to a program of their own, so that no other command loads GStreamer.
#pragma once

#include <string>

#include "cli/common/build_flags.h"

namespace tare::cli {

// Does not return if the file is one of deepstream-app's configs, and not a model.
void plan_if_app(const std::string& path, const BuildFlags& flags, bool json);

}  // namespace tare::cli
