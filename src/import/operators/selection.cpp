// Layers that keep some elements by their values. Most give a number of them that the data decides:
// the result is computed at its greatest size and then trimmed.
#include "graph/ops/scan.h"
#include "graph/ops/suppress.h"
#include "graph/ops/top_k.h"
#include "import/operators/families.h"
#include "import/unsigned.h"

namespace tare::lower {
namespace {

// The positions of the true elements of a flattened tensor.
class Chosen {
 public:
  explicit Chosen(const Expr& flags) : composer_(flags.composer()) {
    const Dim size = flags.count();
    const Expr flat = reshape(cast(flags, DataType::kBool), {size});
    if (flat.is_constant() || size == 0) {
      positions_ = composer_.integers(size == 0 ? Shape() : true_positions(array_in(flat)));
      return;
    }
    const Expr totals = emit<ops::Scan>({}, {cast(flat, DataType::kInt64)});
    count_ = size.lowest() > 0 ? slice(totals, 0, size - 1, 1)
                               : reduce(Reduction::kSum, cast(flat, DataType::kInt64), {0});
    positions_ = scatter(filled(composer_, 0, DataType::kInt64, {size}),
                         select(flat, totals - 1, size), composer_.iota(size), 0);
  }

  // Followed by zeros, up to the tensor's size.
  const Expr& positions() const { return positions_; }

  // Cuts an axis that runs along positions() down to the true ones.
  Expr trimmed(const Expr& padded, int axis) const {
    if (!count_) return padded;
    return composer_.value(
        composer_.graph.add_trim(padded.id(), axis, count_.id(), {composer_.layer}));
  }

 private:
  static Shape true_positions(const Array& flags) {
    Shape all;
    for (int64_t i = 0; i < flags.count(); ++i) {
      if (flags.as<uint8_t>()[i] != 0) all.emplace_back(i);
    }
    return all;
  }

  Composer& composer_;
  Expr positions_;
  Expr count_;  // empty if the positions are constant
};

// Flat positions as a row of coordinates for each axis.
Exprs coordinates(const Expr& flat, const Shape& shape) {
  const Shape strides = dense_strides(shape);
  Exprs rows;
  for (size_t i = 0; i < shape.size(); ++i) {
    rows.push_back(apply(Fn::kMod, flat / strides[i], shape[i]));
  }
  return rows;
}

Outputs non_zero(const Layer& layer) {
  const Chosen chosen(layer[0]);
  const Shape shape = layer[0].rank() == 0 ? Shape{1} : layer[0].shape();
  return chosen.trimmed(stack(coordinates(chosen.positions(), shape), 0), 1);
}

Outputs compress(const Layer& layer) {
  const Expr x = layer.has("axis") ? layer[0] : reshape(layer[0], {layer[0].count()});
  const int axis = x.axis(layer.integer("axis", 0));
  const Chosen chosen(layer[1]);
  return chosen.trimmed(
      gather(x, chosen.positions(), axis,
             layer[1].count().at_max() > x[axis].at_max() ? Indices::kChecked : Indices::kOwn),
      axis);
}

Outputs non_max_suppression(const Layer& layer) {
  Expr boxes = layer[0];
  if (layer.flag("center_point_box")) {
    const Expr centre = slice(boxes, -1, 0, 2);
    const Expr half = slice(boxes, -1, 2, 2) * 0.5;
    boxes = concat({centre - half, centre + half}, boxes.axis(-1));
  }
  const auto given = [&](int input) { return layer.optional(input) && layer[input].count() == 1; };
  ops::SuppressAttributes suppress;
  if (given(2)) suppress.limit = min(max(dim_in(layer[2]), Dim(0)), boxes[1]);
  if (given(3)) suppress.overlap = reals_in(layer[3])[0];
  if (given(4)) suppress.threshold = reals_in(layer[4])[0];
  if (suppress.limit == 0) return layer.composer.constant(Array(DataType::kInt64, {0, 3}));

  const Expr kept = emit<ops::Suppress>(suppress, {boxes, layer[1]});
  const Chosen chosen(kept >= 0);
  Exprs columns = coordinates(chosen.positions(), kept.shape());
  columns[2] = gather(reshape(kept, {kept.count()}), chosen.positions(), 0);
  return chosen.trimmed(stack(columns, 1), 0);
}

Outputs top_k(const Layer& layer) {
  const Dim k = layer.has("k") ? layer.integer("k") : as_extent(layer.composer, size_in(layer[1]));
  const Expr& x = layer[0];
  const int axis = x.axis(layer.integer("axis", -1));
  const Dim within = k.depends_on_data() && k.at_max() > x[axis].at_max() ? min(k, x[axis]) : k;
  layer.composer.require_equal(within, k, "k and what of it is within its axis");
  const Exprs found = layer.composer.add_all(
      make_op<ops::TopK>({axis, within, layer.flag("largest", true)}), {in_signed_order(x)});
  return {from_signed_order(found[0], x.type()), found[1]};
}

// The elements are sorted, and each that differs from the one before it starts a run.
Outputs unique(const Layer& layer) {
  if (layer.has("axis") && layer[0].rank() != 1)
    fail(ErrorCode::kUnsupported, "only single elements can be compared, with no `axis`");
  Composer& composer = layer.composer;
  const Dim size = layer[0].count();
  const auto ascending = [&](const Expr& x) {
    return call_all("TopK", 2, {x, composer.integers({size})}, {{"largest", int64_t{0}}});
  };
  const Expr x = reshape(layer[0], {size});
  const Exprs sorted = ascending(x);
  const Expr at = composer.iota(size);
  const Expr starts =
      equal(at, 0) | apply(Fn::kNot, equal(sorted[0], gather(sorted[0], at - 1, 0)));
  const Expr runs = emit<ops::Scan>({}, {cast(starts, DataType::kInt64)}) - 1;
  const auto by = [&](const Expr& places, const Expr& values, const Dim& initial, Combining how) {
    return scatter(filled(composer, initial, DataType::kInt64, {size}), places, values, 0, how);
  };
  Expr first = by(runs, sorted[1], size, Combining::kMin);
  Expr counts = by(runs, filled(composer, 1, DataType::kInt64, {size}), 0, Combining::kAdd);
  Expr inverse = by(sorted[1], runs, 0, Combining::kNone);
  if (!layer.flag("sorted", true)) {
    const Exprs met = ascending(first);
    first = met[0];
    counts = gather(counts, met[1], 0);
    inverse = gather(by(met[1], at, 0, Combining::kNone), inverse, 0);
  }
  const Expr kept = Chosen(starts).trimmed(first, 0);
  return {gather(x, kept, 0), kept, inverse, slice(counts, 0, 0, kept[0])};
}

}  // namespace

Family selection_family() {
  return {"Selection",
          {
              {"Compress", 2, "axis", compress, "the data decides the size"},
              {"NonMaxSuppression", 5, "center_point_box", non_max_suppression,
               "the limit and thresholds are fixed; the data decides the size"},
              {"NonZero", 1, "", non_zero, "the data decides the size"},
              {"TopK", 2, "axis k largest sorted", top_k},
              {"Unique", 1, "axis sorted", unique, "of single elements; the data decides the size"},
          }};
}

}  // namespace tare::lower
