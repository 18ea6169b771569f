// tare has none of the plugins that TensorRT ships. A program's own register themselves.
#pragma once

#include "NvInfer.h"

namespace nvinfer1 {
namespace plugin {}
}  // namespace nvinfer1

inline bool initLibNvInferPlugins(void* /*logger*/, char const* /*space*/) { return true; }
