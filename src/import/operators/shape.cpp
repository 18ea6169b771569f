// Layers that make tensors, or only read or change their shapes.
#include <algorithm>
#include <cmath>

#include "import/operators/families.h"
#include "io/tensors/tensor_proto.h"

namespace tare::lower {
namespace {

Outputs identity(const Layer& layer) { return layer[0]; }

Outputs constant(const Layer& layer) {
  if (layer.attributes.size() != 1) fail("it must have exactly one value");
  const auto& [name, value] = *layer.attributes.begin();
  if (name == "value") return value.tensor;
  const auto dims = [scalar = !name.ends_with('s')](size_t count) {
    if (scalar && count != 1) fail("its value is not one number");
    return scalar ? Dims{} : Dims{static_cast<int64_t>(count)};
  };
  return layer.composer.constant(name.starts_with("value_int")
                                     ? Array::of(dims(value.integers.size()), value.integers)
                                     : Array::of(dims(value.reals.size()), value.reals));
}

Shape extents_in(const Expr& x) {
  Shape shape = sizes_in(x);
  for (Dim& extent : shape) {
    extent = as_extent(x.composer(), extent);
    if (extent.at_max() < 0) fail("a shape cannot be {}", text(shape));
  }
  return shape;
}

Outputs constant_of_shape(const Layer& layer) {
  const Shape shape = extents_in(layer[0]);
  if (!layer.has("value")) return filled(layer.composer, 0, DataType::kFloat32, shape);
  return expand(reshape(layer.attribute("value").tensor, {}), shape);
}

Outputs expand_layer(const Layer& layer) { return expand(layer[0], extents_in(layer[1])); }

Outputs eye_like(const Layer& layer) {
  const Expr& x = layer[0];
  const Expr rows = layer.composer.iota(x[0], 1);
  return cast(equal(rows + layer.integer("k", 0), layer.composer.iota(x[1])),
              layer.has("dtype") ? from_onnx_type(layer.integer("dtype")) : x.type());
}

Dim range_length(const Expr& start, const Expr& limit, const Expr& step) {
  if (start.count() != 1 || limit.count() != 1 || step.count() != 1) fail("it takes scalars");
  if (step.is_constant() && reals_in(step)[0] == 0) fail("its step is 0");
  const auto is_given = [](const Expr& x) { return x.is_constant() || x.is_symbolic(); };
  if (!is_given(start) || !is_given(limit) || !step.is_constant()) {
    const Expr span = reshape(limit, {}) - reshape(start, {});
    const Expr stride = reshape(step, {});
    if (is_float(span.type())) return size_in(max(apply(Fn::kCeil, span / stride), 0));
    // Lengths that are measured by the same number are known to be equal.
    const bool counts_up =
        step.is_constant() && dim_in(step) == 1 && start.is_constant() && dim_in(start) == 0;
    return size_in(counts_up ? limit : max((span + stride - apply(Fn::kSign, stride)) / stride, 0));
  }
  if (is_float(start.type()) && start.is_constant() && limit.is_constant()) {
    const auto number = [](const Expr& x) {
      return array_in(x).converted(DataType::kFloat64).as<double>()[0];
    };
    return cast_to_integer(std::ceil((number(limit) - number(start)) / number(step)),
                           DataType::kInt64);
  }
  const auto [from, from_unit] = ratios_in(start)[0];
  const auto [to, to_unit] = ratios_in(limit)[0];
  const auto [stride, stride_unit] = ratios_in(step)[0];
  const Ratio length =
      Ratio::of((to * from_unit - from * to_unit) * stride_unit, from_unit * to_unit * stride);
  return ceil_div(length.over, length.under);
}

Outputs range(const Layer& layer) {
  const Dim length =
      as_extent(layer.composer, max(range_length(layer[0], layer[1], layer[2]), Dim(0)));
  const Expr y = layer.composer.iota(length) * cast(reshape(layer[2], {}), wide(layer[0].type())) +
                 reshape(layer[0], {});
  return cast(y, layer[0].type());
}

Outputs shape_of(const Layer& layer) {
  const int64_t rank = layer[0].rank();
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = layer.integer(name, fallback);
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int begin = bound("start", 0);
  return layer.composer.integers(
      part(layer[0].shape(), begin, std::max(begin, bound("end", rank))));
}

Outputs size_of_tensor(const Layer& layer) {
  return layer.composer.number(layer[0].count(), DataType::kInt64);
}

Outputs reshape_layer(const Layer& layer) {
  const Expr& x = layer[0];
  const Shape asked = layer.has("shape") ? to_shape(layer.integers("shape")) : sizes_in(layer[1]);
  Shape shape = asked;
  Dim* open = nullptr;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& extent = shape[axis];
    if (extent == 0 && !layer.flag("allowzero")) extent = x[axis];
    extent = as_extent(layer.composer, extent);
    if (extent.at_max() >= 0) continue;
    if (extent != -1 || open != nullptr) fail("a shape cannot be {}", text(asked));
    open = &extent;
    extent = 1;
  }
  const Dim stated = element_count(shape);
  if (open != nullptr && stated != 0) *open = floor_div(x.count(), stated);
  if (element_count(shape).at_max() != x.count().at_max() && !depends_on_data(shape + x.shape())) {
    fail("the {} elements of {} cannot take the shape {}", x.count(), text(x.shape()), text(asked));
  }
  return reshape(x, shape);
}

Outputs flatten(const Layer& layer) {
  const Expr& x = layer[0];
  const int64_t given = layer.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : x.axis(given);
  return reshape(
      x, {element_count(part(x.shape(), 0, axis)), element_count(part(x.shape(), axis, x.rank()))});
}

Outputs squeeze_layer(const Layer& layer) {
  const Expr& x = layer[0];
  Axes axes = sorted_axes(layer.fixed_list("axes", 1).value_or(Dims{}), x.rank());
  for (const int axis : axes) layer.composer.require_equal(x[axis], 1, "a squeezed extent and 1");
  if (axes.empty()) {
    axes = axis_range(0, x.rank());
    for (const Dim& extent : x.shape()) {
      if (extent == 1 || extent.lowest() > 1 || extent.highest() < 1) continue;
      if (!extent.depends_on_data()) {
        fail(ErrorCode::kUnsupported,
             "with no `axes` its rank depends on whether {} is 1; export it with `axes`, or give "
             "that extent one size, or a range from 2, with --shape",
             extent);
      }
      layer.composer.require_equal(is_less(0, extent) - is_less(1, extent), 0,
                                   "whether Squeeze would take an axis away, and 0");
    }
    std::erase_if(axes, [&](int axis) { return x[axis] != 1; });
  }
  return squeeze(x, axes);
}

Outputs unsqueeze_layer(const Layer& layer) {
  const Dims axes = layer.has("axes") ? layer.integers("axes") : integers_in(layer[1]);
  Shape shape = layer[0].shape();
  for (const int axis : sorted_axes(axes, static_cast<int>(shape.size() + axes.size()))) {
    shape.insert(shape.begin() + axis, 1);
  }
  return reshape(layer[0], shape);
}

}  // namespace

Family shape_family() {
  return {"Shapes and constants",
          {
              {"Constant", 0, "value value_float value_floats value_int value_ints", constant},
              {"ConstantOfShape", 1, "value", constant_of_shape},
              {"Expand", 2, "", expand_layer},
              {"EyeLike", 1, "dtype k", eye_like},
              {"Flatten", 1, "axis", flatten},
              {"Identity", 1, "", identity},
              {"Range", 3, "stash_type", range},
              {"Reshape", 2, "allowzero shape", reshape_layer},
              {"Shape", 1, "end start", shape_of},
              {"Size", 1, "", size_of_tensor},
              {"Squeeze", 2, "axes", squeeze_layer,
               "`axes` is fixed; without it, no extent ranges over 1 and more"},
              {"Unsqueeze", 2, "axes", unsqueeze_layer, "`axes` is fixed"},
          }};
}

}  // namespace tare::lower
