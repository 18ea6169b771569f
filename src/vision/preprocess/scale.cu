// Crops, scales, converts, pads and normalises a frame into a network's input.
//
// Work:  a thread for each pixel of the rows job.first_row to job.end_row.
// Reads: only the frame's rows that those need, since only they are on the device.
#include "sampling.h"

using tare::vision::ScaleJob;
using tare::vision::Taps;

TARE_SAMPLING float blend(float a, float b, float share) { return a + (b - a) * share; }

TARE_SAMPLING float sample_row(const ScaleJob::Component& from, int y, const Taps& across) {
  const unsigned char* row = reinterpret_cast<const unsigned char*>(
      from.address + static_cast<long long>(y >> from.shift_y) * from.stride);
  return blend(row[(across.first >> from.shift_x) * from.step],
               row[(across.second >> from.shift_x) * from.step], across.share);
}

extern "C" __global__ void kernel(const ScaleJob job) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y + job.first_row;
  if (x >= job.width || y >= job.end_row) return;
  const int column = x - job.to.left;
  const int row = y - job.to.top;
  const bool inside = column >= 0 && column < job.to.width && row >= 0 && row < job.to.height;

  float samples[3] = {0, 0, 0};
  if (inside) {
    Taps across = tare::vision::taps_of(column, job.from.width, job.to.width, job.bilinear);
    across.first += job.from.left;
    across.second += job.from.left;
    const Taps down = tare::vision::taps_of(row, job.from.height, job.to.height, job.bilinear);
    for (int c = 0; c < 3; ++c) {
      samples[c] =
          blend(sample_row(job.components[c], job.from.top + down.first, across),
                sample_row(job.components[c], job.from.top + down.second, across), down.share);
    }
  }
  for (int c = 0; c < 3; ++c) {
    if (c >= job.channels) break;
    const float mixed = job.matrix[c][0] * samples[0] + job.matrix[c][1] * samples[1] +
                        job.matrix[c][2] * samples[2] + job.matrix[c][3];
    const int at = (y * job.width + x) * job.pixel_step + c * job.channel_step;
    float value = (inside ? fminf(fmaxf(mixed, 0), 255) : job.padding) - job.offsets[c];
    if (job.mean != 0) value -= reinterpret_cast<const unsigned char*>(job.mean)[at];
    reinterpret_cast<float*>(job.input)[at] = value * job.scale;
  }
}
