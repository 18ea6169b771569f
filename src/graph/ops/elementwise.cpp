#include "graph/ops/elementwise.h"

#include "graph/rules.h"

namespace tare::ops {

Shape Elementwise::signature() const { return shape; }

std::vector<TensorType> Elementwise::infer(std::span<const TensorType> inputs,
                                           Requirements& /*require*/) const {
  expect_inputs(inputs, 0, 0);
  return {{DataType::kFloat32, shape}};
}

// The epilogue does all the work.
void Elementwise::reference(std::span<const Array> /*inputs*/, std::span<const Array> /*outputs*/,
                            SymbolValues /*symbols*/) const {}

std::optional<Tile> Elementwise::tile(std::span<const Shape> /*inputs*/, const Shape& /*output*/,
                                      const Box& window) const {
  return Tile{make_op<Elementwise>({shape_of(window)}), {}};
}

}  // namespace tare::ops
