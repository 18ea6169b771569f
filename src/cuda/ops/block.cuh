// Combining one value from each thread of a warp or a block, in a fixed order. Every thread of it
// must take part, and each gets the result.

struct Add {
  template <class T>
  INLINE T operator()(T a, T b) const {
    return a + b;
  }
};

template <class T, class Combine>
INLINE T over_warp(T value, Combine combine) {
#pragma unroll
  for (int apart = 1; apart < 32; apart *= 2) {
    value = combine(value, __shfl_xor_sync(~0U, value, apart));
  }
  return value;
}

template <class T, class Combine>
INLINE T over_block(T value, Combine combine) {
  value = over_warp(value, combine);
  if (kThreads == 32) return value;
  __shared__ __align__(16) T warps[kThreads / 32];
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = warps[0];
#pragma unroll
  for (int warp = 1; warp < kThreads / 32; ++warp) value = combine(value, warps[warp]);
  return value;
}

// Combines the values of the threads before this one; `none` for the first.
template <class T, class Combine>
INLINE T before_in_block(T value, T none, Combine combine) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int apart = 1; apart < 32; apart *= 2) {
    const T earlier = __shfl_up_sync(~0U, value, apart);
    if (lane >= apart) value = combine(earlier, value);
  }
  __shared__ T warps[kThreads / 32];
  __syncthreads();
  if (lane == 31) warps[threadIdx.x / 32] = value;
  __syncthreads();
  T total = none;
  for (int warp = 0; warp < threadIdx.x / 32; ++warp) total = combine(total, warps[warp]);
  value = __shfl_up_sync(~0U, value, 1);
  return lane == 0 ? total : combine(total, value);
}
