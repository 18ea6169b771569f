// Attention on wgmma and TMA. See attention.cuh.
//
// Layout:   q, k and v are fp16, contiguous in features. In shared memory each is cut into chunks
//           of kChunk features, which are one swizzled row. TMA reads zeros past every end.
// Work:     one warp loads, into a ring of kStages for keys and one for values. Each of kConsumers
//           warpgroups owns 64 queries. Blocks stay resident and stride over the tiles.
// Overlap:  the softmax of one tile of keys runs while the tile before is multiplied by its values.
//           Warpgroups take turns to start multiplies, or all would wait for them together.
#include "fragments.cuh"
#include "hopper.cuh"

constexpr int kRowBytes = 2 * kChunk;
constexpr int kKeyChunks = (kKeyFeatures + kChunk - 1) / kChunk;
constexpr int kValueChunks = kColumns / kChunk;
constexpr int kQueryBytes = kKeyChunks * 64 * kRowBytes;  // of one consumer
constexpr int kStagingPitch = kRowBytes + 16;

template <int kSlots, int kSlotBytes>
struct Ring {
  static constexpr int kBytes = kSlots * kSlotBytes;
  static constexpr int kBarrierBytes = 16 * kSlots;
  u32 start, barriers;
  u32 slot = 0, lap = 0;

  INLINE Barrier full() const { return {barriers + 16 * slot}; }
  INLINE Barrier free() const { return {barriers + 16 * slot + 8}; }
  INLINE u32 data() const { return start + slot * kSlotBytes; }
  INLINE void step() {
    if (++slot == kSlots) slot = 0, lap ^= 1;
  }
  INLINE void create() {
    for (int i = 0; i < kSlots; ++i) {
      Barrier{barriers + 16 * i}.create(1);
      Barrier{barriers + 16 * i + 8}.create(4 * kConsumers);
    }
  }

  // The loader's side. Boxes of kRows rows lie [down][across] in a slot.
  template <int kDown, int kAcross, int kRows>
  INLINE void fill(const TensorMap& map, Place from) {
    free().wait(lap ^ 1);
    full().expect(kSlotBytes);
#pragma unroll
    for (int i = 0; i < kDown * kAcross; ++i) {
      fetch_box(data() + i * kRows * kRowBytes, map, from.column + i % kAcross * kChunk,
                {from.query + i / kAcross * kRows, from.head, from.batch, 0}, full());
    }
    step();
  }

  // A consumer's side.
  INLINE void await() const { full().wait(lap); }
  INLINE void release() {
    if (threadIdx.x % 32 == 0) free().arrive();
    step();
  }
};

struct Rings {
  Ring<1, kConsumers * kQueryBytes> q;
  Ring<kStages, kKeyChunks * kKeys * kRowBytes> k;
  Ring<kStages, kValueChunks * kKeys * kRowBytes> v;
};

// A tensor that is the same for all heads, or all of the batch, has one of them in its map.
template <class T>
INLINE Place in_map(const T&, Place place) {
  return {T::run(0) == 0 ? 0 : place.batch, T::run(1) == 0 ? 0 : place.head, place.query,
          place.column};
}

INLINE void load(const Params& p, Rings& rings) {
#pragma unroll 1
  for (u32 tile = blockIdx.x; tile < p.tiles; tile += gridDim.x) {
    const Place place = place_of<64 * kConsumers, kColumns>(p, tile);
    const auto keys = [&](int first) {
      const Place from = {place.batch, place.key_head(), first, 0};
      rings.k.fill<1, kKeyChunks, kKeys>(p.maps[1], in_map(p.k, from));
    };
    keys(0);
    rings.q.fill<kConsumers, kKeyChunks, 64>(
        p.maps[0], in_map(p.q, {place.batch, place.head, place.query, 0}));
#pragma unroll 1
    for (int first = 0; first < p.k.size(2); first += kKeys) {
      if (first + kKeys < p.k.size(2)) keys(first + kKeys);
      const Place from = {place.batch, place.key_head(), first, place.column};
      rings.v.fill<1, kValueChunks, kKeys>(p.maps[2], in_map(p.v, from));
    }
  }
}

INLINE void start_scores(Scores& scores, u32 queries, u32 keys) {
  const u64 a = operand_at<kRowBytes>(queries, 8), b = operand_at<kRowBytes>(keys, 8);
  begin_multiplies();
  multiply_keys<0>(scores, a, b);
#pragma unroll
  for (int feature = 16; feature < kKeyFeatures; feature += 16) {
    const int chunk = feature / kChunk * kRowBytes / 16, within = feature % kChunk / 8;
    multiply_keys<1>(scores, a + 64 * chunk + within, b + kKeys * chunk + within);
  }
  commit_multiplies();
}

// The values are the right operand transposed: a step of 16 keys is 16 of their rows.
INLINE void start_values(Rows& rows, const Weights& weights, u32 values) {
  const u64 b = operand_at<kRowBytes>(values, 8);
  hold(rows.sums);
  begin_multiplies();
#pragma unroll
  for (int i = 0; i < kKeys / 16 * kValueChunks; ++i) {
    const int step = i / kValueChunks, chunk = i % kValueChunks;
    multiply_values(rows.sums + chunk * kChunk / 2, weights + 4 * step,
                    b + (chunk * kKeys + 16 * step) * kRowBytes / 16);
  }
  commit_multiplies();
}

INLINE void end_values(Rows& rows, Weights& weights, Rings& rings) {
  await_multiplies<0>();
  hold(rows.sums);
#pragma unroll
  for (u32& pair : weights) asm volatile("" : "+r"(pair)::"memory");
  rings.v.release();
}

INLINE void attend(const Params& p, Rings& rings, u32 tile, u32 warp, u8* staging) {
  Place place = place_of<64 * kConsumers, kColumns>(p, tile);
  place.query += 16 * warp;
  const u32 queries = rings.q.data() + warp / 4 * kQueryBytes;
  Rows rows;
  Mask mask;
  Scores scores;
  Weights weights;
  const auto soften = [&](int first) {
    hold(scores);
    rings.k.release();
    rows.soften(p, first, mask, scores);
    mask.load(p, place, first + kKeys);
  };

  mask.load(p, place, 0);
  rings.k.await();
  rings.q.await();
  start_scores(scores, queries, rings.k.data());
  await_multiplies<0>();
  soften(0);
  rows.take(scores, weights);
#pragma unroll 1
  for (int first = kKeys; first < p.k.size(2); first += kKeys) {
    rings.k.await();
    if (kConsumers > 1) meet<256>(1 + warp / 4);
    start_scores(scores, queries, rings.k.data());
    rings.v.await();
    start_values(rows, weights, rings.v.data());
    if (kConsumers > 1) signal<256>(1 + (warp / 4 + 1) % kConsumers);
    await_multiplies<1>();
    soften(first);
    hold(scores);
    end_values(rows, weights, rings);
    rows.take(scores, weights);
  }
  rings.q.release();
  rings.v.await();
  start_values(rows, weights, rings.v.data());
  end_values(rows, weights, rings);
  rows.store<kChunk, kStagingPitch>(p, place, staging);
}

KERNEL kernel(PARAMS p) {
  extern __shared__ __align__(1024) u8 memory[];
  Rings rings;
  constexpr int kStagingAt =
      decltype(rings.q)::kBytes + decltype(rings.k)::kBytes + decltype(rings.v)::kBytes;
  rings.q.start = shared_address(memory);
  rings.k.start = rings.q.start + rings.q.kBytes;
  rings.v.start = rings.k.start + rings.k.kBytes;
  rings.q.barriers = rings.q.start + kStagingAt + 64 * kConsumers * kStagingPitch;
  rings.k.barriers = rings.q.barriers + rings.q.kBarrierBytes;
  rings.v.barriers = rings.k.barriers + rings.k.kBarrierBytes;
  const u32 warp =
      __shfl_sync(~0U, threadIdx.x / 32, 0);  // which the compiler then knows is uniform

  if (warp < 3 && one_lane()) {
    warm(p.maps[warp]);
    warp == 0 ? rings.q.create() : (warp == 1 ? rings.k.create() : rings.v.create());
    publish_barriers();
  }
  __syncthreads();
  await_predecessor();
  if (warp == 4 * kConsumers) {
    if (one_lane()) load(p, rings);
    return;
  }
  if (kConsumers > 1 && warp / 4 == kConsumers - 1) signal<256>(1);
  u32 tile = blockIdx.x;
#pragma unroll 1
  do {
    attend(p, rings, tile, warp, memory + kStagingAt + 16 * warp * kStagingPitch);
  } while ((tile += gridDim.x) < p.tiles);
}
