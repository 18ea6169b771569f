// "softmax". Attributes: "axes" and "log".
#include <cmath>

#include "cpu/kernels/rows.h"
#include "cpu/runtime/operations/lines.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {

void softmax(const Invocation& call) {
  call.expect_views(1);
  const LineAxes axes(call, call.axes("axes"));
  const Epilogue epilogue = epilogue_of_lines(call, axes);
  const bool takes_log = call.flag("log");

  for_each_lines<float>(call, axes, [&](Lines<float>& lines, float*) {
    std::array<float, kMostLines> tops;
    tops.fill(-INFINITY);
    lines.pass([&](int64_t line, std::span<float> x, int64_t) {
      tops[line] = std::max(tops[line], largest_of(x.data(), std::ssize(x)));
    });

    std::array<double, kMostLines> sums = {};
    lines.pass([&](int64_t line, std::span<float> x, int64_t) {
      sums[line] += exponentiate(x.data(), std::ssize(x), tops[line]);
    });

    if (takes_log) lines.forget();
    lines.pass(
        [&](int64_t line, std::span<float> x, int64_t) {
          if (takes_log) {
            shift_and_scale(x.data(), std::ssize(x), tops[line], 1);
            shift_and_scale(x.data(), std::ssize(x), static_cast<float>(std::log(sums[line])), 1);
            return;
          }
          if (!lines.are_held()) exponentiate(x.data(), std::ssize(x), tops[line]);
          shift_and_scale(x.data(), std::ssize(x), 0, static_cast<float>(1 / sums[line]));
        },
        &epilogue);
  });
}

}  // namespace tare::cpu
