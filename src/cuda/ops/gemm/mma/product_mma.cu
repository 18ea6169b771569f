// A convolution or matrix product by any atom of mma.sync, as an implicit GEMM.
//
// Types:    a and b wait in shared memory as the atom takes them, or as float32 that is rounded or
//           split in registers. With kByteWeights, b is int8 that becomes fp16 there. b's depth is
//           contiguous, or with kColumnsInside its columns.
// Work:     a block takes kTileRows x kTileColumns results, and a warp kWarpRows x kWarpColumns.
//           For small problems kSlices sets of warps share the depth, and add up in a fixed order.
// Stages:   a ring of kStages; padding and ragged ends arrive as zeros. cp.async fills it where the
//           GPU has that and an operand is aligned. Any other goes through registers.
// Results:  b's columns are shuffled on their way in, so that a thread ends with kRun neighbouring
//           columns and stores them from registers in whole sectors.
// Aliasing: y may be an operand.
// Ordering: only weights are read before await_predecessor().
#include "merged_groups.cuh"
#include "mma_sheets.cuh"
#include "warp_atom.cuh"

constexpr int kWarpsDown = kTileRows / kWarpRows;
constexpr int kWarpsAcross = kTileColumns / kWarpColumns;
constexpr int kSliceThreads = 32 * kWarpsDown * kWarpsAcross;
static_assert(kSliceThreads * kSlices == kThreads, "");

constexpr int kDown = kWarpRows / 16;  // multiplies
constexpr int kAcross = kWarpColumns / 8;
constexpr int kRuns = 2 * kAcross / kRun;  // of one of a thread's rows
constexpr int kTurnPieces = kQuadPairs ? 1 : (kSplitsFactors ? 4 : 2);
constexpr int kTurns =
    kTileDepth / kPieceElements / kTurnPieces / kSlices;  // of a warp, in a stage
constexpr int kAhead = kFitsRing ? kStages : kStages - 1;
constexpr bool kCopiesAsync = kHeldRunA == 0 || kHeldRunB == 0;

struct Warp {
  int lane = threadIdx.x % 32;
  int slice = threadIdx.x / kSliceThreads;
  int first_row = threadIdx.x / 32 % kWarpsDown * kWarpRows;
  int first_column = threadIdx.x / 32 / kWarpsDown % kWarpsAcross * kWarpColumns;

  // A thread has two of every sixteen rows, and one of the four pairs in every eight columns. Quad
  // pairs take the quarters of 16 x 16 results: bit 2 of a lane picks the rows, and bit 3 the
  // columns.
  INLINE int own_row(int i) const {
    if (!kQuadPairs) return first_row + 8 * i + lane / 4;
    return first_row + i / 2 * 16 + i % 2 * 2 + (lane & 5) + lane / 16 * 8;
  }
  INLINE int own_pair() const { return kQuadPairs ? lane / 2 % 2 + lane / 8 % 2 * 2 : lane % 4; }
};

using Sums = Sum[kDown][kAcross][4];

// A warp's operands for one turn: kTurnPieces of each line.
struct Fragments {
  static constexpr int kWords = kSplitsFactors ? 4 : 2;  // of eight columns
  u32 a[kDown][2 * kWords];
  u32 b[kByteWeights ? (kAcross + 3) / 4 * 4 : kWords * kAcross];

  INLINE void load(const Warp& warp, u32 stage, int turn) {
    const int k = turn * kSlices + warp.slice;
    if (kQuadPairs) return load_whole_pieces(warp, stage, k);
    const int lane = warp.lane;
#pragma unroll
    for (int i = 0; i < kDown * kWords / 2; ++i) {
      const int down = i % kDown, half = i / kDown;
      const int piece = kTurnPieces * k + 2 * half + lane / 16;
      load_matrices(a[down] + 4 * half, stage + SheetA::offset(warp.first_row + lane % 16, piece) +
                                            SheetA::offset(16 * down, 0));
    }
    const u32 sheet = stage + SheetA::kSize;
#pragma unroll
    for (int j = 0; j < kAcross; j += kByteWeights ? 4 : 4 / kWords) {
      if (kByteWeights) {
        const int line = warp.first_column + lane % kWarpColumns;
        load_matrices(b + j, sheet + SheetB::offset(line, k) + SheetB::offset(8 * j, 0));
      } else if (kColumnsInside) {
        const int piece = warp.first_column / 8 + j + lane / 16;
        load_matrices_transposed(b + 2 * j, sheet + SheetB::offset(16 * k + lane % 16, piece));
      } else {
        const int line = warp.first_column + lane / (8 * kWords) * 8 + lane % 8;
        load_matrices(b + kWords * j, sheet + SheetB::offset(line, kWords * k + lane / 8 % kWords) +
                                          SheetB::offset(8 * j, 0));
      }
    }
  }

  // In a quad pair a lane gives one row of a and one column of b.
  INLINE void load_whole_pieces(const Warp& warp, u32 stage, int piece) {
    const auto read = [&](u32* to, u32 offset) {
      const uint4 four = piece_at(stage + offset);
      to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
    };
    const int row = warp.first_row + warp.lane % 8 + warp.lane / 16 * 8;
    const int line = warp.first_column + warp.lane % 4 + warp.lane / 8 * 4;
#pragma unroll
    for (int i = 0; i < kDown; ++i)
      read(a[i], SheetA::offset(row, piece) + SheetA::offset(16 * i, 0));
#pragma unroll
    for (int j = 0; j < kAcross; j += 2) {
      read(b + 2 * j, SheetA::kSize + SheetB::offset(line, piece) + SheetB::offset(8 * j, 0));
    }
  }

  // Eight columns, as the atom takes them.
  INLINE void prepare_columns(int j, u32 (&to)[kWords]) const {
    if (kByteWeights) {
      const uint2 halves = bytes_to_halves(b[j]);
      to[0] = halves.x, to[1] = halves.y;
      return;
    }
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      // To be split, the first and the third piece make the high parts.
      to[i] = b[kByteWeights ? 0 : kWords * j + (kSplitsFactors ? i % 2 * 2 + i / 2 : i)];
      if (kRoundsFactors && !kPreparedB) to[i] = to_tf32(to[i]);
    }
#pragma unroll
    for (int i = 0; i < kWords - 2; ++i) {
      if (!kPreparedB) split(to[i], to[i + 2]);
    }
  }

  INLINE void multiply(Sums& sums) {
    if (kQuadPairs) return multiply_in_quad_pairs(sums);
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      if (kSplitsFactors) split_rows(a[i]);
#pragma unroll
      for (int n = 0; n < (kRoundsFactors ? 4 : 0); ++n) a[i][n] = to_tf32(a[i][n]);
    }
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      u32 columns[kWords];
      prepare_columns(j, columns);
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        kSplitsFactors ? multiply_split(sums[i][j], a[i], columns)
                       : multiply_fragments(sums[i][j], a[i], columns);
      }
    }
  }

  // An atom has the sums of two neighbouring eights of columns, and takes half a piece.
  INLINE void multiply_in_quad_pairs(Sums& sums) const {
#pragma unroll
    for (int n = 0; n < kDown * kAcross; ++n) {
      const int i = n % kDown, j = n / kDown % (kAcross / 2) * 2;
      const int word = n / (kDown * kAcross / 2) * 2;
      Sum both[8];
#pragma unroll
      for (int c = 0; c < 8; ++c) both[c] = sums[i][j + c / 4][c % 4];
      atom(both, a[i] + word, b + 2 * j + word);
#pragma unroll
      for (int c = 0; c < 8; ++c) sums[i][j + c / 4][c % 4] = both[c];
    }
  }
};

// Once this returns, all but the newest stages of the ring can be read.
INLINE void await_stage() {
  if (kCopiesAsync) await_copies<kAhead - 1>();
  __syncthreads();
}

// The ring has been started. A stage is refilled once every warp has passed the barrier that
// follows its last read, and fragments are always one turn ahead of the multiplies.
INLINE void multiply_all(Loader& loader, const Warp& warp, u32 ring, int steps, Sums& sums) {
  await_stage();
  u32 stage = ring;
  u32 spent = ring + (kStages - 1) * kStageBytes;
  Fragments next;
  next.load(warp, stage, 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      Fragments present = next;
      if (turn < kTurns - 1) next.load(warp, stage, turn + 1);
      if (!kFitsRing && turn == 0) loader.load_a(step + kAhead, spent);
      if (!kFitsRing && turn == (kTurns > 2 ? 1 : 0)) loader.load_b(step + kAhead, spent);
      if (turn == kTurns - 1) {
        if (!kFitsRing) loader.store_a(spent), loader.store_b(spent);
        if (kCopiesAsync) commit_copies();
        await_stage();
        spent = stage;
        stage = stage == ring + (kStages - 1) * kStageBytes ? ring : stage + kStageBytes;
        next.load(warp, stage, 0);
      }
      present.multiply(sums);
    }
  }
  if (kCopiesAsync) await_copies<0>();
}

// Leaves the totals with the first slice.
INLINE void add_slices(const Warp& warp, Vector<Sum, 4>* shared, Sums& sums) {
  Vector<Sum, 4>* own = shared + threadIdx.x % kSliceThreads;
  constexpr int kCount = kDown * kAcross;
  __syncthreads();
#pragma unroll
  for (int n = 0; n < kCount; ++n) {
    const Sum* sum = sums[n / kAcross][n % kAcross];
    if (warp.slice == 0) continue;
    own[((warp.slice - 1) * kCount + n) * kSliceThreads] = {{sum[0], sum[1], sum[2], sum[3]}};
  }
  __syncthreads();
  if (warp.slice != 0) return;
#pragma unroll
  for (int n = 0; n < (kSlices - 1) * kCount; ++n) {
    Sum* sum = sums[n % kCount / kAcross][n % kAcross];
    const Vector<Sum, 4> more = own[n * kSliceThreads];
#pragma unroll
    for (int i = 0; i < 4; ++i) sum[i] += more.items[i];
  }
}

// kBatch of a thread's rows. Their operands are loaded together, as y may overlap them and so no
// load could move above a store.
struct Batch {
  Place places[kBatch];
  Operands operands[kBatch][kRuns][kRun];

  static INLINE int column(const Tile& tile, const Warp& warp, int run) {
    return tile.first_column + warp.first_column + (4 * run + warp.own_pair()) * kRun;
  }

  INLINE void load(const Params& p, const Tile& tile, const Warp& warp, int first) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      places[i] = place_of(p, tile.part, tile.first_row + warp.own_row(first + i));
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        load_columns(p, places[i], column(tile, warp, run), operands[i][run]);
      }
    }
  }

  INLINE void finish(const Params& p, const Tile& tile, const Warp& warp, int first,
                     const Sums& sums) const {
#pragma unroll
    for (int n = 0; n < kBatch * kRuns; ++n) {
      const int i = n / kRuns;
      const int run = n % kRuns;
      Sum results[kRun];
#pragma unroll
      for (int j = 0; j < kRun; ++j) {
        results[j] = sums[(first + i) / 2][(run * kRun + j) / 2][(first + i) % 2 * 2 + j % 2];
      }
      finish_columns(p, places[i], column(tile, warp, run), results, operands[i][run]);
    }
  }
};

// Each batch waits for its operands in turn, so the large ones are first brought as far as L2.
INLINE void warm_operands(const Params& p, const Tile& tile, const Warp& warp) {
#pragma unroll
  for (int row = 0; row < kWarpRows; row += 32) {
    Place place =
        place_of(p, tile.part, tile.first_row + warp.first_row + (row + warp.lane) % kWarpRows);
    const int group_start = place.at[kColumnAxis];
#define WARM(name)                                                                      \
  _Pragma("unroll") for (int j = 0; j < kWarpColumns; j += 64 / sizeof(*p.name.data)) { \
    const int column = tile.first_column + warp.first_column + j;                       \
    place.at[kColumnAxis] = group_start + least<int>(column, p.columns - 1);            \
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address(p.name, place.at)));          \
  }
    EACH_VARYING_OPERAND(WARM)
#undef WARM
  }
}

#ifdef MIXES_GROUPS
INLINE void unmix(const Params& p, const Tile& tile, const Warp& warp, Sums& sums) {
  unmix_groups<kDown * kAcross * 4>(
      [&](int n) -> float& { return sums[n / (4 * kAcross)][n / 4 % kAcross][n % 4]; },
      [&](int n) {
        const int row = n / (4 * kAcross) * 2 + n / 2 % 2, own = n / 4 % kAcross * 2 + n % 2;
        Place place = place_of(p, tile.part, tile.first_row + warp.own_row(row));
        place.at[kColumnAxis] +=
            least<int>(Batch::column(tile, warp, own / kRun) + own % kRun, p.columns - 1);
        return own_group_sum(p, place.at);
      });
}
#endif

KERNEL kernel(PARAMS p) {
  const u32 ring = shared_address(shared_memory());
  const Tile tile = tile_of<kTileRows, kTileColumns>(p, blockIdx.x);
  Loader loader(p, tile);
  const Warp warp = {};

  constexpr bool kEarlyB = kPackedB && kHeldRunB == 0;
#pragma unroll
  for (int step = 0; step < kAhead; ++step) {
    if (kEarlyB) loader.load_b(step, ring + step * kStageBytes);
  }
  await_predecessor();
#pragma unroll
  for (int step = 0; step < kAhead; ++step) {
    const u32 stage = ring + step * kStageBytes;
    loader.load_a(step, stage);
    if (!kEarlyB) loader.load_b(step, stage);
    loader.store_a(stage);
    loader.store_b(stage);
    if (kCopiesAsync) commit_copies();
  }
  Batch batch;
  if (kEarlyOperands && warp.slice == 0) batch.load(p, tile, warp, 0);
  if (!kEarlyOperands && warp.slice == 0) warm_operands(p, tile, warp);

  Sums sums = {};
  multiply_all(loader, warp, ring, ceil_div(tile.part.chunks, kTileChunks), sums);
  if (kSlices > 1) add_slices(warp, reinterpret_cast<Vector<Sum, 4>*>(shared_memory()), sums);
  if (warp.slice != 0) return;
#ifdef MIXES_GROUPS
  unmix(p, tile, warp, sums);
#endif
#pragma unroll
  for (int first = 0; first < 2 * kDown; first += kBatch) {
    if (first > 0 || !kEarlyOperands) batch.load(p, tile, warp, first);
    batch.finish(p, tile, warp, first, sums);
  }
}
