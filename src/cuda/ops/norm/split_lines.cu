// A reduction, moments, softmax or norm over lines that kParts blocks share, in three launches.
//
// PHASE 1:  each block sums up its part of each of its lines.
// PHASE 2:  a block joins the parts of kGroup neighbouring lines, which are really one.
// PHASE 3:  softmax and the norm read x again, and give the results.
// Scratch:  a summary for each part of each line, and then one more for each line.
// Ordering: x is read backwards and then forwards, so that each pass starts with what is in L2.
// Aliasing: y may be x or an operand.
#include "block.cuh"
#include "lines.cuh"

// Of a reduction, its value. Of a softmax, the maximum and the sum of exp(x - maximum). Of moments,
// the mean and the sum of squares about it: sums about zero would lose a small variance.
struct alignas(16) Summary {
  float centre, spread, count;
};

struct Combine {
  INLINE float operator()(float a, float b) const {
    if (kSoftmax || kKind == kMax) return larger(a, b);
    return kKind == kMin ? smaller(a, b) : (kKind == kProduct ? a * b : a + b);
  }
};
INLINE float neutral() {
  return kSoftmax || kKind == kMax ? -infinity() : (kKind == kMin ? infinity() : kKind == kProduct);
}

// Summaries are joined in two steps: their weights give the centre, and the spreads move to that.
INLINE float weight_of(const Summary& s) { return kMoments ? s.centre * s.count : s.centre; }
INLINE float centre_of(float weight, float count) {
  return kMoments ? weight / fmaxf(count, 1) : weight;
}
INLINE float spread_about(const Summary& s, float centre) {
  if (kMoments) return s.spread + s.count * (s.centre - centre) * (s.centre - centre);
  return s.spread * fn_exp(s.centre - (centre == -infinity() ? 0 : centre));
}

INLINE Summary* parts_of(const Params& p, Index line) {
  return reinterpret_cast<Summary*>(p.scratch) + line * kParts;
}
INLINE Summary* totals_of(const Params& p) { return parts_of(p, p.lines); }
constexpr int kLinesInRun = kAlong ? 1 : kRun;

#if PHASE == 1

INLINE void sum_up(const Share& share, Summary (&own)[kRun]) {
  Run pivot = {};
  if (kMoments && kCentred) share.peek(pivot);
  fill(own, Summary{neutral(), 0, 0});
  share.each<true>([&](const Position&, const Run& run) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const float x = run[i] - pivot[i];
      const float centre = Combine()(own[i].centre, x);
      if (kMoments) own[i].spread = fmaf(x, x, own[i].spread);
      if (kSoftmax) own[i].spread = spread_about(own[i], centre) + spread_about({x, 1, 0}, centre);
      own[i].centre = centre;
      own[i].count += 1;
    }
  });
#pragma unroll
  for (int i = 0; i < kRun && kMoments; ++i) {
    const float mean = kCentred ? centre_of(own[i].centre, own[i].count) : 0;
    if (kCentred) own[i].spread = fn_max(own[i].spread - mean * own[i].centre, 0.0F);
    own[i].centre = pivot[i] + mean;
  }
}

KERNEL kernel(PARAMS p) {
  const Share share(p);
  Summary own[kRun];
  sum_up(share, own);
  const int rest = p.length % (kTeam * kParts) - static_cast<int>(blockIdx.y) * kTeam;
  const float count =
      static_cast<float>(p.length / (kTeam * kParts) * kTeam + clamped(rest, kTeam + 1)) *
      (kRun / kLinesInRun);
  Run centres, spreads = {};
#pragma unroll
  for (int i = 0; i < kRun; ++i) centres[i] = weight_of(own[i]);
  over_line(centres, Combine());
  if (kMoments || kSoftmax) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      centres[i] = centre_of(centres[i], count);
      spreads[i] = spread_about(own[i], centres[i]);
    }
    over_line(spreads, Add());
  }
  if (!share.leads()) return;
#pragma unroll
  for (int i = 0; i < kLinesInRun; ++i) {
    parts_of(p, share.number() * kLinesInRun + i)[blockIdx.y] = {centres[i], spreads[i], count};
  }
}

#elif PHASE == 2

KERNEL kernel(PARAMS p) {
  const Index line = Index{kGroup} * blockIdx.x;
  const Summary* parts = parts_of(p, line);
  const float count = static_cast<float>(elements_in_line(p)) * kGroup;
  await_predecessor();
  float centre = neutral(), spread = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < kGroup * kParts; i += kThreads) {
    centre = Combine()(centre, weight_of(parts[i]));
  }
  centre = centre_of(over_block(centre, Combine()), count);
  if (kMoments || kSoftmax) {
#pragma unroll 4
    for (int i = threadIdx.x; i < kGroup * kParts; i += kThreads) {
      spread += spread_about(parts[i], centre);
    }
    spread = over_block(spread, Add());
  }

  if (kSoftmax || kNormalize) {
    if (kNormalize) spread = 1 / sqrtf(spread / count + kEpsilon);
    if (kSoftmax) spread = kLog ? logf(spread) : 1 / spread;
    for (int i = threadIdx.x; i < kGroup; i += kThreads) totals_of(p)[line + i] = {centre, spread};
  } else if (threadIdx.x == 0) {
    Position where = position_of(p, line / kLinesInRun);
    where.at[kAxis] += line % kLinesInRun;
    if (kMoments) return finish_moments(p, where, centre, spread / count);
    finish(p, where.at, kKind == kMean ? centre / count : centre);
  }
}

#else

KERNEL kernel(PARAMS p) {
  const Share share(p);
  if (!share.exists()) return;
  Run centres, factors;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const Summary total = totals_of(p)[share.number() * kLinesInRun + i % kLinesInRun];
    centres[i] = total.centre;
    factors[i] = total.spread;
  }
  Operands operands[kRun];
  if (kFixedOperands) load_operands<kAxis>(p, share.start().at, operands);
  share.each([&](const Position& where, const Run& run) {
    Run results;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const float x = run[i] - centres[i];
      results[i] = kLog ? x - factors[i] : (kSoftmax ? fn_exp(x) : x) * factors[i];
    }
    if (!kFixedOperands) load_operands<kAxis>(p, where.at, operands);
    finish_row<kAxis>(p, where.at, results, operands);
  });
}

#endif
