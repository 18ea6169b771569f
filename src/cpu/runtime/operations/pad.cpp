// "pad". Attributes: "mode" and "before" as in ops::Pad, and "value" as an integer and as a real.
#include "cpu/runtime/operations/generate.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {
namespace {

enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kWrap };

// The position of the input that shows at `at`, which may be outside it; -1 for the constant.
int64_t source_of(PadMode mode, int64_t at, int64_t extent) {
  if (at >= 0 && at < extent) return at;
  if (mode == PadMode::kConstant || extent == 0) return -1;
  if (mode == PadMode::kEdge || extent == 1) return at < 0 ? 0 : extent - 1;
  if (mode == PadMode::kWrap) return (at % extent + extent) % extent;
  const int64_t last = extent - 1;
  return last - std::abs(std::abs(at) % (2 * last) - last);
}

template <class T>
void pad_as(const Invocation& call, T value) {
  const Tensor& x = call.input(0);
  const PadMode mode = call.choice("mode", PadMode::kWrap);
  PerAxis before = {};
  for (const int axis : x.axes())
    before[axis] = call.integer("before", axis, -kMaxElements, kMaxElements);

  generate<T>(call, 1, [&](Stretch stretch) {
    return [&, stretch](const PerAxis& position, T* to) {
      int64_t row = 0;
      for (int axis = 0; axis < x.rank; ++axis) {
        if (axis == stretch.axis) continue;
        const int64_t source = source_of(mode, position[axis] - before[axis], x.shape[axis]);
        if (source < 0) return void(std::fill_n(to, stretch.count, value));
        row += source * x.strides[axis];
      }
      const int64_t extent = x.rank == 0 ? 1 : x.shape[stretch.axis];
      const int64_t stride = x.strides[stretch.axis];
      for (int64_t i = 0; i < stretch.count;) {
        const int64_t at = stretch.begin + i - before[stretch.axis];
        const int64_t source = source_of(mode, at, extent);
        if (source < 0) {
          to[i++] = value;
          continue;
        }
        const int64_t count = source == at ? std::min(extent - at, stretch.count - i) : 1;
        read_row(x, row + source * stride, stride, count, to + i);
        i += count;
      }
    };
  });
}

}  // namespace

void pad(const Invocation& call) {
  call.expect_views(1);
  call.expect(call.input(0).rank == call.output().rank, "an output of its input's rank");
  const DataType type = wide(call.input(0).type);
  if (type == DataType::kFloat32) return pad_as(call, call.real("value"));
  const int64_t value = call.integer("value", 0, INT64_MIN, INT64_MAX);
  if (type == DataType::kFloat64) return pad_as(call, double{call.real("value")});
  pad_as(call, value);
}

}  // namespace tare::cpu
