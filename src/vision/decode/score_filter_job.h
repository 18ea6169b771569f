// The argument of the kernel in score_filter.cu. NVRTC compiles it too, as C++14 with no headers.
#pragma once

namespace tare {
namespace vision {

// Addresses are on the device, and steps count floats.
struct ScoreFilterJob {
  long long table;  // [picture], then boxes and their fields by the two steps
  long long marks;  // [picture][a word for each 32 boxes]
  long long rows;   // [picture][slot]: a count, and then rows of box, score, class and extras
  int boxes, fields, box_step, field_step;
  int has_objectness, classes, extras;
  int slot, capacity;  // of a picture: its floats, and its rows
  float least_score;
  int is_gathering;
};

}  // namespace vision
}  // namespace tare
