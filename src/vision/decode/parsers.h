// Reading boxes or classes out of a network's outputs: the built-in ways, and a user's own.
#pragma once

#include "vision/decode/boxes.h"
#include "vision/decode/outputs.h"

namespace tare::vision {

// What follows each box in an Ultralytics export's first output: a mask's factors, or keypoints.
struct Extras {
  int64_t count = 0;
  int64_t first = 0;  // of a box's fields
  bool box_per_row = false;
  int point_fields = 0;  // if they are keypoints

  float at(const Output& table, int64_t box, int64_t index) const {
    const int64_t field = first + index;
    return table.values[box_per_row ? box * table.dims[1] + field : field * table.dims[1] + box];
  }
};

// What each box of a table is made of.
struct Table {
  bool box_per_row = false;
  bool has_objectness = false;
  int64_t classes = 0;
  bool is_rotated = false;  // the last field is an angle
  bool in_fractions = false;
};

struct BoxParser {
  std::function<void(Outputs, Candidates&)> parse = {};
  int64_t most_boxes = 0;
  int64_t classes = 0;  // 0: the shapes do not tell
  Extras extras = {};
  std::optional<Table> table = {};  // if the first output has a score for each box and class

  explicit operator bool() const { return static_cast<bool>(parse); }
};

// A finding's `item` is the number of its output.
using ClassParser = std::function<std::vector<Finding>(Outputs)>;

// Fails if the config names a parser that is neither built in nor in its library.
void check_parser(const InferConfig& config);

// These choose by the config's names and the outputs' shapes, or fail.
BoxParser choose_box_parser(const InferConfig& config, Outputs shapes);
ClassParser choose_class_parser(const InferConfig& config, int width, int height);

}  // namespace tare::vision
