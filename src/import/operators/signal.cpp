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
  const Expr y = split_axis(transpose_last(spectra), 2, {bins, 2});
  if (signal[2] == 2) return y;
  // The first and the middle bin are real. Exporters spell atan2 so that a negative one gets the
  // angle -pi, where models were trained with pi, unless its imaginary part is above 0.
  const Expr is_zero =
      equal(apply(Fn::kMod, positions(y, 2) * 2, length), 0) & equal(positions(y, 3), 1);
  return select(is_zero, slice(y, 3, 0, 1) * -0x1p-60, y);
}

// The first bins of the spectra of x [..., sample, 1 or 2], as [..., bin, 2].
Expr spectrum(const Expr& x, int64_t bins) {
  constexpr int64_t kDirect = 1024;
  Composer& composer = x.composer();
  const int axis = x.rank() - 2;
  const int64_t length = x[axis].constant();
  auto rows = static_cast<int64_t>(std::sqrt(length));
  while (length % rows != 0) --rows;
  if (length <= kDirect || rows == 1) {
    if (length > kMaxFrame)
      fail(ErrorCode::kUnsupported, "its length has the prime factor {}; the limit is {}", length,
           kMaxFrame);
    Exprs parts;
    for (int i = 0; i < x[-1].constant(); ++i)
      parts.push_back(fourier_filters(composer, bins, length, 3 * i));
    const Expr matrix = reshape(stack(parts, 3), {2 * bins, length * x[-1]});
    return split_axis(matmul(merge_axes(x, axis, x.rank()), transpose_last(matrix)), axis,
                      {bins, 2});
  }
  // Cooley and Tukey's step: down the columns of a matrix, a turn of each result, and along its
  // rows.
  const int64_t columns = length / rows;
  const Expr grid = reshape(x, {element_count(part(x.shape(), 0, axis)), rows, columns, x[-1]});
  const Expr down = move_axis(spectrum(move_axis(grid, 2, 1), rows), 2, 1);
  const Expr angle = cast(composer.iota(rows, 2) * composer.iota(columns, 1), DataType::kFloat64) *
                     (2 * std::numbers::pi / static_cast<double>(length));
  const Expr cos = cast(apply(Fn::kCos, angle), DataType::kFloat32);
  const Expr sin = cast(apply(Fn::kSin, angle), DataType::kFloat32);
  const Expr real = slice(down, 3, 0, 1);
  const Expr imaginary = slice(down, 3, 1, 1);
  const Expr turned = concat({real * cos + imaginary * sin, imaginary * cos - real * sin}, 3);
  const Expr all = reshape(move_axis(spectrum(turned, columns), 2, 1),
                           part(x.shape(), 0, axis) + Shape{length, 2});
  return slice(all, axis, 0, bins);
}

Outputs dft(const Layer& layer) {
  const Expr& given = layer[0];
  const int axis = given.axis(layer.optional(2) ? dim_in(layer[2]).constant()
                                                : layer.integer("axis", layer.opset < 20 ? 1 : -2));
  if (axis == given.rank() - 1 || (given[-1] != 1 && given[-1] != 2)) {
    fail("its signal must end in an axis of 1 or 2, which it does not transform, but is {}",
         text(given.shape()));
  }
  const bool inverse = layer.flag("inverse");
  const bool half = layer.flag("onesided");
  Expr x = move_axis(cast(given, DataType::kFloat32), axis, -2);
  const int64_t length = (layer.optional(1) ? dim_in(layer[1])
                          : inverse && half ? 2 * (x[-2] - 1)
                                            : x[-2])
                             .constant();
  if (length < 1) fail("its length cannot be {}", length);
  const Dim used = min(x[-2], Dim(inverse && half ? length / 2 + 1 : length));
  x = pad(slice(x, -2, 0, used), -2, 0, length - used);
  if (!inverse)
    return cast(move_axis(spectrum(x, half ? length / 2 + 1 : length), -2, axis), given.type());

  // The inverse is the conjugate of the conjugate's spectrum. Of half a spectrum, each bin but the
  // first and the middle one stands for its mirror too.
  const auto conjugate = [](const Expr& z) {
    return z[-1] == 1 ? z : select(equal(positions(z, -1), 0), z, -z);
  };
  if (half) x = select(equal(apply(Fn::kMod, positions(x, -2) * 2, length), 0), x, x * 2);
  const Expr y = conjugate(spectrum(conjugate(x), length)) / length;
  return cast(move_axis(half ? slice(y, -1, 0, 1) : y, -2, axis), given.type());
}

// Triangles whose corners are evenly spaced on the mel scale, and rounded down to bins.
Outputs mel_weights(const Layer& layer) {
  const int64_t bands = dim_in(layer[0]).constant();
  const int64_t length = dim_in(layer[1]).constant();
  const auto rate = static_cast<double>(dim_in(layer[2]).constant());
  if (bands < 0 || bands > kMaxFrame || length < 0 || rate <= 0)
    fail("it cannot make {} bands of {} samples at {} Hz", bands, length, rate);
  const auto mel = [&](int input) {
    return 2595 * std::log10(1 + reals_in(reshape(layer[input], {}))[0] / 700.0);
  };
  std::vector<float> corners(bands + 2);
  for (int64_t i = 0; i < bands + 2; ++i) {
    const double at =
        mel(3) + (mel(4) - mel(3)) * static_cast<double>(i) / static_cast<double>(bands + 2);
    corners[i] = static_cast<float>(
        std::floor(static_cast<double>(length + 1) * 700 * (std::pow(10, at / 2595) - 1) / rate));
  }
  const Expr all = layer.composer.reals({bands + 2}, corners);
  const Expr peak = slice(all, 0, 1, bands);
  const Expr bin = cast(layer.composer.iota(length / 2 + 1, 1), DataType::kFloat32);
  const Expr foot = select(bin < peak, slice(all, 0, 0, bands), slice(all, 0, 2, bands));
  const Expr weights = select(equal(bin, peak), 1,
                              select(equal(foot, peak), 0, max((bin - foot) / (peak - foot), 0)));
  return cast(weights, from_onnx_type(layer.integer("output_datatype", 1)));
}

Expr cosine_window(const Layer& layer, double a0, double a1, double a2) {
  const Dim size = dim_in(layer[0]);
  const Dim period = layer.flag("periodic", true) ? size : size - 1;
  const DataType type = from_onnx_type(layer.integer("output_datatype", 1));
  const Expr angle =
      cast(layer.composer.iota(size), real_type_for(type)) * (2 * std::numbers::pi) / period;
  const Expr y = a0 - a1 * apply(Fn::kCos, angle) + a2 * apply(Fn::kCos, angle * 2);
  return cast(y, type);
}

Outputs hann(const Layer& layer) { return cosine_window(layer, 0.5, 0.5, 0); }
Outputs hamming(const Layer& layer) { return cosine_window(layer, 25.0 / 46, 21.0 / 46, 0); }
Outputs blackman(const Layer& layer) { return cosine_window(layer, 0.42, 0.5, 0.08); }

}  // namespace

Family signal_family() {
  constexpr std::string_view kWindow = "output_datatype periodic";
  return {
      "Signals",
      {
          {"BlackmanWindow", 1, kWindow, blackman, "`size` is fixed"},
          {"DFT", 3, "axis inverse onesided", dft, "one length, with no prime factor above 4096"},
          {"HammingWindow", 1, kWindow, hamming, "`size` is fixed"},
          {"HannWindow", 1, kWindow, hann, "`size` is fixed"},
          {"MelWeightMatrix", 5, "output_datatype", mel_weights, "all inputs are fixed"},
          {"STFT", 4, "onesided", stft,
           "`frame_step` and `frame_length` are fixed; frames of up to 4096 samples"},
      }};
}

}  // namespace tare::lower
