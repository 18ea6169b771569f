// What outputs say that come with neither a config nor metadata, in the few layouts that are plain
// from their shapes. Here an output has its axis of the batch.
#pragma once

#include "vision/decode/boxes.h"
#include "vision/decode/outputs.h"

namespace tare::vision {

// [classes] or [items, classes], with any number of extents of 1 after them. Otherwise 0.
int64_t classes_in(Dims dims);
// Each item's best five. Scores that are not probabilities already go through a softmax.
std::vector<Finding> best_classes(std::span<const float> scores, int64_t classes);

// [items, boxes, 4] and [items, boxes, classes].
bool holds_boxes(const Dims& boxes, const Dims& scores);
// The first item's boxes that score above the threshold and do not overlap a better one of their
// class, best first, and at most one more than Candidates::kMostObjects. Where each box's scores
// add up to 1, class 0 is the background.
std::vector<Finding> best_boxes(const Output& boxes, const Output& scores, float threshold);

// [items, classes, height, width], the same with the classes last, or [items, height, width]. It
// must be about the input's shape, as a table of boxes is not.
bool holds_mask(const Dims& dims, int input_width, int input_height);
// Of the first item. One channel holds class numbers if it has integers, and otherwise the
// probability or the logit of class 1.
Mask best_mask(const Output& scores);

}  // namespace tare::vision
