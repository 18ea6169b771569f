// The front ends of audio models.
#include <cmath>
#include <numbers>

#include "import/operators/families.h"
#include "io/tensors/tensor_proto.h"

namespace tare::lower {
namespace {

constexpr int64_t kMaxFrame = 4096;

// cos(2 pi turn / length), exactly 0 where it should be.
float cosine(int64_t turn, int64_t length) {
  if (4 * turn % length == 0 && 2 * turn % length != 0) return 0;
  return static_cast<float>(
      std::cos(2 * std::numbers::pi * static_cast<double>(turn) / static_cast<double>(length)));
}

// Filters [bin, real or imaginary, sample] that give a frame's spectrum. They are looked up in one
// period of the cosine, `quarters` quarter turns ahead.
Expr fourier_filters(Composer& composer, int64_t bins, int64_t length, int quarters) {
  std::vector<float> period(4 * length);
  for (int64_t i = 0; i < 4 * length; ++i) period[i] = cosine(i, 4 * length);
  const Expr turns = composer.iota(bins, 2) * composer.iota(length) * 4 +
                     (composer.iota(2, 1) + quarters) * length;
  return gather(composer.reals({4 * length}, period), apply(Fn::kMod, turns, 4 * length), 0);
}

// A strided convolution with the windowed filters.
Outputs stft(const Layer& layer) {
  const Expr signal = layer[0].rank() == 2 ? unsqueeze(layer[0], 2) : layer[0];
  const Expr window = layer.optional(2);
  if (!window && !layer.optional(3)) fail("it needs a window or a frame_length");
  const int64_t length = (layer.optional(3) ? dim_in(layer[3]) : window.count()).constant();
  if (length < 1 || length > kMaxFrame) {
    fail(ErrorCode::kUnsupported, "its frames have {} samples; the limit is {}", length, kMaxFrame);
  }
  if (signal.rank() != 3 || (signal[2] != 1 && signal[2] != 2)) {
    fail("its signal must be batch x samples x 1 or 2, not {}", text(signal.shape()));
  }
  const int64_t bins = layer.flag("onesided", true) ? length / 2 + 1 : length;
  Exprs parts;
  for (int i = 0; i < signal[2].constant(); ++i) {
    const Expr filters = fourier_filters(layer.composer, bins, length, 3 * i);
    parts.push_back(reshape(window ? filters * window : filters, {2 * bins, 1, length}));
  }
  const Expr spectra = call("Conv", {transpose_last(signal), concat(parts, 1)},
                            {{"strides", dim_in(layer[1]).constant()}});
  return split_axis(transpose_last(spectra), 2, {bins, 2});
}

Expr cosine_window(const Layer& layer, double a0, double a1, double a2) {
  const Dim size = dim_in(layer[0]);
  const Dim period = layer.flag("periodic", true) ? size : size - 1;
  const Expr angle = layer.composer.iota(size) * (2 * std::numbers::pi) / period;
  const Expr y = a0 - a1 * apply(Fn::kCos, angle) + a2 * apply(Fn::kCos, angle * 2);
  return cast(y, from_onnx_type(layer.integer("output_datatype", 1)));
}

Outputs hann(const Layer& layer) { return cosine_window(layer, 0.5, 0.5, 0); }
Outputs hamming(const Layer& layer) { return cosine_window(layer, 25.0 / 46, 21.0 / 46, 0); }
Outputs blackman(const Layer& layer) { return cosine_window(layer, 0.42, 0.5, 0.08); }

}  // namespace

Family signal_family() {
  constexpr std::string_view kWindow = "output_datatype periodic";
  return {"Signals",
          {
              {"BlackmanWindow", 1, kWindow, blackman, "`size` is fixed"},
              {"HammingWindow", 1, kWindow, hamming, "`size` is fixed"},
              {"HannWindow", 1, kWindow, hann, "`size` is fixed"},
              {"STFT", 4, "onesided", stft,
               "`frame_step` and `frame_length` are fixed; frames of up to 4096 samples"},
          }};
}

}  // namespace tare::lower
