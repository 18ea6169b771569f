#include "graph/ops/bit_cast.h"

#include <algorithm>

#include "graph/rules.h"

namespace tare::ops {

Shape BitCast::signature() const { return {number_of(from), number_of(to)}; }

std::vector<TensorType> BitCast::infer(std::span<const TensorType> inputs,
                                       Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  if (traits_of(from).bits != traits_of(to).bits || size_of(from) == 1 ||
      is_float(from) == is_float(to) || wide(from) != wide(inputs[0].type)) {
    fail(ErrorCode::kUnsupported, "the bits of {} cannot be read as {}", name_of(from),
         name_of(to));
  }
  return {{to, inputs[0].shape}};
}

void BitCast::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                        SymbolValues /*symbols*/) const {
  const Array given = inputs[0].converted(from);
  const Array same_bits(to, given.dims());
  std::ranges::copy(given.bytes(), same_bits.bytes().begin());
  const Array result = same_bits.converted(wide(to));
  std::ranges::copy(result.bytes(), outputs[0].bytes().begin());
}

std::optional<Tile> BitCast::tile(std::span<const Shape> inputs, const Shape& output,
                                  const Box& window) const {
  return tile_across(*this, {}, inputs[0], output, window);
}

}  // namespace tare::ops
