// Convolution, and the product with a constant matrix, as one implicit GEMM on sm_90a:
// rows are output pixels, columns are output channels, and K is taps times input channels.
//
// Layout:   x is fp16 with channels last. Weights are [slice of kTileK channels][tap][column]
//           [kTileK], swizzled when they were packed. Sums are fp32.
// Work:     one warp loads x and one loads weights, each into its own ring of stages. kConsumers
//           warpgroups multiply kBlocks blocks of 64 pixels each by kTileN columns. They share a
//           tile, or with kTakeTurns alternate, so that one stores while the other multiplies.
//           Blocks stay resident and stride over the tiles; kSplit of them may divide one's K.
// Gather:   kFlat reads 64 consecutive pixels. kIm2col does so once for each tap. kPatch reads
//           8 x 8 pixels once, with their halo, and a tap only moves the operand's start.
// Edges:    the copy engine reads zeros outside x and drops what falls outside y, so padding and
//           ragged extents cost no instructions.
// Aliasing: y may be an operand, which is read only by the warp that overwrites it. y may not be x.
// Ordering: only weights and the bias are touched before the earlier kernel has ended.
#include "wgmma_results.cuh"

INLINE void load_activations(const Params& p, Share share) {
  constexpr int kLoadsW = kGather == kPatch ? 1 : kFilter(kW);
  constexpr int kLoadsH = kGather == kPatch ? 1 : kFilter(kH);
  warm(p.x_map[0]);
  u32 tile = share.first_tile;
#pragma unroll 1
  do {
    Pixel corners[kGather == kPatch ? kTileBlocks : 1];
#pragma unroll
    for (int b = 0; b < (kGather == kPatch ? kTileBlocks : 1); ++b) {
      const u32 block = first_block_of(tile) + b;
      const Pixel out =
          kGather == kIm2col ? pixel_number(p, 64 * block) : mapped_pixel(p, block, 0);
      corners[b] = {out.w * kStride(kW) - p.pad(kW), out.h * kStride(kH) - p.pad(kH),
                    out.d * kStride(kD) - p.pad(kD), out.n};
    }
    // One thread runs this loop, so it counts taps rather than divide for them.
    int tap_w = share.first_load % kLoadsW;
    int tap_h = share.first_load / kLoadsW % kLoadsH;
    int tap_d = share.first_load / (kLoadsW * kLoadsH) % kFilter(kD);
    int channel = share.first_load / kLoadsPerSlice * kTileK;
    if (tile == share.first_tile) await_earlier_kernel();
#pragma unroll 1
    for (u32 left = share.loads; left != 0; --left, share.x.step()) {
      const Barrier full = share.x.full();
      if (kRefillX) share.x.free().wait(share.x.lap ^ 1);
      full.expect(kTileBlocks * kBlockBytes);
      if (kGather == kIm2col) {
        fetch_tap(share.x.data(), p.x_map[0], channel, corners[0], tap_w * kDilation(kW),
                  tap_h * kDilation(kH), tap_d * kDilation(kD), full);
      } else {
#pragma unroll
        for (int b = 0; b < (kGather == kPatch ? kTileBlocks : 1); ++b) {
          Pixel corner = corners[b];
          corner.d += tap_d * kDilation(kD);
          fetch_box(share.x.data() + b * kBlockPitch, p.x_map[0], channel, corner, full);
        }
      }
      if (++tap_w == kLoadsW) tap_w = 0, ++tap_h;
      if (tap_h == kLoadsH) tap_h = 0, ++tap_d;
      if (tap_d == kFilter(kD)) tap_d = 0, channel += kTileK;
    }
    tile += p.workers;
  } while (kManyTiles && tile < p.tiles);
  release_next_kernel();
}

INLINE void load_weights(const Params& p, Share share) {
  constexpr int kPackedColumns = ceil_div(kColumns, 8) * 8;
  constexpr i64 kSlabPitch = kPackedColumns * kRowBytes;
  const u32 slabs = share.loads * kSlabsPerLoad;
  u32 tile = share.first_tile;
#pragma unroll 1
  do {
    // The last tile may be short. What the stage held before reaches only columns that are dropped.
    const u32 column = first_column_of(tile);
    const u32 bytes =
        kRowBytes * (kPackedColumns % kTileN == 0 ? kTileN : min(kTileN, kPackedColumns - column));
    const u8* from = p.weights + share.first_load * kSlabsPerLoad * kSlabPitch + column * kRowBytes;
#pragma unroll 1
    for (u32 slab = 0; slab < slabs; ++slab, from += kSlabPitch, share.w.step()) {
      if (kRefillW && slab == kWStages && tile == share.first_tile) {
        // The ring is full and the earlier kernel may still be running. The blocks that read these
        // columns share out the asking for the rest.
        const u32 readers = ceil_div(p.workers, kTilesAcross);
#pragma unroll 1
        for (u32 i = tile / kTilesAcross; i < slabs - slab; i += readers) {
          fetch_to_l2(from + i * kSlabPitch, bytes);
        }
      }
      if (kRefillW) share.w.free().wait(share.w.lap ^ 1);
      share.w.full().expect(bytes);
      fetch_bytes(share.w.data(), from, bytes, share.w.full());
    }
    tile += p.workers;
  } while (kRefillW && kManyTiles && tile < p.tiles);
}

// Issues every multiply of the block's tile number `turn`. A stage is freed a step late, when the
// multiplies that read it are known to have ended; the last ones are returned.
struct Held {
  Barrier x, w;
};

INLINE Held multiply_tile(Sums& sums, Share share, u32 turn, u32 consumer) {
  share.x.jump_to(turn * share.loads);
  if (kRefillW) share.w.jump_to(turn * share.loads * kSlabsPerLoad);
  const bool speaker = threadIdx.x % 32 == 0;
  const bool weights_are_new = kRefillW || turn < (kTakeTurns ? 2 : 1);
  Held held = {};
  u32 load = 0;
  // ptxas serialises the multiplies of a loop that might run no times.
#pragma unroll 1
  do {
    const u32 blocks = share.x.data() + (kTakeTurns ? 0 : consumer * kBlocks * kBlockPitch);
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

INLINE void consume(const Params& p, const Share& share, u32 warp, u32 tray, Barrier filled) {
  constexpr u32 kTurnStep = kTakeTurns ? 2 : 1;
  const u32 consumer = kConsumers > 1 ? warp / 4 : 0;
  u32 turn = kTakeTurns ? consumer : 0;
  u32 tile = share.first_tile + turn * p.workers;
  if (kTakeTurns && tile >= p.tiles) return;
#ifdef STAGED
  if (threadIdx.x == 0) warm(p.y_maps[0]);
#endif
#ifdef RESIDUAL
  if (threadIdx.x == 0) warm(p.residual_map[0]);
#endif
#pragma unroll 1
  do {
    const Part part = {first_block_of(tile) + (kTakeTurns ? 0 : consumer * kBlocks), warp % 4 * 16,
                       first_column_of(tile), tray, filled};
    Sums sums;
    begin_sums(p, sums, part, share.rank == 0);
    if (kSplit > 1) {
      if (one_lane()) filled.expect(kTrayBytes);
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

    if (kTakeTurns && turn > 0) meet<256>(1 + consumer);
#pragma unroll
    for (auto& block : sums) hold(block);
    const Held held = multiply_tile(sums, share, turn, consumer);
    if (kTakeTurns && tile + p.workers < p.tiles) signal<256>(2 - consumer);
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
    store_directly(p, sums, part);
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
    consume(p, share, warp, shared + kTraysAt + warp * kTrayBytes, filled);
  } else if (warp == kConsumerWarps) {
    if (one_lane()) load_activations(p, share);
  } else if (one_lane()) {
    load_weights(p, share);
  }
}
