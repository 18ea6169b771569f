// Finding the description of what to build for.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "engine/target.h"

namespace tare {

// By BuildOptions::target and BuildOptions::device. Nothing is measured, so that builds repeat.
Target find_target(const std::string& name, int device);

// The boards and cards that have a name of their own.
std::vector<std::string> target_names();

// Target files.
Json target_json(const Target& target);
Target read_target(const std::string& path);

}  // namespace tare
