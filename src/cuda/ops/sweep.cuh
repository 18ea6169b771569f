// Numbers the positions of a tensor in the order of memory, so that neighbouring threads touch
// neighbouring addresses. A position stands for a run of kRun elements along kAxis.
//
// sweep.h declares kOrder(i), the axes from outermost to innermost; p.extent(axis), in
// runs; and p.count, their product.

// Adds position number `flat` of a box to `at`. Numbers past the end wrap round.
template <class Extent>
INLINE void advance(Unsigned flat, Extent extent, int* at) {
#pragma unroll
  for (int i = kRank - 1; i >= 0; --i) {
    const int axis = kOrder(i);
    at[axis] += static_cast<int>(flat % extent(axis)) * (axis == kAxis ? kRun : 1);
    flat /= extent(axis);
  }
}

// One more than the rank, so that a scalar has an array too.
struct Position {
  int at[kRank + 1];

  INLINE Position with(int axis, int value) const {
    Position moved = *this;
    moved.at[axis] = value;
    return moved;
  }
};

INLINE Position position_of(const Params& p, Unsigned flat) {
  Position position = {};
  advance(
      flat, [&](int axis) { return p.extent(axis); }, position.at);
  return position;
}

INLINE Unsigned thread_number() {
  return static_cast<Unsigned>(blockIdx.x) * kThreads + threadIdx.x;
}
INLINE Unsigned warp_number() {
  return static_cast<Unsigned>(blockIdx.x) * (kThreads / 32) + threadIdx.x / 32;
}

INLINE int clamped(i64 value, int size) {
  return static_cast<int>(value < 0 ? 0 : least<i64>(value, size - 1));
}

template <class T>
INLINE typename T::Wide element(const T& tensor, const int* at) {
  return widen(*address(tensor, at));
}

template <class T, int N>
INLINE void fill(T (&values)[N], T value) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = value;
}

// Comparisons that pass over NaN, and the values that they start from.
INLINE float larger(float a, float b) { return fmaxf(a, b); }
INLINE i64 larger(i64 a, i64 b) { return a > b ? a : b; }
INLINE float smaller(float a, float b) { return fminf(a, b); }
INLINE i64 smaller(i64 a, i64 b) { return a < b ? a : b; }
INLINE float highest(float) { return infinity(); }
INLINE i64 highest(i64) { return 0x7FFFFFFFFFFFFFFF; }
INLINE float lowest(float) { return -infinity(); }
INLINE i64 lowest(i64) { return -0x7FFFFFFFFFFFFFFF - 1; }
