// Layer and RMS norm along the last axis, with the row held in registers: one read, one write.
//
// Work:     kLanes lanes of a warp share a row, and take kVector neighbours at a time.
// Aliasing: y may be x or an operand.

constexpr int kLast = kRank - 1;
constexpr int kPieces = ceil_div(kLength, kLanes* kVector);

INLINE float sum_over_lanes(float value) {
#pragma unroll
  for (int gap = kLanes / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(~0U, value, gap);
  return value;
}

KERNEL kernel(PARAMS p) {
  const Index row = Index{1} * blockIdx.x * (kThreads / kLanes) + threadIdx.x / kLanes;
  int at[kRank];
  unflatten(p.y, least<Index>(row, p.rows - 1) * kLength, at);
  // Moves `at` to one of this lane's pieces, and says whether the row has it.
  const auto visit = [&](int piece) {
    at[kLast] = (piece * kLanes + threadIdx.x % kLanes) * kVector;
    return kLength % (kLanes * kVector) == 0 || at[kLast] < kLength;
  };

  Operands operands[kPieces][kVector];
#pragma unroll
  for (int i = 0; i < kPieces; ++i) {
    if (kOperandsEarly && visit(i)) load_operands<kLast>(p, at, operands[i]);
  }
  await_predecessor();

  float values[kPieces][kVector] = {};
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kPieces; ++i) {
    if (visit(i) && row < p.rows) load_row<kLast>(p.x, at, values[i]);
  }
#pragma unroll
  for (int i = 0; i < kPieces * kVector; ++i) sum += values[i / kVector][i % kVector];
  const float mean = kCentred ? sum_over_lanes(sum) * (1.0F / kLength) : 0;
  float squares = 0;
#pragma unroll
  for (int i = 0; i < kPieces * kVector; ++i) {
    float& value = values[i / kVector][i % kVector];
    value -= mean;
    if (visit(i / kVector)) squares = fmaf(value, value, squares);
  }
  const float scale = rsqrtf(sum_over_lanes(squares) * (1.0F / kLength) + kEpsilon);

#pragma unroll
  for (int i = 0; i < kPieces; ++i) {
    if (!visit(i) || row >= p.rows) continue;
#pragma unroll
    for (float& value : values[i]) value *= scale;
    if (!kOperandsEarly) load_operands<kLast>(p, at, operands[i]);
    finish_row<kLast>(p, at, values[i], operands[i]);
  }
}
