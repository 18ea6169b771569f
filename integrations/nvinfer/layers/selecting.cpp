// Layers whose outputs' sizes the data decides.
#include "nvinfer/layers/layers.h"

namespace nvinfer1::detail::layers {
namespace {

// Scores [batch, box, class], with all but each image's best made -infinity.
Tensor best_scores(const Site& site, const Tensor& scores, int64_t most) {
  const tare::Dims dims = scores.range().max;
  if (dims[1] * dims[2] <= most) return scores;
  const Tensor flat = site.reshape(scores, tare::Dims{0, -1});
  const Tensor count = site.op("Min", {site.extents(flat, 1, 2), site.integers({most})});
  const Tensor least =
      site.op("ReduceMin", {site.ops("TopK", 2, {flat, count}, {})[0]}, {{"axes", 1}});
  const Tensor is_low = site.op("Less", {scores, site.op("Unsqueeze", {least}, {{"axes", 2}})});
  return site.op("Where", {is_low, site.cast(site.scalar(-HUGE_VALF), scores.type()), scores});
}

// Equal keys keep their order.
Tensor sorted_rows(const Site& site, const Tensor& rows, const Tensor& keys, bool falling) {
  const Tensors top =
      site.ops("TopK", 2, {keys, site.extents(keys, 0, 1)}, {{"largest", falling ? 1 : 0}});
  return site.op("Gather", {rows, top[1]});
}

}  // namespace

Tensors non_zero(const Site& site) {
  site.need_explicit_batch();
  return {site.cast(site.op("NonZero", {site.x()}), tare::DataType::kInt32)};
}

Tensors nms(const Site& site) {
  site.need_explicit_batch();
  const auto& layer = site.as<INMSLayer>();
  if (rank_of(site.inputs[1]) != 3)
    fail("its scores must be [batch, box, class], not {}", site.shown(site.inputs[1]));
  const Tensor by_class =
      tare::transpose(best_scores(site, site.inputs[1], layer.getTopKBoxLimit()), {0, 2, 1});
  const Tensor count = site.extents(by_class, 2, 3);
  // Where each class has its own boxes, it is an image to ONNX.
  const bool own_boxes = rank_of(site.x()) == 4;
  const Tensor any = site.integers({-1});
  const Tensor boxes = own_boxes ? site.reshape(tare::transpose(site.x(), {0, 2, 1, 3}),
                                                Tensors{any, count, site.integers({4})})
                                 : site.x();
  const Tensor scores =
      own_boxes ? site.reshape(by_class, Tensors{any, site.integers({1}), count}) : by_class;
  Tensor rows = site.op("NonMaxSuppression",
                        {boxes, scores, site.cast(site.inputs[2], tare::DataType::kInt64),
                         site.input(3) ? site.input(3) : site.scalar(0),
                         site.input(4) ? site.input(4) : site.scalar(0)},
                        {{"center_point_box", number(layer.getBoundingBoxFormat())}});
  if (own_boxes) {
    const Tensor list = tare::slice(rows, 1, 0, 1);
    const Tensor classes = site.extents(by_class, 1, 2);
    rows = site.op("Concat",
                   {list / classes, site.op("Mod", {list, classes}), tare::slice(rows, 1, 2, 3)},
                   {{"axis", 1}});
  }
  rows = sorted_rows(site, rows, site.op("GatherND", {by_class, rows}), true);
  if (by_class.dims()[0] != 1)
    rows =
        sorted_rows(site, rows, site.op("Gather", {rows, site.integer(0)}, {{"axis", 1}}), false);
  return {site.cast(rows, tare::DataType::kInt32),
          site.cast(site.op("Squeeze", {site.extents(rows, 0, 1)}), tare::DataType::kInt32)};
}

}  // namespace nvinfer1::detail::layers
