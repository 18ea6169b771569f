// "blocks.b16": ops::BlockMatMul, with its weights in that layout, and its scales and zeros in k16.
// Attributes: "block", and "weight_type" for each of those three.
#include "cpu/kernels/blocks.h"

#include "cpu/kernels/rows.h"
#include "cpu/runtime/batches.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {
namespace {

class BlockWeights final : public Expander {
 public:
  explicit BlockWeights(const Invocation& call)
      : words_(reinterpret_cast<const uint32_t*>(call.input(1).data)),
        bits_(call.choice("weight_type", DataType::kInt4) == DataType::kInt4 ? 4 : 8),
        depth_(call.input(0).shape[1]),
        block_(call.integer("block", 0, 1, kMaxElements)),
        scales_(call, blocks(), call.output().shape[1], 1, 2) {
    const Tensor& bytes = call.input(1);
    const int64_t words =
        checked_multiply(block_words(bits_, depth_), round_up(call.output().shape[1], kPanel));
    call.expect(bytes.rank == 1 && bytes.strides[0] == 1 && bytes.shape[0] / 4 >= words,
                "more packed weights");
    if (call.inputs() == 4) zeros_.emplace(call, blocks(), call.output().shape[1], 1, 3);
  }

  int64_t blocks() const { return ceil_div(depth_, block_); }
  bool has_whole_words() const { return block_ * bits_ % 32 == 0 || block_ >= depth_; }

  // The columns of `part`, for some of their blocks. `buffer` may take the scales and zeros of
  // those.
  BlockPanel panel(const Block& part, int64_t first_block, int64_t count, float* buffer) const {
    const Block factors{first_block, count, part.column, part.columns};
    return {words_ + part.column * block_words(bits_, depth_),
            bits_,
            depth_,
            block_ >= depth_ ? round_up(block_, 8) : block_,
            scales_.strip(factors, buffer),
            zeros_ ? zeros_->strip(factors, buffer + (count + 1) * kPanel) : Panels(),
            first_block};
  }

  void expand(const Block& part, float* to) const override {
    constexpr int64_t kMostBlocks = 16;
    alignas(64) float buffer[2 * (kMostBlocks + 1) * kPanel];
    for (int64_t first = part.row, end = part.row + part.rows; first < end;) {
      const int64_t count = std::min(kMostBlocks, ceil_div(end, block_) - first / block_);
      const int64_t next = std::min(end, (first / block_ + count) * block_);
      expand_blocks(panel(part, first / block_, count, buffer), first, next - first,
                    to + (first - part.row) * kPanel);
      first = next;
    }
  }

  // One row as FewRows has it.
  void prepare(const Matrix& a, int64_t row, float* terms, float* block_sums) const {
    a.load({row, 1, 0, depth_}, terms, 0);
    std::fill(terms + depth_, terms + few_rows_pitch(depth_), 0.0F);
    for (int64_t i = 0; i < blocks(); ++i)
      block_sums[i] = sum_of(terms + i * block_, std::min(block_, depth_ - i * block_));
    std::array<float, kPanel> shares;
    for (int i = 0; i < kPanel; ++i) shares[i] = 1 / place_value(bits_, i);
    for (int64_t k = 0; k < depth_; k += kPanel)
      apply_floats(Fn::kMul, terms + k, shares.data(), terms + k, kPanel);
  }

 private:
  const uint32_t* words_;
  int bits_;
  int64_t depth_;
  int64_t block_;
  Right scales_;
  std::optional<Right> zeros_;
};

// Each weight is read once, straight from memory.
void multiply_few_rows(const Invocation& call, const BlockWeights& weights) {
  const Tensor& a = call.input(0);
  const Tensor& y = call.output();
  const Epilogue epilogue(call, {0}, {1});
  const int64_t pitch = few_rows_pitch(a.shape[1]);
  float* const shared = call.shared_scratch();
  Work work{.tasks = a.shape[0],
            .scratch = few_rows_scratch(weights.blocks()),
            .shared = few_rows_shared(a.shape[1])};
  call.run(work, [&](int64_t row, float*) {
    weights.prepare({a, {0}, {1}}, row, shared + row * pitch, shared + (kFewRows + row) * pitch);
  });

  constexpr int64_t kColumns = 4 * kPanel;
  work.tasks = ceil_div(y.shape[1], kColumns);
  work.cycles = product_cycles(y.count(), a.shape[1]);
  call.run(work, [&](int64_t task, float* sums) {
    const Block block{0, y.shape[0], task * kColumns,
                      std::min(kColumns, y.shape[1] - task * kColumns)};
    for (int64_t done = 0; done < block.columns; done += kPanel) {
      const Block part{0, 0, block.column + done, std::min(kPanel, block.columns - done)};
      multiply_blocks({shared, shared + kFewRows * pitch, pitch, block.rows},
                      weights.panel(part, 0, weights.blocks(), sums + kFewRows * kColumns),
                      sums + done, kColumns);
    }
    epilogue.store(block, sums, kColumns);
  });
}

}  // namespace

void blocks_b16(const Invocation& call) {
  call.expect_views(call.inputs() == 4 ? 4 : 3);
  call.expect(last_axis(call) == 1 && call.input(0).shape[0] == call.output().shape[0],
              "two axes, and equal rows");
  const BlockWeights weights(call);
  if (call.output().shape[0] <= kFewRows && weights.has_whole_words())
    return multiply_few_rows(call, weights);
  const Right right(weights);
  multiply_batches(call, {}, [&](const PerAxis&) -> const Right& { return right; });
}

}  // namespace tare::cpu
