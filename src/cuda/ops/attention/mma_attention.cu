// Attention on mma.sync. See attention.cuh.
//
// Layout:   q, k and v are fp16, contiguous in features.
// Work:     a warp owns kTiles tiles of 16 queries, which share each operand that it loads. Keys
//           and values pass through shared memory kKeys at a time, in two stages.
#include "fragments.cuh"
#include "mma.cuh"

constexpr int kQueries = kThreads / 2 * kTiles;
constexpr int kKeySteps = (kKeyFeatures + 15) / 16;
constexpr int kValueSteps = kColumns / 16;
// Sixteen more bytes put eight rows in different banks.
constexpr int kKeyPitch = 32 * kKeySteps + 16;
constexpr int kValuePitch = 32 * kValueSteps + 16;
constexpr int kStageBytes = kKeys * (kKeyPitch + kValuePitch);

// Rows and features that the tensor lacks become zeros.
template <int kRows, int kSteps, class T>
INLINE void stage_rows(const T& tensor, Place from, u32 to) {
#pragma unroll
  for (int turn = 0; turn < ceil_div(kRows * 2 * kSteps, kThreads); ++turn) {
    const u32 i = turn * kThreads + threadIdx.x;
    const int row = i / (2 * kSteps), feature = i % (2 * kSteps) * 8;
    if (kRows * 2 * kSteps % kThreads != 0 && row >= kRows) continue;
    const int at[] = {from.batch, from.head, from.query + row, from.column + feature};
    const bool exists = at[2] < tensor.size(2) && at[3] < tensor.size(3);
    const int bytes = tensor.size(3) % 8 == 0 ? 16 : least(16, 2 * (tensor.size(3) - at[3]));
    copy_async(to + row * (32 * kSteps + 16) + 2 * feature,
               exists ? address(tensor, at) : tensor.data, exists ? bytes : 0);
  }
}

INLINE void stage_keys(const Params& p, const Place& place, int first, u32 stages) {
  const u32 to = stages + first / kKeys % 2 * kStageBytes;
  if (first < p.k.size(2)) {
    stage_rows<kKeys, kKeySteps>(p.k, {place.batch, place.key_head(), first, 0}, to);
    stage_rows<kKeys, kValueSteps>(p.v, {place.batch, place.key_head(), first, place.column},
                                   to + kKeys * kKeyPitch);
  }
  commit_copies();
}

// Where this lane points for a 16 x 16 piece.
template <int kPitch>
INLINE u32 piece(u32 start, int down, int across) {
  const u32 lane = threadIdx.x % 32;
  return start + (16 * down + lane % 16) * kPitch + 32 * across + lane / 16 * 16;
}

INLINE void score(u32 queries, u32 keys, Scores (&scores)[kTiles]) {
#pragma unroll
  for (int step = 0; step < kKeySteps; ++step) {
    u32 a[kTiles][4];
#pragma unroll
    for (int t = 0; t < kTiles; ++t) load_matrices(a[t], piece<kKeyPitch>(queries, t, step));
#pragma unroll
    for (int j = 0; j < kKeys / 16; ++j) {
      u32 b[4];
      load_matrices(b, piece<kKeyPitch>(keys, j, step));
#pragma unroll
      for (int t = 0; t < kTiles; ++t) {
        mma(scores[t] + 8 * j, a[t], b[0], b[2]);
        mma(scores[t] + 8 * j + 4, a[t], b[1], b[3]);
      }
    }
  }
}

INLINE void add_values(const Weights (&weights)[kTiles], u32 values, Rows (&rows)[kTiles]) {
#pragma unroll
  for (int step = 0; step < kKeys / 16; ++step) {
#pragma unroll
    for (int j = 0; j < kValueSteps; ++j) {
      u32 b[4];
      load_matrices_transposed(b, piece<kValuePitch>(values, step, j));
#pragma unroll
      for (int t = 0; t < kTiles; ++t) {
        mma(rows[t].sums + 8 * j, weights[t] + 4 * step, b[0], b[1]);
        mma(rows[t].sums + 8 * j + 4, weights[t] + 4 * step, b[2], b[3]);
      }
    }
  }
}

KERNEL kernel(PARAMS p) {
  extern __shared__ __align__(16) u8 memory[];
  const u32 queries = shared_address(memory);
  const u32 stages = queries + kQueries * kKeyPitch;
  const int own_rows = threadIdx.x / 32 * 16 * kTiles;
  const Place place = place_of<kQueries, kColumns>(p, blockIdx.x);
  const auto tile = [&](int t) {
    return Place{place.batch, place.head, place.query + own_rows + 16 * t, place.column};
  };

  await_predecessor();
  stage_rows<kQueries, kKeySteps>(p.q, {place.batch, place.head, place.query, 0}, queries);
  stage_keys(p, place, 0, stages);
  Rows rows[kTiles];
  Mask masks[kTiles];
#pragma unroll
  for (int t = 0; t < kTiles; ++t) masks[t].load(p, tile(t), 0);

#pragma unroll 1
  for (int first = 0; first < p.k.size(2); first += kKeys) {
    const u32 keys = stages + first / kKeys % 2 * kStageBytes;
    await_copies<0>();
    __syncthreads();
    stage_keys(p, place, first + kKeys, stages);
    Scores scores[kTiles] = {};
    score(queries + own_rows * kKeyPitch, keys, scores);
    Weights weights[kTiles];
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      rows[t].soften(p, first, masks[t], scores[t]);
      masks[t].load(p, tile(t), first + kKeys);
      rows[t].take(scores[t], weights[t]);
    }
    add_values(weights, keys + kKeys * kKeyPitch, rows);
  }

  // Through the warp's own queries, which it no longer needs.
  constexpr int kWidth = kColumns <= 16 * kKeySteps ? kColumns : 16;
#pragma unroll
  for (int t = 0; t < kTiles; ++t) {
    rows[t].store<kWidth, kKeyPitch>(p, tile(t), memory + own_rows * kKeyPitch);
  }
}
