// Picks the boxes of a YOLO's table that pass the threshold, and gives each its best class.
//
// Work:     a thread for each box, in whole warps; blockIdx.y is the picture.
// Ordering: it is launched twice. The first marks the boxes. In the second, a box's row is the
//           number of marks before its own, so rows keep the table's order with no atomics.
#include "score_filter_job.h"

extern "C" __global__ void kernel(const tare::vision::ScoreFilterJob job) {
  const int box = blockIdx.x * blockDim.x + threadIdx.x;
  const int words = (job.boxes + 31) / 32;
  const long long picture = blockIdx.y;
  unsigned* marks = reinterpret_cast<unsigned*>(job.marks) + picture * words;
  const bool is_box = box < job.boxes;
  const bool is_last = box == job.boxes - 1;
  const bool is_marked = job.is_gathering && is_box && (marks[box / 32] >> box % 32 & 1) != 0;
  if (job.is_gathering && !is_marked && !is_last) return;

  const float* fields = reinterpret_cast<const float*>(job.table) +
                        picture * job.boxes * job.fields + (is_box ? box : 0) * job.box_step;
  const int first_score = 4 + job.has_objectness;
  int label = 0;
  float score = fields[first_score * job.field_step];
#pragma unroll 8
  for (int c = 1; c < job.classes; ++c) {
    const float other = fields[(first_score + c) * job.field_step];
    label = other > score ? c : label;
    score = other > score ? other : score;
  }
  if (job.has_objectness) score *= fields[4 * job.field_step];

  if (!job.is_gathering) {
    const unsigned word = __ballot_sync(0xFFFFFFFF, is_box && score >= job.least_score);
    if (is_box && box % 32 == 0) marks[box / 32] = word;
    return;
  }
  int row = __popc(marks[box / 32] & ((1U << box % 32) - 1));
#pragma unroll 8
  for (int i = 0; i < box / 32; ++i) row += __popc(marks[i]);
  float* slot = reinterpret_cast<float*>(job.rows) + picture * job.slot;
  if (is_last) slot[0] = static_cast<float>(row + (is_marked ? 1 : 0));
  if (!is_marked || row >= job.capacity) return;
  float* to = slot + 1 + row * (6 + job.extras);
  for (int i = 0; i < 4; ++i) to[i] = fields[i * job.field_step];
  to[4] = score;
  to[5] = static_cast<float>(label);
  for (int i = 0; i < job.extras; ++i)
    to[6 + i] = fields[(first_score + job.classes + i) * job.field_step];
}
