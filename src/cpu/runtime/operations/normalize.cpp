// "normalize". Attributes: "axes", "epsilon" and "centred", as in ops::Normalize.
#include <cmath>

#include "cpu/kernels/rows.h"
#include "cpu/runtime/operations/lines.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {

void normalize(const Invocation& call) {
  call.expect_views(1);
  const LineAxes axes(call, call.axes("axes"));
  const Epilogue epilogue = epilogue_of_lines(call, axes);
  const float epsilon = call.real("epsilon");
  const bool centred = call.flag("centred");

  for_each_lines<float>(call, axes, [&](Lines<float>& lines, float*) {
    const auto length = static_cast<double>(lines.length());
    std::array<double, kMostLines> sums = {};
    std::array<double, kMostLines> squares = {};
    const auto mean = [&](int64_t line) { return static_cast<float>(sums[line] / length); };
    if (centred) {
      lines.pass([&](int64_t line, std::span<float> x, int64_t) {
        sums[line] += sum_of(x.data(), std::ssize(x));
      });
    }
    lines.pass([&](int64_t line, std::span<float> x, int64_t) {
      squares[line] += sum_of_squares(x.data(), std::ssize(x), mean(line));
    });
    lines.pass(
        [&](int64_t line, std::span<float> x, int64_t) {
          const auto scale = static_cast<float>(1 / std::sqrt(squares[line] / length + epsilon));
          shift_and_scale(x.data(), std::ssize(x), mean(line), scale);
        },
        &epilogue);
  });
}

}  // namespace tare::cpu
