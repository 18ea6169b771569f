// Vectors run along a row of the network's input, and gather their samples from the frame.
#ifndef TARE_VISION_CPU_SCALER_ONCE  // Highway includes this file again for each instruction set
#define TARE_VISION_CPU_SCALER_ONCE

#include <algorithm>
#include <cstring>

#include "vision/preprocess/sampling.h"
#include "vision/preprocess/scaler.h"

namespace tare::vision {
namespace {

constexpr int kMostLanes = 16;
constexpr int kWord = 4;

// Where one tap of each new pixel is in a row. Only words can be gathered, and one near the row's
// end would reach past it, so there an earlier word is taken and shifted.
struct Lookup {
  std::vector<int32_t> offsets;
  std::vector<int32_t> shifts;
};

struct RowJob {
  const InputFormat* format = nullptr;
  ColourMatrix matrix = {};
  std::array<std::array<Lookup, 2>, 3> lookups;  // by component and tap
  std::vector<float> shares;
  std::array<std::array<const uint8_t*, 2>, 3> rows = {};
  float share_below = 0;
  int weight_below = 0;  // the same, as OpenCV has it
};

}  // namespace
}  // namespace tare::vision
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vision/preprocess/cpu_scaler.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tare::vision::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::CappedTag<float, kMostLanes> d;
constexpr hn::RebindToSigned<decltype(d)> di;
constexpr int kLanes = hn::MaxLanes(d);
using V = hn::Vec<decltype(d)>;
using Integers = hn::Vec<decltype(di)>;

HWY_INLINE V blend(V a, V b, V share) { return hn::MulAdd(b - a, share, a); }

HWY_INLINE Integers gather(const uint8_t* row, const Lookup& lookup, int x) {
  const auto words = hn::GatherOffset(di, reinterpret_cast<const int32_t*>(row),
                                      hn::LoadU(di, &lookup.offsets[x]));
  return (words >> hn::LoadU(di, &lookup.shifts[x])) & hn::Set(di, 0xFF);
}

// opencv_blend(), for one of the two rows.
HWY_INLINE Integers opencv_part(Integers left, Integers right, Integers weight, int of_row) {
  const Integers sum = left * (hn::Set(di, kOpenCvWhole) - weight) + right * weight;
  return hn::ShiftRight<16>(hn::ShiftRight<4>(sum) * hn::Set(di, of_row));
}

HWY_INLINE V sample(const RowJob& job, int component, int x) {
  const auto& [first, second] = job.lookups[component];
  const auto& [above, below] = job.rows[component];
  const Integers a = gather(above, first, x);
  if (job.format->sampling == Sampling::kNearest) return hn::ConvertTo(d, a);
  const Integers b = gather(above, second, x);
  const Integers c = gather(below, first, x);
  const Integers e = gather(below, second, x);
  const V share = hn::LoadU(d, &job.shares[x]);
  if (job.format->sampling == Sampling::kOpenCv) {
    const Integers right = hn::NearestInt(share * hn::Set(d, kOpenCvWhole));
    const Integers sum = opencv_part(a, b, right, kOpenCvWhole - job.weight_below) +
                         opencv_part(c, e, right, job.weight_below);
    return hn::ConvertTo(d, hn::ShiftRight<2>(sum + hn::Set(di, 2)));
  }
  return blend(blend(hn::ConvertTo(d, a), hn::ConvertTo(d, b), share),
               blend(hn::ConvertTo(d, c), hn::ConvertTo(d, e), share), hn::Set(d, job.share_below));
}

HWY_INLINE V channel(const RowJob& job, int c, V a, V b, V e) {
  const std::array<float, 4>& row = job.matrix[c];
  V mixed = hn::MulAdd(hn::Set(d, row[0]), a, hn::Set(d, row[3]));
  mixed = hn::MulAdd(hn::Set(d, row[1]), b, mixed);
  mixed = hn::MulAdd(hn::Set(d, row[2]), e, mixed);
  const V pixel = hn::Min(hn::Max(mixed, hn::Zero(d)), hn::Set(d, 255));
  return (pixel - hn::Set(d, job.format->offsets[c])) * hn::Set(d, job.format->scale);
}

HWY_INLINE void write_pixels(const RowJob& job, int x, float* to, int channel_step) {
  const V a = sample(job, 0, x);
  const V b = sample(job, 1, x);
  const V e = sample(job, 2, x);
  if (job.format->pixel_step() == 3) {
    hn::StoreInterleaved3(channel(job, 0, a, b, e), channel(job, 1, a, b, e),
                          channel(job, 2, a, b, e), d, to);
    return;
  }
  for (ptrdiff_t c = 0; c < job.format->channels(); ++c) {
    hn::StoreU(channel(job, static_cast<int>(c), a, b, e), d, to + c * channel_step);
  }
}

void scale_row(const RowJob& job, int count, float* to) {
  const InputFormat& format = *job.format;
  const ptrdiff_t step = format.pixel_step();
  int x = 0;
  for (; x + kLanes <= count; x += kLanes) {
    write_pixels(job, x, to + x * step, format.channel_step());
  }
  if (x == count) return;
  std::array<float, 3 * size_t{kLanes}> last;
  write_pixels(job, x, last.data(), kLanes);
  for (ptrdiff_t c = 0; c < format.channels() / step; ++c) {
    std::copy_n(&last[c * kLanes], (count - x) * step, to + x * step + c * format.channel_step());
  }
}

}  // namespace
}  // namespace tare::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tare::vision {
namespace {

HWY_EXPORT(scale_row);

class CpuScaler final : public Scaler {
 public:
  explicit CpuScaler(InputFormat format) : format_(std::move(format)) {
    const size_t room = format_.width + kMostLanes;
    job_.format = &format_;
    job_.shares.resize(room);
    for (auto& taps : job_.lookups) {
      taps.fill({std::vector<int32_t>(room), std::vector<int32_t>(room)});
    }
  }

  void scale(const Frame& frame, const Placement& placement, float* input) override {
    const auto& [from, to] = placement;
    job_.matrix = format_.matrix_from(frame);
    plan_columns(frame, placement);
    for (int y = 0; y < format_.height; ++y) {
      float* row = input + ptrdiff_t{y} * format_.width * format_.pixel_step();
      if (y < to.top || y >= to.bottom()) {
        pad(row, 0, format_.width);
        continue;
      }
      choose_rows(frame, from.top, taps_of(y - to.top, from.height, to.height, format_.sampling));
      pad(row, 0, to.left);
      float* first = row + ptrdiff_t{to.left} * format_.pixel_step();
      HWY_DYNAMIC_DISPATCH(scale_row)(job_, to.width, first);
      pad(row, to.right(), format_.width);
    }
    for (size_t i = 0; i < format_.mean.size(); ++i) input[i] -= format_.scale * format_.mean[i];
  }

 private:
  static int row_bytes(const Frame& frame, int c) {
    return frame.components[c].column(frame.width - 1) + 1;
  }

  // The lanes past the row's end repeat its last pixel.
  void plan_columns(const Frame& frame, const Placement& placement) {
    const auto& [from, to] = placement;
    for (int x = 0; x < to.width + kMostLanes; ++x) {
      const Taps taps = taps_of(std::min(x, to.width - 1), from.width, to.width, format_.sampling);
      job_.shares[x] = taps.share;
      for (int c = 0; c < 3; ++c) {
        const int last_word = std::max(row_bytes(frame, c) - kWord, 0);
        for (int tap = 0; tap < 2; ++tap) {
          const int at =
              frame.components[c].column(from.left + (tap == 0 ? taps.first : taps.second));
          job_.lookups[c][tap].offsets[x] = std::min(at, last_word);
          job_.lookups[c][tap].shifts[x] = 8 * std::max(at - last_word, 0);
        }
      }
    }
  }

  void choose_rows(const Frame& frame, int top, const Taps& taps) {
    job_.share_below = taps.share;
    job_.weight_below = opencv_weight(taps.share);
    for (int c = 0; c < 3; ++c) {
      for (int tap = 0; tap < 2; ++tap) {
        const uint8_t*& row = job_.rows[c][tap];
        row = frame.components[c].row(top + (tap == 0 ? taps.first : taps.second));
        if (row_bytes(frame, c) >= kWord) continue;
        std::memcpy(&short_rows_[c][tap], row, row_bytes(frame, c));
        row = reinterpret_cast<const uint8_t*>(&short_rows_[c][tap]);
      }
    }
  }

  void pad(float* row, int begin, int end) const {
    const ptrdiff_t step = format_.pixel_step();
    for (ptrdiff_t c = 0; c < format_.channels(); ++c) {
      float* channel = row + c * format_.channel_step();
      const float value = (format_.padding - format_.offsets[c]) * format_.scale;
      for (int x = begin; x < end; ++x) channel[x * step] = value;
    }
  }

  InputFormat format_;
  RowJob job_;
  std::array<std::array<int32_t, 2>, 3> short_rows_ = {};
};

}  // namespace

std::unique_ptr<Scaler> make_cpu_scaler(InputFormat format) {
  return std::make_unique<CpuScaler>(std::move(format));
}

}  // namespace tare::vision
#endif
