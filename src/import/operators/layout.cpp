// Layers that move elements in a fixed pattern.
#include <algorithm>
#include <array>
#include <cmath>

#include "graph/ops/pad.h"
#include "import/operators/families.h"

namespace tare::lower {
namespace {

Outputs transpose_layer(const Layer& layer) {
  const Expr& x = layer[0];
  Axes order;
  for (const int64_t axis : layer.integers("perm")) order.push_back(x.axis(axis));
  for (int axis = x.rank() - 1; !layer.has("perm") && axis >= 0; --axis) order.push_back(axis);
  return transpose(x, order);
}

Outputs concat_layer(const Layer& layer) {
  Expr widest = layer[0];
  for (const Expr& input : layer.inputs) widest = input.rank() > widest.rank() ? input : widest;
  return concat(layer.inputs,
                widest.axis(layer.opset < 4 ? layer.integer("axis", 1) : layer.integer("axis")));
}

// The axes that an optional list names, in its order, or else the first `count`.
Axes listed_axes(const std::optional<Dims>& given, const Expr& x, size_t count) {
  if (!given) return axis_range(0, static_cast<int>(count));
  sorted_axes(*given, x.rank());
  Axes axes;
  for (const int64_t axis : *given) axes.push_back(x.axis(axis));
  return axes;
}

// A position that may count from the end, and may be as far out as INT64_MAX.
Dim clamped_position(const Dim& given, const Dim& extent, const Dim& low, const Dim& high) {
  const Dim near = min(max(given, Dim(-2 * kMaxElements)), Dim(2 * kMaxElements));
  return max(min(near + extent * is_less(near, 0), high), low);
}

ops::Cut cut(const Dim& extent, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0) fail("its step is 0");
  step = std::clamp(step, -kMaxElements, kMaxElements);
  const Dim last = step > 0 ? extent : extent - 1;
  const Dim first = clamped_position(start, extent, 0, last);
  const Dim stop = clamped_position(end, extent, step > 0 ? 0 : -1, last);
  const Dim size = max(ceil_div(step > 0 ? stop - first : first - stop, std::abs(step)), Dim(0));
  if (size == 0 || extent == 0) return {0, 0};
  return {first, size, size == 1 ? 1 : step};
}

// The same of scalars that the data decides. Only the size is measured.
Expr cut_by_data(const Expr& x, int axis, const Expr& start, const Expr& end, int64_t step) {
  if (step == 0) fail("its step is 0");
  step = std::clamp(step, -kMaxElements, kMaxElements);
  const Dim& extent = x[axis];
  const auto position = [&](const Expr& at, int64_t low) {
    return clip(select(at < 0, at + extent, at), low, step > 0 ? extent : extent - 1);
  };
  const Expr first = position(start, 0);
  const Expr stop = position(end, step > 0 ? 0 : -1);
  const Dim size =
      min(size_in(max((step > 0 ? stop - first : first - stop) + (std::abs(step) - 1), 0) /
                  std::abs(step)),
          extent);
  if (step == 1 && start.is_constant() && dim_in(start) == 0) return slice(x, axis, 0, size);
  return gather(x, x.composer().iota(size) * step + first, axis);
}

Outputs slice_layer(const Layer& layer) {
  const auto listed = [&](std::string_view name, int input) {
    return layer.has(name) ? layer.composer.integers(to_shape(layer.integers(name)))
                           : cast(reshape(layer[input], {layer[input].count()}), DataType::kInt64);
  };
  const std::array given = {listed("starts", 1), listed("ends", 2)};
  const std::array known = {known_sizes_in(given[0]), known_sizes_in(given[1])};
  const size_t count = known[0].size();
  Expr y = layer[0];
  const Axes axes = listed_axes(layer.fixed_list("axes", 3), y, count);
  const Dims steps = layer.fixed_list("steps", 4).value_or(Dims(count, 1));
  if (known[1].size() != count || axes.size() != count || steps.size() != count) {
    fail("its starts, ends, axes and steps differ in length");
  }
  std::vector<ops::Cut> cuts = uncut(y);
  for (size_t i = 0; i < count; ++i) {
    const int axis = y.axis(axes[i]);
    if (known[0][i] && known[1][i]) {
      cuts[axis] = cut(y[axis], *known[0][i], *known[1][i], steps[i]);
      continue;
    }
    const auto scalar = [&](int which) {
      return known[which][i] ? layer.composer.number(*known[which][i], DataType::kInt64)
                             : reshape(slice(given[which], 0, static_cast<int64_t>(i), 1), {});
    };
    y = cut_by_data(y, axis, scalar(0), scalar(1), steps[i]);
    cuts[axis] = {0, y[axis]};
  }
  return slice(y, cuts);
}

Outputs split(const Layer& layer) {
  const Expr& x = layer[0];
  const int axis = x.axis(layer.integer("axis", 0));
  const int64_t count = std::ssize(layer.wanted);
  Shape sizes = layer.list("split", 1).value_or(Shape{});
  if (sizes.empty() && count > 0) {
    sizes.assign(count, ceil_div(x[axis], count));
    sizes.back() = x[axis] - sizes[0] * (count - 1);
  }
  if (std::ssize(sizes) != count || layer.integer("num_outputs", count) != count) {
    fail("it has {} outputs, but asks for another number of parts", count);
  }
  return split_into(x, axis, sizes);
}

// Negative amounts crop.
Expr pad_or_crop(const Expr& x, ops::PadAttributes attributes) {
  std::vector<ops::Cut> cuts = uncut(x);
  bool grows = false;
  for (int axis = 0; axis < x.rank(); ++axis) {
    Dim& before = attributes.before[axis];
    Dim& after = attributes.after[axis];
    const Dim size = x[axis] + before + after;
    cuts[axis].begin = positive_part(before) - before;
    before = positive_part(before);
    after = positive_part(after);
    cuts[axis].size = size - before - after;
    if (!is_rising(x.composer(), size) || !is_rising(x.composer(), cuts[axis].size)) {
      before = as_extent(x.composer(), before);
      after = as_extent(x.composer(), after);
    }
    grows = grows || before != 0 || after != 0;
  }
  const Expr kept = slice(x, cuts);
  return grows ? emit<ops::Pad>(attributes, {kept}) : kept;
}

Outputs pad_layer(const Layer& layer) {
  using Mode = ops::PadAttributes::Mode;
  const Expr& x = layer[0];
  const Shape pads = layer.list(layer.has("paddings") ? "paddings" : "pads", 1).value_or(Shape{});
  const Axes axes = listed_axes(layer.fixed_list("axes", 3), x, x.rank());
  if (pads.size() != 2 * axes.size()) fail("it has {} pads for {} axes", pads.size(), axes.size());
  ops::PadAttributes attributes = {
      .mode = static_cast<Mode>(layer.choice("mode", {"constant", "edge", "reflect", "wrap"})),
      .before = Shape(x.rank(), 0),
      .after = Shape(x.rank(), 0),
      .value = layer.real("value", 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    attributes.before[axes[i]] = pads[i];
    attributes.after[axes[i]] = pads[axes.size() + i];
  }
  const Expr value = layer.optional(2);
  if (!value || value.count() == 0 || attributes.mode != Mode::kConstant) {
    return pad_or_crop(x, attributes);
  }
  if (value.is_constant()) {
    // The operator holds what a float32 does.
    const double number = array_in(value).converted(DataType::kFloat64).as<double>()[0];
    if (std::isnan(number) || (static_cast<float>(number) == number &&
                               (is_float(x.type()) || std::abs(number) < 0x1p53))) {
      attributes.value = number;
      return pad_or_crop(x, attributes);
    }
  }
  const Expr inside =
      pad_or_crop(filled(layer.composer, 1, DataType::kBool, x.shape()), attributes);
  return select(inside, pad_or_crop(x, attributes), reshape(value, {}));
}

Outputs center_crop_pad(const Layer& layer) {
  const Expr& x = layer[0];
  const Shape sizes = dims_in(layer[1]);
  const Axes axes = listed_axes(layer.fixed_list("axes", 2), x, x.rank());
  if (sizes.size() != axes.size()) fail("it has {} sizes for {} axes", sizes.size(), axes.size());
  ops::PadAttributes attributes = {.before = Shape(x.rank(), 0), .after = Shape(x.rank(), 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = sizes[i] - x[axes[i]];
    attributes.before[axes[i]] = Ratio{growth, 2}.truncated();
    attributes.after[axes[i]] = growth - attributes.before[axes[i]];
  }
  return pad_or_crop(x, attributes);
}

Outputs tile(const Layer& layer) {
  Expr y = layer[0];
  Shape repeats = sizes_in(layer[1]);
  if (layer.optional(2)) {  // until opset 6: a count and its axis
    repeats.assign(y.rank(), 1);
    repeats[y.axis(dim_in(layer[2]).constant())] = dim_in(layer[1]);
  }
  if (std::ssize(repeats) != y.rank())
    fail("it has {} repeats for {} axes", repeats.size(), y.rank());
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    y = merge_axes(slice(unsqueeze(y, axis), axis, 0, repeats[axis], 0), axis, axis + 2);
  }
  return y;
}

Outputs depth_to_space(const Layer& layer) {
  const Expr& x = layer[0];
  const int64_t block = layer.positive("blocksize");
  const Dim depth = floor_div(x[1], block * block);
  const Expr blocks = layer.choice("mode", {"DCR", "CRD"}) == 0
                          ? transpose(split_axis(x, 1, {block, block, depth}), {0, 3, 4, 1, 5, 2})
                          : transpose(split_axis(x, 1, {depth, block, block}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {x[0], depth, x[2] * block, x[3] * block});
}

Outputs space_to_depth(const Layer& layer) {
  const Expr& x = layer[0];
  const int64_t block = layer.positive("blocksize");
  const Shape blocks = {x[0], x[1], floor_div(x[2], block), block, floor_div(x[3], block), block};
  return merge_axes(transpose(reshape(x, blocks), {0, 3, 5, 1, 2, 4}), 1, 4);
}

Outputs trilu(const Layer& layer) {
  const Expr& x = layer[0];
  Expr diagonal = positions(x, -2);
  if (layer.optional(1)) diagonal = diagonal + reshape(layer[1], {});
  const Expr column = positions(x, -1);
  return select(layer.flag("upper", true) ? column >= diagonal : column <= diagonal, x, 0);
}

}  // namespace

Family layout_family() {
  return {"Layout",
          {
              {"CenterCropPad", 2, "axes", center_crop_pad, "`shape` is fixed"},
              {"Concat", kAnyCount, "axis", concat_layer},
              {"DepthToSpace", 1, "blocksize mode", depth_to_space},
              {"Pad", 4, "mode paddings pads value", pad_layer, "`axes` is fixed"},
              {"Slice", 5, "axes ends starts", slice_layer, "`axes` and `steps` are fixed"},
              {"SpaceToDepth", 1, "blocksize", space_to_depth},
              {"Split", 2, "axis num_outputs split", split},
              {"Tile", 3, "", tile},
              {"Transpose", 1, "perm", transpose_layer},
              {"Trilu", 2, "upper", trilu},
          }};
}

}  // namespace tare::lower
