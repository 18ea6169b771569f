#include "graph/ops/custom.h"

#include "graph/rules.h"

namespace tare::ops {

// No two are the same. The address is only ever compared, so it decides no byte of an engine.
Shape Custom::signature() const { return {reinterpret_cast<intptr_t>(this)}; }

std::vector<TensorType> Custom::infer(std::span<const TensorType> inputs,
                                      Requirements& /*require*/) const {
  expect_inputs(inputs, static_cast<int>(input_types.size()), static_cast<int>(input_types.size()));
  if (type.empty()) fail("it needs a type, by which a program that loads the engine supplies it");
  if (outputs.empty()) fail("it needs at least one output");
  if (scratch_bytes < 0) fail("its scratch cannot be {} bytes", scratch_bytes);
  return outputs;
}

void Custom::reference(std::span<const Array> /*inputs*/, std::span<const Array> /*outputs*/,
                       SymbolValues /*symbols*/) const {
  fail(ErrorCode::kUnsupported, "the custom layer '{}' runs only in an engine", type);
}

std::optional<Tile> Custom::tile(std::span<const Shape> /*inputs*/, const Shape& /*output*/,
                                 const Box& /*window*/) const {
  return std::nullopt;
}

}  // namespace tare::ops
