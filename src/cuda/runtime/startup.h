// Starting the driver for an engine, at the least cost that the rest of the process allows.
#pragma once

#include "cuda/runtime/driver.h"
#include "engine/target.h"
#include "tare/engine.h"

namespace tare::cuda {

CUcontext start_context(const LoadOptions& options);

// Makes the driver's figures what they are in this process, in both their forms. Needs a current
// context.
void count_driver(Platform& platform);

// The driver compiles PTX itself, and may then spill registers where the builder saw none. This
// makes the stack that the kernel needs now, and not in its first run.
void reserve_stack(CUfunction kernel);

}  // namespace tare::cuda
