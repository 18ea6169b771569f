// What a network's outputs say, for the layouts that need no knowledge of the model to decode.
// Arrays here are float32.
#pragma once

#include <array>
#include <vector>

#include "graph/array.h"
#include "io/pictures/image.h"

namespace tare {

struct Finding {
  int64_t item = 0;  // of the batch
  int64_t label = 0;
  float score = 0;
  std::array<float, 4> box = {};  // left, top, right and bottom, as fractions of the picture
};

float overlap(const Finding& one, const Finding& other);  // intersection over union
void sort_by_score(std::span<Finding> findings);          // best first, and equals in their order
// Moves to the front those that overlap no better one of their class by more, and counts them.
size_t suppress(std::span<Finding> sorted, float most_overlap);

// [classes] or [items, classes], with any number of extents of 1 after them.
bool holds_classes(Dims dims, int64_t classes);
// Each item's best five. Scores that are not probabilities already go through a softmax.
std::vector<Finding> best_classes(const Array& scores, int64_t classes);

// [items, boxes, 4] and [items, boxes, classes].
bool holds_boxes(const Dims& boxes, const Dims& scores);
// The first item's boxes that score above the threshold and do not overlap a better one of their
// class, best first. Where each box's scores add up to 1, class 0 is the background.
std::vector<Finding> best_boxes(const Array& boxes, const Array& scores, float threshold);
void draw_boxes(Canvas& canvas, const std::vector<Finding>& boxes);

// [items, classes, height, width], the same with the classes last, or [items, height, width].
bool holds_mask(const Dims& dims);
// Tints each pixel by its class in the first item, and leaves class 0 as it is. One channel holds
// class numbers if `is_numbered`, and otherwise the probability or the logit of class 1.
void draw_mask(Canvas& canvas, const Array& mask, bool is_numbered);

}  // namespace tare
