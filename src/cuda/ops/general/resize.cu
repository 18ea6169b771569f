// Resamples the axes that kResized marks, with kTaps taps on each: 1 (nearest), 2 or 4 (cubic).
// Positions are fractions of integers, as ops::Sampling has them.
#include "each_output.cuh"

constexpr int kFirstTap = kTaps == 4 ? -1 : 0;

CONSTANT int tap_count(int axis = 0) {
  return axis >= kRank ? 1 : (kResized(axis) ? kTaps : 1) * tap_count(axis + 1);
}

INLINE float weight_at(float distance) {
  if (kTaps == 2) return 1 - distance;
  if (distance <= 1) return ((kCubicA + 2) * distance - (kCubicA + 3)) * distance * distance + 1;
  return (((distance - 5) * distance + 8) * distance - 4) * kCubicA;
}

struct Samples {
  int floor[kRank + 1];
  float fraction[kRank + 1];
};

INLINE Samples samples_of(const Params& p, const Position& out) {
  Samples samples = {};
#pragma unroll
  for (int axis = 0; axis < kRank; ++axis) {
    samples.floor[axis] = out.at[axis];
    if (!kResized(axis)) continue;
    const Scaled unit = p.unit(axis);
    const Scaled scaled = static_cast<Scaled>(p.step(axis)) * out.at[axis] + p.start(axis);
    const Scaled floor = (scaled < 0 ? scaled - unit + 1 : scaled) / unit;
    // Further out than this, every tap is beyond the edge alike.
    samples.floor[axis] = clamped(floor + 4, p.x.size(axis) + 8) - 4;
    samples.fraction[axis] = static_cast<float>(scaled - floor * unit) / static_cast<float>(unit);
  }
  return samples;
}

// A tap's share of its axis. If none of the axis's taps is inside, the edge stands in for them.
INLINE float share_of(int tap, int floor, float fraction, int size) {
  if (!kExcludeOutside) return weight_at(fabsf(tap - fraction));
  float own = 0;
  float total = 0;
#pragma unroll
  for (int t = kFirstTap; t < kFirstTap + kTaps; ++t) {
    const float weight = floor + t >= 0 && floor + t < size ? weight_at(fabsf(t - fraction)) : 0;
    total += weight;
    if (t == tap) own = weight;
  }
  return total != 0 ? own / total : tap == 0;
}

INLINE void compute(const Params& p, const Position& out, Wide (&results)[kRun]) {
  const Samples samples = samples_of(p, out);
  constexpr int kTapCount = tap_count();
  fill(results, Wide{0});
#pragma unroll 16
  for (int number = 0; number < kTapCount; ++number) {
    Position from = out;
    float weight = 1;
    int rest = number;
#pragma unroll
    for (int axis = kRank - 1; axis >= 0; --axis) {
      if (!kResized(axis)) continue;
      const int tap = kFirstTap + rest % kTaps;
      rest /= kTaps;
      from.at[axis] = clamped(samples.floor[axis] + tap, p.x.size(axis));
      weight *= share_of(tap, samples.floor[axis], samples.fraction[axis], p.x.size(axis));
    }
    Wide values[kRun];
    load_row<kAxis>(p.x, from.at, values);
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (kTapCount == 1) {
        results[i] = values[i];
      } else if (weight != 0) {  // or an infinity beside an exact hit would give NaN
        results[i] += weight * values[i];
      }
    }
  }
}
