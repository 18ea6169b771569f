// Finding the description of what to build for.
#pragma once

#include <string>

#include "engine/target.h"

namespace tare {

// By BuildOptions::target and BuildOptions::device.
Target find_target(const std::string& name, int device);

}  // namespace tare
