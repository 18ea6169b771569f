// Non-maximum suppression. A block takes one image and class, and in each turn keeps the best box
// that is left and drops its rivals. A box's flag in p.alive is only ever touched by one thread.

struct Candidate {
  float score;
  int index;  // -1: there is none
};

INLINE Candidate better(Candidate a, Candidate b) {
  if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
  return a.score > b.score || (a.score == b.score && a.index < b.index) ? a : b;
}

INLINE Candidate best_of_block(Candidate best) {
  __shared__ Candidate of_warps[kThreads / 32];
#pragma unroll
  for (int apart = 1; apart < 32; apart *= 2) {
    best = better(
        best, {__shfl_xor_sync(~0U, best.score, apart), __shfl_xor_sync(~0U, best.index, apart)});
  }
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = best;
  __syncthreads();
#pragma unroll
  for (int warp = 0; warp < kThreads / 32; ++warp) best = better(best, of_warps[warp]);
  return best;
}

struct Box {
  float low[2];
  float high[2];

  INLINE float area() const { return __fmul_rn(high[0] - low[0], high[1] - low[1]); }
};

INLINE Box box_of(const Params& p, int image, int index) {
  const int at[] = {image, index, 0};
  float corners[4];
  load_row<2>(p.boxes, at, corners);
  return {{fminf(corners[0], corners[2]), fminf(corners[1], corners[3])},
          {fmaxf(corners[0], corners[2]), fmaxf(corners[1], corners[3])}};
}

// Products are rounded on their own, as the reference's are, so that close calls fall alike.
INLINE float overlap_of(const Box& a, const Box& b) {
  const float common = __fmul_rn(fmaxf(fminf(a.high[0], b.high[0]) - fmaxf(a.low[0], b.low[0]), 0),
                                 fmaxf(fminf(a.high[1], b.high[1]) - fmaxf(a.low[1], b.low[1]), 0));
  return common > 0 ? common / (a.area() + b.area() - common) : 0;
}

KERNEL kernel(PARAMS p) {
  await_predecessor();
  const int image = blockIdx.x / p.y.size(1);
  const int kind = blockIdx.x % p.y.size(1);
  const int count = p.scores.size(2);
  u8* alive = p.alive + static_cast<Index>(blockIdx.x) * count;

  int place = 0;
  for (int kept = -1; place < p.y.size(2); ++place) {
    Box last = {};
    if (kept >= 0) last = box_of(p, image, kept);
    Candidate best = {0, -1};
    for (int i = threadIdx.x; i < count; i += kThreads) {
      if (kept >= 0 && !alive[i]) continue;
      const int at[] = {image, kind, i};
      const float score = widen(*address(p.scores, at));
      alive[i] = kept < 0 ? score > kThreshold
                          : i != kept && !(overlap_of(last, box_of(p, image, i)) > kOverlap);
      if (alive[i]) best = better(best, {score, i});
    }
    kept = best_of_block(best).index;
    if (kept < 0) break;
    const int at[] = {image, kind, place};
    if (threadIdx.x == 0) finish(p, at, static_cast<i64>(kept));
  }
  for (place += threadIdx.x; place < p.y.size(2); place += kThreads) {
    const int at[] = {image, kind, place};
    finish(p, at, i64{-1});
  }
}
