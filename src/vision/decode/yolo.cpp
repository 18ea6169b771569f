#include "vision/decode/yolo.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/dim.h"

namespace tare::vision {
namespace {

constexpr int64_t kMostPicked = 300;  // the rows of a model that picks its own boxes, by default

// What follows "Yolo" in a parser's name.
std::optional<std::string_view> version_in(std::string_view name) {
  constexpr std::array<std::string_view, 14> kVersions = {"",   "V2",     "V2Tiny", "V3", "V3Tiny",
                                                          "V4", "V4Tiny", "V5",     "V6", "V7",
                                                          "V8", "Seg",    "Pose",   "OBB"};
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

void check_score(float score, const Output& table) {
  if (!(score > 1.01F)) return;
  fail(
      "the output '{}' gives a score of {}, so its fields are not a box and scores from 0 to 1. An "
      "export for poses, masks or turned boxes must keep its metadata.",
      table.name, score);
}

// A box, a score and a class, from a model that picks its own.
BoxParser rows_parser(const Dims& dims, const Table& table, bool is_sifted = false) {
  const auto parse = [table, is_sifted](Outputs outputs, Candidates& candidates) {
    const int64_t fields = outputs[0].dims[1];
    for (int64_t i = 0; i < outputs[0].dims[0]; ++i) {
      const float* row = &outputs[0].values[i * fields];
      Corners box = {row[0], row[1], row[2], row[3]};
      if (is_sifted) check_score(row[4], outputs[0]);
      if (table.is_rotated || is_sifted) box = around(row[0], row[1], row[2], row[3]);
      if (table.in_fractions) box = around_fractions(row, candidates);
      candidates.add(label_in(row[5]), row[4], box, i, table.is_rotated ? row[fields - 1] : 0);
    }
  };
  return {parse, dims[0], table.classes, {dims[1] - 6, 6, true}};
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
BoxParser table_parser(const Dims& dims, const Table& table) {
  const int64_t scores = table.has_objectness ? 5 : 4;
  const auto parse = [=, reaches = std::vector<int>()](Outputs outputs,
                                                       Candidates& candidates) mutable {
    const Output& all = outputs[0];
    const bool by_row = table.box_per_row;
    const int64_t boxes = all.dims[by_row ? 0 : 1];
    const int64_t fields = all.dims[by_row ? 1 : 0];
    const int64_t deciding =
        table.has_objectness ? 1 : table.classes;  // of the fields after the box's
    const float least = candidates.least_score();
    if (!by_row) {
      reaches.resize(boxes);
      mark_reaching(all.values.data() + 4 * boxes, deciding, boxes, least, reaches);
    }
    for (int64_t i = 0; i < boxes; ++i) {
      const Fields box = {&all.values[by_row ? i * fields : i], by_row ? 1 : boxes};
      if (by_row ? !any_reaches(box.first + 4, deciding, least) : reaches[i] == 0) continue;
      const int64_t label = box.best(scores, table.classes);
      const float score = (table.has_objectness ? box[4] : 1) * box[scores + label];
      check_score(score, all);
      candidates.add(label, score,
                     table.in_fractions ? around_fractions(box.first, candidates)
                                        : around(box[0], box[1], box[2], box[3]),
                     i, table.is_rotated ? box[fields - 1] : 0);
    }
  };
  const int64_t used = scores + table.classes;
  return {parse,
          dims[table.box_per_row ? 0 : 1],
          table.classes,
          {dims[table.box_per_row ? 1 : 0] - used, used, table.box_per_row},
          table};
}

// How many prototypes of masks the second output has.
int64_t prototypes_in(Outputs shapes) {
  return shapes.size() == 2 && shapes[1].dims.size() == 3 ? shapes[1].dims[0] : 0;
}

// With no metadata. One field more than the classes need is an objectness only in YOLOv5's
// orientation or by the parser's name, since an angle would look the same.
BoxParser one_table_parser(const Dims& dims, std::string_view version, int64_t classes,
                           int64_t extras) {
  if (version == "Pose" || version == "OBB") return {};
  if (!version.starts_with('V') && dims[1] == 6 + extras) return rows_parser(dims, {});
  const bool box_per_row = classes > 0
                               ? dims[1] - extras == classes + 4 || dims[1] - extras == classes + 5
                               : dims[0] > dims[1];
  const int64_t fields = dims[box_per_row ? 1 : 0] - extras;
  const bool may_have_objectness = version != "V8" && (box_per_row || version.starts_with('V'));
  if (classes == 0) classes = fields - (box_per_row && may_have_objectness ? 5 : 4);
  const bool has_objectness = may_have_objectness && fields == classes + 5;
  if (classes < 1 || (fields != classes + 4 && !has_objectness)) return {};
  return table_parser(dims, {box_per_row, has_objectness, classes});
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
  int64_t boxes = 0;
  for (const Output& head : shapes) boxes += element_count(head.dims) / kFields;
  const auto parse = [=, is_region = version.starts_with("V2")](Outputs outputs,
                                                                Candidates& candidates) {
    for (size_t i = 0; i < order.size(); ++i) {
      parse_head(outputs[order[i]], anchors[i], is_region, candidates);
    }
  };
  return {parse, boxes, kFields - 5};
}

}  // namespace

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

int64_t label_in(float value) { return value >= 0 && value < 1e9F ? std::lround(value) : -1; }

Corners around_fractions(const float* centre_and_size, const Candidates& input) {
  return around(centre_and_size[0] * input.width(), centre_and_size[1] * input.height(),
                centre_and_size[2] * input.width(), centre_and_size[3] * input.height());
}

bool is_yolo_parser(std::string_view name) { return version_in(name).has_value(); }

BoxParser boxes_and_scores_parser(Outputs shapes) {
  if (shapes.size() != 2) return {};
  const size_t b = is_called(shapes[1], "box") ? 1 : 0;
  const Dims& grid = shapes[1 - b].dims;
  if (grid.size() != 2 ||
      (shapes[b].dims != Dims{grid[0], 4} && shapes[b].dims != Dims{grid[0], 1, 4})) {
    return {};
  }
  const auto parse = [b](Outputs outputs, Candidates& candidates) {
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
  return {parse, grid[0], grid[1]};
}

BoxParser yolo_parser(const InferConfig& config, Outputs shapes) {
  const std::string_view version = version_in(config.parser).value_or("");
  if (BoxParser parser = boxes_and_scores_parser(shapes)) return parser;
  if (BoxParser parser = heads_parser(shapes, version)) return parser;
  const Dims& first = shapes[0].dims;
  if (first.size() != 2) return {};
  if (shapes.size() == 3 && first[1] == 4 && element_count(shapes[1].dims) == first[0] &&
      element_count(shapes[2].dims) == first[0]) {
    return {parse_decoded_columns, first[0]};
  }
  return one_table_parser(first, version, config.classes, prototypes_in(shapes));
}

BoxParser sifted_parser(const BoxParser& whole) {
  BoxParser parser =
      rows_parser({whole.most_boxes, 6 + whole.extras.count}, whole.table.value(), true);
  parser.extras.point_fields = whole.extras.point_fields;
  return parser;
}

BoxParser export_parser(const Export& facts, Outputs shapes) {
  const Dims& dims = shapes[0].dims;
  if (dims.size() != 2 || !facts.finds_objects()) return {};
  Table table = {.has_objectness = facts.has_objectness,
                 .classes = std::ssize(facts.names),
                 .is_rotated = facts.task == Export::Task::kObb,
                 .in_fractions = facts.is_detr};
  int64_t extras = table.is_rotated ? 1 : int64_t{facts.points} * facts.point_fields;
  if (facts.task == Export::Task::kSegment || facts.has_objectness) extras = prototypes_in(shapes);
  if (facts.task == Export::Task::kSegment && extras == 0) return {};

  const int64_t fields = (table.has_objectness ? 5 : 4) + table.classes + extras;
  const bool has_rows = dims[1] == 6 + extras && !facts.has_objectness;
  BoxParser parser;
  if (has_rows && (facts.picks_boxes || (facts.is_detr && (fields != 6 || facts.names_its_head)))) {
    parser = rows_parser(dims, table);
  } else if (dims[0] == fields && !facts.is_detr && !facts.has_objectness) {
    parser = table_parser(dims, table);
  } else if (has_rows && !facts.is_detr && dims[0] <= kMostPicked) {  // YOLOv10 once did not say so
    parser = rows_parser(dims, table);
  } else if (dims[1] == fields) {
    table.box_per_row = true;
    parser = table_parser(dims, table);
  }
  parser.extras.point_fields = facts.point_fields;
  return parser;
}

}  // namespace tare::vision
