#pragma once

#include "cli/trtexec/flags.h"

namespace tare::trtexec {

// Builds --onnx into `path`, and logs what precision it really has.
void build_engine(const Flags& flags, const std::string& path);

}  // namespace tare::trtexec
