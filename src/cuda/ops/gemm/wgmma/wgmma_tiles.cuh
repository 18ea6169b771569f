// The geometry of wgmma_conv.cu: tiles, blocks of pixels, and the map of shared memory.
#include "atom.cuh"
#include "hopper.cuh"

enum Gather { kFlat, kIm2col, kPatch };

constexpr int kConsumerWarps = 4 * kConsumers;
constexpr int kSharers = kPingPong ? 1 : kConsumers;  // consumers that work on one tile
constexpr int kTileBlocks = kSharers * kBlocks;
constexpr int kTilesAcross = ceil_div(kColumns, kTileN);

// K is a run of loads of x, each met by kSlabsPerLoad slabs of weights.
constexpr int kTaps = kFilter(kW) * kFilter(kH) * kFilter(kD);
constexpr int kSlabsPerLoad = kGather == kPatch ? kFilter(kW) * kFilter(kH) : 1;
constexpr int kLoadsPerSlice = kTaps / kSlabsPerLoad;  // of kTileK input channels
constexpr int kLoads = ceil_div(kInChannels, kTileK) * kLoadsPerSlice;

constexpr int kRowBytes = sizeof(FactorA) * kTileK;
constexpr int kBlockH = 64 / kBlockW;
constexpr int kPatchW = kBlockW + (kFilter(kW) - 1) * kDilation(kW);
constexpr int kPatchH = kBlockH + (kFilter(kH) - 1) * kDilation(kH);
// Pixels from one eight rows of a block to the next.
constexpr int kEightPitch = kGather == kPatch && kBlockW == 8 ? kPatchW : 8;
constexpr int kBlockBytes = (kGather == kPatch ? kPatchW * kPatchH : 64) * kRowBytes;
constexpr int kBlockPitch = ceil_div(kBlockBytes, 1024) * 1024;
constexpr int kXStageBytes = kTileBlocks * kBlockPitch;
constexpr int kWStageBytes = ceil_div(kTileN * kRowBytes, 1024) * 1024;

// Shared memory: the two rings, each consumer warp's staging buffer for its results, and the
// barriers.
constexpr int kWRingAt = kXStages * kXStageBytes;
constexpr int kStagingAt = kWRingAt + kWStages * kWStageBytes;
constexpr int kBarriersAt = kStagingAt + kConsumerWarps * kStagingBytes;
constexpr int kStages = kXStages + kWStages;
static_assert(kBarriersAt + 8 * (2 * kStages + kConsumerWarps) <= kSharedBytes, "");

// A cursor over a ring of stages, each with a barrier for "full" and one for "free".
template <int kCount, int kBytes>
struct Ring {
  u32 memory;
  u32 barriers;
  u32 stage = 0;
  u32 lap = 0;  // its lowest bit

  INLINE u32 data() const { return memory + stage * kBytes; }
  INLINE Barrier full() const { return {barriers + 8 * stage}; }
  INLINE Barrier free() const { return {barriers + 8 * (kStages + stage)}; }
  INLINE void jump_to(u32 item) {
    stage = item % kCount;
    lap = item / kCount % 2;
  }
  INLINE void step() {
    if (++stage < kCount) return;
    stage = 0;
    lap ^= 1;
  }
};

// A thread block's share of the work: tiles first, first + p.workers..., and a part of each one's
// K.
struct Share {
  Ring<kXStages, kXStageBytes> x;
  Ring<kWStages, kWStageBytes> w;
  u32 first_tile;
  u32 rank;  // in the cluster
  u32 first_load;
  u32 loads;
};

INLINE u32 first_block_of(u32 tile) { return tile / kTilesAcross * kTileBlocks; }
INLINE u32 first_column_of(u32 tile) { return tile % kTilesAcross * kTileN; }

INLINE Pixel pixel_number(const Params& p, u32 number) {
  return tile_corner<1, 1>(p.extent(kW), p.extent(kH), p.extent(kD), number);
}

// Row `row` of a block, in the coordinates of the tensor maps: without patches, all pixels are one
// long line.
INLINE Pixel mapped_pixel(const Params& p, u32 block, u32 row) {
  if (kGather != kPatch) return {int(64 * block + row), 0, 0, 0};
  // Planes that are pooled together have consecutive blocks.
  const Pixel corner = tile_corner<kBlockW, kBlockH>(p.extent(kW), p.extent(kH),
                                                     p.extent(kD) / kPool(kD), block / kPool(kD));
  return {int(corner.w + row % kBlockW), int(corner.h + row / kBlockW),
          int(corner.d * kPool(kD) + block % kPool(kD)), corner.n};
}

// A transposed convolution has kOutChannels columns for each phase: each place in the cell that one
// input pixel becomes.
constexpr bool kPhased = kColumns != kOutChannels;

// A position in the output. One outside it is moved inside, so that operands can be read there.
struct Place {
  int at[kRank + 1];
  bool inside;
  Pixel first;  // of its copies, which may lie before the output
};

INLINE Place place_of(const Params& p, u32 block, u32 row, u32 column) {
  const Pixel pixel =
      kGather == kPatch ? mapped_pixel(p, block, row) : pixel_number(p, 64 * block + row);
  const u32 phase = kPhased ? column / kOutChannels : 0;
  const auto along = [&](int a, u32 at, u32 in_cell) {
    return int(at / kPool(a) * kCell(a) * kCopies(a) + in_cell) - p.skipped(a);
  };
  const int wanted[] = {int(kPhased ? column % kOutChannels : column),
                        along(kW, pixel.w, phase % kCell(kW)),
                        along(kH, pixel.h, phase / kCell(kW) % kCell(kH)),
                        along(kD, pixel.d, phase / (kCell(kW) * kCell(kH))), pixel.n};
  Place place;
  place.first = {wanted[kW], wanted[kH], wanted[kD], wanted[kN]};
  place.inside = kColumns % kTileN == 0 || column < kColumns;
  place.at[kAxis(kC)] = place.inside ? wanted[kC] : 0;
#pragma unroll
  for (int a = kW; a <= kN; ++a) {
    const int size = extent(p.y, a);
    place.inside &= kCopies(a) > 1 ? wanted[a] < size : u32(wanted[a]) < u32(size);
    if (kAxis(a) >= 0) place.at[kAxis(a)] = kCopies(a) > 1 ? 0 : least<u32>(wanted[a], size - 1);
  }
  return place;
}
