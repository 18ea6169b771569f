#include "vision/decode/yolo.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/numbers.h"

namespace tare::vision {
namespace {

using Corners = std::array<float, 4>;

// What follows "Yolo" in a parser's name.
std::optional<std::string_view> version_in(std::string_view name) {
  constexpr std::array<std::string_view, 11> kVersions = {
      "", "V2", "V2Tiny", "V3", "V3Tiny", "V4", "V4Tiny", "V5", "V6", "V7", "V8"};
  for (const std::string_view start : {"NvDsInferParseYolo", "NvDsInferParseCustomYolo"}) {
    if (!name.starts_with(start)) continue;
    name.remove_prefix(start.size());
    for (const std::string_view end : {"Cuda", "_cuda"}) {
      if (name.ends_with(end)) name.remove_suffix(end.size());
    }
    if (std::find(kVersions.begin(), kVersions.end(), name) != kVersions.end()) return name;
  }
  return std::nullopt;
}

// The numbers of one box, wherever they lie.
struct Fields {
  const float* first;
  int64_t step;

  float operator[](int64_t i) const { return first[i * step]; }
  int64_t best(int64_t from, int64_t count) const {
    int64_t best = 0;
    float highest = (*this)[from];
    for (int64_t i = 1; i < count; ++i) {
      if (!((*this)[from + i] > highest)) continue;
      best = i;
      highest = (*this)[from + i];
    }
    return best;
  }
};

// Nearly all boxes score too low, and this finds that out with vector instructions.
bool any_reaches(const float* scores, int64_t count, float least) {
  int reaches = 0;
  for (int64_t i = 0; i < count; ++i) reaches |= scores[i] >= least ? 1 : 0;
  return reaches != 0;
}

// The same for boxes side by side, whose scores are `step` apart.
void mark_reaching(const float* scores, int64_t classes, int64_t step, float least,
                   std::span<int> reaches) {
  std::fill(reaches.begin(), reaches.end(), 0);
  for (int64_t c = 0; c < classes; ++c, scores += step) {
    for (size_t i = 0; i < reaches.size(); ++i) reaches[i] |= scores[i] >= least ? 1 : 0;
  }
}

Corners around(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

int64_t label_in(float value) { return value >= 0 && value < 1e9F ? std::lround(value) : -1; }

// Corners, score and class.
void parse_decoded_rows(Outputs outputs, Candidates& candidates) {
  const std::span<const float> all = outputs[0].values;
  for (size_t i = 0; i + 6 <= all.size(); i += 6) {
    candidates.add(label_in(all[i + 5]), all[i + 4], {all[i], all[i + 1], all[i + 2], all[i + 3]});
  }
}

// Centre and size, score and class, in three outputs.
void parse_decoded_columns(Outputs outputs, Candidates& candidates) {
  const size_t count =
      std::min({outputs[0].values.size() / 4, outputs[1].values.size(), outputs[2].values.size()});
  for (size_t i = 0; i < count; ++i) {
    const float* box = &outputs[0].values[4 * i];
    candidates.add(label_in(outputs[2].values[i]), outputs[1].values[i],
                   around(box[0], box[1], box[2], box[3]));
  }
}

// Centre and size, objectness in v5 to v7, and a score for each class.
BoxParser table_parser(bool box_per_row, bool has_objectness) {
  return [=, reaches = std::vector<int>()](Outputs outputs, Candidates& candidates) mutable {
    const Output& table = outputs[0];
    const int64_t boxes = table.dims[box_per_row ? 0 : 1];
    const int64_t fields = table.dims[box_per_row ? 1 : 0];
    const int64_t scores = has_objectness ? 5 : 4;
    const int64_t deciding = has_objectness ? 1 : fields - 4;  // of the fields after the box's
    const float least = candidates.least_score();
    if (!box_per_row) {
      reaches.resize(boxes);
      mark_reaching(table.values.data() + 4 * boxes, deciding, boxes, least, reaches);
    }
    for (int64_t i = 0; i < boxes; ++i) {
      const Fields box = {&table.values[box_per_row ? i * fields : i], box_per_row ? 1 : boxes};
      if (box_per_row ? !any_reaches(box.first + 4, deciding, least) : reaches[i] == 0) continue;
      const int64_t label = box.best(scores, fields - scores);
      candidates.add(label, (has_objectness ? box[4] : 1) * box[scores + label],
                     around(box[0], box[1], box[2], box[3]));
    }
  };
}

BoxParser one_table_parser(const Dims& dims, std::string_view version, int64_t classes) {
  if (version.empty() && dims[1] == 6) return parse_decoded_rows;
  const bool box_per_row =
      classes > 0 ? dims[1] == classes + 4 || dims[1] == classes + 5 : dims[0] > dims[1];
  const int64_t fields = dims[box_per_row ? 1 : 0];
  if (classes == 0) classes = fields - (box_per_row && version != "V8" ? 5 : 4);
  if (classes < 1 || (fields != classes + 4 && fields != classes + 5)) return {};
  return table_parser(box_per_row, fields == classes + 5);
}

// A head as it leaves its last convolution: [anchor, field, row, column].
void parse_head(const Output& head, std::span<const float> anchors, bool is_region,
                Candidates& candidates) {
  const int64_t count = std::ssize(anchors) / 2;
  const int64_t fields = head.dims[0] / count;
  const int64_t cells = head.dims[1] * head.dims[2];
  const float cell_width = candidates.width() / static_cast<float>(head.dims[2]);
  const float cell_height = candidates.height() / static_cast<float>(head.dims[1]);
  for (int64_t i = 0; i < count * cells; ++i) {
    const auto [anchor, cell] = std::div(i, cells);
    const Fields box = {&head.values[anchor * fields * cells + cell], cells};
    const float objectness = sigmoid(box[4]);
    if (objectness < candidates.least_score()) continue;
    const int64_t label = box.best(5, fields - 5);
    float sum = 0;  // of the softmax
    for (int64_t c = 5; is_region && c < fields; ++c) sum += std::exp(box[c] - box[5 + label]);
    const auto [row, column] = std::div(cell, head.dims[2]);
    candidates.add(
        label, objectness * (is_region ? 1 / sum : sigmoid(box[5 + label])),
        around((static_cast<float>(column) + sigmoid(box[0])) * cell_width,
               (static_cast<float>(row) + sigmoid(box[1])) * cell_height,
               std::exp(box[2]) * anchors[2 * anchor] * (is_region ? cell_width : 1),
               std::exp(box[3]) * anchors[2 * anchor + 1] * (is_region ? cell_height : 1)));
  }
}

// An ONNX file does not say its anchors. These are COCO's, from the coarsest head to the finest.
std::vector<std::vector<float>> anchors_of(std::string_view version) {
  if (version.starts_with("V2")) {
    return {{0.57273F, 0.677385F, 1.87446F, 2.06253F, 3.33843F, 5.47434F, 7.88282F, 3.52778F,
             9.77052F, 9.16828F}};
  }
  if (version == "V3Tiny") return {{81, 82, 135, 169, 344, 319}, {23, 27, 37, 58, 81, 82}};
  if (version != "V3") return {};
  return {{116, 90, 156, 198, 373, 326}, {30, 61, 62, 45, 59, 119}, {10, 13, 16, 30, 33, 23}};
}

BoxParser heads_parser(Outputs shapes, std::string_view version) {
  constexpr int64_t kFields = 5 + 80;
  const std::vector<std::vector<float>> anchors = anchors_of(version);
  if (anchors.size() != shapes.size()) return {};
  for (const Output& head : shapes) {
    if (head.dims.size() != 3 || head.dims[0] != std::ssize(anchors[0]) / 2 * kFields) return {};
  }
  std::vector<size_t> order(shapes.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return element_count(shapes[a].dims) < element_count(shapes[b].dims);
  });
  return [=, is_region = version.starts_with("V2")](Outputs outputs, Candidates& candidates) {
    for (size_t i = 0; i < order.size(); ++i) {
      parse_head(outputs[order[i]], anchors[i], is_region, candidates);
    }
  };
}

}  // namespace

bool is_yolo_parser(std::string_view name) { return version_in(name).has_value(); }

BoxParser boxes_and_scores_parser(Outputs shapes) {
  if (shapes.size() != 2) return {};
  const size_t b = is_called(shapes[1], "box") ? 1 : 0;
  const Dims& grid = shapes[1 - b].dims;
  if (grid.size() != 2 ||
      (shapes[b].dims != Dims{grid[0], 4} && shapes[b].dims != Dims{grid[0], 1, 4})) {
    return {};
  }
  return [b](Outputs outputs, Candidates& candidates) {
    const Output& scores = outputs[1 - b];
    for (int64_t i = 0; i < scores.dims[0]; ++i) {
      const Fields classes = {&scores.values[i * scores.dims[1]], 1};
      if (!any_reaches(classes.first, scores.dims[1], candidates.least_score())) continue;
      const int64_t label = classes.best(0, scores.dims[1]);
      const float* box = &outputs[b].values[4 * i];
      candidates.add(label, classes[label],
                     {box[0] * candidates.width(), box[1] * candidates.height(),
                      box[2] * candidates.width(), box[3] * candidates.height()});
    }
  };
}

BoxParser yolo_parser(const InferConfig& config, Outputs shapes) {
  const std::string_view version = version_in(config.parser).value_or("");
  if (BoxParser parser = boxes_and_scores_parser(shapes)) return parser;
  if (BoxParser parser = heads_parser(shapes, version)) return parser;
  const Dims& first = shapes[0].dims;
  if (first.size() != 2) return {};
  if (shapes.size() == 3 && first[1] == 4 && element_count(shapes[1].dims) == first[0] &&
      element_count(shapes[2].dims) == first[0]) {
    return parse_decoded_columns;
  }
  return one_table_parser(first, version, config.classes);
}

}  // namespace tare::vision
