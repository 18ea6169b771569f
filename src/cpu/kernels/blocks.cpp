#include "cpu/kernels/blocks.h"

#include <algorithm>

#include "cpu/runtime/layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/blocks.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/unroll.h"
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tare::cpu::HWY_NAMESPACE {
namespace {

constexpr Floats d;

HWY_INLINE IntVector words_at(const BlockPanel& panel, int64_t word, int64_t lane) {
  return hn::LoadU(Ints(), reinterpret_cast<const int32_t*>(panel.words) + word * kPanel + lane);
}

HWY_INLINE FloatVector scale_of(const BlockPanel& panel, int64_t block, int64_t lane) {
  return hn::LoadU(d, panel.scales.data + (block - panel.first_block) * panel.scales.step + lane);
}

// What a stored term is more than its weight.
HWY_INLINE FloatVector offset_of(const BlockPanel& panel, int64_t block, int64_t lane) {
  const FloatVector half = hn::Set(d, static_cast<float>(1 << (panel.bits - 1)));
  if (panel.zeros.data == nullptr) return half;
  return half +
         hn::LoadU(d, panel.zeros.data + (block - panel.first_block) * panel.zeros.step + lane);
}

// Four chains of sums hide the latency of each, whether they are rows or parts of one row.
template <int kBits, int kRows>
HWY_NOINLINE void multiply_rows(const FewRows left, int64_t row, const BlockPanel panel,
                                int64_t lane, float* to, int64_t pitch) {
  constexpr int kTerms = 32 / kBits;
  constexpr int kChains = 4 / kRows;
  constexpr int64_t kAhead = 24;  // words
  const int64_t words = ceil_div(panel.depth, kTerms);
  const int64_t per_block = panel.block / kTerms;
  int64_t starts[kRows];
  TARE_EACH(i, kRows) starts[i] = std::min(row + i, left.rows - 1) * left.pitch;
  FloatVector totals[kRows];
  TARE_EACH(i, kRows) totals[i] = hn::Zero(d);

  for (int64_t block = 0, word = 0; word < words; ++block) {
    FloatVector sums[kRows][kChains];
    TARE_EACH(i, kRows) TARE_EACH(c, kChains) sums[i][c] = hn::Zero(d);
    for (const int64_t end = std::min(words, word + per_block); word < end; ++word) {
      __builtin_prefetch(panel.words + (word + kAhead) * kPanel);
      const IntVector low = words_at(panel, word, lane);
      const IntVector high = hn::ShiftRight<16>(low);
      TARE_EACH(k, kTerms) {
        const IntVector mask = hn::Set(Ints(), ((1 << kBits) - 1) << (k * kBits % 16));
        const FloatVector w = hn::ConvertTo(d, hn::And(2 * k < kTerms ? low : high, mask));
        TARE_EACH(i, kRows) {
          FloatVector& sum = sums[i][k % kChains];
          sum = hn::MulAdd(hn::Set(d, left.terms[starts[i] + word * kTerms + k]), w, sum);
        }
      }
    }
    const FloatVector offset = offset_of(panel, block, lane);
    TARE_EACH(i, kRows) {
      TARE_EACH(c, kChains - 1) sums[i][0] += sums[i][c + 1];
      const FloatVector sum =
          hn::NegMulAdd(hn::Set(d, left.block_sums[starts[i] + block]), offset, sums[i][0]);
      totals[i] = hn::MulAdd(sum, scale_of(panel, block, lane), totals[i]);
    }
  }
  TARE_EACH(i, kRows)
  hn::StoreU(totals[i], d, to + std::min(row + i, left.rows - 1) * pitch + lane);
}

}  // namespace

void expand_blocks(const BlockPanel& given, int64_t first, int64_t count, float* to) {
  const BlockPanel panel = given;
  const IntVector mask = hn::Set(Ints(), (1 << panel.bits) - 1);
  for (int64_t begin = first; begin < first + count;) {
    const int64_t block = begin / panel.block;
    const int64_t end = std::min(first + count, (block + 1) * panel.block);
    for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
      const FloatVector offset = offset_of(panel, block, lane);
      const FloatVector scale = scale_of(panel, block, lane);
      for (int64_t k = begin; k < end; ++k) {
        const int64_t bit = k * panel.bits;
        const IntVector term = hn::And(
            hn::ShiftRightSame(words_at(panel, bit >> 5, lane), static_cast<int>(bit & 31)), mask);
        hn::StoreU((hn::ConvertTo(d, term) - offset) * scale, d, to + (k - first) * kPanel + lane);
      }
    }
    begin = end;
  }
}

void multiply_blocks(const FewRows& left, const BlockPanel& panel, float* to, int64_t pitch) {
  const bool is_one = left.rows == 1;
  auto* const kernel = panel.bits == 4 ? (is_one ? multiply_rows<4, 1> : multiply_rows<4, 4>)
                                       : (is_one ? multiply_rows<8, 1> : multiply_rows<8, 4>);
  for (int64_t row = 0; row < left.rows; row += 4) {
    for (int64_t lane = 0; lane < kPanel; lane += kLanes) kernel(left, row, panel, lane, to, pitch);
  }
}

}  // namespace tare::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tare::cpu {

HWY_EXPORT(expand_blocks);
void expand_blocks(const BlockPanel& panel, int64_t first, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(expand_blocks)(panel, first, count, to);
}

HWY_EXPORT(multiply_blocks);
void multiply_blocks(const FewRows& left, const BlockPanel& panel, float* to, int64_t pitch) {
  HWY_DYNAMIC_DISPATCH(multiply_blocks)(left, panel, to, pitch);
}

}  // namespace tare::cpu
#endif
