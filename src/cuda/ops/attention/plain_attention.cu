// Attention in fp32, for any types, strides and sizes. See attention.cuh.
//
// Work:     a block owns 64 queries and kColumns of the values' columns, and takes 64 keys in a
//           turn. A thread has four queries, and an eighth of the keys and of the columns. Weights
//           go round by shuffle.
// Memory:   queries, keys and values pass through shared memory kSlab features at a time.
#include "attention.cuh"

constexpr int kSlab = kNarrow ? 32 : 64;
constexpr int kPitch = kSlab + 4;
constexpr int kSlabs = kColumns / kSlab;
using Slab = float[64][kPitch];
using Sums = float[4][kSlab / 8];

// Rows and features that the tensor lacks become zeros.
template <int kRun, class T>
INLINE void stage(const T& tensor, Place from, Slab& to) {
#pragma unroll 8
  for (int i = threadIdx.x * kRun; i < 64 * kSlab; i += kThreads * kRun) {
    const int at[] = {from.batch, from.head, from.query + i / kSlab, from.column + i % kSlab};
    float run[kRun] = {};
    if (at[2] < tensor.size(2) && at[3] < tensor.size(3)) load_row<3>(tensor, at, run);
    reinterpret_cast<Packet<float, kRun>*>(&to[i / kSlab][i % kSlab])->set(run);
  }
}

INLINE int row_of(int i) { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 8 + 4 * i; }
INLINE int key_of(int j) { return threadIdx.x % 8 + 8 * j; }
INLINE int column_of(int j) { return j / 4 * 32 + threadIdx.x % 8 * 4 + j % 4; }

INLINE void read_four(const float& first, float* to) {
  const auto four = *reinterpret_cast<const Packet<float, 4>*>(&first);
  four.get(to);
}

INLINE void add_scores(const Slab& queries, const Slab& keys, float (&scores)[4][8]) {
#pragma unroll 2
  for (int d = 0; d < kSlab; d += 4) {
    float q[4][4];
#pragma unroll
    for (int i = 0; i < 4; ++i) read_four(queries[row_of(i)][d], q[i]);
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      float k[4];
      read_four(keys[key_of(j)][d], k);
#pragma unroll
      for (int i = 0; i < 16; ++i)
        scores[i % 4][j] = fmaf(q[i % 4][i / 4], k[i / 4], scores[i % 4][j]);
    }
  }
}

INLINE void add_values(const float (&weights)[4][8], const Slab& values, Sums& sums) {
#pragma unroll 1
  for (int owner = 0; owner < 8; ++owner) {
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      float v[kSlab / 8];
#pragma unroll
      for (int c = 0; c < kSlab / 8; c += 4) read_four(values[owner + 8 * j][column_of(c)], v + c);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float weight = __shfl_sync(~0U, weights[i][j], threadIdx.x % 32 / 8 * 8 + owner);
#pragma unroll
        for (int c = 0; c < kSlab / 8; ++c) sums[i][c] = fmaf(weight, v[c], sums[i][c]);
      }
    }
  }
}

KERNEL kernel(PARAMS p) {
  __shared__ __align__(16) Slab queries, others;
  const Place place = place_of<64, kColumns>(p, blockIdx.x);
  Sums sums[kSlabs] = {};
  float totals[4] = {};  // of this thread's keys
  float most[4] = {-infinity(), -infinity(), -infinity(), -infinity()};
  await_predecessor();

#pragma unroll 1
  for (int first = 0; first < p.k.size(2); first += 64) {
    float scores[4][8] = {};
#pragma unroll 1
    for (int d = 0; d < p.k.size(3); d += kSlab) {
      __syncthreads();
      if (first == 0 || p.k.size(3) > kSlab) {
        stage<kKeyRun>(p.q, {place.batch, place.head, place.query, d}, queries);
      }
      stage<kKeyRun>(p.k, {place.batch, place.key_head(), first, d}, others);
      __syncthreads();
      add_scores(queries, others, scores);
    }

#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float top = most[i];
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const int key = first + key_of(j);
        const float score = kScale * scores[i][j] + mask_at(p, place, place.query + row_of(i), key);
        scores[i][j] = key < p.k.size(2) ? score : -infinity();
        top = fmaxf(top, scores[i][j]);
      }
#pragma unroll
      for (int apart = 1; apart < 8; apart *= 2) top = fmaxf(top, __shfl_xor_sync(~0U, top, apart));
      const float decay = fn_exp(most[i] - base_of(top));
      most[i] = top;
      totals[i] *= decay;
#pragma unroll
      for (float& score : scores[i]) totals[i] += score = fn_exp(score - base_of(top));
#pragma unroll
      for (int c = 0; c < kColumns / 8; ++c) sums[c / (kSlab / 8)][i][c % (kSlab / 8)] *= decay;
    }

#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      __syncthreads();
      stage<kValueRun>(p.v, {place.batch, place.key_head(), first, place.column + slab * kSlab},
                       others);
      __syncthreads();
      add_values(scores, others, sums[slab]);
    }
  }

#pragma unroll
  for (int i = 0; i < 4; ++i) {
#pragma unroll
    for (int apart = 1; apart < 8; apart *= 2) totals[i] += __shfl_xor_sync(~0U, totals[i], apart);
    const float share = totals[i] == 0 ? 0 : 1 / totals[i];
#pragma unroll
    for (int c = 0; c < kColumns / 8; c += 4) {
      const float* four = &sums[c / (kSlab / 8)][i][c % (kSlab / 8)];
      const float results[] = {four[0] * share, four[1] * share, four[2] * share, four[3] * share};
      const int at[] = {place.batch, place.head, place.query + row_of(i),
                        place.column + column_of(c)};
      if (at[2] < p.y.size(2)) finish_clipped<3>(p, at, results);
    }
  }
}
