// The graph's operators as functions of Exprs. Each adds nothing where it would change nothing.
#pragma once

#include "graph/ops/reduce.h"
#include "graph/ops/scatter.h"
#include "graph/ops/slice.h"
#include "import/composer.h"

namespace tare::lower {

using Axes = std::vector<int>;
Axes axis_range(int begin, int end);
// Axes of a tensor of this rank, made positive and sorted. None may repeat.
Axes sorted_axes(const Dims& axes, int rank);

Shape part(const Shape& shape, int begin, int end);
Shape operator+(Shape a, const Shape& b);  // one after the other

Expr reshape(const Expr& x, const Shape& shape);
Expr with_rank(const Expr& x, int rank);  // with leading axes of extent 1
Expr unsqueeze(const Expr& x, int axis);
Expr squeeze(const Expr& x, const Axes& axes);
// Axes [begin, end) as one.
Expr merge_axes(const Expr& x, int begin, int end);
// One axis as these.
Expr split_axis(const Expr& x, int axis, const Shape& parts);
// A vector, or a single element, that broadcasts along `axis` of a tensor of this rank.
Expr along(const Expr& vector, int axis, int rank);

Expr transpose(const Expr& x, const Axes& order);
Expr move_axis(const Expr& x, int from, int to);
Expr transpose_last(const Expr& x);  // swaps the last two axes

Expr slice(const Expr& x, const std::vector<ops::Cut>& cuts);
std::vector<ops::Cut> uncut(const Expr& x);
Expr slice(const Expr& x, int axis, const Dim& begin, const Dim& size, int64_t step = 1);
Expr reverse(const Expr& x, int axis);
Expr expand(const Expr& x, const Shape& shape);  // broadcasts to it
Expr filled(Composer& composer, const Expr& number, DataType type, const Shape& shape);

Expr concat(const Exprs& parts, int axis);
Expr stack(Exprs parts, int axis);  // along a new axis
Exprs split_into(const Expr& x, int axis, const Shape& sizes);
Expr pad(const Expr& x, int axis, const Dim& before, const Dim& after, double value = 0);
// An index that a model gives is checked, and fails the run if it is out of range. One that a
// lowering makes itself need not be: it is then clamped, or its update is dropped.
enum class Indices : uint8_t { kOwn, kChecked };
Expr gather(const Expr& data, const Expr& indices, int axis, Indices kind = Indices::kOwn);
Expr gather_elements(const Expr& data, const Expr& indices, int axis, Indices kind = Indices::kOwn);

using Combining = ops::ScatterAttributes::Reduction;
Expr scatter(const Expr& data, const Expr& indices, const Expr& updates, int axis,
             Combining combining = Combining::kNone, Indices kind = Indices::kOwn);
// Positions that a model gives on an axis of this extent, counted from its start. One that is out
// of range fails the run.
Expr checked_positions(const Expr& indices, const Dim& extent);
// The positions along one of its axes, to broadcast against `x`.
Expr positions(const Expr& x, int axis);

// For layers that work in float32 alone. Refuses integers that it might round.
Expr as_float32(const Expr& x);

using Reduction = ops::ReduceAttributes::Kind;
Expr reduce(Reduction kind, const Expr& x, const Axes& axes);  // which stay, with extent 1
Expr softmax(const Expr& x, int axis, bool log = false);
Expr matmul(const Expr& a, const Expr& b);  // as NumPy's

}  // namespace tare::lower
