// A convolution or matrix product on the ordinary arithmetic units, for any types and strides.
//
// Work:     a block takes kTileRows x kTileColumns results; a thread kRows x kColumns, in runs of
//           four that lie a whole block apart so that shared memory is read without conflicts.
// Stages:   two, of kTileDepth. The next waits in registers while this one is multiplied.
// Sums:     fp32 or int32. Where Staged is f16, each stage is first summed in fp16, two columns to
//           an instruction.
// Aliasing: y may be an operand.
#include "plain_words.cuh"

constexpr int kAcross = kTileColumns / kColumns;  // threads
constexpr int kDown = kTileRows / kRows;
constexpr int kTileChunks = kTileDepth / kChunkWords;
static_assert(kAcross * kDown == kThreads, "");

INLINE void put(f16 word, f16& to) { to = word; }
template <class Given, class Factor>
INLINE void put(Given word, Factor& to) {
  to = factor_of(word);
}

// One operand's way from global memory, through registers, into a stage of [depth][line], where a
// line is a row of a or a column of b. Neighbouring threads follow the axis that is contiguous.
template <class Element, int kLines, bool kDepthInside>
struct Loader {
  static constexpr int kInner = kDepthInside ? kTileChunks : kLines;
  static constexpr int kTurns = ceil_div(kLines * kTileChunks, kThreads);
  static constexpr int kPitch = kLines + 4;
  using Stage = Staged[kTileDepth][kPitch];

  static INLINE int inner(int turn) {
    return kThreads >= kInner ? threadIdx.x % kInner : threadIdx.x + turn * kThreads % kInner;
  }
  static INLINE int outer(int turn) { return threadIdx.x / kInner + turn * kThreads / kInner; }
  static INLINE int line(int turn) { return kDepthInside ? outer(turn) : inner(turn); }
  static INLINE int chunk(int turn) { return kDepthInside ? inner(turn) : outer(turn); }
  static INLINE bool takes_part() {
    return kLines * kTileChunks >= kThreads || threadIdx.x < kLines * kTileChunks;
  }

  // Kept as it came, since converting would wait for the load.
  using Chunk = Vector<Word<Element>, kChunkWords>;
  Chunk held[kTurns];

  INLINE void load(int turn, const Element* from, bool exists) {
    held[turn] = {};
    if (exists && takes_part()) held[turn] = *reinterpret_cast<const Chunk*>(from);
  }

  INLINE void store(Stage& stage) const {
    if (!takes_part()) return;
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
#pragma unroll
      for (int i = 0; i < kChunkWords; ++i) {
        put(held[turn].items[i], stage[chunk(turn) * kChunkWords + i][line(turn)]);
      }
    }
  }
};
using LoaderA = Loader<A, kTileRows, kADepthInside>;
using LoaderB = Loader<B, kTileColumns, kBDepthInside>;

// The lines of a tile that are a thread's own.
INLINE int own_row(int i) { return (i / 4 * kDown + threadIdx.x / kAcross) * 4 + i % 4; }
INLINE int own_column(int j) { return (j / 4 * kAcross + threadIdx.x % kAcross) * 4 + j % 4; }

using Sums = Sum[kRows][kColumns];

// A thread's rows and columns at one depth, in fours.
template <class Four>
struct Factors {
  Four x[kRows / 4];
  Four w[kColumns / 4];

  template <class T>
  INLINE Factors(const T* a, const T* b) {
#pragma unroll
    for (int i = 0; i < kRows; i += 4) x[i / 4] = *reinterpret_cast<const Four*>(a + own_row(i));
#pragma unroll
    for (int j = 0; j < kColumns; j += 4) {
      w[j / 4] = *reinterpret_cast<const Four*>(b + own_column(j));
    }
  }
};

template <class Factor, int kPitchA, int kPitchB>
INLINE void multiply(const Factor (*a)[kPitchA], const Factor (*b)[kPitchB], Sums& sums) {
#pragma unroll
  for (int k = 0; k < kTileDepth; ++k) {
    const Factors<Vector<Factor, 4>> f(a[k], b[k]);
#pragma unroll
    for (int n = 0; n < kRows * kColumns; ++n) {
      const int i = n / kColumns;
      const int j = n % kColumns;
      add_product(f.x[i / 4].items[i % 4], f.w[j / 4].items[j % 4], sums[i][j]);
    }
  }
}

// Both halves of w, times one half of x, plus sum.
INLINE u32 multiply_pair(u32 x, bool high, u32 w, u32 sum) {
  if (high) {
    asm("{.reg .b16 l, h; .reg .b32 t; mov.b32 {l, h}, %1; mov.b32 t, {h, h};"
        " fma.rn.f16x2 %0, t, %2, %0;}"
        : "+r"(sum)
        : "r"(x), "r"(w));
  } else {
    asm("{.reg .b16 l, h; .reg .b32 t; mov.b32 {l, h}, %1; mov.b32 t, {l, l};"
        " fma.rn.f16x2 %0, t, %2, %0;}"
        : "+r"(sum)
        : "r"(x), "r"(w));
  }
  return sum;
}

template <int kPitchA, int kPitchB>
INLINE void multiply(const f16 (*a)[kPitchA], const f16 (*b)[kPitchB], Sums& sums) {
  constexpr int kPairs = kColumns / 2;
  u32 pairs[kRows * kPairs] = {};
#pragma unroll
  for (int k = 0; k < kTileDepth; ++k) {
    const Factors<Vector<u32, 2>> f(a[k], b[k]);
#pragma unroll
    for (int n = 0; n < kRows * kPairs; ++n) {
      const int i = n / kPairs;
      const int j = n % kPairs;
      pairs[n] =
          multiply_pair(f.x[i / 4].items[i / 2 % 2], i % 2, f.w[j / 2].items[j % 2], pairs[n]);
    }
  }
#pragma unroll
  for (int n = 0; n < kRows * kPairs; ++n) {
    const float2 wide = unpack(pairs[n]);
    sums[n / kPairs][n % kPairs * 2] += wide.x;
    sums[n / kPairs][n % kPairs * 2 + 1] += wide.y;
  }
}

INLINE void finish_tile(const Params& p, const Tile& tile, const Sums& sums) {
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    const Place place = place_of(p, tile.part, tile.first_row + own_row(i));
    Operands operands[kColumns / kRun][kRun];
#pragma unroll
    for (int j = 0; j < kColumns; j += kRun) {
      load_columns(p, place, tile.first_column + own_column(j), operands[j / kRun]);
    }
#pragma unroll
    for (int j = 0; j < kColumns; j += kRun) {
      Sum run[kRun];
#pragma unroll
      for (int n = 0; n < kRun; ++n) run[n] = sums[i][j + n];
      finish_columns(p, place, tile.first_column + own_column(j), run, operands[j / kRun]);
    }
  }
}

KERNEL kernel(PARAMS p) {
  __shared__ __align__(16) LoaderA::Stage a_stages[2];
  __shared__ __align__(16) LoaderB::Stage b_stages[2];
  const Tile tile = tile_of<kTileRows, kTileColumns>(p, blockIdx.x);
  Row rows[LoaderA::kTurns];
#pragma unroll
  for (int turn = 0; turn < LoaderA::kTurns; ++turn) {
    rows[turn] = row_of(p, tile.part, tile.first_row + LoaderA::line(turn));
  }

  LoaderA a;
  LoaderB b;
  const auto load = [&](int step) {
#pragma unroll
    for (int turn = 0; turn < LoaderA::kTurns; ++turn) {
      const Depth depth = depth_of(p, tile.part, step * kTileChunks + LoaderA::chunk(turn));
      a.load(turn, p.a.data + (rows[turn].offset + depth.a_offset), has(p, rows[turn], depth));
    }
#pragma unroll
    for (int turn = 0; turn < LoaderB::kTurns; ++turn) {
      const Depth depth = depth_of(p, tile.part, step * kTileChunks + LoaderB::chunk(turn));
      const Index column = column_offset(p, tile.first_column + LoaderB::line(turn));
      b.load(turn, p.b.data + (column + depth.b_offset), depth.channels > 0);
    }
  };

  await_predecessor();
  load(0);
  Sums sums = {};
  const int steps = ceil_div(tile.part.chunks, kTileChunks);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    a.store(a_stages[step % 2]);
    b.store(b_stages[step % 2]);
    __syncthreads();
    load(step + 1);
    multiply(a_stages[step % 2], b_stages[step % 2], sums);
  }
  finish_tile(p, tile, sums);
}
