#include "import/views.h"

#include <algorithm>
#include <numeric>

#include "graph/intervals.h"
#include "graph/ops/concat.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pad.h"
#include "graph/ops/reshape.h"
#include "graph/ops/softmax.h"
#include "graph/ops/transpose.h"
#include "import/sizes.h"
#include "import/unsigned.h"

namespace tare::lower {
namespace {

// Reduces a symbolic vector element by element, so that the result is symbolic too.
Expr reduce_symbolic(Reduction kind, const Expr& x) {
  Fn fn = Fn::kAdd;
  switch (kind) {
    case Reduction::kSum: break;
    case Reduction::kProduct: fn = Fn::kMul; break;
    case Reduction::kMax: fn = Fn::kMax; break;
    case Reduction::kMin: fn = Fn::kMin; break;
    default: return {};
  }
  Expr result = slice(x, 0, 0, 1);
  for (int64_t i = 1; i < x[0].constant(); ++i) result = apply(fn, result, slice(x, 0, i, 1));
  return result;
}

// Whether a cut is a view: it lies within its axis at the bounds too, and is at its largest there.
bool is_plannable(const Expr& x, int axis, const ops::Cut& cut) {
  if (!depends_on_data({cut.begin, cut.size}) || (cut.begin == 0 && cut.size == x[axis]))
    return true;
  const int64_t first = cut.begin.at_max();
  const int64_t last = first + (cut.size.at_max() - 1) * cut.step;
  return is_rising(x.composer(), cut.size) &&
         (cut.size.at_max() <= 0 ||
          (std::min(first, last) >= 0 && std::max(first, last) < x[axis].at_max()));
}

}  // namespace

Axes axis_range(int begin, int end) {
  Axes axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Axes sorted_axes(const Dims& axes, int rank) {
  Axes sorted;
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank) fail("there is no axis {} among {}", axis, rank);
    sorted.push_back(static_cast<int>(axis < 0 ? axis + rank : axis));
  }
  std::sort(sorted.begin(), sorted.end());
  const auto twice = std::adjacent_find(sorted.begin(), sorted.end());
  if (twice != sorted.end()) fail("axis {} is named twice", *twice);
  return sorted;
}

Shape part(const Shape& shape, int begin, int end) {
  if (begin < 0 || begin > end || end > std::ssize(shape)) {
    fail("a tensor of {} has too few axes", text(shape));
  }
  return {shape.begin() + begin, shape.begin() + end};
}

Shape operator+(Shape a, const Shape& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Expr reshape(const Expr& x, const Shape& shape) {
  return x.shape() == shape ? x : emit<ops::Reshape>({shape}, {x});
}

Expr with_rank(const Expr& x, int rank) {
  if (x.rank() > rank) fail("a tensor of {} has more than {} axes", text(x.shape()), rank);
  return reshape(x, Shape(rank - x.rank(), 1) + x.shape());
}

Expr unsqueeze(const Expr& x, int axis) {
  return reshape(x, part(x.shape(), 0, axis) + Shape{1} + part(x.shape(), axis, x.rank()));
}

Expr squeeze(const Expr& x, const Axes& axes) {
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::count(axes.begin(), axes.end(), axis) == 0) shape.push_back(x[axis]);
  }
  return reshape(x, shape);
}

Expr merge_axes(const Expr& x, int begin, int end) {
  const Shape& shape = x.shape();
  return reshape(x, part(shape, 0, begin) + Shape{element_count(part(shape, begin, end))} +
                        part(shape, end, x.rank()));
}

Expr split_axis(const Expr& x, int axis, const Shape& parts) {
  return reshape(x, part(x.shape(), 0, axis) + parts + part(x.shape(), axis + 1, x.rank()));
}

Expr along(const Expr& vector, int axis, int rank) {
  if (axis >= rank) fail("a tensor of {} axes has no axis {}", rank, axis);
  Shape shape(rank, 1);
  shape[axis] = vector.count();
  return reshape(vector, shape);
}

Expr transpose(const Expr& x, const Axes& order) {
  return order == axis_range(0, x.rank()) ? x : emit<ops::Transpose>({order}, {x});
}

Expr move_axis(const Expr& x, int from, int to) {
  Axes order = axis_range(0, x.rank());
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, order);
}

Expr transpose_last(const Expr& x) { return move_axis(x, -1, -2); }

std::vector<ops::Cut> uncut(const Expr& x) {
  std::vector<ops::Cut> cuts;
  for (const Dim& extent : x.shape()) cuts.push_back({0, extent});
  return cuts;
}

Expr slice(const Expr& x, const std::vector<ops::Cut>& cuts) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_plannable(x, axis, cuts[axis])) continue;
    const Dim size = as_extent(x.composer(), cuts[axis].size);
    const Expr picked = gather(x, x.composer().iota(size) * cuts[axis].step + cuts[axis].begin,
                               axis, Indices::kChecked);
    std::vector<ops::Cut> rest = cuts;
    rest[axis] = {0, size};
    return slice(picked, rest);
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    const ops::Cut& cut = cuts[axis];
    if (cut.begin != 0 || cut.size != x[axis] || (cut.step != 1 && cut.size != 1)) {
      return emit<ops::Slice>({cuts}, {x});
    }
  }
  return x;
}

Expr slice(const Expr& x, int axis, const Dim& begin, const Dim& size, int64_t step) {
  std::vector<ops::Cut> cuts = uncut(x);
  cuts[x.axis(axis)] = {begin, size, step};
  return slice(x, cuts);
}

Expr reverse(const Expr& x, int axis) {
  return x[axis] == 0 ? x : slice(x, axis, x[axis] - 1, x[axis], -1);
}

Expr expand(const Expr& x, const Shape& shape) {
  const Shape target = broadcast(x.shape(), shape);
  const Expr source = with_rank(x, static_cast<int>(target.size()));
  std::vector<ops::Cut> cuts = uncut(source);
  for (int axis = 0; axis < source.rank(); ++axis) {
    if (source[axis] == 1 && target[axis] != 1)
      cuts[axis] = {0, as_extent(x.composer(), target[axis]), 0};
    const int asked = axis - source.rank() + static_cast<int>(shape.size());
    if (asked < 0 || shape[asked] == 1 || source[axis] == 1) continue;
    x.composer().require_equal(source[axis], shape[asked],
                               "an extent and the one it is expanded to");
  }
  return slice(source, cuts);
}

Expr filled(Composer& composer, const Expr& number, DataType type, const Shape& shape) {
  return expand(composer.number(number, type), shape);
}

Expr concat(const Exprs& parts, int axis) {
  Exprs kept;
  for (const Expr& one : parts) {
    // Exporters join an empty tensor, of any rank, to start a list.
    if (one.count() != 0 || (one.rank() > axis && one[axis] != 0)) kept.push_back(one);
  }
  if (kept.size() <= 1) return kept.empty() ? parts.at(0) : kept[0];
  DataType type = kept[0].type();
  for (const Expr& one : kept) type = size_of(one.type()) > size_of(type) ? one.type() : type;
  for (Expr& one : kept) one = cast(one, type);
  return emit<ops::Concat>({axis}, kept);
}

Expr stack(Exprs parts, int axis) {
  for (Expr& one : parts) one = unsqueeze(one, axis);
  return concat(parts, axis);
}

Exprs split_into(const Expr& x, int axis, const Shape& sizes) {
  Exprs parts;
  Dim begin = 0;
  for (const Dim& size : sizes) {
    parts.push_back(slice(x, axis, size == 0 ? 0 : begin, size));
    begin += size;
  }
  x.composer().require_equal(begin, x[axis], "the sum of the parts and the extent");
  return parts;
}

Expr pad(const Expr& x, int axis, const Dim& before, const Dim& after, double value) {
  if (before == 0 && after == 0) return x;
  ops::PadAttributes attributes = {
      .before = Shape(x.rank(), 0), .after = Shape(x.rank(), 0), .value = value};
  attributes.before[x.axis(axis)] = before;
  attributes.after[x.axis(axis)] = after;
  return emit<ops::Pad>(attributes, {x});
}

Expr gather(const Expr& data, const Expr& indices, int axis, Indices kind) {
  // One known position is a view.
  if (indices.count() == 1 && (indices.is_constant() || indices.is_symbolic()) &&
      !depends_on_data({dim_in(indices), data[axis]})) {
    const Dim index = dim_in(indices);
    const Dim position = index + data[axis] * is_less(index, 0);
    if (position.at_max() < 0 || position.at_max() >= data[axis].at_max()) {
      fail("index {} is outside axis {} of {}", index, axis, text(data.shape()));
    }
    data.composer().require_equal(is_less(position, data[axis]) - is_less(position, 0), 1,
                                  "an index and its axis");
    return split_axis(slice(data, axis, position, 1), axis, indices.shape());
  }
  return emit<ops::Gather>({.axis = axis, .checked = kind == Indices::kChecked}, {data, indices});
}

Expr gather_elements(const Expr& data, const Expr& indices, int axis, Indices kind) {
  return emit<ops::Gather>({.axis = axis, .elements = true, .checked = kind == Indices::kChecked},
                           {data, indices});
}

Expr scatter(const Expr& data, const Expr& indices, const Expr& updates, int axis,
             Combining combining, Indices kind) {
  return emit<ops::Scatter>({axis, combining, kind == Indices::kChecked}, {data, indices, updates});
}

Expr checked_positions(const Expr& indices, const Dim& extent) {
  return gather(indices.composer().iota(extent), cast(indices, DataType::kInt64), 0,
                Indices::kChecked);
}

Expr positions(const Expr& x, int axis) {
  return x.composer().iota(x[axis], x.rank() - 1 - x.axis(axis));
}

Expr as_float32(const Expr& x) {
  constexpr double kExact = 1 << 24;
  if (!is_float(x.type()) && traits_of(x.type()).highest > kExact) {
    const ValueId id = x.id();
    if (Intervals(x.composer().graph)[id].largest() > kExact) {
      fail(ErrorCode::kUnsupported, "it computes in float32, which would round {}; cast its input",
           name_of(x.type()));
    }
  }
  return cast(x, DataType::kFloat32);
}

Expr reduce(Reduction kind, const Expr& x, const Axes& axes) {
  if (axes.empty()) return x;
  if (x.is_symbolic() && x.rank() == 1) {
    if (Expr folded = reduce_symbolic(kind, x)) return folded;
  }
  if (x.type() == DataType::kUint64 && kind >= Reduction::kMax) {
    const Expr found = reduce(kind, in_signed_order(x), axes);
    return kind >= Reduction::kArgMax ? found : from_signed_order(found, x.type());
  }
  return emit<ops::Reduce>({.kind = kind, .axes = axes}, {x});
}

Expr softmax(const Expr& x, int axis, bool log) {
  if (x.type() == DataType::kFloat64) {
    const Expr below = x - reduce(Reduction::kMax, x, {x.axis(axis)});
    const Expr total = reduce(Reduction::kSum, exp(below), {x.axis(axis)});
    return log ? below - apply(Fn::kLog, total) : exp(below) / total;
  }
  return emit<ops::Softmax>({.axis = x.axis(axis), .log = log}, {x});
}

Expr matmul(const Expr& a, const Expr& b) {
  if (a.rank() == 0 || b.rank() == 0) fail("a matrix product cannot take a scalar");
  if (a.rank() == 1 || b.rank() == 1) {
    const bool row = a.rank() == 1;
    const Expr product = row ? matmul(unsqueeze(a, 0), b) : matmul(a, unsqueeze(b, 1));
    return squeeze(product, {product.axis(row && b.rank() > 1 ? -2 : -1)});
  }
  const int rank = std::max(a.rank(), b.rank());
  const Expr left = with_rank(a, rank);
  const Expr right = with_rank(b, rank);
  if (wide(a.type()) == DataType::kFloat32) return emit<ops::MatMul>({}, {left, right});
  a.composer().require_equal(left[-1], right[-2], "the inner extents");
  const Expr products = unsqueeze(left, rank) * unsqueeze(right, rank - 2);
  return squeeze(reduce(Reduction::kSum, products, {rank - 1}), {rank - 1});
}

}  // namespace tare::lower
