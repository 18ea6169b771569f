// The softmax on a warp's 16 rows of scores, as tensor cores leave them in its registers.
//
// Element i of a lane is in row lane / 4 + 8 * (i / 2 % 2), at column 8 * (i / 4) + 2 * (lane % 4)
// + i % 2. Eight in a row, packed in pairs, are the left operand of a multiply 16 deep.
#include "attention.cuh"

using Scores = float[kKeys / 2];
using Weights = u32[kKeys / 4];

INLINE int row_of(int i) { return threadIdx.x % 32 / 4 + i / 2 % 2 * 8; }
INLINE int column_of(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

// A tile of the mask, which is loaded a turn before it is needed.
class Mask {
 public:
  INLINE void load(const Params& p, const Place& place, int first_key) {
#ifdef MASKED
    if (first_key + kKeys <= p.k.size(2)) {
      load_tile<false>(p, place, first_key);
    } else if (p.k.size(2) % kKeys != 0 && first_key < p.k.size(2)) {
      load_tile<true>(p, place, first_key);
    }
#endif
  }

  INLINE float operator[](int i) const {
#ifdef MASKED
    float values[kRun];
    pieces_[kMaskHasRows ? i / 2 % 2 : 0][(i / 4 * 2 + i % 2) / kRun].get(values);
    return values[i % kRun];
#else
    return 0;
#endif
  }

#ifdef MASKED
 private:
  static constexpr int kRun = kMaskInPairs ? 2 : 1;
  static constexpr int kRows = kMaskHasRows ? 2 : 1;
  using Piece = Packet<Params::Tensor_mask::Element, kRun>;

  template <bool kRagged>
  INLINE void load_tile(const Params& p, const Place& place, int first_key) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const int query = least(place.query + row_of(2 * r), p.q.size(2) - 1);
#pragma unroll
      for (int j = 0; j < kKeys / 4; j += kRun) {
        const int key = first_key + column_of(j / 2 * 4 + j % 2);
        const int at[] = {place.batch % p.mask.size(0), place.head, query,
                          kRagged ? least(key, p.k.size(2) - kRun) : key};
        pieces_[r][j / kRun] = *reinterpret_cast<const Piece*>(address(p.mask, at));
      }
    }
  }

  Piece pieces_[kRows][kKeys / 4 / kRun];
#endif
};

// A lane's share of its warp's results: two rows, and a quarter of their columns.
struct Rows {
  float most[2] = {-infinity(), -infinity()};
  float total[2] = {};
  float decay[2] = {};  // by which the sums have yet to be rescaled
  float sums[kColumns / 2] = {};

  // Turns products into weights, not yet divided by their total.
  INLINE void soften(const Params& p, int first_key, const Mask& mask, Scores& scores) {
    constexpr float kFactor = kScaledLate ? kScale * kLog2E : kLog2E;
#pragma unroll
    for (int i = 0; i < kKeys / 2 && !kScaledLate; ++i)
      scores[i] = fmaf(scores[i], kScale, mask[i]);
    if (p.k.size(2) % kKeys != 0 && first_key + kKeys > p.k.size(2)) {
      const int left = p.k.size(2) - first_key - column_of(0);
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) {
        if (i / 4 * 8 + i % 2 >= left) scores[i] = -infinity();
      }
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float tops[2] = {most[r], most[r]};
#pragma unroll
      for (int j = 0; j < kKeys / 4; ++j) tops[j % 2] = fmaxf(tops[j % 2], scores[in_row(r, j)]);
      float top = fmaxf(tops[0], tops[1]);
      top = fmaxf(top, __shfl_xor_sync(~0U, top, 1));
      top = fmaxf(top, __shfl_xor_sync(~0U, top, 2));
      const float base = base_of(top);
      decay[r] = rough_exp2((most[r] - base) * kFactor);
      most[r] = top;
      float parts[2] = {total[r] * decay[r], 0};
#pragma unroll
      for (int j = 0; j < kKeys / 4; ++j) {
        float& score = scores[in_row(r, j)];
        // A mask may hold the least float, which would overflow if it were multiplied first.
        score = rough_exp2(kScaledLate ? fmaf(score, kFactor, -base * kFactor)
                                       : (score - base) * kFactor);
        parts[j % 2] += score;
      }
      total[r] = parts[0] + parts[1];
    }
  }

  INLINE void rescale() {
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) sums[i] *= decay[i / 2 % 2];
  }

  // Makes ready to add these weights' share of the values.
  INLINE void take(const Scores& scores, Weights& weights) {
    rescale();
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) weights[i] = pack(scores[2 * i], scores[2 * i + 1]);
  }

  INLINE void invert_totals() {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      total[r] += __shfl_xor_sync(~0U, total[r], 1);
      total[r] += __shfl_xor_sync(~0U, total[r], 2);
      total[r] = total[r] == 0 ? 0 : __fdividef(1, total[r]);
    }
  }

  INLINE void store_unrounded(const Params& p, const Place& place) {
    invert_totals();
#pragma unroll
    for (int i = 0; i < kColumns / 2; i += 2) {
      const float results[2] = {sums[i] * total[i / 2 % 2], sums[i + 1] * total[i / 2 % 2]};
      const int at[] = {place.batch, place.head, place.query + row_of(i),
                        place.column + column_of(i)};
      if (at[2] < p.y.size(2)) finish_clipped<3>(p, at, results);
    }
  }

  // Through 16 rows of the warp's own in shared memory, kWidth columns at a time, so that the
  // stores are 16 bytes wide.
  template <int kWidth, int kPitch>
  INLINE void store(const Params& p, const Place& place, u8* staging) {
    invert_totals();
#pragma unroll
    for (int first = 0; first < kColumns; first += kWidth) {
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kWidth / 2; i += 2) {
        const float *pair = sums + first / 2 + i, share = total[i / 2 % 2];
        *reinterpret_cast<u32*>(staging + row_of(i) * kPitch + 2 * column_of(i)) =
            pack(pair[0] * share, pair[1] * share);
      }
      __syncwarp();
#pragma unroll
      for (int turn = 0; turn < kWidth / 16; ++turn) {
        const int i = 32 * turn + threadIdx.x % 32, row = i / (kWidth / 8),
                  eighth = i % (kWidth / 8);
        float results[8];
        reinterpret_cast<const Packet<f16, 8>*>(staging + row * kPitch)[eighth].get(results);
        const int at[] = {place.batch, place.head, place.query + row,
                          place.column + first + 8 * eighth};
        if (at[2] < p.y.size(2)) finish_clipped<3>(p, at, results);
      }
    }
  }

  static INLINE int in_row(int r, int j) { return j / 2 * 4 + 2 * r + j % 2; }
};
