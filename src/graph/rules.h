// What operators' shape and tiling rules have in common.
#pragma once

#include <bit>

#include "base/failure.h"
#include "graph/op.h"

namespace tare {

// Each of these fails unless what it says holds. `what` names the input.
void expect_inputs(std::span<const TensorType> inputs, int least, int most);
void expect_float(const TensorType& input, std::string_view what);
void expect_integer(const TensorType& input, std::string_view what);
void expect_rank(const TensorType& input, int rank, std::string_view what);
void expect_axis(int axis, int rank);
void expect_axes(std::span<const int> axes, int rank);  // ascending
// Indices of single elements stay within the data on every axis but theirs.
void expect_within(const Shape& indices, const Shape& data, int axis, Requirements& require);

// The type of the sums of a product, whose inputs are floats and floats or int8, or else int8 or
// uint8 and int8. Fails on any others.
DataType sum_type(std::span<const TensorType> inputs, std::string_view x, std::string_view w);

// For references: fails unless the index, which may count from the end, is on an axis this long.
void check_index(int64_t index, int64_t extent);

// The extent that two give when either may be 1.
Dim broadcast(const Dim& a, const Dim& b, Requirements& require, std::string_view what);

inline bool is_whole(const Range& range, const Dim& extent) {
  return range.begin == 0 && range.end == extent;
}
inline Dim clamp(const Dim& value, const Dim& low, const Dim& high) {
  return min(max(value, low), high);
}
// The window of a tensor that is broadcast over `window`, on their first `axes` axes.
Box broadcast_window(const Shape& shape, const Box& window, int axes);
// The tile of an operator with one input, of which it mixes only these axes.
std::optional<Tile> tile_across(const Op& op, std::span<const int> axes, const Shape& input,
                                const Shape& output, const Box& window);

inline double usual(const Dim& dim) { return static_cast<double>(dim.at_usual()); }

// For signatures.
inline Dim bits_of(double value) { return std::bit_cast<int64_t>(value); }
template <class Enum>
Dim number_of(Enum value) {
  return static_cast<int64_t>(value);
}
template <class List>
Shape joined(Shape shape, const List& more) {
  shape.insert(shape.end(), more.begin(), more.end());
  return shape;
}

}  // namespace tare
