// The slow way out for a convolution with merged groups. See merged_groups.h.
#ifdef MIXES_GROUPS

// The sum at a position of y, from its own group alone.
INLINE float own_group_sum(const Params& p, const int* at) {
  const int first_channel = at[1] / kOwnColumns * kOwnChannels;
  const Index first_filter =
      kOwnTransposed ? first_channel * kOwnColumns + at[1] % kOwnColumns : at[1] * kOwnChannels;
  float sum = 0;
#pragma unroll 1
  for (int n = 0; n < kOwnChannels * kOwnTaps; ++n) {
    int from[kRank] = {at[0], first_channel + n / kOwnTaps};
    bool inside = true;
#pragma unroll
    for (int i = kRank - 3, rest = n; i >= 0; rest /= kOwnFilter(i), --i) {
      const int shift = rest % kOwnFilter(i) * kOwnDilation(i) - p.own_pad(i);
      from[2 + i] =
          kOwnTransposed ? (at[2 + i] - shift) / kOwnStride(i) : at[2 + i] * kOwnStride(i) + shift;
      inside &= !kOwnTransposed || (at[2 + i] - shift) % kOwnStride(i) == 0;
      inside &= static_cast<u32>(from[2 + i]) < static_cast<u32>(p.own_x.size(2 + i));
    }
    const Index filter = first_filter + n / kOwnTaps * (kOwnTransposed ? kOwnColumns : 1);
    const auto* weight = p.own_weights + kOwnWeightsAt + filter * kOwnTaps + n % kOwnTaps;
    if (inside) sum = fmaf(widen(*address(p.own_x, from)), widen(*weight), sum);
  }
  return sum;
}

// If any of a thread's sums is not finite, replaces each by again(its number). `sum(number)` is a
// register, so the number must be a constant there.
template <int kCount, class Register, class Again>
INLINE void unmix_groups(Register sum, Again again) {
  float zero = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) zero = fmaf(sum(i), 0, zero);
  if (zero == 0) return;
#pragma unroll 1
  for (int n = 0; n < kCount; ++n) {
    const float value = again(n);
#pragma unroll
    for (int i = 0; i < kCount; ++i) sum(i) = i == n ? value : sum(i);
  }
}
#endif
