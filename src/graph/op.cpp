#include "graph/op.h"

#include <cctype>

#include "graph/rules.h"

namespace tare {

Box whole(const Shape& shape) {
  Box box;
  for (const Dim& extent : shape) box.push_back({0, extent});
  return box;
}

Shape shape_of(const Box& box) {
  Shape shape;
  for (const Range& range : box) shape.push_back(range.size());
  return shape;
}

std::string general_name(const Op& op) {
  std::string name(op.name());
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name;
}

void Requirements::equal(const Dim& a, const Dim& b, std::string_view what) {
  if (a == b) return;
  if (a.at_max() == b.at_max() || depends_on_data({a, b})) {
    return pending.push_back({a, b, std::string(what)});
  }
  if (a.is_constant() && b.is_constant()) fail("{} must be equal, but are {} and {}", what, a, b);
  fail("{} must be equal, but are {} and {} ({} and {} at the top of the range of shapes)", what, a,
       b, a.at_max(), b.at_max());
}

void expect_inputs(std::span<const TensorType> inputs, int least, int most) {
  const auto count = std::ssize(inputs);
  if (count < least) fail("needs {} inputs, but has {}", least, count);
  if (count > most) fail("takes at most {} inputs, but has {}", most, count);
}

void expect_float(const TensorType& input, std::string_view what) {
  if (wide(input.type) == DataType::kFloat32) return;
  fail(ErrorCode::kUnsupported, "{} must be float32 or float16, not {}; cast it first", what,
       name_of(input.type));
}

void expect_integer(const TensorType& input, std::string_view what) {
  if (is_float(input.type)) fail("{} must be integers, not {}", what, name_of(input.type));
}

DataType sum_type(std::span<const TensorType> inputs, std::string_view x, std::string_view w) {
  const DataType type = inputs[0].type;
  const bool has_bytes = inputs[1].type == DataType::kInt8;
  if (has_bytes && (type == DataType::kInt8 || type == DataType::kUint8)) return DataType::kInt32;
  expect_float(inputs[0], x);
  if (!has_bytes) expect_float(inputs[1], w);
  return type == DataType::kFloat8 ? DataType::kFloat32 : type;
}

void expect_rank(const TensorType& input, int rank, std::string_view what) {
  if (input.rank() != rank) fail("{} must have {} axes, not {}", what, rank, text(input.shape));
}

void expect_axis(int axis, int rank) {
  if (axis < 0 || axis >= rank) fail("there is no axis {} in a tensor of {} axes", axis, rank);
}

void expect_axes(std::span<const int> axes, int rank) {
  for (size_t i = 0; i < axes.size(); ++i) {
    expect_axis(axes[i], rank);
    if (i > 0 && axes[i] <= axes[i - 1]) fail("axis {} is repeated or out of order", axes[i]);
  }
}

void expect_within(const Shape& indices, const Shape& data, int axis, Requirements& require) {
  for (int i = 0; i < std::ssize(data); ++i) {
    if (i == axis) continue;
    if (indices[i].at_max() > data[i].at_max()) {
      fail("indices of {} reach beyond data of {} on axis {}", text(indices), text(data), i);
    }
    require.equal(min(indices[i], data[i]), indices[i], "indices must stay within the data");
  }
}

void check_index(int64_t index, int64_t extent) {
  if (index >= -extent && index < extent) return;
  fail(ErrorCode::kInvalidArgument, "an index is out of range: {} on an axis of {}", index, extent);
}

Dim broadcast(const Dim& a, const Dim& b, Requirements& require, std::string_view what) {
  if (a == 1) return b;
  if (b == 1) return a;
  require.equal(a, b, what);
  return b.is_constant() ? b : a;
}

Box broadcast_window(const Shape& shape, const Box& window, int axes) {
  Box box = whole(shape);
  for (int axis = 0; axis < axes; ++axis) {
    if (shape[axis] != 1) box[axis] = window[axis];
  }
  return box;
}

std::optional<Tile> tile_across(const Op& op, std::span<const int> axes, const Shape& input,
                                const Shape& output, const Box& window) {
  Box box = window;
  for (const int axis : axes) {
    if (!is_whole(window[axis], output[axis])) return std::nullopt;
    box[axis] = {0, input[axis]};
  }
  return Tile{op.shared_from_this(), {box}};
}

}  // namespace tare
