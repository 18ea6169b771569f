// A convolution or matrix product on the tensor cores of sm_80 and later, as an implicit GEMM.
//
// Types:    a is fp16 with contiguous channels; sums are fp32. b is fp16, or int8 that is expanded
//           in registers, with contiguous depth; or fp16 with contiguous columns (kColumnsInside).
// Work:     a block takes kTileRows x kTileColumns results, and a warp kWarpRows x kWarpColumns.
//           For small problems kSlices sets of warps share the depth, and add up in a fixed order.
// Stages:   a ring of kStages, filled by cp.async; padding and ragged ends arrive as zeros.
// Results:  b's columns are shuffled on their way in, so that a thread ends with kRun neighbouring
//           columns and stores them from registers in whole sectors.
// Aliasing: y may be an operand.
// Ordering: only weights are read before await_predecessor().
#include "mma.cuh"
#include "product.cuh"

constexpr int kWarpsDown = kTileRows / kWarpRows;
constexpr int kWarpsAcross = kTileColumns / kWarpColumns;
constexpr int kSliceThreads = 32 * kWarpsDown * kWarpsAcross;
static_assert(kSliceThreads * kSlices == kThreads, "");

constexpr int kDown = kWarpRows / 16;  // multiplies
constexpr int kAcross = kWarpColumns / 8;
constexpr int kRuns = 2 * kAcross / kRun;  // of one of a thread's rows
constexpr int kTileChunks = kTileDepth / kChunk;
constexpr int kTurns = kTileDepth / 16 / kSlices;  // of a warp, in one stage
constexpr int kAhead = kFitsRing ? kStages : kStages - 1;
constexpr bool kBytes = sizeof(B) == 1;

// A tile in shared memory: lines of 16-byte pieces, swizzled so that the same piece of eight
// neighbouring lines covers all banks. A thread copies one piece of every kPass-th line.
template <int kLines, int kPieces>
struct Sheet {
  static constexpr int kSize = kLines * kPieces * 16;
  static constexpr int kPass = kThreads / kPieces;
  static constexpr int kCopies = ceil_div(kLines, kPass);

  static INLINE u32 offset(u32 line, u32 piece) {
    const u32 twist = kPieces >= 8 ? line % 8 : line * kPieces / 8 % kPieces;
    return (line * kPieces + (piece ^ twist)) * 16;
  }
  static INLINE int own_piece() { return threadIdx.x % kPieces; }
  static INLINE int own_line(int copy) { return threadIdx.x / kPieces + copy * kPass; }
  static INLINE void copy(u32 sheet, int copy, const void* from, int bytes) {
    if (kLines % kPass != 0 && own_line(copy) >= kLines) return;
    // Eight lines further on the swizzle repeats, which the compiler cannot see.
    const int near = copy * kPass % 8;
    copy_async(sheet + offset(own_line(0) + near, own_piece()) + offset(copy * kPass - near, 0),
               from, bytes);
  }
};
using SheetA = Sheet<kTileRows, kTileChunks>;
using SheetB = Sheet<kColumnsInside ? kTileDepth : kTileColumns,
                     (kColumnsInside ? kTileColumns : kTileDepth) * sizeof(B) / 16>;
constexpr int kStageBytes = SheetA::kSize + SheetB::kSize;

// The column that goes in a line of b's sheet. Of each multiply a thread gets the results of lines
// 2 * (lane % 4) and the next.
INLINE int column_in(int line) {
  const int multiply = line % (4 * kRun) / 8;
  return line / (4 * kRun) * (4 * kRun) + line % 8 / 2 * kRun + 2 * multiply + line % 2;
}

class Loader {
 public:
  INLINE Loader(const Params& p, const Tile& tile) : p_(p), tile_(tile) {
#pragma unroll
    for (int i = 0; i < SheetA::kCopies; ++i) {
      rows_[i] = row_of(p, tile.part, tile.first_row + SheetA::own_line(i));
    }
  }

  INLINE void load_a(int step, u32 stage) const {
    const Depth depth = depth_of(p_, tile_.part, step * kTileChunks + SheetA::own_piece());
    const int bytes = bytes_of(p_.channels, depth.channels);
#pragma unroll
    for (int i = 0; i < SheetA::kCopies; ++i) {
      SheetA::copy(stage, i, p_.a.data + (rows_[i].offset + depth.a_offset),
                   has(rows_[i], depth) ? bytes : 0);
    }
  }

  INLINE void load_b(int step, u32 stage) const {
    const u32 sheet = stage + SheetA::kSize;
#pragma unroll
    for (int i = 0; i < SheetB::kCopies; ++i) {
      if (kColumnsInside) {
        const int k = step * kTileDepth + SheetB::own_line(i);
        const int column = tile_.first_column + 8 * SheetB::own_piece();
        const Index offset = tile_.part.b_offset + k * static_cast<Index>(p_.b_depth_stride);
        SheetB::copy(sheet, i, p_.b.data + (offset + column),
                     k < p_.channels ? bytes_of(p_.columns, p_.columns - column) : 0);
      } else {
        const int chunk = step * kTileChunks + SheetB::own_piece() * (kBytes ? 2 : 1);
        const Depth depth = depth_of(p_, tile_.part, chunk);
        const int bytes = kPackedB
                              ? (depth.bits & kNever ? 0 : 16)
                              : (depth.channels > 0 ? bytes_of(p_.channels, depth.channels) : 0);
        SheetB::copy(sheet, i, own_column(i) + depth.b_offset, bytes);
      }
    }
  }

 private:
  // column_in() only moves bits about. So in whole tiles a thread's columns are fixed distances
  // apart, and need no registers of their own.
  INLINE const B* own_column(int copy) const {
    const int first = tile_.first_column + column_in(SheetB::own_line(0));
    const int further = column_in(copy * SheetB::kPass);
    if (p_.columns % kTileColumns != 0) return p_.b.data + column_offset(p_, first + further);
    const Index stride = p_.b_column_stride;
    return p_.b.data + first * stride + further * stride;
  }

  // Of a piece that starts `left` halves before the end of an axis of `size`.
  static INLINE int bytes_of(int size, int left) {
    if (size % kChannelStep == 0 && !kColumnsInside) return 16;
    return left <= 0 ? 0 : least(2 * left, 16);
  }

  const Params& p_;
  const Tile& tile_;
  Row rows_[SheetA::kCopies];
};

struct Warp {
  int lane = threadIdx.x % 32;
  int slice = threadIdx.x / kSliceThreads;
  int first_row = threadIdx.x / 32 % kWarpsDown * kWarpRows;
  int first_column = threadIdx.x / 32 / kWarpsDown % kWarpsAcross * kWarpColumns;
};

using Sums = float[kDown][kAcross][4];

// A warp's operands for sixteen of the depth.
struct Fragments {
  u32 a[kDown][4];
  u32 b[kBytes ? (kAcross + 3) / 4 * 4 : 2 * kAcross];

  INLINE void load(const Warp& warp, u32 stage, int turn) {
    const int lane = warp.lane;
    const int k = turn * kSlices + warp.slice;
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      load_matrices(a[i], stage + SheetA::offset(warp.first_row + lane % 16, 2 * k + lane / 16) +
                              SheetA::offset(16 * i, 0));
    }
    const u32 sheet = stage + SheetA::kSize;
#pragma unroll
    for (int j = 0; j < kAcross; j += kBytes ? 4 : 2) {
      if (kBytes) {
        const int line = warp.first_column + lane % kWarpColumns;
        load_matrices(b + j, sheet + SheetB::offset(line, k) + SheetB::offset(8 * j, 0));
      } else if (kColumnsInside) {
        const int piece = warp.first_column / 8 + j + lane / 16;
        load_matrices_transposed(b + 2 * j, sheet + SheetB::offset(16 * k + lane % 16, piece));
      } else {
        const int line = warp.first_column + lane / 16 * 8 + lane % 8;
        load_matrices(b + 2 * j, sheet + SheetB::offset(line, 2 * k + lane / 8 % 2) +
                                     SheetB::offset(8 * j, 0));
      }
    }
  }

  INLINE void multiply(Sums& sums) const {
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      constexpr int kEach = kBytes ? 0 : 2;
      const uint2 pairs = kBytes ? bytes_to_halves(b[j]) : uint2{b[kEach * j], b[kEach * j + 1]};
#pragma unroll
      for (int i = 0; i < kDown; ++i) mma(sums[i][j], a[i], pairs.x, pairs.y);
    }
  }
};

// The ring has been started. A stage is refilled once every warp has passed the barrier that
// follows its last read, and fragments are always one turn ahead of the multiplies.
INLINE void multiply_all(const Loader& loader, const Warp& warp, u32 ring, int steps, Sums& sums) {
  await_copies<kAhead - 1>();
  __syncthreads();
  u32 stage = ring;
  u32 spent = ring + (kStages - 1) * kStageBytes;
  Fragments next;
  next.load(warp, stage, 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const Fragments present = next;
      if (turn < kTurns - 1) next.load(warp, stage, turn + 1);
      if (!kFitsRing && turn == 0) loader.load_a(step + kAhead, spent);
      if (!kFitsRing && turn == (kTurns > 2 ? 1 : 0)) loader.load_b(step + kAhead, spent);
      if (turn == kTurns - 1) {
        commit_copies();
        await_copies<kAhead - 1>();
        __syncthreads();
        spent = stage;
        stage = stage == ring + (kStages - 1) * kStageBytes ? ring : stage + kStageBytes;
        next.load(warp, stage, 0);
      }
      present.multiply(sums);
    }
  }
  await_copies<0>();
}

// Leaves the totals with the first slice.
INLINE void add_slices(const Warp& warp, float4* shared, Sums& sums) {
  float4* own = shared + threadIdx.x % kSliceThreads;
  constexpr int kCount = kDown * kAcross;
  __syncthreads();
#pragma unroll
  for (int n = 0; n < kCount; ++n) {
    const float* sum = sums[n / kAcross][n % kAcross];
    if (warp.slice == 0) continue;
    own[((warp.slice - 1) * kCount + n) * kSliceThreads] = {sum[0], sum[1], sum[2], sum[3]};
  }
  __syncthreads();
  if (warp.slice != 0) return;
#pragma unroll
  for (int n = 0; n < (kSlices - 1) * kCount; ++n) {
    float* sum = sums[n % kCount / kAcross][n % kAcross];
    const float4 more = own[n * kSliceThreads];
    sum[0] += more.x, sum[1] += more.y, sum[2] += more.z, sum[3] += more.w;
  }
}

// kBatch of a thread's rows. Their operands are loaded together, as y may overlap them and so no
// load could move above a store.
struct Batch {
  Place places[kBatch];
  Operands operands[kBatch][kRuns][kRun];

  static INLINE int column(const Tile& tile, const Warp& warp, int run) {
    return tile.first_column + warp.first_column + (4 * run + warp.lane % 4) * kRun;
  }

  INLINE void load(const Params& p, const Tile& tile, const Warp& warp, int first) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int row = warp.first_row + 8 * (first + i) + warp.lane / 4;
      places[i] = place_of(p, tile.part, tile.first_row + row);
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
      float results[kRun];
#pragma unroll
      for (int j = 0; j < kRun; ++j) {
        results[j] = sums[(first + i) / 2][(run * kRun + j) / 2][(first + i) % 2 * 2 + j % 2];
      }
      finish_columns(p, places[i], column(tile, warp, run), results, operands[i][run]);
    }
  }
};

KERNEL kernel(PARAMS p) {
  extern __shared__ __align__(128) float4 shared[];
  const u32 ring = shared_address(shared);
  const Tile tile = tile_of<kTileRows, kTileColumns>(p, blockIdx.x);
  const Loader loader(p, tile);
  const Warp warp = {};

#pragma unroll
  for (int step = 0; step < kAhead; ++step) {
    if (kPackedB) loader.load_b(step, ring + step * kStageBytes);
  }
  await_predecessor();
#pragma unroll
  for (int step = 0; step < kAhead; ++step) {
    loader.load_a(step, ring + step * kStageBytes);
    if (!kPackedB) loader.load_b(step, ring + step * kStageBytes);
    commit_copies();
  }
  Batch batch;
  if (kEarlyOperands && warp.slice == 0) batch.load(p, tile, warp, 0);

  Sums sums = {};
  multiply_all(loader, warp, ring, ceil_div(tile.part.chunks, kTileChunks), sums);
  if (kSlices > 1) add_slices(warp, shared, sums);
  if (warp.slice != 0) return;
#pragma unroll
  for (int first = 0; first < 2 * kDown; first += kBatch) {
    if (first > 0 || !kEarlyOperands) batch.load(p, tile, warp, first);
    batch.finish(p, tile, warp, first, sums);
  }
}
