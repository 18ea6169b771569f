// Crops, scales, converts, pads and normalises a frame into a network's input.
//
// Work:  a thread for each pixel of the rows job.first_row to job.end_row.
// Reads: only the frame's rows that those need, since only they are on the device.
#include "sampling.h"

using tare::Taps;
using tare::vision::Sampling;
using tare::vision::ScaleJob;

TARE_SAMPLING float blend(float a, float b, float share) { return a + (b - a) * share; }

TARE_SAMPLING int sample_at(const ScaleJob::Component& from, int x, int y) {
  const unsigned char* row = reinterpret_cast<const unsigned char*>(
      from.address + static_cast<long long>(y >> from.shift_y) * from.stride);
  return row[(x >> from.shift_x) * from.step];
}

TARE_SAMPLING float sample(const ScaleJob::Component& from, const Taps& across, const Taps& down,
                           Sampling how) {
  const int a = sample_at(from, across.first, down.first);
  const int b = sample_at(from, across.second, down.first);
  const int c = sample_at(from, across.first, down.second);
  const int d = sample_at(from, across.second, down.second);
  if (how != Sampling::kOpenCv)
    return blend(blend(a, b, across.share), blend(c, d, across.share), down.share);
  return tare::opencv_blend(a, b, c, d, tare::opencv_weight(across.share),
                            tare::opencv_weight(down.share));
}

// In the frame, for one axis.
TARE_SAMPLING Taps taps_at(int position, int start, int from, int to, double step, Sampling how) {
  const Taps taps = how == Sampling::kOpenCv ? tare::opencv_taps(position, from, step)
                                             : tare::vision::taps_of(position, from, to, how);
  return {start + taps.first, start + taps.second, taps.share};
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
    const Taps across = taps_at(column, job.from.left, job.from.width, job.to.width,
                                job.opencv_steps[0], job.sampling);
    const Taps down = taps_at(row, job.from.top, job.from.height, job.to.height,
                              job.opencv_steps[1], job.sampling);
    for (int c = 0; c < 3; ++c) samples[c] = sample(job.components[c], across, down, job.sampling);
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
