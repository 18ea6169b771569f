// Finds the bias in an epilogue, for kernels that start their sums from it.
#pragma once

#include "cuda/compile/kernel_source.h"

namespace tare::cuda {

struct BiasSplit {
  int operand = -1;  // a float constant that varies along the channel axis alone; -1: there is none
  Formula rest;      // the epilogue, for a result that already includes it
};

BiasSplit split_bias(const Problem& problem, int channel_axis);

// Declares the epilogue without its bias, and defines BIAS as that operand's name if there is one.
void epilogue_after_bias(KernelSource& source, const Problem& problem, int channel_axis);

}  // namespace tare::cuda
