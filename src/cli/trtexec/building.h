#pragma once

#include "cli/trtexec/flags.h"

namespace tare::trtexec {

// What a group of shape flags says of an input.
std::optional<ShapeRange> range_in(const Flags::Profile& profile, const std::string& input);

// Builds --onnx into `path`, and logs what precision it really has.
void build_engine(const Flags& flags, const std::string& path);

}  // namespace tare::trtexec
