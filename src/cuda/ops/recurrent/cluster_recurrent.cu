// A recurrent layer as one launch, whose weights never leave the registers. For sm_90.
//
// Work:     a cluster takes eight sequences in one direction. A warp owns eight units: their gates
//           are the rows of its multiplies, so that a lane is left with every gate of one unit, for
//           two sequences.
// Layout:   weights are [direction][pair of gates][16 of the depth][lane of the cluster][fragment].
// Exchange: h is fp16 [unit][sequence] in each block's shared memory, twice over. Lanes post theirs
//           to every block, counted on its barrier. No block can be two steps ahead, since a step
//           needs the last one of all.
#include "cell.cuh"
#include "hopper.cuh"

constexpr int kDepth = kBlocks * kThreads / 4;  // kHidden, rounded up
constexpr int kPairs = (kGates + 1) / 2;

INLINE void post_word(u32 rank, u32 to, Barrier done, u32 word) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(to) : "r"(rank));
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(done.at) : "r"(rank));
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %2, [%1];" ::"r"(to),
      "r"(done.at), "r"(word)
      : "memory");
}

using Weights = u32[kPairs][kDepth / 16][4];

INLINE void load_weights(const Params& p, Weights& to) {
  constexpr int kPieces = kPairs * kDepth / 16, kLanes = kBlocks * kThreads;
  const uint4* own =
      p.packed + blockIdx.y * kPieces * kLanes + blockIdx.x % kBlocks * kThreads + threadIdx.x;
#pragma unroll
  for (int i = 0; i < kPieces; ++i) {
    const uint4 piece = own[i * kLanes];
    u32* fragment = to[i / (kDepth / 16)][i % (kDepth / 16)];
    fragment[0] = piece.x, fragment[1] = piece.y, fragment[2] = piece.z, fragment[3] = piece.w;
  }
}

// Two chains of multiplies for each pair of gates, which overlap.
INLINE void mix(const Weights& weights, u32 states, float (&mixed)[2][4]) {
  float sums[kPairs][2][4] = {};
#pragma unroll
  for (int step = 0; step < kDepth / 16; step += 2) {
    u32 b[4];
    load_matrices_transposed(b, states + (16 * step + threadIdx.x % 32) * 16);
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) {
      mma(sums[i / 2][i % 2], weights[i / 2][step + i % 2], b[i % 2 * 2], b[i % 2 * 2 + 1]);
    }
  }
#pragma unroll
  for (int i = 0; i < 4 * kPairs; ++i)
    mixed[i % 2][i / 2] = sums[i / 4][0][i % 4] + sums[i / 4][1][i % 4];
}

KERNEL __cluster_dims__(kBlocks, 1, 1) kernel(PARAMS p) {
  __shared__ __align__(16) u32 exchanged[2][kDepth][4];
  __shared__ u64 barriers[2];
  const auto arrived = [&](int turn) { return Barrier{shared_address(&barriers[turn % 2])}; };
  const int number = (blockIdx.x % kBlocks * kThreads + threadIdx.x) / 4;
  const int item = blockIdx.x / kBlocks * 8 + threadIdx.x % 4 * 2;
  const Unit units[] = {{item, int(blockIdx.y), number}, {item + 1, int(blockIdx.y), number}};
  if (threadIdx.x == 0) {
    arrived(0).create(1);
    arrived(1).create(1);
    publish_barriers();
  }
  cluster_arrive();
  Weights weights;
  load_weights(p, weights);
  await_predecessor();

  State states[2] = {};
  int lengths[2] = {};
  float late_bias = 0;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (!units[i].exists(p)) continue;
    states[i] = {units[i].start(p, 0), units[i].start(p, kStates - 1)};
    lengths[i] = units[i].length(p);
    late_bias = units[i].late_bias(p);
  }
  cluster_wait();

  // A step ahead, as memory takes longer to answer than a step.
  Params::Tensor_gates::Element ahead[2][kGates] = {};
  const auto fetch = [&](int turn) {
#pragma unroll
    for (int i = 0; i < 2 * kGates; ++i) {
      if (units[i % 2].exists(p) && turn < p.gates.size(0))
        ahead[i % 2][i / 2] = units[i % 2].given(p, turn, i / 2);
    }
  };
  const auto publish = [&](int turn) {
    if (turn >= p.gates.size(0)) return;
    const u32 to = shared_address(&exchanged[turn % 2][number][threadIdx.x % 4]);
#pragma unroll
    for (int rank = 0; rank < kBlocks; ++rank)
      post_word(rank, to, arrived(turn), pack(states[0].h, states[1].h));
    if (threadIdx.x == 0) arrived(turn).expect(16 * kDepth);
  };
  fetch(0);
  publish(0);
#pragma unroll 1
  for (int turn = 0; turn < p.gates.size(0); ++turn) {
    float given[2][4] = {}, mixed[2][4] = {};
    arrived(turn).wait(turn / 2 % 2);
#pragma unroll
    for (int i = 0; i < 2 * kGates; ++i) given[i % 2][i / 2] = widen(ahead[i % 2][i / 2]);
    fetch(turn + 1);
    mix(weights, shared_address(exchanged[turn % 2]), mixed);
    const int t = units[0].time_of(p, turn);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      State next = states[i];
      next.step(given[i], mixed[i], late_bias);
      if (t < lengths[i]) states[i] = next;
    }
    publish(turn + 1);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (units[i].exists(p)) units[i].store(p, t, t < lengths[i] ? states[i].h : 0);
    }
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (units[i].exists(p)) states[i].store_last(p, units[i]);
  }
}
