// For operators that gather a line of x (all positions on some axes) into one value.
//
// A team of kTeam threads shares a line of p.length runs, spread over p.line_extent(axis). The
// sweep numbers the lines. If memory runs along the line (kAlong), teammates are neighbours and a
// run is part of one line. Otherwise neighbours take neighbouring lines, and a run holds kRun of
// them.
#include "sweep.cuh"

using Wide = Params::Tensor_x::Wide;
using Run = Wide[kRun];

constexpr int kLines = kThreads / kTeam;     // of a block
constexpr int kApart = kAlong ? 1 : kLines;  // threads between teammates
constexpr int kSpan = kApart * kTeam;
constexpr int kHeld = kHeldRuns > 0 ? kHeldRuns : 1;

// Combines each value over the whole line, in a fixed order. Every thread of the block must call
// it.
template <class T, class Combine>
INLINE void over_line(T (&values)[kRun], Combine combine) {
  constexpr int kSeparate = kAlong ? 1 : kRun;
#pragma unroll
  for (int i = kSeparate; i < kRun; ++i) values[0] = combine(values[0], values[i]);
#pragma unroll
  for (int apart = kApart; apart < least(kSpan, 32); apart *= 2) {
#pragma unroll
    for (int i = 0; i < kSeparate; ++i) {
      values[i] = combine(values[i], __shfl_xor_sync(~0U, values[i], apart));
    }
  }
  constexpr int kGap = kApart > 32 ? kApart : 32;  // between teammates in different warps
  if (kSpan > kGap) {
    __shared__ T parts[kSeparate][kSpan > kGap ? kThreads : 1];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSeparate; ++i) parts[i][threadIdx.x] = values[i];
    __syncthreads();
    const int first = threadIdx.x / kSpan * kSpan + threadIdx.x % kGap;
#pragma unroll
    for (int i = 0; i < kSeparate; ++i) {
      values[i] = parts[i][first];
#pragma unroll 8
      for (int j = kGap; j < kSpan; j += kGap) values[i] = combine(values[i], parts[i][first + j]);
    }
  }
#pragma unroll
  for (int i = kSeparate; i < kRun; ++i) values[i] = values[0];
}

// A thread's share of its line. With kHeldRuns it is read once and stays in registers.
class Share {
 public:
  INLINE explicit Share(const Params& p) : p_(p), member_(threadIdx.x / kApart % kTeam) {
    const Unsigned number = static_cast<Unsigned>(blockIdx.x) * kLines +
                            (kAlong ? threadIdx.x / kTeam : threadIdx.x % kLines);
    start_ = position_of(p, number);
    // Threads past the last line stay for the barriers, with nothing to read.
    length_ = number < p.count ? p.length : 0;
    leads_ = number < p.count && member_ == 0;
    await_predecessor();
#pragma unroll
    for (int i = 0; i < kHeldRuns; ++i) {
      const Index step = member_ + i * kTeam;
      if (step < length_) load_row<kAxis>(p.x, position(step).at, held_[i]);
    }
  }

  INLINE const Position& start() const { return start_; }
  INLINE bool leads() const { return leads_; }

  // Calls visit(position, run).
  template <class Visit>
  INLINE void each(Visit visit) const {
    if (kHeldRuns > 0) {
#pragma unroll
      for (int i = 0; i < kHeldRuns; ++i) {
        const Index step = member_ + i * kTeam;
        if (step < length_) visit(position(step), held_[i]);
      }
      return;
    }
#pragma unroll 4
    for (Index step = member_; step < length_; step += kTeam) {
      Run run;
      load_row<kAxis>(p_.x, position(step).at, run);
      visit(position(step), run);
    }
  }

  // Combines term(position, i, element) over the line, for each i of a run.
  template <class T, class Term, class Combine>
  INLINE void gather(T (&totals)[kRun], T initial, Term term, Combine combine) const {
    fill(totals, initial);
    each([&](const Position& where, const Run& run) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) totals[i] = combine(totals[i], term(where, i, run[i]));
    });
    over_line(totals, combine);
  }

  template <class Term>
  INLINE void sum(Run& totals, Term term) const {
    gather(
        totals, Wide{0}, [&](const Position&, int i, Wide x) { return term(i, x); },
        [](Wide a, Wide b) { return a + b; });
  }

  template <bool kLargest>
  INLINE void extreme(Run& best) const {
    gather(
        best, kLargest ? lowest(Wide{}) : highest(Wide{}),
        [](const Position&, int, Wide x) { return x; },
        [](Wide a, Wide b) { return kLargest ? larger(a, b) : smaller(a, b); });
  }

  // Finishes result(i, element) for every element. A thread writes only where it alone has read.
  template <class Result>
  INLINE void map(Result result) const {
    each([&](const Position& where, const Run& run) {
      Run results;
#pragma unroll
      for (int i = 0; i < kRun; ++i) results[i] = result(i, run[i]);
      finish_row<kAxis>(p_, where.at, results);
    });
  }

 private:
  INLINE Position position(Index step) const {
    Position where = start_;
    advance(
        step, [&](int axis) { return p_.line_extent(axis); }, where.at);
    return where;
  }

  const Params& p_;
  int member_;
  Position start_;
  Index length_;
  bool leads_;
  Run held_[kHeld];
};

INLINE Index elements_in_line(const Params& p) { return p.length * (kAlong ? kRun : 1); }
