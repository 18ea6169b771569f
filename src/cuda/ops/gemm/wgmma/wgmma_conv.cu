// Convolution, and the product with a constant matrix, as one implicit GEMM on sm_90a:
// rows are output pixels, columns are output channels, and K is taps times input channels.
//
// Layout:   x is fp16 with channels last. Weights are [slice of kTileK channels][tap][column]
//           [kTileK], swizzled when they were packed. Sums are fp32.
// Work:     one warp loads x and one loads weights, each into its own ring of stages. kConsumers
//           warpgroups multiply kBlocks blocks of 64 pixels each by kTileN columns. They share a
//           tile, or with kPingPong alternate, so that one stores while the other multiplies.
//           Blocks stay resident and stride over the tiles; kSplit of them may divide one's K.
// Gather:   kFlat reads 64 consecutive pixels. kIm2col does so once for each tap. kPatch reads
//           8 x 8 pixels once, with their halo, and a tap only moves the operand's start.
// Edges:    TMA reads zeros outside x and drops what falls outside y, so padding and
//           ragged extents cost no instructions.
// Fusion:   results may be max-pooled by kPool, or stored kCopies times over, as upsampling does.
// Aliasing: y may be an operand, which is read only by the warp that overwrites it. y may not be x.
// Ordering: only weights and the bias are touched before the earlier kernel has ended.
#include "wgmma_loaders.cuh"
#include "wgmma_results.cuh"

// Issues every multiply of the block's tile number `turn`. A stage is freed a step late, when the
// multiplies that read it are known to have ended; the last ones are returned.
struct Held {
  Barrier x, w;
};

INLINE Held multiply_tile(Sums& sums, Share share, u32 turn, u32 consumer) {
  share.x.jump_to(turn * share.loads);
  if (kRefillW) share.w.jump_to(turn * share.loads * kSlabsPerLoad);
  const bool speaker = threadIdx.x % 32 == 0;
  const bool weights_are_new = kRefillW || turn < (kPingPong ? 2 : 1);
  Held held = {};
  u32 load = 0;
  // ptxas serialises the multiplies of a loop that might run no times.
#pragma unroll 1
  do {
    const u32 blocks = share.x.data() + (kPingPong ? 0 : consumer * kBlocks * kBlockPitch);
    const u64 a = operand_at<kRowBytes>(blocks, kGather == kPatch ? kPatchW : 8);
#pragma unroll
    for (int tap = 0; tap < kSlabsPerLoad; ++tap, share.w.step()) {
      const int shift =
          tap / kFilter(kW) * kDilation(kH) * kPatchW + tap % kFilter(kW) * kDilation(kW);
      const u64 b = operand_at<kRowBytes>(share.w.data(), 8);
      if (weights_are_new) share.w.full().wait(kRefillW ? share.w.lap : 0);
      if (tap == 0) share.x.full().wait(share.x.lap);
      begin_multiplies();
#pragma unroll
      for (int i = 0; i < kBlocks * kTileK / 16; ++i) {
        const int block = i % kBlocks, k = i / kBlocks * 32;
        multiply(sums[block], a + (block * kBlockPitch + shift * kRowBytes + k) / 16, b + k / 16);
      }
      commit_multiplies();
      if (kRefillW || (kRefillX && tap == 0)) await_multiplies<1>();
      if (kRefillX && tap == 0 && load > 0 && speaker) held.x.arrive();
      if (kRefillW && (tap > 0 || load > 0) && speaker) held.w.arrive();
      held = {share.x.free(), share.w.free()};
    }
    share.x.step();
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
    const Held held = multiply_tile(sums, share, turn, consumer);
    if (kPingPong && tile + p.workers < p.tiles) signal<256>(2 - consumer);
    await_multiplies<0>();
#pragma unroll
    for (auto& block : sums) hold(block);
    if (kRefillX && threadIdx.x % 32 == 0) held.x.arrive();
    if (kRefillW && threadIdx.x % 32 == 0) held.w.arrive();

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
