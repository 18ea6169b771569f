#include "graph/ops/scan.h"

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

Shape Scan::signature() const { return {axis, number_of(kind)}; }

std::vector<TensorType> Scan::infer(std::span<const TensorType> inputs,
                                    Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  expect_axis(axis, inputs[0].rank());
  return {inputs[0]};
}

void Scan::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                     SymbolValues /*symbols*/) const {
  const Groups lines(inputs[0].dims(), {&axis, 1});
  with_wide_type(inputs[0], [&]<class T>(T) {
    for (const int64_t start : lines.starts) {
      Total<T> total = kind == Kind::kSum ? 0 : 1;
      for (const int64_t i : lines.members) {
        const auto x = static_cast<Total<T>>(inputs[0].as<T>()[start + i]);
        total = kind == Kind::kSum ? total + x : total * x;
        outputs[0].as<T>()[start + i] = static_cast<T>(total);
      }
    }
  });
}

std::optional<Tile> Scan::tile(std::span<const Shape> inputs, const Shape& output,
                               const Box& window) const {
  return tile_across(*this, {&axis, 1}, inputs[0], output, window);
}

}  // namespace tare::ops
