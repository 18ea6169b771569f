// Finds the engines of a request in the cache, by all that they depend on, or builds them there.
#pragma once

#include "engine/target.h"
#include "vision/pipeline/engines.h"

namespace tare::vision {

EngineReply find_or_build(const EngineRequest& request);

// The program's part: takes the request as JSON, and answers on standard output.
int serve_request(std::string_view json);

Kernels vision_kernels(const Target& target);

}  // namespace tare::vision
