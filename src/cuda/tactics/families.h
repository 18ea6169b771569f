// Every family of kernels. backend.cpp lists them.
#pragma once

#include "cuda/tactics/family.h"

namespace tare::cuda {}  // namespace tare::cuda
