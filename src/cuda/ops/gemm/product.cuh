// Convolutions and matrix products alike, as y[row, column] = sum over depth of a * b.
// product.h explains the terms, and product_source.cpp declares the numbers.
//
// Position on an axis of y = (a row's index) * p.parts(axis) + (the part's index). On kColumnAxis
// the parts are groups, which lie one after another.
// Depth counts chunks of kChunk channels, tap by tap. A tap's bits, one for each spatial axis, are
// all among a row's bits exactly if that row's tap falls inside the input. A filter with
// too many taps for that (not kMasksTaps) has its positions compared instead.

using A = Params::Tensor_a::Element;
using B = Params::Tensor_b::Element;

using Mask = u32;
constexpr Mask kExists = 1;  // the bit of every row, and of every tap
constexpr Mask kNever = 2;   // the bit of no row, for depth past the end

template <class T, int N>
struct alignas(N * sizeof(T)) Vector {
  T items[N];
};

// In a part, tap t of row r reads the input at r * kInputStep + first_input + t * kTapStep, and the
// filter at first_tap + t * kFilterStep.
struct Part {
  int index[kRank];
  Index a_offset;
  Index b_offset;
  int taps[3];       // on each spatial axis
  int first_tap[3];  // their place in the filter
  int first_input[3];
  int chunks;  // of the whole depth
};

struct Tile {
  Part part;
  Index first_row;
  int first_column;
};

INLINE int chunks_per_tap(const Params& p) {
  return ceil_div<int>(p.channels, kChannelStep) * (kChannelStep / kChunk);
}

// Result r * stride + phase of a transposed convolution takes tap t from input
// r + (phase + pad - t * dilation) / stride, where that is a whole number.
INLINE void find_taps(const Params& p, int i, Part& part) {
  const int shifted = part.index[2 + i] + p.pad(i);
  const int step = kFilterStep(i), common = kPhases(i) / step;
  const int first = static_cast<i64>(shifted / common % step + step) * kInverse(i) % step;
  part.first_tap[i] = first;
  part.first_input[i] = (shifted - first * kFilterDilation(i)) / kPhases(i);
  if (!kEvenPhases)
    part.taps[i] = shifted % common == 0 ? ceil_div(kFilterSize(i) - first, step) : 0;
}

INLINE Part part_of(const Params& p, Unsigned number) {
  Part part = {};
#pragma unroll
  for (int axis = kRank - 1; axis >= 0; --axis) {
    part.index[axis] = number % p.parts(axis);
    number /= p.parts(axis);
    part.a_offset += part.index[axis] * static_cast<Index>(p.a_part_stride(axis));
    part.b_offset += part.index[axis] * static_cast<Index>(p.b_part_stride(axis));
  }
  part.chunks = chunks_per_tap(p);
#pragma unroll
  for (int i = 0; i < kSpatialAxes; ++i) {
    part.taps[i] = kMostTaps(i);
    part.first_input[i] = -p.pad(i);
    if (kTransposed) find_taps(p, i, part);
    part.chunks *= part.taps[i];
  }
  return part;
}

// Neighbouring blocks read the same rows of a, which then come from L2.
template <int kRows, int kColumns>
INLINE Tile tile_of(const Params& p, Unsigned number) {
  const int across = ceil_div<int>(p.columns, kColumns);
  return {part_of(p, number / across % p.part_count),
          static_cast<Index>(number / across / p.part_count) * kRows,
          static_cast<int>(number % across) * kColumns};
}

INLINE void split_row(const Params& p, Unsigned row, int* indices) {
#pragma unroll
  for (int axis = kRank - 1; axis >= 0; --axis) {
    indices[axis] = axis == kOutermostRowAxis ? row : row % p.rows(axis);
    row = axis == kOutermostRowAxis ? 0 : row / p.rows(axis);
  }
}

struct Row {
  Index offset;  // in a
  Mask bits;
  int first_input[3];
};

INLINE Row row_of(const Params& p, const Part& part, Index number) {
  int indices[kRank];
  split_row(p, least<Index>(number, p.row_count - 1), indices);
  Row row = {part.a_offset, number < p.row_count ? kExists : 0};
#pragma unroll
  for (int axis = 0; axis < kRank; ++axis) {
    const int i = axis - 2;
    const bool slides = i >= 0 && i < kSpatialAxes;
    const int at =
        slides ? indices[axis] * kInputStep(i) + part.first_input[slides ? i : 0] : indices[axis];
    if (axis != kColumnAxis) row.offset += at * static_cast<Index>(p.a_row_stride(axis));
    if (slides) row.first_input[slides ? i : 0] = at;
    if (!slides || !kIsChecked(i) || !kMasksTaps) continue;
#pragma unroll
    for (int tap = 0; tap < kMostTaps(i); ++tap) {
      const u32 input = at + tap * kTapStep(i);
      if (input < static_cast<u32>(p.a.size(axis))) row.bits |= Mask{1} << (kFirstBit(i) + tap);
    }
  }
  return row;
}

struct Depth {
  Index a_offset;
  Index b_offset;
  Mask bits;
  int channels;  // from the chunk's start to the end of the tap; 0 past the end of the depth
  int shift[3];  // of the tap, in the input
};

INLINE Depth depth_of(const Params& p, const Part& part, u32 chunk) {
  const u32 per_tap = chunks_per_tap(p) > 0 ? chunks_per_tap(p) : 1;
  const bool exists = chunk < static_cast<u32>(part.chunks);
  const int channel = (kSpatialAxes == 0 ? chunk : chunk % per_tap) * kChunk;
  Depth depth = {channel * static_cast<Index>(p.a_depth_stride),
                 part.b_offset + channel * static_cast<Index>(p.b_depth_stride),
                 exists ? kExists : kNever, exists ? p.channels - channel : 0};
  u32 rest = chunk / per_tap;
#pragma unroll
  for (int i = kSpatialAxes - 1; i >= 0; --i) {
    const u32 taps = kEvenPhases ? kMostTaps(i) : (part.taps[i] > 0 ? part.taps[i] : 1);
    const int tap = rest % taps;
    rest /= taps;
    depth.shift[i] = tap * kTapStep(i);
    depth.a_offset += depth.shift[i] * static_cast<Index>(p.a_row_stride(2 + i));
    depth.b_offset +=
        (part.first_tap[i] + tap * kFilterStep(i)) * static_cast<Index>(p.b_filter_stride(i));
    if (kIsChecked(i) && kMasksTaps) depth.bits |= Mask{1} << (kFirstBit(i) + tap);
  }
  return depth;
}

INLINE bool has(const Params& p, const Row& row, const Depth& depth) {
  bool inside = (depth.bits & ~row.bits) == 0;
#pragma unroll
  for (int i = 0; i < kSpatialAxes; ++i) {
    const u32 input = row.first_input[i] + depth.shift[i];
    if (kIsChecked(i) && !kMasksTaps) inside &= input < static_cast<u32>(p.a.size(2 + i));
  }
  return inside;
}

// Columns past the end repeat the last. Their sums are never stored.
INLINE Index column_offset(const Params& p, int column) {
  return least<int>(column, p.columns - 1) * static_cast<Index>(p.b_column_stride);
}

// ---- Results ----

// Where a row's results go. One that does not exist stands on another, so that loads need no test.
struct Place {
  int at[kRank];
  bool exists;
};

INLINE Place place_of(const Params& p, const Part& part, Index row) {
  Place place;
  place.exists = row < p.row_count;
  split_row(p, least<Index>(row, p.row_count - 1), place.at);
#pragma unroll
  for (int axis = 0; axis < kRank; ++axis) {
    if (axis == kColumnAxis) {
      place.at[axis] = part.index[axis] * p.columns;
      continue;
    }
    place.at[axis] = place.at[axis] * p.parts(axis) + part.index[axis];
    if (!kTransposed) continue;
    place.exists &= place.at[axis] < p.y.size(axis);
    place.at[axis] = least(place.at[axis], p.y.size(axis) - 1);
  }
  return place;
}

// The epilogue's operands for N columns from `column`, a multiple of N.
template <int N>
INLINE void load_columns(const Params& p, Place place, int column, Operands (&to)[N]) {
  place.at[kColumnAxis] += column + N <= p.columns ? column : 0;
  if (N <= p.columns) load_operands<kColumnAxis>(p, place.at, to);
}

template <int N>
INLINE void finish_columns(const Params& p, Place place, int column, const Sum (&sums)[N],
                           const Operands (&operands)[N]) {
  if (!place.exists) return;
  place.at[kColumnAxis] += column;
  if (column + N <= p.columns) return finish_row<kColumnAxis>(p, place.at, sums, operands);
  if (p.columns % N == 0) return;
#pragma unroll
  for (int i = 0; i < N - 1; ++i, ++place.at[kColumnAxis]) {
    if (column + i < p.columns) finish(p, place.at, sums[i]);
  }
}
