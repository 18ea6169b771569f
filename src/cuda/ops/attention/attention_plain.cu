// softmax(scale * q k^T + mask) v in fp32, for any strides and sizes.
//
// A warp takes kQueries queries and 32 * kColumns columns of v. In each turn a lane scores one of
// 32 keys; then the weights go round by shuffle while each lane sums its own columns. A row keeps
// its maximum and sum so far, and is rescaled when the maximum rises.

template <class Combine>
INLINE float over_warp(float value, Combine combine) {
#pragma unroll
  for (int apart = 1; apart < 32; apart *= 2) {
    value = combine(value, __shfl_xor_sync(~0U, value, apart));
  }
  return value;
}

struct Rows {
  int batch;
  int head;
  int first;
};

// Rows past the end repeat the last, and are never stored.
INLINE int query_of(const Params& p, const Rows& rows, int i) {
  return least(rows.first + i, p.y.size(2) - 1);
}

INLINE void score(const Params& p, const Rows& rows, int key, float (&scores)[kQueries]) {
  float dots[kQueries] = {};
#pragma unroll 4
  for (int d = 0; d < p.q.size(3); d += kRun) {
    const int key_at[] = {rows.batch, rows.head, key, d};
    float k[kRun];
    load_row<3>(p.k, key_at, k);
#pragma unroll
    for (int i = 0; i < kQueries; ++i) {
      const int query_at[] = {rows.batch, rows.head, query_of(p, rows, i), d};
      float q[kRun];
      load_row<3>(p.q, query_at, q);
#pragma unroll
      for (int j = 0; j < kRun; ++j) dots[i] = fmaf(q[j], k[j], dots[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < kQueries; ++i) {
    const int at[] = {rows.batch, rows.head, query_of(p, rows, i), key};
    scores[i] = kScale * dots[i] + (kMasked ? widen(*address(p.mask, at)) : 0);
  }
}

KERNEL kernel(PARAMS p) {
  await_predecessor();
  const int lane = threadIdx.x % 32;
  const Unsigned warp = static_cast<Unsigned>(blockIdx.x) * (kThreads / 32) + threadIdx.x / 32;
  const int per_head = ceil_div(p.y.size(2), kQueries);
  const Rows rows = {static_cast<int>(warp / per_head / p.y.size(1)),
                     static_cast<int>(warp / per_head % p.y.size(1)),
                     static_cast<int>(warp % per_head) * kQueries};
  if (rows.batch >= p.y.size(0)) return;
  const int first_column = blockIdx.y * 32 * kColumns + lane;
  const int keys = p.k.size(2);

  float sums[kQueries][kColumns] = {};
  float totals[kQueries] = {};  // of this lane's keys
  float tops[kQueries];
#pragma unroll
  for (int i = 0; i < kQueries; ++i) tops[i] = -infinity();

  for (int base = 0; base < keys; base += 32) {
    float weights[kQueries];
    score(p, rows, least(base + lane, keys - 1), weights);
#pragma unroll
    for (int i = 0; i < kQueries; ++i) {
      const float own = base + lane < keys ? weights[i] : -infinity();
      const float top =
          fmaxf(tops[i], over_warp(own, [](float a, float b) { return fmaxf(a, b); }));
      const float shift = top == -infinity() ? 0 : top;
      const float shrink = fn_exp(tops[i] - shift);
      tops[i] = top;
      weights[i] = fn_exp(own - shift);
      totals[i] = fmaf(totals[i], shrink, weights[i]);
#pragma unroll
      for (int j = 0; j < kColumns; ++j) sums[i][j] *= shrink;
    }
#pragma unroll 4
    for (int key = 0; key < least(32, keys - base); ++key) {
      float v[kColumns];
#pragma unroll
      for (int j = 0; j < kColumns; ++j) {
        const int at[] = {rows.batch, rows.head, base + key,
                          least(first_column + 32 * j, p.y.size(3) - 1)};
        v[j] = widen(*address(p.v, at));
      }
#pragma unroll
      for (int i = 0; i < kQueries; ++i) {
        const float weight = __shfl_sync(~0U, weights[i], key);
#pragma unroll
        for (int j = 0; j < kColumns; ++j) sums[i][j] = fmaf(weight, v[j], sums[i][j]);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kQueries; ++i) {
    const float total = over_warp(totals[i], [](float a, float b) { return a + b; });
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      const int at[] = {rows.batch, rows.head, rows.first + i, first_column + 32 * j};
      if (at[2] >= p.y.size(2) || at[3] >= p.y.size(3)) continue;
      finish(p, at, total == 0 ? 0 : sums[i][j] / total);
    }
  }
}
