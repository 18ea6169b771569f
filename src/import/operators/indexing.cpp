// Layers that move elements to or from positions that the data gives.
#include "import/operators/families.h"

namespace tare::lower {
namespace {

Outputs gather_layer(const Layer& layer) {
  return gather(layer[0], layer[1], layer[0].axis(layer.integer("axis", 0)), Indices::kChecked);
}

Outputs gather_elements_layer(const Layer& layer) {
  const Expr& data = layer[0];
  const int axis = data.axis(layer.integer("axis", 0));
  std::vector<ops::Cut> cuts = uncut(data);
  for (int i = 0; i < data.rank(); ++i) {
    if (i != axis) cuts[i].size = layer[1][i];
  }
  return gather_elements(slice(data, cuts), layer[1], axis, Indices::kChecked);
}

// The last axis of `indices` holds positions on the data's axes after its `batch` first ones.
// Gives them as positions on all of those axes taken as one, and out of range if any of them is.
Expr flat_indices(const Expr& data, const Expr& indices, int batch) {
  const int last = indices.axis(-1);
  const Shape shape = part(indices.shape(), 0, last);
  Expr flat = 0;
  Expr inside;
  for (int axis = 0; axis < batch + indices[last].constant(); ++axis) {
    const Expr at = axis < batch ? data.composer().iota(shape.at(axis), last - 1 - axis)
                                 : cast(reshape(slice(indices, last, axis - batch, 1), shape),
                                        DataType::kInt64);
    flat = select(at < 0, at + data[axis], at) + (axis == 0 ? flat : flat * data[axis]);
    if (axis < batch) continue;
    const Expr within = (at >= -data[axis]) & (at < data[axis]);
    inside = inside ? inside & within : within;
  }
  return select(inside, flat, kMaxElements);
}

int indexed_axes(const Layer& layer, int64_t batch) {
  const int64_t count = batch + layer[1][-1].constant();
  if (batch < 0 || batch >= layer[1].rank() || count <= batch || count > layer[0].rank()) {
    fail("indices of {} do not suit data of {}", text(layer[1].shape()), text(layer[0].shape()));
  }
  return static_cast<int>(count);
}

Outputs gather_nd(const Layer& layer) {
  const int64_t batch = layer.integer("batch_dims", 0);
  const Expr rows = merge_axes(layer[0], 0, indexed_axes(layer, batch));
  return gather(rows, flat_indices(layer[0], layer[1], static_cast<int>(batch)), 0,
                Indices::kChecked);
}

Combining combining(const Layer& layer) {
  return static_cast<Combining>(layer.choice("reduction", {"none", "add", "mul", "max", "min"}));
}

Outputs scatter_elements(const Layer& layer) {
  return scatter(layer[0], layer[1], layer[2], layer[0].axis(layer.integer("axis", 0)),
                 combining(layer), Indices::kChecked);
}

Outputs scatter_nd(const Layer& layer) {
  const Expr rows = merge_axes(layer[0], 0, indexed_axes(layer, 0));
  const Expr data = merge_axes(rows, 1, rows.rank());
  const Expr flat = flat_indices(layer[0], layer[1], 0);
  const Shape shape = {flat.count(), data[1]};
  const Expr indices = expand(reshape(flat, {shape[0], 1}), shape);
  return reshape(
      scatter(data, indices, reshape(layer[2], shape), 0, combining(layer), Indices::kChecked),
      layer[0].shape());
}

// Writes each sequence's new rows into a cache of fixed length.
Outputs tensor_scatter(const Layer& layer) {
  const Expr& cache = layer[0];
  const Expr& rows = layer[1];
  const int axis = cache.axis(layer.integer("axis", -2));
  if (axis == 0) fail("its axis cannot be the batch");
  Expr at = positions(rows, axis);
  if (layer.optional(2)) at = at + along(layer[2], 0, rows.rank());
  const bool circular = layer.choice("mode", {"linear", "circular"}) == 1;
  at = circular ? apply(Fn::kMod, at, cache[axis]) : select(at < 0, kMaxElements, at);
  return scatter(cache, expand(at, rows.shape()), rows, axis, Combining::kNone, Indices::kChecked);
}

Outputs one_hot(const Layer& layer) {
  const Dim depth = as_extent(layer.composer, size_in(layer[1]));
  const int axis = sorted_axes({layer.integer("axis", -1)}, layer[0].rank() + 1)[0];
  const Expr given = unsqueeze(cast(layer[0], DataType::kInt64), axis);
  const Expr index = select(given < 0, given + depth, given);
  const Expr hot = equal(index, layer.composer.iota(depth, index.rank() - 1 - axis));
  const Expr values = reshape(layer[2], {2});
  return select(hot, slice(values, 0, 1, 1), slice(values, 0, 0, 1));
}

Outputs reverse_sequence(const Layer& layer) {
  const Expr& x = layer[0];
  const int time = x.axis(layer.integer("time_axis", 0));
  const Expr lengths = along(layer[1], x.axis(layer.integer("batch_axis", 1)), x.rank());
  const Expr step = positions(x, time);
  return gather_elements(x, expand(select(step < lengths, lengths - 1 - step, step), x.shape()),
                         time, Indices::kChecked);
}

}  // namespace

Family indexing_family() {
  return {"Indexing",
          {
              {"Gather", 2, "axis", gather_layer},
              {"GatherElements", 2, "axis", gather_elements_layer},
              {"GatherND", 2, "batch_dims", gather_nd},
              {"OneHot", 3, "axis", one_hot},
              {"ReverseSequence", 2, "batch_axis time_axis", reverse_sequence},
              {"Scatter", 3, "axis", scatter_elements},
              {"ScatterElements", 3, "axis reduction", scatter_elements},
              {"ScatterND", 3, "reduction", scatter_nd},
              {"TensorScatter", 3, "axis mode", tensor_scatter},
          }};
}

}  // namespace tare::lower
