// Reading boxes or classes out of a network's outputs: the built-in ways, and a user's own.
#pragma once

#include "vision/decode/boxes.h"
#include "vision/decode/outputs.h"

namespace tare::vision {

using BoxParser = std::function<void(Outputs, Candidates&)>;
// A finding's `item` is the number of its output.
using ClassParser = std::function<std::vector<Finding>(Outputs)>;

// Fails if the config names a parser that is neither built in nor in its library.
void check_parser(const InferConfig& config);

// These choose by the config's names and the outputs' shapes, or fail.
BoxParser choose_box_parser(const InferConfig& config, Outputs shapes);
ClassParser choose_class_parser(const InferConfig& config, int width, int height);

}  // namespace tare::vision
