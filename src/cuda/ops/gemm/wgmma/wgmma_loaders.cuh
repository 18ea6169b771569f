// The warps of wgmma_conv.cu that fill its two rings.
#include "wgmma_tiles.cuh"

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
    if (kGroupColumns < kColumns) channel += first_column_of(tile) / kGroupColumns * kInChannels;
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

// ---- Weights ----

constexpr int kPackedRowBytes = kByteWeights ? kTileK : kRowBytes;
constexpr int kPackedColumns = kQuads ? ceil_div(kColumns, 16) * 16 : ceil_div(kColumns, 8) * 8;
constexpr i64 kSlabPitch = kPackedColumns * kPackedRowBytes;

// The slabs of one tile. The last tile's may be short: what a stage held before then reaches only
// columns that are dropped.
struct Slabs {
  const u8* first;
  u32 count;
  u32 bytes;
};

INLINE Slabs slabs_of(const Params& p, const Share& share, u32 tile) {
  const u32 column = first_column_of(tile);
  const u32 columns = kPackedColumns % kTileN == 0 ? kTileN : min(kTileN, kPackedColumns - column);
  return {p.weights + share.first_load * kSlabsPerLoad * kSlabPitch + column * kPackedRowBytes,
          share.loads * kSlabsPerLoad, columns * kPackedRowBytes};
}

// While the earlier kernel still runs. The blocks that read these columns share out the asking.
INLINE void warm_slabs(const Params& p, const Slabs& slabs, u32 tile, u32 from) {
  const u32 readers = ceil_div(p.workers, kTilesAcross);
#pragma unroll 1
  for (u32 i = from + tile / kTilesAcross; i < slabs.count; i += readers) {
    fetch_to_l2(slabs.first + i * kSlabPitch, slabs.bytes);
  }
}

INLINE void load_weights(const Params& p, Share share) {
  u32 tile = share.first_tile;
#pragma unroll 1
  do {
    const Slabs slabs = slabs_of(p, share, tile);
#pragma unroll 1
    for (u32 slab = 0; slab < slabs.count; ++slab, share.w.step()) {
      if (kRefillW && slab == kWStages && tile == share.first_tile)
        warm_slabs(p, slabs, tile, slab);
      if (kRefillW) share.w.free().wait(share.w.lap ^ 1);
      share.w.full().expect(slabs.bytes);
      fetch_bytes(share.w.data(), slabs.first + slab * kSlabPitch, slabs.bytes, share.w.full());
    }
    tile += p.workers;
  } while (kRefillW && kManyTiles && tile < p.tiles);
}

// Int8 weights become fp16 on their way into the ring. Three warps take a slab each in turn, and
// a ring that is used more than once has at least three stages, so none gets a lap ahead.
INLINE void widen_weights(const Params& p, Share share, u32 warp) {
  constexpr int kPieces = kTileN * kTileK / 256;  // of eight weights, for a lane
  constexpr int kBatch = ceil_div(kPieces, ceil_div(kPieces, 16));
  const u32 lane = threadIdx.x % 32;
  u32 tile = share.first_tile;
  u32 slab = warp;
  u32 before = 0;  // slabs of earlier tiles
  if (warp == 0 && one_lane()) warm_slabs(p, slabs_of(p, share, tile), tile, 3);
#pragma unroll 1
  do {
    const Slabs slabs = slabs_of(p, share, tile);
#pragma unroll 1
    for (; slab < slabs.count; slab += 3) {
      share.w.jump_to(before + slab);
      const auto* from = reinterpret_cast<const uint2*>(slabs.first + slab * kSlabPitch);
      auto* to = static_cast<uint4*>(__cvta_shared_to_generic(share.w.data()));
#pragma unroll 1
      for (u32 first = lane; first < 32 * kPieces; first += 32 * kBatch) {
        uint2 bytes[kBatch] = {};
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          if (first + 32 * i < slabs.bytes / 8) bytes[i] = from[first + 32 * i];
        }
        if (kRefillW && first == lane) share.w.free().wait(share.w.lap ^ 1);
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const uint2 low = bytes_to_halves(bytes[i].x), high = bytes_to_halves(bytes[i].y);
          if (kPieces % kBatch == 0 || first + 32 * i < 32 * kPieces) {
            to[first + 32 * i] = {low.x, low.y, high.x, high.y};
          }
        }
      }
      publish_shared();
      __syncwarp();
      if (lane == 0) share.w.full().arrive();
    }
    slab -= slabs.count;
    before += slabs.count;
    tile += p.workers;
  } while (kRefillW && kManyTiles && tile < p.tiles);
}
