// What a precision of int8 or fp8 asks of the passes.
#pragma once

#include "engine/target.h"
#include "passes/passes.h"
#include "tare/build.h"

namespace tare {

// Whether the target multiplies int8, or fp8, faster than floats.
bool is_quick_in(DataType type, const Target& target);

// Adds that to `passes`, which then refer to `options`. Once they have run, those hold the ranges
// in place of the samples, and so build the same engine again at no cost.
void ask_for_quantising(const Target& target, BuildOptions& options, PassOptions& passes);

}  // namespace tare
