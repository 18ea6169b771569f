// The registry always has those of TensorRT's own plugins that tare has: see docs/migration.md.
#pragma once

#include "NvInfer.h"

namespace nvinfer1 {
namespace plugin {}

namespace detail {
TENSORRTAPI bool register_built_in_plugins(char const* space) noexcept;
}
}  // namespace nvinfer1

inline bool initLibNvInferPlugins(void* /*logger*/, char const* space) {
  return nvinfer1::detail::register_built_in_plugins(space);
}
