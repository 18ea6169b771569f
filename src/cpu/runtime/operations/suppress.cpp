// "suppress": boxes and scores. Attributes: "overlap" and "threshold", as in ops::Suppress.
#include "cpu/runtime/operations/generate.h"
#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/operations/ranking.h"

namespace tare::cpu {
namespace {

struct Rectangle {
  Rectangle(const Tensor& boxes, int64_t image, int64_t number) {
    float corners[4];
    read_row(boxes, boxes.offset({image, number}), boxes.strides[2], 4, corners);
    std::tie(top, bottom) = std::minmax(corners[0], corners[2]);
    std::tie(left, right) = std::minmax(corners[1], corners[3]);
  }

  float area() const { return (bottom - top) * (right - left); }

  float overlap_with(const Rectangle& other) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    const float both = height * width;
    return height > 0 && both > 0 ? both / (area() + other.area() - both) : 0;
  }

  float top;
  float left;
  float bottom;
  float right;
};
static_assert(sizeof(Rectangle) == kRankedScratch * sizeof(float));

}  // namespace

void suppress(const Invocation& call) {
  call.expect_views(2);
  const Tensor& boxes = call.input(0);
  const Tensor& scores = call.input(1);
  const Tensor& y = call.output();
  const int64_t count = scores.shape[2];
  const int64_t limit = y.shape[2];
  call.expect(y.rank == 3 && boxes.rank == 3 && scores.rank == 3 &&
                  boxes.shape == PerAxis{y.shape[0], count, 4} && scores.shape[0] == y.shape[0] &&
                  scores.shape[1] == y.shape[1],
              "a box for each score");
  const Epilogue epilogue(call, {0, 1}, {2}, DataType::kInt64);
  const float overlap = call.real("overlap");
  const float threshold = call.real("threshold");

  const Work work{.tasks = y.count({0, 1}),
                  .cycles = 10 * static_cast<double>(scores.count()),
                  .scratch = 2 * count * kRankedScratch};
  call.run(work, [&](int64_t line, float* scratch) {
    const int64_t image = line / y.shape[1];
    auto* first = reinterpret_cast<Ranked<float>*>(scratch);
    auto* last = first;
    for (int64_t i = 0; i < count; ++i) {
      const auto score = read<float>(scores, scores.offset({image, line % y.shape[1], i}));
      if (score > threshold) *last++ = {score, i};
    }
    const auto worse = [](const auto& a, const auto& b) { return is_better(b, a, true); };
    std::make_heap(first, last, worse);

    auto* kept = reinterpret_cast<Rectangle*>(first + count);
    int64_t found = 0;
    while (found < limit && last != first) {
      std::pop_heap(first, last--, worse);
      // A damaged engine could have something else write to the scratch.
      const int64_t number = std::clamp<int64_t>(last->position, 0, count - 1);
      const Rectangle box(boxes, image, number);
      const auto hides = [&](const Rectangle& other) { return other.overlap_with(box) > overlap; };
      if (std::any_of(kept, kept + found, hides)) continue;
      kept[found] = box;
      epilogue.store({line, 1, found++, 1}, &number, 0);
    }
    std::array<int64_t, kMostGenerated> none;
    none.fill(-1);
    for (; found < limit; found += kMostGenerated) {
      epilogue.store({line, 1, found, std::min(kMostGenerated, limit - found)}, none.data(), 0);
    }
  });
}

}  // namespace tare::cpu
