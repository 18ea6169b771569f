// Finds the engines of an order in the cache, by all that they depend on, or builds them there.
#pragma once

#include "engine/target.h"
#include "vision/pipeline/engines.h"

namespace tare::vision {

Delivery fulfil(const Order& order);

// The program's part: takes the order as JSON, and answers on standard output.
int serve_order(std::string_view json);

// scale.cu, compiled.
std::string scaling_kernel(const Target& target);

}  // namespace tare::vision
