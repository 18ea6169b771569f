// The layouts in which YOLO networks give their boxes. Each box gets its best class only.
#pragma once

#include "vision/decode/parsers.h"

namespace tare::vision {

float sigmoid(float x);
int64_t label_in(float value);  // -1 if it is none
Corners around_fractions(const float* centre_and_size, const Candidates& input);

bool is_yolo_parser(std::string_view name);

// These are empty if the shapes are of no such layout.
BoxParser yolo_parser(const InferConfig& config, Outputs shapes);
// Reads what a ScoreFilter keeps of the table that `whole` reads.
BoxParser sifted_parser(const BoxParser& whole);
BoxParser export_parser(const Export& facts, Outputs shapes);
// Corners as fractions of the input, and a score for each class: what tare makes of Darknet's.
BoxParser boxes_and_scores_parser(Outputs shapes);

}  // namespace tare::vision
