// Compiles a kernel's CUDA source with the host's compiler, and loads it.
#pragma once

#include <string>

#include "emulator/library/threads.h"

namespace emulator {

// Fails with the compiler's messages. What was compiled is kept in the build folder.
Kernel load_kernel(const std::string& source);

}  // namespace emulator
