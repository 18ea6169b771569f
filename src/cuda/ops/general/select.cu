// The best elements of each long line of floats along kLineAxis, in order, and their positions.
//
// Work:     a block holds kHeld candidates in each thread, as keys that order as unsigned integers.
//           It finds the least key that is among the best bit by bit, and keeps those in the order
//           of their positions, so that ties go to the lower one.
// Rounds:   a line too long for one block is cut into chunks, whose best become the candidates of
//           the next launch. With kFirst the candidates are x, and with kLast they are sorted.
#include "block.cuh"
#include "sweep.cuh"

struct alignas(8) Candidate {
  u32 key;  // 0: there is none
  int position;
};

// The low bits of a half's float say nothing.
constexpr int kLeastBit = sizeof(Params::Tensor_x::Element) == 2 ? 12 : 0;

// NaN counts as the largest of all, and the two zeros as equal.
INLINE u32 key_of(float value) {
  const u32 bits = __float_as_int(value == 0 ? 0.0F : value);
  const u32 rising = value != value ? 0xFFC00000 : (bits >> 31 != 0 ? ~bits : bits | 1U << 31);
  return (kLargest ? rising : ~rising) >> kLeastBit << kLeastBit;
}

INLINE int count_from(const Candidate (&own)[kHeld], u32 key) {
  int count = 0;
#pragma unroll
  for (const Candidate& one : own) count += one.key >= key;
  return count;
}

KERNEL kernel(PARAMS p) {
  const Position line = position_of(p, blockIdx.x);
  const int wanted = p.y.size(kLineAxis);
  Candidate* lists = nullptr;
#ifdef LISTED
  lists = reinterpret_cast<Candidate*>(p.scratch) + Index{kListed} * blockIdx.x;
#endif
  await_predecessor();
  Candidate own[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    const int at = (blockIdx.y * kThreads + threadIdx.x) * kHeld + i;
    own[i] = {0, at};
    if (kFirst && at < p.x.size(kLineAxis))
      own[i].key = key_of(element(p.x, line.with(kLineAxis, at).at));
    if (!kFirst && at < kCandidates) own[i] = lists[kReadAt + at];
  }

  u32 bar = 0;
  for (int bit = 31; bit >= kLeastBit; --bit) {
    const int count = over_block(count_from(own, bar | 1U << bit), Add());
    if (count >= wanted) bar |= 1U << bit;
    if (count == wanted) break;
  }
  if (bar == 0) bar = 1;

  // All that are above the bar, and the first of those that are level with it. Two counts share a
  // word.
  const int above = count_from(own, bar + 1), level = count_from(own, bar) - above;
  const int all = over_block(above << 16 | level, Add());
  const int room = wanted - (all >> 16);
  int before = before_in_block(above << 16 | level, 0, Add());
  __shared__ Candidate best[kMost];
  Candidate* kept = kLast ? best : lists + kWriteAt + blockIdx.y * kMost;
#pragma unroll
  for (const Candidate& one : own) {
    const int levels = before & 0xFFFF;
    if (one.key > bar || (one.key == bar && levels < room))
      kept[(before >> 16) + least(levels, room)] = one;
    before += one.key > bar ? 1 << 16 : one.key == bar;
  }
  const int count = (all >> 16) + least(all & 0xFFFF, room);
  if (!kLast) {
    for (int i = count + threadIdx.x; i < kMost; i += kThreads) kept[i] = {0, 0};
    return;
  }

  __syncthreads();
  for (int i = threadIdx.x; i < count; i += kThreads) {
    const Candidate one = best[i];
    int place = 0;
#pragma unroll 8
    for (int j = 0; j < count; ++j) place += best[j].key + (j < i) > one.key;
    const Position out = line.with(kLineAxis, place);
    finish(p, out.at, element(p.x, line.with(kLineAxis, one.position).at));
    narrow(static_cast<i64>(one.position), *address(p.positions, out.at));
  }
}
