// "matmul.bytes": a is int8 or uint8, and the sums are exact. b is int8, as ops::MatMul has it, or
// with the attribute "packed" one matrix in the layout q16.
#include "cpu/runtime/batches.h"
#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/quantised/byte_product.h"

namespace tare::cpu {
namespace {

class ByteMatrix final : public ByteLeft {
 public:
  ByteMatrix(const Matrix& matrix, int64_t columns)
      : ByteLeft(matrix.type(), 1, columns), matrix_(matrix) {}

  std::optional<Rows> in_place(const Block& block, const Terms& terms) const override {
    const Fold::Run down = matrix_.rows().run(block.row);
    if (down.length < block.rows || !matrix_.columns().is_dense()) return {};
    return Rows{matrix_.address(down.offset, terms.first), matrix_.rows().stride()};
  }

  void gather(const Block& block, const Terms& terms, std::byte* to, int64_t pitch) const override {
    const Strides strides{matrix_.rows().stride(), matrix_.columns().stride()};
    for (int64_t row = 0, rows = 0; row < block.rows; row += rows) {
      const Fold::Run down = matrix_.rows().run(block.row + row);
      rows = std::min(down.length, block.rows - row);
      copy_bytes(matrix_.address(down.offset, terms.first * strides.column), strides,
                 to + row * pitch, pitch, rows, terms.count);
    }
  }

 private:
  const Matrix& matrix_;
};

}  // namespace

void matmul_bytes(const Invocation& call) {
  call.expect_views(2);
  const int last = last_axis(call);
  const Tensor& b = call.input(1);
  const int64_t depth = call.input(0).shape[last];
  call.expect(is_byte(call.input(0).type), "bytes");
  std::optional<ByteRight> packed;
  if (call.flag("packed")) packed.emplace(call, 1, depth, call.output().shape[last], 1);
  for_each_batch_block(
      call, packed ? Axes() : batch_axes(call), sums_type(call), kByteScratch,
      [&](const BatchBlock& part, const Epilogue& epilogue, float* scratch) {
        const ByteRight right =
            packed ? *packed : ByteRight({b, {last - 1}, {last}, b.offset(part.position)}, depth);
        multiply_bytes(ByteMatrix(part.left, depth), right, part.block, epilogue, part.at, scratch);
      });
}

}  // namespace tare::cpu
