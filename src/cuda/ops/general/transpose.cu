// y = formula(operands), where one operand, p.CROSSWISE, lies along other axes than y.
//
// Work:     a block takes a box of kBox(axis) that is long in both tensors' memory. It reads the
//           operand in the order of that, kReadOrder(i), and writes y in its own.
// Aliasing: y may be any operand that lies as it does.
#include "sweep.cuh"

CONSTANT int box_from(int i) { return i >= kRank ? 1 : kBox(kReadOrder(i)) * box_from(i + 1); }
constexpr int kElements = box_from(0);

// Moves `where` to element `flat` of the box, and says whether y has it.
template <bool kReading>
INLINE bool visit(const Params& p, u32 flat, Position& where, u32& slot) {
  bool exists = flat < kElements;
  slot = 0;
#pragma unroll
  for (int i = kRank - 1; i >= 0; --i) {
    const int axis = kReading ? kReadOrder(i) : kOrder(i);
    const int step = flat % kBox(axis);
    flat /= kBox(axis);
    where.at[axis] = where.at[axis] * kBox(axis) + step;
    slot += step * kSlotStride(axis);
    if (p.y.size(axis) % kBox(axis) != 0) exists &= where.at[axis] < p.y.size(axis);
  }
  return exists;
}

KERNEL kernel(PARAMS p) {
  __shared__ decltype(Operands::CROSSWISE) box[kSlots];
  const Position tile = position_of(p, blockIdx.x);
  await_predecessor();
#pragma unroll
  for (int first = 0; first < kElements; first += kThreads) {
    Position where = tile;
    u32 slot;
    if (visit<true>(p, first + threadIdx.x, where, slot))
      box[slot] = element(p.CROSSWISE, where.at);
  }
  __syncthreads();
#pragma unroll
  for (int first = 0; first < kElements; first += kThreads) {
    Position where = tile;
    u32 slot;
    if (!visit<false>(p, first + threadIdx.x, where, slot)) continue;
    Operands operands[1];
    load_operands<0>(p, where.at, operands);  // the compiler drops the load that is replaced
    operands[0].CROSSWISE = box[slot];
    const float none[1] = {};
    finish_row<0>(p, where.at, none, operands);
  }
}
