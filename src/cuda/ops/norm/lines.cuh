// For operators that gather a line of x (all positions on some axes) into one value.
//
// A team of kTeam threads shares a line of p.length runs, spread over p.line_extent(axis). The
// sweep numbers the lines. If memory runs along the line (kAlong), teammates are neighbours and a
// run is part of one line. Otherwise neighbours take neighbouring lines, and a run holds kRun of
// them. With kParts above 1, as many teams in different blocks take turns along the line.
#include "sweep.cuh"

enum { kSum, kMean, kProduct, kMax, kMin, kArgMax, kArgMin };  // kKind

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

INLINE Index elements_in_line(const Params& p) { return p.length * (kAlong ? kRun : 1); }

// A thread's share of its line. With kHeldRuns it is read once and stays in registers.
class Share {
 public:
  INLINE explicit Share(const Params& p)
      : p_(p),
        member_(threadIdx.x / kApart % kTeam),
        number_(static_cast<Unsigned>(blockIdx.x) * kLines +
                (kAlong ? threadIdx.x / kTeam : threadIdx.x % kLines)),
        start_(position_of(p, number_)),
        // Threads past the last line stay for the barriers, with nothing to read.
        length_(exists() ? p.length : 0) {
    await_predecessor();
#pragma unroll
    for (int i = 0; i < kHeldRuns; ++i) {
      if (step(i) < length_) load_row<kAxis>(p.x, position(step(i)).at, held_[i]);
    }
  }

  INLINE Unsigned number() const { return number_; }
  INLINE bool exists() const { return number_ < p_.count; }
  INLINE const Position& start() const { return start_; }
  INLINE bool leads() const { return exists() && member_ == 0; }

  // The last of its runs, if it has any.
  INLINE void peek(Run& run) const {
    if (turns() > 0) load_row<kAxis>(p_.x, position(step(turns() - 1)).at, run);
  }

  // Calls visit(position, run).
  template <bool kBackwards = false, class Visit>
  INLINE void each(Visit visit) const {
    if (kHeldRuns > 0) {
#pragma unroll
      for (int i = 0; i < kHeldRuns; ++i) {
        if (step(i) < length_) visit(position(step(i)), held_[i]);
      }
      return;
    }
    // The compiler would not move a load before the store of an earlier visit.
    constexpr int kAhead = kRun <= 8 ? 4 : 1;
    const Index count = turns();
    const auto place = [&](Index turn) {
      return position(step(kBackwards ? count - 1 - turn : turn));
    };
#pragma unroll 1
    for (Index turn = 0; turn < count; turn += kAhead) {
      Run runs[kAhead];
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        load_row<kAxis>(p_.x, place(least(turn + i, count - 1)).at, runs[i]);
      }
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        if (turn + i < count) visit(place(turn + i), runs[i]);
      }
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

  // The variance is summed about the mean, which loses nothing when the mean is large.
  INLINE void moments(Run& mean, Run& variance) const {
    const Wide count = elements_in_line(p_) > 0 ? elements_in_line(p_) : 1;
    fill(mean, Wide{0});
    if (kCentred) sum(mean, [](int, Wide x) { return x; });
#pragma unroll
    for (int i = 0; i < kRun; ++i) mean[i] /= count;
    sum(variance, [&](int i, Wide x) { return (x - mean[i]) * (x - mean[i]); });
#pragma unroll
    for (int i = 0; i < kRun; ++i) variance[i] /= count;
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
  INLINE Index step(Index turn) const {
    return (turn * kParts + (kParts > 1 ? static_cast<int>(blockIdx.y) : 0)) * kTeam + member_;
  }
  INLINE Index turns() const { return ceil_div<Index>(length_ - step(0), kTeam * kParts); }

  INLINE Position position(Index step) const {
    Position where = start_;
    advance(
        step, [&](int axis) { return p_.line_extent(axis); }, where.at);
    return where;
  }

  const Params& p_;
  int member_;
  Unsigned number_;
  Position start_;
  Index length_;
  Run held_[kHeld];
};

INLINE void finish_moments(const Params& p, const Position& where, float mean, float variance) {
  narrow(mean, address(p.y, where.at)[0]);
  narrow(variance, address(p.y, where.at)[p.variance_offset]);
}
