// Nodes that stand for TensorRT's own plugins, as exporters for TensorRT write them.
#include <cmath>

#include "graph/ops/suppress.h"
#include "import/operators/families.h"

namespace tare::lower {
namespace {

// The best k along the last axis, and their positions.
Exprs best_of(const Expr& x, const Dim& k) {
  return call_all("TopK", 2, {x, x.composer().integers({k})}, {});
}

// Rows of x [batch, row, field] at positions [batch, count].
Expr rows_of(const Expr& x, const Expr& at) {
  return gather_elements(x, expand(unsqueeze(at, 2), {at[0], at[1], x[2]}), 1);
}

struct Detecting {
  Expr boxes;   // [batch, box, 1 or class, 4]
  Expr scores;  // [batch, box, class]
  int64_t background = -1;
  float threshold = 0;  // these two must be exceeded
  float overlap = 0;
  int64_t most = 0;
  int64_t most_of_class = kMaxElements;  // that are looked at
  bool across_classes = false;
  bool counts_pixels = false;  // a box from 3 to 4 is 2 wide
};

// Each is [batch, most...], best first. Rows past `count` are arbitrary.
struct Detected {
  Expr count;
  Expr valid;
  Expr boxes;
  Expr scores;
  Expr classes;
};

Detected detect(const Detecting& how) {
  Composer& composer = how.scores.composer();
  const Expr given = select(equal(positions(how.scores, 2), how.background), -HUGE_VAL, how.scores);
  const Dim& batch = given[0];
  const Dim& classes = given[2];
  // Boxes compete within lists, and each is known by its place among [box, class].
  const Dim lists = how.across_classes ? 1 : classes;
  Expr scores =
      how.across_classes ? reshape(given, {batch, 1, given[1] * classes}) : transpose_last(given);
  Expr places = expand(composer.iota(scores[2]) * lists + composer.iota(lists, 1), scores.shape());
  const bool shared = how.boxes[2] == 1;
  if (how.across_classes && shared) {
    // A box's other classes would only be suppressed by its best.
    const Exprs best = best_of(given, 1);
    scores = transpose_last(best[0]);
    places = transpose_last(best[1] + composer.iota(given[1], 1) * classes);
  }
  const bool thinned = how.most_of_class < scores[2].at_max();
  if (thinned) {
    const Exprs best = best_of(scores, min(scores[2], Dim(how.most_of_class)));
    scores = best[0];
    places = gather_elements(places, best[1], 2);
  }
  const Expr all_boxes = merge_axes(how.boxes, 1, 3);
  const auto boxes_at = [&](const Expr& at) {
    return rows_of(all_boxes, shared ? at / classes : at);
  };
  const bool own_boxes = thinned || !shared;
  Expr rivals = own_boxes
                    ? reshape(boxes_at(merge_axes(places, 1, 3)), {batch * lists, scores[2], 4})
                    : all_boxes;
  if (how.counts_pixels) rivals = rivals + cast(composer.iota(4) >= 2, rivals.type());
  const Dim limit = min(scores[2], Dim(how.most));
  const Expr ranked = own_boxes ? reshape(scores, {batch * lists, 1, scores[2]}) : scores;
  const Expr kept =
      reshape(emit<ops::Suppress>({limit, how.overlap, how.threshold}, {rivals, ranked}),
              {batch, lists, limit});

  const Expr survivors =
      merge_axes(select(kept >= 0, gather_elements(scores, kept, 2), -HUGE_VAL), 1, 3);
  const Exprs best =
      best_of(pad(survivors, 1, 0, positive_part(how.most - survivors[1]), -HUGE_VAL), how.most);
  const Expr chosen =
      gather_elements(merge_axes(gather_elements(places, kept, 2), 1, 3), best[1], 1);
  const Expr valid = best[0] > -HUGE_VAL;
  return {reduce(Reduction::kSum, cast(valid, DataType::kInt32), {1}), valid, boxes_at(chosen),
          best[0], apply(Fn::kMod, chosen, classes)};
}

Expr by_class(const Expr& boxes) {
  if ((boxes.rank() != 3 && boxes.rank() != 4) || boxes[-1] != 4)
    fail("its boxes cannot be {}", text(boxes.shape()));
  return boxes.rank() == 3 ? unsqueeze(boxes, 2) : boxes;
}

Outputs efficient_nms(const Layer& layer) {
  const Expr given = by_class(layer[0]);
  const Expr anchors = layer.optional(2) ? by_class(layer[2]) : Expr();
  Expr boxes = anchors ? given + anchors : given;
  if (layer.flag("box_coding")) {  // centres and sizes
    Expr centre = slice(given, 3, 0, 2);
    Expr size = slice(given, 3, 2, 2);
    if (anchors) {
      centre = centre * slice(anchors, 3, 2, 2) + slice(anchors, 3, 0, 2);
      size = exp(size) * slice(anchors, 3, 2, 2);
    }
    boxes = concat({centre - size * 0.5, centre + size * 0.5}, 3);
  }
  const Expr scores = merge_axes(layer[1], 2, layer[1].rank());
  // Here a score or an overlap that equals its threshold counts.
  const auto just_below = [](float value) { return std::nextafter(value, -HUGE_VALF); };
  const Detected found =
      detect({.boxes = boxes,
              .scores = layer.flag("score_activation") ? sigmoid(scores) : scores,
              .background = layer.integer("background_class", -1),
              .threshold = just_below(layer.real("score_threshold", 0)),
              .overlap = just_below(layer.real("iou_threshold", 0.5F)),
              .most = layer.positive("max_output_boxes"),
              .across_classes = layer.flag("class_agnostic")});
  return {found.count, select(unsqueeze(found.valid, 2), found.boxes, 0),
          select(found.valid, found.scores, 0),
          cast(select(found.valid, found.classes, 0), DataType::kInt32)};
}

Outputs batched_nms(const Layer& layer) {
  const Detected found = detect(
      {.boxes = by_class(layer[0]),
       .scores = merge_axes(layer[1], 2, layer[1].rank()),
       .background = layer.integer("backgroundLabelId", -1),
       .threshold = layer.real("scoreThreshold", 0),
       .overlap = layer.real("iouThreshold", 0.5F),
       .most = layer.positive("keepTopK"),
       .most_of_class = layer.positive("topK"),
       .counts_pixels = !layer.flag("isNormalized", true) && layer.flag("caffeSemantics", true)});
  const Expr boxes = layer.flag("clipBoxes", true) ? clip(found.boxes, 0, 1) : found.boxes;
  return {found.count, select(unsqueeze(found.valid, 2), boxes, 0),
          select(found.valid, found.scores, 0),
          cast(select(found.valid, found.classes, -1), boxes.type())};
}

Outputs instance_norm_plugin(const Layer& layer) {
  const auto weights = [&](std::string_view name) {
    const Attribute& given = layer.attribute(name);
    return given.tensor ? given.tensor
                        : layer.composer.reals({std::ssize(given.reals)}, given.reals);
  };
  const Expr y =
      lower_as("InstanceNormalization", layer, {layer[0], weights("scales"), weights("bias")});
  return layer.flag("relu") ? apply(Fn::kLeaky, y, layer.real("alpha", 0)) : y;
}

// Inputs: values [batch, pixel, head, depth]; each level's height and width, and its first pixel;
// places [batch, query, head, level, point, x or y] from 0 to 1; and a weight for each place.
Outputs deformable_attention(const Layer& layer) {
  const Expr& values = layer[0];
  const Expr& places = layer[3];
  if (values.rank() != 4 || places.rank() != 6 || places[5] != 2) {
    fail("values of {} and places of {} do not suit it", text(values.shape()),
         text(places.shape()));
  }
  Composer& composer = layer.composer;
  const auto by_level = [](const Expr& x) { return cast(along(x, 3, 6), DataType::kInt64); };
  const Expr height = by_level(slice(layer[1], 1, 0, 1));
  const Expr width = by_level(slice(layer[1], 1, 1, 1));
  const Expr x = widened(slice(places, 5, 0, 1)) * width - 0.5;
  const Expr y = widened(slice(places, 5, 1, 1)) * height - 0.5;
  const Expr first = composer.iota(values[0], 5) * values[1] + by_level(layer[2]);
  Expr sum;
  for (int corner = 0; corner < 4; ++corner) {
    const Expr column = floor(x) + corner % 2;
    const Expr row = floor(y) + corner / 2;
    const Expr inside = (column >= 0) & (column < width) & (row >= 0) & (row < height);
    const Expr share = select(
        inside, (1 - abs(x - column)) * (1 - abs(y - row)) * reshape(layer[4], x.shape()), 0);
    const Expr pixel = first + cast(row, DataType::kInt64) * width + cast(column, DataType::kInt64);
    const Expr at = select(inside, pixel * values[2] + composer.iota(values[2], 3), 0);
    const Expr term =
        gather(merge_axes(values, 0, 3), squeeze(at, {5}), 0, Indices::kChecked) * share;
    sum = sum ? sum + term : term;
  }
  return cast(squeeze(reduce(Reduction::kSum, sum, {3, 4}), {3, 4}), values.type());
}

}  // namespace

Family tensorrt_family() {
  constexpr std::string_view kBatched =
      "backgroundLabelId caffeSemantics clipBoxes iouThreshold isNormalized keepTopK numClasses "
      "plugin_namespace plugin_version scoreBits scoreThreshold shareLocation topK";
  return {
      "TensorRT's plugins",
      {
          {"BatchedNMSDynamic_TRT", 2, kBatched, batched_nms},
          {"BatchedNMS_TRT", 2, kBatched, batched_nms},
          {"EfficientNMS_TRT", 3,
           "background_class box_coding class_agnostic iou_threshold max_output_boxes "
           "plugin_namespace plugin_version score_activation score_threshold",
           efficient_nms},
          {"InstanceNormalization_TRT", 1,
           "alpha bias epsilon plugin_namespace plugin_version relu scales", instance_norm_plugin},
          {"MultiscaleDeformableAttnPlugin_TRT", 5, "plugin_namespace plugin_version",
           deformable_attention},
      }};
}

}  // namespace tare::lower
