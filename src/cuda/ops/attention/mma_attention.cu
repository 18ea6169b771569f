// Attention on mma.sync. See attention.cuh.
//
// Layout:   q, k and v have the atom's type, and are contiguous in features. Float32 is split on
// its
//           way in, and a row of shared memory then has the high parts and after them the low.
// Work:     a warp owns kTiles tiles of 16 queries, which share each operand that it loads. Keys
//           and values pass through shared memory kKeys at a time: by cp.async in two stages, or
//           through registers in one.
#include "fragments.cuh"
#include "mma.cuh"
#include "warp_atom.cuh"

constexpr int kParts = kSplitsFactors ? 2 : 1;
constexpr int kQueries = kThreads / 2 * kTiles;
constexpr int kKeySteps = (kKeyFeatures + 15) / 16;
constexpr int kValueSteps = kColumns / 16;
// Sixteen more bytes put eight rows in different banks.
constexpr int kKeyPitch = 32 * kParts * kKeySteps + 16;
constexpr int kValuePitch = 32 * kParts * kValueSteps + 16;
constexpr int kStageBytes = kKeys * (kKeyPitch + kValuePitch);

INLINE u8* shared_memory() {
  extern __shared__ __align__(16) u8 memory[];
  return memory;
}

// Of floats: the pair of high parts, and with kSplitsFactors that of low parts.
INLINE uint2 as_factors(float first, float second) {
  if (!kSplitsFactors)
    return {Same<FactorA, bf16>::kValue ? pack_bfloat16(first, second) : pack(first, second), 0};
  uint2 parts = {__float_as_uint(first), __float_as_uint(second)};
  split(parts.x, parts.y);
  return parts;
}

// Sixteen bytes, of which the first `bytes` are read and the rest are zeros.
INLINE uint4 load_piece(const FactorA* from, int bytes) {
  if (bytes == 16) return *reinterpret_cast<const uint4*>(from);
  u32 words[4] = {};
#pragma unroll
  for (int at = 0; at < 16; at += sizeof(FactorA)) {
    if (at < bytes) words[at / 4] |= bits_of(from[at / sizeof(FactorA)]) << 8 * (at % 4);
  }
  return {words[0], words[1], words[2], words[3]};
}

// To `to` bytes into shared memory. Rows and features that the tensor lacks become zeros.
template <int kRows, int kSteps, class T>
INLINE void stage_rows(const T& tensor, Place from, u32 to) {
  constexpr int kEach = 16 / sizeof(FactorA), kAcross = 16 * kSteps / kEach;
  constexpr int kTurns = ceil_div(kRows * kAcross, kThreads);
  constexpr int kBatch =
      kAsync ? kTurns : ceil_div(kTurns, ceil_div(kTurns, 8));  // pieces on their way
  const auto row_at = [](int turn) -> int { return (turn * kThreads + threadIdx.x) / kAcross; };
  const auto feature_at = [](int turn) -> int {
    return (turn * kThreads + threadIdx.x) % kAcross * kEach;
  };
  const auto has_row = [&](int turn) {
    return (turn + 1) * kThreads <= kRows * kAcross || row_at(turn) < kRows;
  };
  const auto offset_of = [&](int turn) {
    return to + row_at(turn) * (32 * kParts * kSteps + 16) + 2 * feature_at(turn);
  };
#pragma unroll 1
  for (int first = 0; first < kTurns; first += kBatch) {
    uint4 held[kBatch];
#pragma unroll
    for (int turn = first; turn < first + kBatch; ++turn) {
      const int at[] = {from.batch, from.head, from.query + row_at(turn),
                        from.column + feature_at(turn)};
      const bool exists = has_row(turn) && at[2] < tensor.size(2) && at[3] < tensor.size(3);
      const int left = sizeof(FactorA) * (tensor.size(3) - at[3]);
      const int bytes = !exists ? 0 : (tensor.size(3) % kEach == 0 ? 16 : least(16, left));
      const FactorA* piece = exists ? address(tensor, at) : tensor.data;
      if (!kAsync) held[turn - first] = load_piece(piece, bytes);
      if (kAsync && has_row(turn))
        copy_async(shared_address(shared_memory()) + offset_of(turn), piece, bytes);
    }
#pragma unroll
    for (int turn = first; turn < first + kBatch; ++turn) {
      if (kAsync || !has_row(turn)) continue;
      uint4 four = held[turn - first];
      u8* place = shared_memory() + offset_of(turn);
      if (kSplitsFactors) {
        split(four.x, four.y), split(four.z, four.w);
        *reinterpret_cast<uint2*>(place) = {four.x, four.z};
        *reinterpret_cast<uint2*>(place + 32 * kSteps) = {four.y, four.w};
      } else {
        *reinterpret_cast<uint4*>(place) = four;
      }
    }
  }
}

// Where the keys from `first` lie in shared memory, and after them their values.
INLINE u32 stage_of(int first) {
  return kQueries * kKeyPitch + (kAsync ? first / kKeys % 2 * kStageBytes : 0);
}

INLINE void stage_keys(const Params& p, const Place& place, int first) {
  if (first < p.k.size(2)) {
    stage_rows<kKeys, kKeySteps>(p.k, {place.batch, place.key_head(), first, 0}, stage_of(first));
    stage_rows<kKeys, kValueSteps>(p.v, {place.batch, place.key_head(), first, place.column},
                                   stage_of(first) + kKeys * kKeyPitch);
  }
  if (kAsync) commit_copies();
}

// Where this lane points for a 16 x 16 piece.
template <int kPitch>
INLINE u32 piece(u32 start, int down, int across) {
  const u32 lane = threadIdx.x % 32;
  return start + (16 * down + lane % 16) * kPitch + 32 * across + lane / 16 * 16;
}

// Sixteen columns of sums. Each of a and b is four matrices, and then those of the low parts. The
// first eight columns take matrices 0 and kNext of b.
template <int kNext>
INLINE void multiply_pieces(float* sums, const u32 (&a)[8], const u32 (&b)[8]) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    u32 own[4];
#pragma unroll
    for (int i = 0; i < 2 * kParts; ++i) own[i] = b[i / 2 * 4 + i % 2 * kNext + half * (3 - kNext)];
    kSplitsFactors ? multiply_split(sums + 4 * half, a, own)
                   : multiply_fragments(sums + 4 * half, a, own);
  }
}

INLINE void score(u32 queries, u32 keys, Scores (&scores)[kTiles]) {
#pragma unroll
  for (int step = 0; step < kKeySteps; ++step) {
    u32 a[kTiles][8];
#pragma unroll
    for (int i = 0; i < kTiles * kParts; ++i) {
      const int t = i / kParts, part = i % kParts;
      load_matrices(a[t] + 4 * part, piece<kKeyPitch>(queries, t, step + part * kKeySteps));
    }
#pragma unroll
    for (int j = 0; j < kKeys / 16; ++j) {
      u32 b[8];
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        load_matrices(b + 4 * part, piece<kKeyPitch>(keys, j, step + part * kKeySteps));
      }
#pragma unroll
      for (int t = 0; t < kTiles; ++t) multiply_pieces<2>(scores[t] + 8 * j, a[t], b);
    }
  }
}

INLINE void add_values(const Scores (&weights)[kTiles], u32 values, Rows (&rows)[kTiles]) {
#pragma unroll
  for (int step = 0; step < kKeys / 16; ++step) {
    u32 a[kTiles][8];
#pragma unroll
    for (int i = 0; i < 4 * kTiles; ++i) {
      const float* pair = weights[i / 4] + 8 * step + i % 4 * 2;
      const uint2 parts = as_factors(pair[0], pair[1]);
      a[i / 4][i % 4] = parts.x, a[i / 4][i % 4 + 4] = parts.y;
    }
#pragma unroll
    for (int j = 0; j < kValueSteps; ++j) {
      u32 b[8];
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        load_matrices_transposed(b + 4 * part,
                                 piece<kValuePitch>(values, step, j + part * kValueSteps));
      }
#pragma unroll
      for (int t = 0; t < kTiles; ++t) multiply_pieces<1>(rows[t].sums + 8 * j, a[t], b);
    }
  }
}

KERNEL kernel(PARAMS p) {
  const u32 queries = shared_address(shared_memory());
  const int own_rows = threadIdx.x / 32 * 16 * kTiles;
  const Place place = place_of<kQueries, kColumns>(p, blockIdx.x);
  const auto tile = [&](int t) {
    return Place{place.batch, place.head, place.query + own_rows + 16 * t, place.column};
  };

  await_predecessor();
  stage_rows<kQueries, kKeySteps>(p.q, {place.batch, place.head, place.query, 0}, 0);
  stage_keys(p, place, 0);
  Rows rows[kTiles];
  Mask masks[kTiles];
#pragma unroll
  for (int t = 0; t < kTiles; ++t) masks[t].load(p, tile(t), 0);

#pragma unroll 1
  for (int first = 0; first < p.k.size(2); first += kKeys) {
    const u32 keys = queries + stage_of(first);
    if (kAsync) await_copies<0>();
    __syncthreads();
    if (kAsync) stage_keys(p, place, first + kKeys);
    Scores scores[kTiles] = {};
    score(queries + own_rows * kKeyPitch, keys, scores);
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      rows[t].soften(p, first, masks[t], scores[t]);
      masks[t].load(p, tile(t), first + kKeys);
      rows[t].rescale();
    }
    add_values(scores, keys + kKeys * kKeyPitch, rows);
    if (kAsync) continue;
    __syncthreads();
    stage_keys(p, place, first + kKeys);
  }

  // Halves go through the warp's own queries, which it no longer needs.
  constexpr int kWidth = kColumns <= 16 * kKeySteps ? kColumns : 16;
#pragma unroll
  for (int t = 0; t < kTiles; ++t) {
    if (Same<FactorA, f16>::kValue) {
      rows[t].store<kWidth, kKeyPitch>(p, tile(t), shared_memory() + own_rows * kKeyPitch);
    } else {
      rows[t].store_unrounded(p, tile(t));
    }
  }
}
