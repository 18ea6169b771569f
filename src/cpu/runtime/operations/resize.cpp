// "resize". Attributes, as in ops::Resize: "mode", "cubic_a", "exclude_outside", and for each axis
// "step", "start" and "unit".
#include <cmath>
#include <utility>

#include "cpu/kernels/rows.h"
#include "cpu/runtime/operations/generate.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {
namespace {

enum class Mode : uint8_t { kNearest, kLinear, kCubic };

// What one position of one axis is made from.
struct Taps {
  int count;
  std::array<float, 4> weights;
  std::array<int64_t, 4> offsets;
};

class Resampler {
 public:
  explicit Resampler(const Invocation& call)
      : x_(call.input(0)),
        mode_(call.choice("mode", is_float(x_.type) ? Mode::kCubic : Mode::kNearest)),
        cubic_a_(call.real("cubic_a")),
        excludes_(call.flag("exclude_outside")) {
    constexpr int64_t kLargest = int64_t{1} << 61;
    const Tensor& y = call.output();
    call.expect(x_.rank == y.rank && x_.count() > 0, "an input of its output's rank");
    for (const int axis : x_.axes()) {
      const int64_t most = kLargest / y.shape[axis];
      step_[axis] = call.integer("step", axis, -most, most);
      start_[axis] = call.integer("start", axis, -kLargest, kLargest);
      unit_[axis] = call.integer("unit", axis, 1, kLargest);
      keeps_[axis] =
          step_[axis] == unit_[axis] && start_[axis] == 0 && y.shape[axis] <= x_.shape[axis];
    }
    if (x_.rank == 0) keeps_[0] = true;
  }

  // The rows of one stretch, whose taps along it are worked out once.
  template <class T>
  class Rows {
   public:
    Rows(const Resampler& resampler, Stretch stretch)
        : all_(resampler), stretch_(stretch), keeps_(resampler.keeps_[stretch.axis]) {
      for (int64_t i = 0; i < stretch.count && !keeps_; ++i) {
        const Taps& taps = along_[i] = resampler.taps_of(stretch.axis, stretch.begin + i);
        first_ = std::min({first_, taps.offsets[0], taps.offsets[taps.count - 1]});
        last_ = std::max({last_, taps.offsets[0], taps.offsets[taps.count - 1]});
      }
      known_.fill(-1);
    }

    void operator()(const PerAxis& position, T* to) {
      std::array<Taps, kMaxRank> across;
      int blended = 0;
      int64_t offset = 0;
      for (int axis = 0; axis < all_.x_.rank; ++axis) {
        if (axis == stretch_.axis) continue;
        if (std::exchange(known_[axis], position[axis]) != position[axis])
          taps_[axis] = all_.taps_of(axis, position[axis]);
        across[blended] = taps_[axis];
        if (across[blended].count > 1) {
          ++blended;
        } else {
          offset += across[blended].offsets[0];
        }
      }
      if (blended == 0) return sample(offset, to);
      if constexpr (std::is_same_v<T, float>) {
        if (blended <= 2 && blend_in_place(std::span(across).first(blended), offset, to)) return;
        std::fill_n(to, stretch_.count, 0.0F);
        blend(std::span(across).first(blended), offset, 1, to);
      }
    }

   private:
    void sample(int64_t row, T* to) const {
      const Tensor& x = all_.x_;
      const int64_t stride = x.strides[stretch_.axis];
      if (keeps_) return read_row(x, row + stretch_.begin * stride, stride, stretch_.count, to);
      with_element_type(x.type, [&]<class Stored>(Stored) {
        sample_along(reinterpret_cast<const Stored*>(x.data), row, to);
      });
    }

    template <class Stored>
    void sample_along(const Stored* from, int64_t row, T* to) const {
      for (int64_t i = 0; i < stretch_.count; ++i) {
        const Taps& taps = along_[i];
        T value = widened<T>(from[row + taps.offsets[0]]);
        if constexpr (std::is_same_v<T, float>) {
          value *= taps.weights[0];
          for (int t = 1; t < taps.count; ++t)
            value += widened<T>(from[row + taps.offsets[t]]) * taps.weights[t];
        }
        to[i] = value;
      }
    }

    // Dense rows of floats are blended as vectors, and only then sampled along their own axis.
    bool blend_in_place(std::span<const Taps> axes, int64_t offset, float* to) const {
      constexpr int64_t kLongest = 4 * kMostGenerated;
      const Tensor& x = all_.x_;
      if (!x.is_dense_along(stretch_.axis) || (!keeps_ && last_ - first_ >= kLongest)) return false;
      const float* const start = x.floats() + offset + (keeps_ ? stretch_.begin : first_);
      const Taps second = axes.size() == 2 ? axes[1] : Taps{1, {1}, {0}};
      std::array<const float*, 16> rows;
      std::array<float, 16> weights;
      int terms = 0;
      for (int i = 0; i < axes[0].count; ++i) {
        for (int j = 0; j < second.count; ++j, ++terms) {
          rows[terms] = start + axes[0].offsets[i] + second.offsets[j];
          weights[terms] = axes[0].weights[i] * second.weights[j];
        }
      }
      float row[kLongest];
      weigh_rows(rows.data(), weights.data(), terms, keeps_ ? stretch_.count : last_ - first_ + 1,
                 keeps_ ? to : row);
      if (!keeps_) sample_along(row, -first_, to);
      return true;
    }

    // Adds a row for each choice of one tap on each of the axes.
    void blend(std::span<const Taps> axes, int64_t offset, float weight, float* to) const {
      if (axes.empty()) return add_row(offset, weight, to);
      const Taps& taps = axes.front();
      for (int t = 0; t < taps.count; ++t) {
        blend(axes.subspan(1), offset + taps.offsets[t], weight * taps.weights[t], to);
      }
    }

    [[gnu::noinline]] void add_row(int64_t offset, float weight, float* to) const {
      float row[kMostGenerated];
      sample(offset, row);
      add_scaled(row, stretch_.count, weight, to);
    }

    const Resampler& all_;
    Stretch stretch_;
    bool keeps_;
    std::array<Taps, kMostGenerated> along_;
    int64_t first_ = INT64_MAX;  // of their offsets
    int64_t last_ = INT64_MIN;
    PerAxis known_;  // on each other axis, the position whose taps these are
    std::array<Taps, kMaxRank> taps_;
  };

 private:
  // Keys's kernel, or the triangle.
  double weight_at(double distance) const {
    const double near = 1 - distance;
    if (mode_ == Mode::kLinear) return near;
    if (distance > 1) return -cubic_a_ * near * (distance - 2) * (distance - 2);
    return near * (1 + distance - (cubic_a_ + 2.0) * distance * distance);
  }

  Taps taps_of(int axis, int64_t position) const {
    const int64_t stride = x_.strides[axis];
    if (keeps_[axis]) return {1, {1}, {position * stride}};
    const int64_t scaled = step_[axis] * position + start_[axis];
    const int64_t below = floor_div(scaled, unit_[axis]);
    const auto inside = [&](int64_t at) { return std::clamp<int64_t>(at, 0, x_.shape[axis] - 1); };
    Taps taps{0, {1}, {inside(below) * stride}};

    const double fraction =
        static_cast<double>(scaled - below * unit_[axis]) / static_cast<double>(unit_[axis]);
    const int radius = static_cast<int>(mode_);
    float total = 0;
    for (int t = 1 - radius; t <= radius; ++t) {
      const auto weight = static_cast<float>(weight_at(std::abs(t - fraction)));
      if (weight == 0 || (excludes_ && inside(below + t) != below + t)) continue;
      taps.offsets[taps.count] = inside(below + t) * stride;
      taps.weights[taps.count++] = weight;
      total += weight;
    }
    for (int t = 0; t < taps.count; ++t) taps.weights[t] /= total;
    taps.count = std::max(taps.count, 1);
    return taps;
  }

  const Tensor& x_;
  Mode mode_;
  float cubic_a_;
  bool excludes_;
  PerAxis step_ = {};
  PerAxis start_ = {};
  PerAxis unit_ = {};
  std::array<bool, kMaxRank> keeps_ = {};  // the axis is copied as it is
};

}  // namespace

void resize(const Invocation& call) {
  call.expect_views(1);
  const Resampler resampler(call);
  const DataType type = call.input(0).type;
  with_wide_type(is_byte(type) ? DataType::kFloat32 : type, [&]<class T>(T) {
    generate<T>(call, 2, [&](Stretch stretch) { return Resampler::Rows<T>(resampler, stretch); });
  });
}

}  // namespace tare::cpu
