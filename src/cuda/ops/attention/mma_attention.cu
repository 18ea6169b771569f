// softmax(kScale * q k^T + mask) v on tensor cores, without ever storing the scores.
//
// Layout:   q, k and v are fp16 [batch, head, position, feature], contiguous in features.
// Work:     a warp owns 16 queries. Keys and values pass through shared memory 64 at a time, in two
//           stages. Each row keeps its running maximum and sum, and rescales when the maximum
//           rises.
// Aliasing: y may be an operand, but none of the inputs.
#include "mma.cuh"

constexpr int kQueries = kThreads / 2;
constexpr int kKeys = 64;
constexpr int kKeySteps = ceil_div(kKeyFeatures, 16);
constexpr int kValueSteps = ceil_div(kValueFeatures, 16);
// Sixteen more bytes put eight rows in different banks.
constexpr int kPitch = 32 * (kKeySteps > kValueSteps ? kKeySteps : kValueSteps) + 16;

struct Head {
  int batch, head;
};

// Rows and features that the tensor lacks become zeros.
template <int kRows, int kSteps, class T>
INLINE void stage_rows(const T& tensor, Head head, int first, u32 to) {
#pragma unroll
  for (int turn = 0; turn < ceil_div(kRows * 2 * kSteps, kThreads); ++turn) {
    const u32 i = turn * kThreads + threadIdx.x;
    const int row = i / (2 * kSteps), feature = i % (2 * kSteps) * 8;
    if (kRows * 2 * kSteps % kThreads != 0 && row >= kRows) continue;
    const bool exists = first + row < tensor.size(2) && feature < tensor.size(3);
    const int at[] = {head.batch, head.head, first + row, feature};
    copy_async(to + row * kPitch + 2 * feature, exists ? address(tensor, at) : tensor.data,
               exists ? 16 : 0);
  }
}

INLINE void stage_keys(const Params& p, Head head, int first, u32 stages) {
  const u32 to = stages + first / kKeys % 2 * 2 * kKeys * kPitch;
  if (first < p.k.size(2)) {
    stage_rows<kKeys, kKeySteps>(p.k, head, first, to);
    stage_rows<kKeys, kValueSteps>(p.v, head, first, to + kKeys * kPitch);
  }
  commit_copies();
}

// A lane's share of its warp's rows: two of them, and a quarter of their columns.
struct Rows {
  float most[2];
  float total[2];
  float sums[2 * kValueSteps][4];
};
using Scores = float[kKeys / 8][4];

INLINE void scale_and_mask(const Params& p, Head head, int query, int first_key, Scores& scores) {
#pragma unroll
  for (int i = 0; i < kKeys / 2; ++i) {
    float& score = scores[i / 4][i % 4];
    const int key = first_key + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
    score *= kScale;
#ifdef MASKED
    const int at[] = {head.batch, head.head, min(query + i % 4 / 2 * 8, p.q.size(2) - 1),
                      min(key, p.k.size(2) - 1)};
    score += widen(*address(p.mask, at));
#endif
    if (p.k.size(2) % kKeys != 0 && key >= p.k.size(2)) score = -infinity();
  }
}

// Turns scores into weights, not yet divided by their total.
INLINE void exponentiate(Scores& scores, Rows& rows) {
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    float most = rows.most[r];
#pragma unroll
    for (auto& four : scores) most = fmaxf(most, fmaxf(four[2 * r], four[2 * r + 1]));
    most = fmaxf(most, __shfl_xor_sync(~0U, most, 1));
    most = fmaxf(most, __shfl_xor_sync(~0U, most, 2));
    const float base = most == -infinity() ? 0 : most;  // a row that is masked so far stays zero
    const float decay = __expf(rows.most[r] - base);
    rows.most[r] = most;
    rows.total[r] *= decay;
#pragma unroll
    for (int i = 0; i < 4 * kValueSteps; ++i) rows.sums[i / 2][2 * r + i % 2] *= decay;
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) {
      float& score = scores[i / 2][2 * r + i % 2];
      score = __expf(score - base);
      rows.total[r] += score;
    }
  }
}

INLINE void add_values(const Scores& weights, u32 values, Rows& rows) {
  const u32 lane = threadIdx.x % 32;
#pragma unroll
  for (int step = 0; step < kKeys / 16; ++step) {
    const float *left = weights[2 * step], *right = weights[2 * step + 1];
    const u32 a[4] = {pack(left[0], left[1]), pack(left[2], left[3]), pack(right[0], right[1]),
                      pack(right[2], right[3])};
#pragma unroll
    for (int j = 0; j < kValueSteps; ++j) {
      u32 b[4];
      load_matrices_transposed(b,
                               values + (16 * step + lane % 16) * kPitch + 32 * j + lane / 16 * 16);
      mma(rows.sums[2 * j], a, b[0], b[1]);
      mma(rows.sums[2 * j + 1], a, b[2], b[3]);
    }
  }
}

// Through the warp's own rows of shared memory, so that the stores are 16 bytes wide.
INLINE void store(const Params& p, Head head, int first_query, const Rows& rows, u8* staging) {
  const u32 lane = threadIdx.x % 32;
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    float total = rows.total[r];
    total += __shfl_xor_sync(~0U, total, 1);
    total += __shfl_xor_sync(~0U, total, 2);
    const float share = total == 0 ? 0 : __fdividef(1, total);
#pragma unroll
    for (int j = 0; j < 2 * kValueSteps; ++j) {
      *reinterpret_cast<u32*>(staging + (lane / 4 + 8 * r) * kPitch + 16 * j + lane % 4 * 4) =
          pack(rows.sums[j][2 * r] * share, rows.sums[j][2 * r + 1] * share);
    }
  }
  __syncwarp();
#pragma unroll
  for (int turn = 0; turn < kValueSteps; ++turn) {
    const u32 i = 32 * turn + lane, row = i / (2 * kValueSteps), eighth = i % (2 * kValueSteps);
    float results[8];
    reinterpret_cast<const Packet<f16, 8>*>(staging + row * kPitch)[eighth].get(results);
    const int at[] = {head.batch, head.head, int(first_query + row), int(8 * eighth)};
    if (at[2] < p.y.size(2) && at[3] < kValueFeatures) finish_row<3>(p, at, results);
  }
}

KERNEL kernel(PARAMS p) {
  extern __shared__ __align__(16) u8 memory[];
  const u32 queries = shared_address(memory);
  const u32 stages = queries + kQueries * kPitch;
  const u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const u32 tiles = ceil_div(p.q.size(2), kQueries);
  const Head head = {int(blockIdx.x / tiles / p.y.size(1)), int(blockIdx.x / tiles % p.y.size(1))};
  const int first_query = blockIdx.x % tiles * kQueries;

  await_predecessor();
  stage_rows<kQueries, kKeySteps>(p.q, head, first_query, queries);
  stage_keys(p, head, 0, stages);
  stage_keys(p, head, kKeys, stages);

  Rows rows = {{-infinity(), -infinity()}, {}, {}};
#pragma unroll 1
  for (int first = 0; first < p.k.size(2); first += kKeys) {
    const u32 keys = stages + first / kKeys % 2 * 2 * kKeys * kPitch;
    await_copies<1>();
    __syncthreads();
    Scores scores = {};
#pragma unroll
    for (int step = 0; step < kKeySteps; ++step) {
      u32 a[4];
      load_matrices(a, queries + (16 * warp + lane % 16) * kPitch + 32 * step + lane / 16 * 16);
#pragma unroll
      for (int j = 0; j < kKeys / 16; ++j) {
        u32 b[4];
        load_matrices(b, keys + (16 * j + lane % 16) * kPitch + 32 * step + lane / 16 * 16);
        mma(scores[2 * j], a, b[0], b[2]);
        mma(scores[2 * j + 1], a, b[1], b[3]);
      }
    }
    scale_and_mask(p, head, first_query + 16 * warp + lane / 4, first, scores);
    exponentiate(scores, rows);
    add_values(scores, keys + kKeys * kPitch, rows);
    if (first + 2 * kKeys < p.k.size(2)) __syncthreads();
    stage_keys(p, head, first + 2 * kKeys, stages);
  }
  __syncwarp();
  store(p, head, first_query + 16 * warp, rows, memory + 16 * warp * kPitch);
}
