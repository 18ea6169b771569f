#include "vision/preprocess/bands.h"

#include <algorithm>

namespace tare::vision {
namespace {

ScaleJob::Area area_of(const Rect& rect) { return {rect.left, rect.top, rect.width, rect.height}; }

ScaleJob job_for(const Frame& frame, const Placement& placement, const InputFormat& format) {
  ScaleJob job = {.scale = format.scale,
                  .padding = format.padding,
                  .opencv_steps = {opencv_step(placement.from.width, placement.to.width),
                                   opencv_step(placement.from.height, placement.to.height)},
                  .from = area_of(placement.from),
                  .to = area_of(placement.to),
                  .width = format.width,
                  .channels = format.channels(),
                  .pixel_step = format.pixel_step(),
                  .channel_step = format.channel_step(),
                  .sampling = format.sampling};
  const ColourMatrix matrix = format.matrix_from(frame);
  for (int c = 0; c < 3; ++c) {
    std::copy(matrix[c].begin(), matrix[c].end(), job.matrix[c]);
    job.offsets[c] = format.offsets[c];
  }
  return job;
}

// Lays out what the job's rows read, from `staging` on, and points the job at it. Gives its end.
int64_t stage(const Frame& frame, ScaleJob& job, int64_t staging, std::array<Upload, 3>& uploads) {
  const auto taps = [&](int y) {
    return taps_of(std::clamp(y - job.to.top, 0, job.to.height - 1), job.from.height, job.to.height,
                   job.sampling);
  };
  const int top = job.from.top + taps(job.first_row).first;
  const int last = job.from.top + taps(job.end_row - 1).second;
  for (int plane = 0; plane < 3; ++plane) {
    Upload& upload = uploads[plane] = {.to = staging};
    const uint8_t* end = nullptr;
    for (const Frame::Component& each : frame.components) {
      if (each.plane != plane) continue;
      const uint8_t* first = each.row(top) + each.column(job.from.left);
      upload.from = end == nullptr ? first : std::min(upload.from, first);
      end = std::max<const uint8_t*>(
          end, each.row(top) + each.column(job.from.left + job.from.width - 1) + 1);
      upload.stride = each.stride;
      upload.rows = (last >> each.shift_y) - (top >> each.shift_y) + 1;
    }
    upload.row_bytes = static_cast<int>(end - upload.from);
    staging += int64_t{upload.rows} * upload.row_bytes;
  }
  for (int c = 0; c < 3; ++c) {
    const Frame::Component& each = frame.components[c];
    const Upload& upload = uploads[each.plane];
    const int64_t rows_above = int64_t{top >> each.shift_y} * upload.row_bytes;
    job.components[c] = {upload.to + (each.row(top) - upload.from) - rows_above, upload.row_bytes,
                         each.step, each.shift_x, each.shift_y};
  }
  return staging;
}

}  // namespace

void for_each_band(const Frame& frame, const Placement& placement, const InputFormat& format,
                   const BandMemory& memory,
                   const std::function<void(std::span<const Upload>, const ScaleJob&)>& launch) {
  ScaleJob job = job_for(frame, placement, format);
  job.mean = memory.mean;
  job.input = memory.input;
  if (frame.memory == Device::kCuda) {
    for (int c = 0; c < 3; ++c) {
      const Frame::Component& each = frame.components[c];
      job.components[c] = {reinterpret_cast<int64_t>(each.data), each.stride, each.step,
                           each.shift_x, each.shift_y};
    }
    job.end_row = format.height;
    return launch({}, job);
  }
  std::array<Upload, 3> uploads;
  for (int rows = format.height; job.first_row < format.height;) {
    job.end_row = std::min(job.first_row + rows, format.height);
    if (stage(frame, job, memory.staging, uploads) > memory.staging + memory.staging_bytes) {
      ensure(rows > 1, "two rows of a frame fit the staging buffer");
      rows = (rows + 1) / 2;
      continue;
    }
    launch(uploads, job);
    job.first_row = job.end_row;
  }
}

}  // namespace tare::vision
