// Windows over one or two axes that keep within a channel, or a few. x is float32 or bytes, with
// dense channels. Tiles of it are laid out as floats with their padding, a panel of channels at a
// time.
//
// "slide.k16": a depthwise convolution, with weights as for "depthwise.k16". "slide.max": maxima.
// Attributes: those of Window, and for the first "weight_type", "fill" and "width". That is the
// channels of a group: 1, 2, 4 or 8. The weights are then [width][taps][channels], and part i holds
// those from each channel c to channel c ^ i.
#include <cmath>

#include "cpu/kernels/slides.h"
#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/product.h"
#include "cpu/runtime/windows/window.h"

namespace tare::cpu {
namespace {

class Slider {
 public:
  Slider(const Invocation& call, const Window& window, const Right* weights, float fill,
         int turns = 1)
      : call_(call),
        window_(window),
        h_(window.space[1]),
        w_(window.space[2]),
        weights_(weights),
        fill_(fill),
        turns_(turns),
        epilogue_(call, window.pixel_axes(), {1}) {
    const Tensor& x = window.x;
    const bool is_dense = x.strides[1] == 1 || x.shape[1] == 1 || x.count() == 0;
    call.expect(x.rank <= 4 && is_dense && (x.type == DataType::kFloat32 || is_byte(x.type)) &&
                    call.output().shape[1] == x.shape[1],
                "the same dense channels of floats or bytes in its input and output");
    const bool is_small = window.taps() <= kMostSlideTaps && span(h_, 1) <= kMostLaidPixels &&
                          span(w_, kSlidePixels) <= kMostLaidPixels;
    room_ = is_small ? laid_pixels(span(h_, 1), span(w_, 1), w_.stride) : 0;
    call.expect(is_small && room_ <= kMostLaidPixels, "a smaller window");

    // The tile for which the fewest pixels are laid out.
    double least = INFINITY;
    for (int64_t width = kSlidePixels; width <= kSlideResults; width += kSlidePixels) {
      const int64_t lines = room_ / span(w_, width);
      if (lines < span(h_, 1) || width >= w_.output + kSlidePixels) break;
      const int64_t down = ceil_div(
          h_.output, std::min((lines - span(h_, 1)) / h_.stride + 1, kSlideResults / width));
      const int64_t height = ceil_div(h_.output, std::max<int64_t>(down, 1));
      constexpr int64_t kPerLine = 16;
      const double cost = static_cast<double>(down * ceil_div(w_.output, width)) *
                          static_cast<double>(span(h_, height) * (span(w_, width) + kPerLine));
      if (cost >= least) continue;
      least = cost;
      width_ = width;
      height_ = std::max<int64_t>(height, 1);
    }
  }

  void run() const {
    const int64_t channels = window_.x.shape[1];
    const int64_t across = ceil_div(w_.output, width_);
    const int64_t down = ceil_div(h_.output, height_);
    const int64_t parts = ceil_div(channels, kChannels);
    const Work work{.tasks = window_.x.shape[0] * down * across * parts,
                    .cycles = product_cycles(call_.output().count(), turns_ * window_.taps()),
                    .scratch = slide_scratch(room_, window_.taps())};
    call_.run(work, [&](int64_t task, float* scratch) {
      const int64_t tile = task / parts;
      const int64_t y = tile / across % down * height_;
      const int64_t x = tile % across * width_;
      const Block results{y, std::min(height_, h_.output - y), x, std::min(width_, w_.output - x)};
      const int64_t first = task % parts * kChannels;
      for (int64_t channel = first; channel < std::min(channels, first + kChannels);
           channel += kPanel) {
        compute(tile / across / down, results, channel, scratch);
      }
    });
  }

 private:
  static constexpr int64_t kChannels = 4 * kPanel;  // of a task: a cache line of bytes

  // Of the input, behind so many results.
  static int64_t span(const Slide& slide, int64_t results) {
    return (results - 1) * slide.stride + (slide.taps - 1) * slide.spacing + 1;
  }

  // The padding is the same for each of a task's panels, so it is laid only with the first.
  void lay(int64_t image, const Block& results, int64_t channel, int64_t pitch, float* to) const {
    const Tensor& x = window_.x;
    const int64_t left = w_.at(results.column, 0);
    const int64_t begin = std::clamp<int64_t>(-left, 0, pitch);
    const int64_t end = std::clamp<int64_t>(w_.input - left, begin, pitch);
    const auto pad = [&](float* first, int64_t pixels) {
      if (channel % kChannels == 0 && pixels > 0)
        copy_floats(&fill_, {0, 0}, first, {0, 1}, 1, pixels * kPanel);
    };
    for (int64_t line = 0; line < span(h_, results.rows); ++line, to += pitch * kPanel) {
      const int64_t y = h_.at(results.row, 0) + line;
      if (!h_.has(y) || begin == end) {
        pad(to, pitch);
        continue;
      }
      pad(to, begin);
      pad(to + end * kPanel, pitch - end);
      const int64_t offset =
          image * x.strides[0] + y * h_.pitch + (left + begin) * w_.pitch + channel;
      lay_pixels({x.data + offset * size_of(x.type), x.type, {w_.pitch, 1}}, end - begin,
                 std::min(kPanel, x.shape[1] - channel), to + begin * kPanel);
    }
  }

  // The block's rows and columns are those of the image.
  void compute(int64_t image, const Block& results, int64_t channel, float* pixels) const {
    const int64_t channels = std::min(kPanel, window_.x.shape[1] - channel);
    const int64_t pitch = span(w_, round_up(results.columns, kSlidePixels));
    lay(image, results, channel, pitch, pixels);
    float* const factors = pixels + room_ * kPanel;
    float* const sums = factors + (window_.taps() + 1) * kPanel;
    SlidingWindow window{pixels,
                         h_.taps,
                         w_.taps,
                         {h_.spacing * pitch * kPanel, w_.spacing * kPanel},
                         {h_.stride * pitch * kPanel, w_.stride * kPanel}};
    for (; window.turn < turns_; ++window.turn) {
      if (weights_ != nullptr)
        window.weights = weights_->strip(
            {window.turn * window_.taps(), window_.taps(), channel, channels}, factors);
      slide(window, results.rows, results.columns, sums);
    }

    const int64_t lines = results.columns == w_.output ? results.rows : 1;
    for (int64_t row = 0; row < results.rows; row += lines) {
      const int64_t first = (image * h_.output + results.row + row) * w_.output + results.column;
      epilogue_.store({first, lines * results.columns, channel, channels},
                      sums + row * results.columns * kPanel, kPanel);
    }
  }

  const Invocation& call_;
  const Window& window_;
  const Slide& h_;
  const Slide& w_;
  const Right* weights_;
  float fill_;
  int turns_;
  Epilogue epilogue_;
  int64_t room_ = 0;  // pixels
  int64_t width_ = kSlidePixels;
  int64_t height_ = 1;
};

}  // namespace

void slide_k16(const Invocation& call) {
  call.expect_views(2);
  const Window window(call);
  const auto width = static_cast<int>(call.integer("width", 0, 1, 8));
  const Right weights(call, width * window.taps(), window.x.shape[1]);
  Slider(call, window, &weights, static_cast<float>(call.integer("fill", 0, -128, 255)), width)
      .run();
}

void slide_max(const Invocation& call) {
  call.expect_views(1);
  const Window window(call);
  const DataType type = window.x.type;
  Slider(call, window, nullptr,
         is_float(type) ? -INFINITY : static_cast<float>(traits_of(type).lowest))
      .run();
}

}  // namespace tare::cpu
