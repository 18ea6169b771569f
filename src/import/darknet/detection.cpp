#include "import/darknet/detection.h"

#include "import/views.h"

namespace tare::darknet {
namespace {

using lower::Expr;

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
  const Expr anchors = anchors_of(section, composer);
  if (head[1] != anchors[0] * (5 + classes)) {
    fail(
        "{} anchors and {} classes need {} channels, but the layer before gives {}; set its "
        "filters",
        anchors[0], classes, anchors[0] * (5 + classes), head[1]);
  }
  // [batch, anchor, row, column, field]
  const Expr cells = move_axis(split_axis(head, 1, {anchors[0], 5 + classes}), 2, 4);
  const auto raw = [&](int64_t first, int64_t count) { return slice(cells, 4, first, count); };
  const auto unit = [&](const Expr& x) { return squashed ? x : sigmoid(x); };
  const auto x_or_y = [&](const Expr& x, const Expr& y) {
    return select(equal(composer.iota(2), 0), x, y);
  };

  const double reach = section.real("scale_x_y", 1);
  const Expr grid = x_or_y(head[3], head[2]);
  const Expr cell = x_or_y(positions(cells, 3), positions(cells, 2));
  const Expr centre = (unit(raw(0, 2)) * reach - (reach - 1) / 2 + cell) / grid;
  const Expr growth = squashed ? square(raw(2, 2)) * 4 : exp(raw(2, 2));
  const Expr half = growth * anchors * 0.5 / (region ? grid : x_or_y(image[3], image[2]));

  Expr likely = raw(5, classes);
  if (!region || section.integer("softmax", 0) == 0) {
    likely = unit(likely);
  } else {
    likely = softmax(likely, 4);
  }
  return {merge_axes(lower::concat({centre - half, centre + half}, 4), 1, 4),
          merge_axes(unit(raw(4, 1)) * likely, 1, 4)};
}

}  // namespace tare::darknet
