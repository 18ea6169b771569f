// "moments". Attribute: "axes", as in ops::Moments.
#include "cpu/kernels/rows.h"
#include "cpu/runtime/operations/lines.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {

// One pass. Each piece is summed about its own mean and joined to those before it, as Chan, Golub
// and LeVeque do, so a mean that is large beside the deviation costs no precision.
void moments(const Invocation& call) {
  call.expect_views(1);
  const LineAxes axes(call, call.axes("axes"));
  call.expect(call.output().count(axes.along) == 2, "two results for each line");
  const Epilogue epilogue(call, axes.across, axes.along);

  for_each_lines<float>(call, axes, [&](Lines<float>& lines, float*) {
    std::array<double, kMostLines> means = {};
    std::array<double, kMostLines> squares = {};
    lines.pass([&](int64_t line, std::span<float> x, int64_t before) {
      const auto count = static_cast<double>(x.size());
      const auto mean = static_cast<float>(sum_of(x.data(), std::ssize(x)) / count);
      const double step = mean - means[line];
      const double share = count / (static_cast<double>(before) + count);
      means[line] += step * share;
      squares[line] += sum_of_squares(x.data(), std::ssize(x), mean) +
                       step * step * static_cast<double>(before) * share;
    });
    const auto length = static_cast<double>(std::max<int64_t>(lines.length(), 1));
    std::array<float, 2 * kMostLines> results;
    for (int64_t line = 0; line < lines.count(); ++line) {
      results[2 * line] = static_cast<float>(means[line]);
      results[2 * line + 1] = static_cast<float>(squares[line] / length);
    }
    epilogue.store({lines.first(), lines.count(), 0, 2}, results.data(), 2);
  });
}

}  // namespace tare::cpu
