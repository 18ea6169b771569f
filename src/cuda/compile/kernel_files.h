// The files of src/cuda/ops, embedded in the builder.
#pragma once

#include <string_view>

namespace tare::cuda {

// Empty if there is none of that name.
std::string_view kernel_file(std::string_view name);

}  // namespace tare::cuda
