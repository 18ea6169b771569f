// "scan": a running sum along the one of "axes", or with "multiplies" a running product.
#include "cpu/runtime/operations/lines.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {

void scan(const Invocation& call) {
  call.expect_views(1);
  const LineAxes axes(call, call.axes("axes"));
  const Epilogue epilogue = epilogue_of_lines(call, axes, call.input(0).type);
  const bool multiplies = call.flag("multiplies");

  with_wide_type(call.input(0).type, [&]<class T>(T) {
    for_each_lines<T>(call, axes, [&](Lines<T>& lines, float*) {
      std::array<Total<T>, kMostLines> totals;
      totals.fill(multiplies ? 1 : 0);
      lines.pass(
          [&](int64_t line, std::span<T> x, int64_t) {
            for (T& value : x) {
              totals[line] = multiplies ? totals[line] * value : totals[line] + value;
              value = static_cast<T>(totals[line]);
            }
          },
          &epilogue);
    });
  });
}

}  // namespace tare::cpu
