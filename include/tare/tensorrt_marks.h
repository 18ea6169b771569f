// How an engine holds what only TensorRT's interfaces have.
#pragma once

#include <string_view>

namespace tare {

// An engine with an implicit batch has it as the first axis of every tensor, and its name ends so.
constexpr std::string_view kImplicitBatchMark = " (implicit batch)";

// A shape tensor is an integer input whose values decide shapes. Give their range in
// ImportOptions::shapes under its name and kValuesMark. The engine then has an input of that name
// with no elements, whose extents are those values and then 0. A scalar's name ends in kValueMark.
constexpr std::string_view kValuesMark = " (values)";
constexpr std::string_view kValueMark = " (value)";

// The name of the shape tensor that an engine's input stands for, or nothing.
constexpr std::string_view shape_tensor_behind(std::string_view input) {
  for (const std::string_view mark : {kValuesMark, kValueMark}) {
    if (input.ends_with(mark)) return input.substr(0, input.size() - mark.size());
  }
  return {};
}

// A profile is in the engine's metadata under this and its number: the least, usual and largest
// extents of each input in turn, with spaces between.
constexpr std::string_view kProfileKey = "tensorrt.profile.";

}  // namespace tare
