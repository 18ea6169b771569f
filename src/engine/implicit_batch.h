#pragma once

#include <string_view>

namespace nvinfer1::detail {

// An engine with an implicit batch has it as the first axis of every tensor, and its name ends so.
constexpr std::string_view kImplicitBatchMark = " (implicit batch)";

}  // namespace nvinfer1::detail
