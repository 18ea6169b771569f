// "pool". Attributes: those of Window, "kind", and as in ops::Pool "counted_begin" and
// "counted_end".
#include <limits>

#include "cpu/kernels/rows.h"
#include "cpu/runtime/operations/generate.h"
#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/windows/channelwise.h"

namespace tare::cpu {
namespace {

enum class PoolKind : uint8_t { kMax, kAverage, kSum };
using Pixel = std::array<int64_t, 3>;

// The taps of a position that fall from `begin` to `end` of the input.
std::pair<int64_t, int64_t> taps_within(const Slide& slide, int64_t position, int64_t begin,
                                        int64_t end) {
  const auto tap_at = [&](int64_t at) {
    return std::clamp<int64_t>(ceil_div(at - slide.at(position, 0), slide.spacing), 0, slide.taps);
  };
  return {tap_at(begin), tap_at(end)};
}

class Pooling {
 public:
  explicit Pooling(const Invocation& call)
      : call_(call), window_(call), kind_(call.choice("kind", PoolKind::kSum)) {
    call.expect(call.output().shape[1] == window_.x.shape[1], "as many channels out as in");
    for (int i = 0; i < 3; ++i) {
      const int axis = window_.axis_of(i) - 2;
      if (axis < 0) continue;
      counted_begin_[i] = call.integer("counted_begin", axis, -kMaxElements, kMaxElements);
      counted_end_[i] = call.integer("counted_end", axis, -kMaxElements, kMaxElements);
    }
  }

  void run() const {
    if (window_.x.type == DataType::kFloat32 && is_channelwise(window_)) return run_vectors();
    with_wide_type(window_.x.type, [&]<class T>(T) { run_elements<T>(); });
  }

 private:
  float share_of(const Pixel& pixel) const {
    int64_t count = 1;
    for (int i = 0; i < 3; ++i) {
      const Slide& slide = window_.space[i];
      const auto [first, end] =
          taps_within(slide, pixel[i], -counted_begin_[i], slide.input + counted_end_[i]);
      count *= end - first;
    }
    return 1 / static_cast<float>(std::max<int64_t>(count, 1));
  }

  void run_vectors() const {
    const Epilogue epilogue(call_, window_.pixel_axes(), {1});
    const bool is_max = kind_ == PoolKind::kMax;
    const auto body = [&](const Block& block, const LeftRows& left, float* sums) {
      RowTables tables;
      Results results{block.rows, block.columns, sums, block.columns};
      const bool finishes = kind_ != PoolKind::kAverage && epilogue.direct(block, tables, results);
      combine_taps(is_max ? Combine::kMax : Combine::kSum, left, {}, results);
      if (kind_ == PoolKind::kAverage) average(block, sums);
      if (!finishes) epilogue.store(block, sums, block.columns);
    };
    for_each_window_block(call_, window_, is_max ? negative_infinities() : zeros(), body);
  }

  void average(const Block& block, float* sums) const {
    const auto& [d, h, w] = window_.space;
    for (int64_t i = 0; i < block.rows; ++i) {
      const int64_t row = (block.row + i) / w.output;
      const Pixel pixel = {row / h.output % d.output, row % h.output, (block.row + i) % w.output};
      shift_and_scale(sums + i * block.columns, block.columns, 0, share_of(pixel));
    }
  }

  template <class T>
  void run_elements() const {
    generate<T>(call_, 4.0 * static_cast<double>(window_.taps()), [&](Stretch stretch) {
      return [this, stretch](PerAxis position, T* to) {
        for (int64_t i = 0; i < stretch.count; ++i, ++position[stretch.axis]) {
          to[i] = pooled<T>(position);
        }
      };
    });
  }

  template <class T>
  T pooled(const PerAxis& position) const {
    const Tensor& x = window_.x;
    const auto& [d, h, w] = window_.space;
    Pixel pixel = {};
    std::array<std::pair<int64_t, int64_t>, 3> taps;
    for (int i = 0; i < 3; ++i) {
      if (window_.axis_of(i) >= 2) pixel[i] = position[window_.axis_of(i)];
      taps[i] = taps_within(window_.space[i], pixel[i], 0, window_.space[i].input);
    }
    using Limits = std::numeric_limits<T>;
    T best = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    double sum = 0;
    const int64_t plane = position[0] * x.strides[0] + position[1] * x.strides[1];
    for (int64_t i = taps[0].first; i < taps[0].second; ++i) {
      for (int64_t j = taps[1].first; j < taps[1].second; ++j) {
        const int64_t row = plane + d.at(pixel[0], i) * d.pitch + h.at(pixel[1], j) * h.pitch;
        for (int64_t k = taps[2].first; k < taps[2].second; ++k) {
          const T value = read<T>(x, row + w.at(pixel[2], k) * w.pitch);
          best = std::max(best, value);
          sum += static_cast<double>(value);
        }
      }
    }
    if (kind_ == PoolKind::kMax) return best;
    return widened<T>(static_cast<float>(kind_ == PoolKind::kSum ? sum : sum * share_of(pixel)));
  }

  const Invocation& call_;
  Window window_;
  PoolKind kind_;
  Pixel counted_begin_ = {};
  Pixel counted_end_ = {};
};

}  // namespace

void pool(const Invocation& call) {
  call.expect_views(1);
  Pooling(call).run();
}

}  // namespace tare::cpu
