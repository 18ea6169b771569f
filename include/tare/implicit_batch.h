// How an engine that was built through NvInfer.h says that its batch is implicit.
#pragma once

#include <string_view>

namespace tare {

// Such an engine has the batch as the first axis of every tensor, and its name ends so.
constexpr std::string_view kImplicitBatchMark = " (implicit batch)";

}  // namespace tare
