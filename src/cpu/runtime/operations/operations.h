// The operations that a CpuCall can name. Each file here says what views and attributes its own
// take.
#pragma once

#include <string_view>

#include "cpu/runtime/invocation.h"

namespace tare::cpu {

using Operation = void (*)(const Invocation& call);

// Null if there is none of that name.
Operation find_operation(std::string_view name);

// Engines store these names: add to them, and never change what one means.
#define TARE_CPU_OPERATIONS(F)      \
  F("attention", attention)         \
  F("bitcast", bitcast)             \
  F("blocks.b16", blocks_b16)       \
  F("conv", conv)                   \
  F("conv.k16", conv_k16)           \
  F("conv.bytes", conv_bytes)       \
  F("depthwise.k16", depthwise_k16) \
  F("elementwise", elementwise)     \
  F("gather", gather)               \
  F("gridsample", grid_sample)      \
  F("matmul", matmul)               \
  F("matmul.bytes", matmul_bytes)   \
  F("matmul.k16", matmul_k16)       \
  F("moments", moments)             \
  F("normalize", normalize)         \
  F("pad", pad)                     \
  F("pool", pool)                   \
  F("recurrent", recurrent)         \
  F("reduce", reduce)               \
  F("resize", resize)               \
  F("scan", scan)                   \
  F("scatter", scatter)             \
  F("slide.k16", slide_k16)         \
  F("slide.max", slide_max)         \
  F("softmax", softmax)             \
  F("suppress", suppress)           \
  F("top_k", top_k)                 \
  F("winograd.k16", winograd_k16)

#define TARE_DECLARE(name, function) void function(const Invocation& call);
TARE_CPU_OPERATIONS(TARE_DECLARE)
#undef TARE_DECLARE

}  // namespace tare::cpu
