// "gather": data and indices. Attributes: "axis", "elements" and maybe "checked", as in
// ops::Gather.
#include <atomic>

#include "cpu/runtime/operations/generate.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {

void gather(const Invocation& call) {
  call.expect_views(2);
  const Tensor& data = call.input(0);
  const Tensor& indices = call.input(1);
  const Tensor& y = call.output();
  const auto axis = static_cast<int>(call.integer("axis", 0, 0, data.rank - 1));
  const bool elements = call.flag("elements");
  const int64_t extent = data.shape[axis];
  const int picks = elements ? 1 : indices.rank;  // the output's axes that stand for `axis`
  call.expect(y.rank == data.rank - 1 + picks && (!elements || indices.rank == y.rank),
              "an output of another rank");
  const bool checked = call.has("checked") && call.flag("checked");
  if (checked && extent == 0) call.fail_on_index();
  call.expect(extent > 0, "something to pick");

  // The two inputs, with strides for the output's axes.
  Tensor source{.rank = y.rank};
  Tensor index{.rank = y.rank};
  for (const int i : y.axes()) {
    const bool is_picked = i >= axis && i < axis + picks;
    if (!is_picked) {
      const int own = i < axis ? i : i - picks + 1;
      call.expect(y.shape[i] <= data.shape[own], "data as large as its output");
      source.strides[i] = data.strides[own];
    }
    if (is_picked || elements) {
      const int own = elements ? i : i - axis;
      call.expect(y.shape[i] == indices.shape[own], "an index for each pick");
      index.strides[i] = indices.strides[own];
    }
  }

  std::atomic<bool> strayed = false;
  const auto picked = [&](int64_t offset) {
    const auto at = read<int64_t>(indices, offset);
    if (at < -extent || at >= extent) strayed.store(true, std::memory_order_relaxed);
    return std::clamp<int64_t>(at < 0 ? at + extent : at, 0, extent - 1) * data.strides[axis];
  };
  with_wide_type(is_byte(data.type) ? DataType::kFloat32 : data.type, [&]<class T>(T) {
    generate<T>(call, 2, [&](Stretch stretch) {
      return [&, stretch](const PerAxis& position, T* to) {
        const int64_t from = source.offset(position);
        const int64_t step = source.strides[stretch.axis];
        const int64_t pick = index.offset(position);
        const int64_t pick_step = index.strides[stretch.axis];
        if (pick_step == 0) return read_row(data, from + picked(pick), step, stretch.count, to);
        for (int64_t i = 0; i < stretch.count; ++i) {
          to[i] = read<T>(data, from + i * step + picked(pick + i * pick_step));
        }
      };
    });
  });
  if (checked && strayed) call.fail_on_index();
}

}  // namespace tare::cpu
