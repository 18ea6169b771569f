// Convolution, and the product with a constant matrix, as one implicit GEMM on sm_90a:
// rows are output pixels, columns are output channels, and K is taps times input channels.
//
// Layout:   x has channels last, in the atom's type. Weights are [slice of kTileK channels][tap]
//           [column][kTileK], swizzled when they were packed. A tile lies within one group.
// Float32:  TMA rounds x to TF32; or, with SPLITS_FACTORS, consumers split it in registers.
// Work:     one warp loads x and one loads weights, each into its own ring of stages. kConsumers
//           warpgroups multiply kBlocks blocks of 64 pixels each by kTileN columns. They share a
//           tile, or with kPingPong alternate, so that one stores while the other multiplies.
//           Blocks stay resident and stride over the tiles; kSplit of them may divide one's K.
// Gather:   kFlat reads 64 consecutive pixels. kIm2col does so once for each tap. kPatch reads
//           8 x 8 pixels, or 64 of a line, once with their halo; a tap only moves the operand's
//           start.
// Edges:    TMA reads zeros outside x and drops what falls outside y, so padding and
//           ragged extents cost no instructions.
// Fusion:   results may be max-pooled by kPool, or stored kCopies times over, as upsampling does.
// Aliasing: y may be an operand, which is read only by the warp that overwrites it. y may not be x.
// Ordering: only weights and the bias are touched before the earlier kernel has ended.
#include "wgmma_loaders.cuh"
#include "wgmma_staging.cuh"

#ifdef SPLITS_FACTORS
// A slab is multiplied in parts of sixteen channels. While one part's multiplies read their
// fragments, the next part's are made.
constexpr int kSlabParts = kRowBytes / 64;
using Fragments = u32[kSlabParts][kBlocks][8];

INLINE void multiply_part(Sums& sums, Fragments& fragments, u32 x, u64 w, int part) {
  const u32 lane = threadIdx.x % 32, row = threadIdx.x / 32 % 4 * 16 + lane % 16;
  const u32 pixel = row / 8 * kEightPitch + row % 8;
  const u32 first = swizzle<kRowBytes>(x + pixel * kRowBytes + lane / 16 * 16);
  if (kSlabParts == 1) await_multiplies<0>();
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
    u32(&a)[8] = fragments[part][block];
    load_matrices(a, (first ^ 64 * part) + block * kBlockPitch);
    load_matrices(a + 4, (first ^ (64 * part + 32)) + block * kBlockPitch);
    split_rows(a);
    hold(a);
  }
  begin_multiplies();
#pragma unroll
  for (int i = 0; i < 3 * kBlocks; ++i) {
    const int block = i % kBlocks, product = i / kBlocks;  // low by high, high by low, high by high
    atom(sums[block], fragments[part][block] + (product == 0 ? 4 : 0),
         w + (64 * part + (product == 1 ? 32 : 0)) / 16);
  }
}
#else
constexpr int kSlabParts = 1;
struct Fragments {};

INLINE void multiply_part(Sums& sums, Fragments&, u64 x, u64 w, int) {
  begin_multiplies();
#pragma unroll
  for (int i = 0; i < kBlocks * kRowBytes / 32; ++i) {
    const int block = i % kBlocks, k = i / kBlocks * 32;
    atom(sums[block], x + (block * kBlockPitch + k) / 16, w + k / 16);
  }
}
#endif

// Where the rows that a tap reads start: an address for ldmatrix, or a descriptor.
INLINE auto rows_at(u32 blocks, int pixels_on) {
#ifdef SPLITS_FACTORS
  return blocks + pixels_on * kRowBytes;
#else
  return operand_at<kRowBytes>(blocks, kEightPitch) + pixels_on * kRowBytes / 16;
#endif
}

// Tensor cores round each sum towards zero, so long chains of them are cut: the ordinary units move
// the sums to `totals` every kFoldLoads.
INLINE void fold(Sums& sums, Sums& totals) {
  await_multiplies<0>();
#pragma unroll
  for (int b = 0; b < kBlocks; ++b) {
    hold(sums[b]);
#pragma unroll
    for (int i = 0; i < kTileN / 2; ++i) totals[b][i] += sums[b][i], sums[b][i] = 0;
    hold(sums[b]);
  }
}

// Issues every multiply of the block's tile number `turn`. A stage is freed a step late, when the
// multiplies that read it are known to have ended; the last ones are returned.
struct Held {
  Barrier x, w;
};

INLINE Held multiply_tile(Sums& sums, Sums& totals, Share share, u32 turn, u32 consumer) {
  share.x.jump_to(turn * share.loads);
  if (kRefillW) share.w.jump_to(turn * share.loads * kSlabsPerLoad);
  const bool speaker = threadIdx.x % 32 == 0;
  const bool weights_are_new = kRefillW || turn < (kPingPong ? 2 : 1);
  Held held = {};
  constexpr int kUnrolledTaps =
      kSlabsPerLoad <= 25 ? kSlabsPerLoad : (kFilter(kW) <= 16 ? kFilter(kW) : 8);
  Fragments fragments;
  u32 load = 0;
  // ptxas serialises the multiplies of a loop that might run no times.
#pragma unroll 1
  do {
    const u32 blocks = share.x.data() + (kPingPong ? 0 : consumer * kBlocks * kBlockPitch);
#pragma unroll kUnrolledTaps
    for (int tap = 0; tap < kSlabsPerLoad; ++tap, share.w.step()) {
      const int shift =
          tap / kFilter(kW) * kDilation(kH) * kPatchW + tap % kFilter(kW) * kDilation(kW);
      const u64 b = operand_at<kRowBytes>(share.w.data(), 8);
      if (weights_are_new) share.w.full().wait(kRefillW ? share.w.lap : 0);
      if (tap == 0) share.x.full().wait(share.x.lap);
#pragma unroll
      for (int part = 0; part < kSlabParts; ++part) {
        multiply_part(sums, fragments, rows_at(blocks, shift), b, part);
        commit_multiplies();
        if (kSplitsFactors || kRefillW || (kRefillX && tap == 0)) await_multiplies<1>();
        if (part > 0) continue;
        if (kRefillX && tap == 0 && load > 0 && speaker) held.x.arrive();
        if (kRefillW && (tap > 0 || load > 0) && speaker) held.w.arrive();
      }
      held = {share.x.free(), share.w.free()};
    }
    share.x.step();
    if (kFoldLoads > 0 && (load + 1) % (kFoldLoads > 0 ? kFoldLoads : 1) == 0) fold(sums, totals);
  } while (++load < share.loads);
  return held;
}

INLINE void consume(const Params& p, const Share& share, u32 warp, u32 staging, Barrier filled) {
  constexpr u32 kTurnStep = kPingPong ? 2 : 1;
  const u32 consumer = kConsumers > 1 ? warp / 4 : 0;
  u32 turn = kPingPong ? consumer : 0;
  u32 tile = share.first_tile + turn * p.workers;
  if (kPingPong && tile >= p.tiles) return;
#ifdef STAGED
  if (threadIdx.x == 0) warm(p.y_maps[0]);
#endif
#ifdef RESIDUAL
  if (threadIdx.x == 0) warm(p.residual_map[0]);
#endif
#pragma unroll 1
  do {
    const Part part = {first_block_of(tile) + (kPingPong ? 0 : consumer * kBlocks), warp % 4 * 16,
                       first_column_of(tile), staging, filled};
    Sums sums;
    begin_sums(p, sums, part, share.rank == 0);
    if (turn < kTurnStep) warm_operands(p, part);
    if (kSplit > 1) {
      if (one_lane()) filled.expect(kStagingBytes);
      cluster_wait();  // the other blocks' barriers now exist
    }
    if (turn < kTurnStep) await_earlier_kernel();
    OwnOperands operands;
    if (kSplit > 1) load_own_operands(p, part, share.rank, operands);
#ifdef RESIDUAL
    if (one_lane()) {
      await_boxes_sent();
      request_residual(p, part);
    }
#endif

    if (kPingPong && turn > 0) meet<256>(1 + consumer);
#pragma unroll
    for (auto& block : sums) hold(block);
    Sums totals = {};
    const Held held = multiply_tile(sums, totals, share, turn, consumer);
    if (kPingPong && tile + p.workers < p.tiles) signal<256>(2 - consumer);
    await_multiplies<0>();
#pragma unroll
    for (auto& block : sums) hold(block);
    if (kRefillX && threadIdx.x % 32 == 0) held.x.arrive();
    if (kRefillW && threadIdx.x % 32 == 0) held.w.arrive();
#pragma unroll
    for (int i = 0; i < (kFoldLoads > 0 ? kBlocks * kTileN / 2 : 0); ++i) {
      sums[i % kBlocks][i / kBlocks] += totals[i % kBlocks][i / kBlocks];
    }

#ifdef MIXES_GROUPS
    unmix(p, sums, part);
#endif
    if (kSplit > 1) return store_reduced(p, sums, part, share.rank, operands);
#if defined(RESIDUAL)
    filled.wait(turn / kTurnStep % 2);
    store_staged(p, sums, part);
#elif defined(STAGED)
    await_boxes_sent();
    __syncwarp();
    store_staged(p, sums, part);
#else
    kPool(kW) > 1 ? store_pooled(p, sums, part) : store_directly(p, sums, part);
#endif
    turn += kTurnStep;
    tile += kTurnStep * p.workers;
  } while (kManyTiles && tile < p.tiles);
  await_boxes_sent();
}

KERNEL CLUSTER kernel(PARAMS p) {
  extern __shared__ __align__(1024) u8 memory[];
  const u32 shared = shared_address(memory);
  const u32 barriers = shared + kBarriersAt;
  const u32 warp =
      __shfl_sync(~0U, threadIdx.x / 32, 0);  // which the compiler then knows is uniform
  const Barrier filled = {barriers + 8 * (2 * kStages + warp)};

  if (one_lane()) {
    if (warp < kConsumerWarps) filled.create(1);
#pragma unroll
    for (int i = 0; i < kStages; ++i) {
      if (warp == 0) Barrier{barriers + 8 * i}.create(1);
    }
#pragma unroll
    for (int i = 0; i < kStages; ++i) {
      if (warp == 1 && (i < kXStages ? kRefillX : kRefillW)) {
        Barrier{barriers + 8 * (kStages + i)}.create(4 * kSharers);
      }
    }
    publish_barriers();
  }
  __syncthreads();
  if (kSplit > 1) cluster_arrive();

  const u32 rank = blockIdx.x % kSplit;
  const u32 first_load = rank * kLoads / kSplit;
  const Share share = {
      {shared, barriers},
      {shared + kWRingAt, barriers + 8 * kXStages},
      blockIdx.x / kSplit,
      rank,
      first_load,
      kLoads % kSplit == 0 ? kLoads / kSplit : (rank + 1) * kLoads / kSplit - first_load};
  if (warp < kConsumerWarps) {
    consume(p, share, warp, shared + kStagingAt + warp * kStagingBytes, filled);
  } else if (warp == kConsumerWarps) {
    if (one_lane()) load_activations(p, share);
  } else if (kByteWeights) {
    widen_weights(p, share, warp - kConsumerWarps - 1);
  } else if (one_lane()) {
    load_weights(p, share);
  }
}
