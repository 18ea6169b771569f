// "top_k": gives values and positions along the one of "axes". Attribute: "largest".
#include "cpu/runtime/operations/lines.h"
#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/operations/ranking.h"

namespace tare::cpu {
namespace {

// Leaves the best of the one line in `best`, best first. Meanwhile they are a heap, worst on top.
template <class T>
void find_best(Lines<T>& lines, bool largest, std::span<Ranked<T>> best) {
  const auto better = [largest](const auto& a, const auto& b) { return is_better(a, b, largest); };
  lines.pass([&](int64_t, std::span<T> x, int64_t position) {
    for (const T value : x) {
      const Ranked<T> next{value, position++};
      if (position <= std::ssize(best)) {
        best[next.position] = next;
        std::push_heap(best.begin(), best.begin() + position, better);
      } else if (better(next, best.front())) {
        std::pop_heap(best.begin(), best.end(), better);
        best.back() = next;
        std::push_heap(best.begin(), best.end(), better);
      }
    }
  });
  std::sort_heap(best.begin(), best.end(), better);
}

}  // namespace

void top_k(const Invocation& call) {
  call.expect_views(1, 2);
  const Tensor& x = call.input(0);
  const LineAxes axes(call, call.axes("axes"));
  const int64_t k = call.output().count(axes.along);
  call.expect(call.output(1).shape == call.output().shape && k <= x.count(axes.along),
              "as many positions as values, and no more than there are");
  const Epilogue values(call, axes.across, axes.along, x.type);
  const Matrix positions(call.output(1), axes.across, axes.along);
  const bool largest = call.flag("largest");

  with_wide_type(x.type, [&]<class T>(T) {
    const auto body = [&](Lines<T>& lines, float* scratch) {
      const std::span best(reinterpret_cast<Ranked<T>*>(scratch), k);
      find_best(lines, largest, best);
      for (int64_t i = 0; i < k; ++i) {
        values.store({lines.first(), 1, i, 1}, &best[i].value, 0);
        positions.store({lines.first(), 1, i, 1}, &best[i].position, 0);
      }
    };
    for_each_lines<T>(call, axes, body, 1, k * kRankedScratch);
  });
}

}  // namespace tare::cpu
