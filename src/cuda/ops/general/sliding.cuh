// A window over the spatial axes of x, which start at axis 2.
// plain_maps.cpp declares kSize(i), kStride(i), kDilation(i), p.pad(i) and kWindow, its taps.

constexpr int kSpatialAxes = kRank - 2;

// Splits a tap's row-major number by axis.
INLINE void split_tap(int number, int* taps) {
#pragma unroll
  for (int i = kSpatialAxes - 1; i >= 0; --i) {
    taps[i] = number % kSize(i);
    number /= kSize(i);
  }
}

INLINE int slid(const Params& p, int i, int position, int tap) {
  return position * kStride(i) - p.pad(i) + tap * kDilation(i);
}

INLINE bool within(int position, int size) { return position >= 0 && position < size; }
