// "scatter": data, indices and updates. Attributes: the one of "axes", and "reduction" and maybe
// "checked" as in ops::Scatter. A task holds one line of the data in its scratch.
#include <algorithm>
#include <atomic>

#include "cpu/runtime/operations/lines.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {

void scatter(const Invocation& call) {
  call.expect_views(3);
  const Tensor& data = call.input(0);
  const Tensor& indices = call.input(1);
  const Tensor& updates = call.input(2);
  const LineAxes axes(call, call.axes("axes"));
  call.expect(axes.along.size() == 1 && indices.rank == data.rank && updates.rank == data.rank &&
                  indices.shape == updates.shape,
              "one axis, and an index for each update");
  const Epilogue epilogue = epilogue_of_lines(call, axes, data.type);
  constexpr std::array kReductions = {Fn::kResult, Fn::kAdd, Fn::kMul, Fn::kMax, Fn::kMin};
  const Fn reduction = kReductions[call.integer("reduction", 0, 0, kReductions.size() - 1)];
  const int axis = axes.along[0];
  const int64_t extent = data.shape[axis];
  const Matrix lines(data, axes.across, axes.along);

  const Work work{.tasks = data.count(axes.across),
                  .cycles = static_cast<double>(data.count() + 10 * updates.count()),
                  .scratch = extent * kWideScratch};
  const bool checked = call.has("checked") && call.flag("checked");
  std::atomic<bool> strayed = false;
  with_wide_type(data.type, [&]<class T>(T) {
    call.run(work, [&](int64_t line, float* scratch) {
      T* values = reinterpret_cast<T*>(scratch);
      lines.load({line, 1, 0, extent}, values, 0);
      PerAxis at = {};
      data.locate(axes.across, line, at);
      const bool has_updates = std::all_of(axes.across.begin(), axes.across.end(),
                                           [&](int i) { return at[i] < updates.shape[i]; });
      for (; has_updates && at[axis] < updates.shape[axis]; ++at[axis]) {
        auto index = read<int64_t>(indices, indices.offset(at));
        if (index < 0) index += extent;
        if (index < 0 || index >= extent) {
          strayed.store(true, std::memory_order_relaxed);
          continue;
        }
        const T update = read<T>(updates, updates.offset(at));
        values[index] =
            reduction == Fn::kResult ? update : compute(reduction, values[index], update);
      }
      epilogue.store({line, 1, 0, extent}, values, 0);
    });
  });
  if (checked && strayed) call.fail_on_index();
}

}  // namespace tare::cpu
