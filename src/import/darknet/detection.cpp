#include "import/darknet/detection.h"

#include "import/views.h"

namespace tare::darknet {
namespace {

using lower::Expr;
using lower::Exprs;

// The widths and heights of this head's anchors, as [anchor, 1, 1, 2].
Expr anchors_of(const Section& section, lower::Composer& composer) {
  const std::vector<float> all = section.reals("anchors");
  const int64_t count = section.positive("num", 1);
  if (std::ssize(all) < 2 * count) {
    fail("num={} needs {} numbers in 'anchors', but there are {}", count, 2 * count, all.size());
  }
  Dims mask = section.integers("mask");
  for (int64_t i = 0; !section.has("mask") && i < count; ++i) mask.push_back(i);
  std::vector<float> sizes;
  for (const int64_t i : mask) {
    if (i < 0 || i >= count) fail("its mask names anchor {} of {}", i, count);
    sizes.insert(sizes.end(), {all[2 * i], all[2 * i + 1]});
  }
  return composer.reals({std::ssize(mask), 1, 1, 2}, sizes);
}

}  // namespace

Detections decode(const Section& section, const Expr& head, const Expr& image) {
  lower::Composer& composer = head.composer();
  const bool region = section.type == "region";
  const bool squashed = section.integer("new_coords", 0) != 0;  // by the layer before
  const int64_t classes = section.positive("classes", 20);
  // Each of a Gaussian head's four numbers is followed by its uncertainty.
  const int64_t step = section.type == "gaussian_yolo" ? 2 : 1;
  const int64_t fields = 4 * step + 1 + classes;
  const Expr anchors = anchors_of(section, composer);
  if (head[1] != anchors[0] * fields) {
    fail(
        "{} anchors and {} classes need {} channels, but the layer before gives {}; set its "
        "filters",
        anchors[0], classes, anchors[0] * fields, head[1]);
  }
  // [batch, anchor, row, column, field]
  const Expr cells = move_axis(split_axis(head, 1, {anchors[0], fields}), 2, 4);
  const auto raw = [&](int64_t first, int64_t count) { return slice(cells, 4, first, count); };
  const auto pair = [&](int64_t first) { return slice(cells, 4, first * step, 2, step); };
  const auto unit = [&](const Expr& x) { return squashed ? x : sigmoid(x); };
  const auto x_or_y = [&](const Expr& x, const Expr& y) {
    return select(equal(composer.iota(2), 0), x, y);
  };

  const double reach = section.real("scale_x_y", 1);
  const Expr grid = x_or_y(head[3], head[2]);
  const Expr cell = x_or_y(positions(cells, 3), positions(cells, 2));
  Expr centre = (unit(pair(0)) * reach - (reach - 1) / 2 + cell) / grid;
  const Expr growth = squashed ? square(pair(2)) * 4 : exp(pair(2));
  const Expr half = growth * anchors * 0.5 / (region ? grid : x_or_y(image[3], image[2]));
  const std::string point = section.text("yolo_point", "center");
  if (point != "center" && point != "left_top" && point != "right_bottom")
    fail("yolo_point={} is unknown", point);
  if (point != "center") centre = point == "left_top" ? centre + half : centre - half;

  Expr likely = raw(4 * step + 1, classes);
  if (!region || section.integer("softmax", 0) == 0) {
    likely = unit(likely);
  } else {
    likely = softmax(likely, 4);
  }
  if (step == 2)
    likely = likely * (1 - reduce(lower::Reduction::kMean, sigmoid(slice(cells, 4, 1, 4, 2)), {4}));
  return {merge_axes(lower::concat({centre - half, centre + half}, 4), 1, 4),
          merge_axes(unit(raw(4 * step, 1)) * likely, 1, 4)};
}

// The layer before gives every cell's classes, then their boxes' confidences, then the boxes.
Detections decode_grid(const Section& section, const Expr& head) {
  const int64_t side = section.positive("side", 7);
  const int64_t count = section.positive("num", 1);
  const int64_t classes = section.positive("classes", 1);
  const Dim cells = Dim(side) * side;
  const Exprs parts =
      split_into(merge_axes(head, 1, 4), 1, {cells * classes, cells * count, cells * count * 4});
  Expr likely = split_axis(parts[0], 1, {cells, 1, classes});
  if (section.integer("softmax", 0) != 0) likely = softmax(likely, 3);
  const Expr boxes = split_axis(parts[2], 1, {side, side, count, 4});
  const Expr cell =
      select(equal(head.composer().iota(2), 0), positions(boxes, 2), positions(boxes, 1));
  const Expr centre = (slice(boxes, 4, 0, 2) + cell) / side;
  const Expr size = slice(boxes, 4, 2, 2);
  const Expr half = (section.integer("sqrt", 0) != 0 ? square(size) : size) * 0.5;
  return {merge_axes(lower::concat({centre - half, centre + half}, 4), 1, 4),
          merge_axes(split_axis(parts[1], 1, {cells, count, 1}) * likely, 1, 3)};
}

}  // namespace tare::darknet
