// The operations that a CpuCall can name. Each file here says what views and attributes its own
// take.
#pragma once

#include <string_view>

#include "cpu/runtime/invocation.h"

namespace tare::cpu {

using Operation = void (*)(const Invocation& call);

// Null if there is none of that name.
Operation find_operation(std::string_view name);

void attention(const Invocation& call);
void conv(const Invocation& call);
void conv_k16(const Invocation& call);
void depthwise_k16(const Invocation& call);
void elementwise(const Invocation& call);
void gather(const Invocation& call);
void matmul(const Invocation& call);
void matmul_k16(const Invocation& call);
void moments(const Invocation& call);
void normalize(const Invocation& call);
void pad(const Invocation& call);
void pool(const Invocation& call);
void reduce(const Invocation& call);
void resize(const Invocation& call);
void scan(const Invocation& call);
void scatter(const Invocation& call);
void softmax(const Invocation& call);
void suppress(const Invocation& call);
void top_k(const Invocation& call);
void winograd_k16(const Invocation& call);

}  // namespace tare::cpu
