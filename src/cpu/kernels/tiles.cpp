#include "cpu/kernels/tiles.h"

#include <algorithm>

#include "cpu/runtime/layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/unroll.h"
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tare::cpu::HWY_NAMESPACE {
namespace {

using Full = hn::ScalableTag<float>;
using Quad = hn::CappedTag<float, 4>;
using Single = hn::CappedTag<float, 1>;

// 6 x 2 sums, two vectors of weights and a broadcast fill 15 of AVX2's 16 registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_ARCH_ARM_A64 ? 4 : 2;

// Sums in registers.
template <class D, int kRows, int kVectors>
struct Tile {
  static constexpr int kLanes = hn::MaxLanes(D());
  static constexpr int kWidth = kVectors * kLanes;
  static constexpr D d = {};

  hn::Vec<D> sums[kRows][kVectors];

  // GCC would compile an implicit one for another instruction set.
  HWY_INLINE Tile() {}  // NOLINT(modernize-use-equals-default)

  // Where the tile's vector `j` starts within a row of panels.
  static HWY_INLINE int64_t in_panels(const Panels& panels, int j) {
    return j * kLanes / kPanel * panels.pitch + j * kLanes % kPanel;
  }

  HWY_INLINE void fill(float value) {
    TARE_EACH(i, kRows) TARE_EACH(j, kVectors) sums[i][j] = hn::Set(d, value);
  }

  HWY_INLINE void load_sums(const Results& at, int64_t row, int64_t column) {
    const int64_t pitch = at.sums_pitch;
    const float* from = at.sums + row * pitch + column;
    TARE_EACH(i, kRows) {
      TARE_EACH(j, kVectors) sums[i][j] = hn::LoadU(d, from + j * kLanes);
      from += pitch;
    }
  }

  HWY_INLINE void store_sums(const Results& at, int64_t row, int64_t column) const {
    const int64_t pitch = at.sums_pitch;
    float* to = at.sums + row * pitch + column;
    TARE_EACH(i, kRows) {
      TARE_EACH(j, kVectors) hn::StoreU(sums[i][j], d, to + j * kLanes);
      to += pitch;
    }
  }

  HWY_INLINE void add_rows(const float* const* rows, int64_t column) {
    TARE_EACH(i, kRows) {
      TARE_EACH(j, kVectors) sums[i][j] += hn::LoadU(d, rows[i] + column + j * kLanes);
    }
  }

  HWY_INLINE void activate(const Finish& how) {
    if (how.leaks) {
      const auto slope = hn::Set(d, how.slope);
      TARE_EACH(i, kRows) TARE_EACH(j, kVectors) {
        sums[i][j] = hn::IfThenElse(sums[i][j] < hn::Zero(d), sums[i][j] * slope, sums[i][j]);
      }
    }
    if (how.clamps) {
      const auto low = hn::Set(d, how.low);
      const auto high = hn::Set(d, how.high);
      TARE_EACH(i, kRows) TARE_EACH(j, kVectors) {
        sums[i][j] = at_most(at_least(sums[i][j], low), high);
      }
    }
  }

  HWY_INLINE void finish(const Results& at, int64_t row, int64_t column) {
    const Finish& how = *at.finish;
    column += at.first_column;
    if (how.scale != nullptr) {
      TARE_EACH(j, kVectors) {
        const auto scale = hn::LoadU(d, how.scale + column + j * kLanes);
        TARE_EACH(i, kRows) sums[i][j] *= scale;
      }
    }
    if (how.bias != nullptr) {
      TARE_EACH(j, kVectors) {
        const auto bias = hn::LoadU(d, how.bias + column + j * kLanes);
        TARE_EACH(i, kRows) sums[i][j] += bias;
      }
    }
    if (how.residual == Finish::Residual::kFirst) add_rows(at.residuals + row, column);
    activate(how);
    if (how.residual == Finish::Residual::kLast) add_rows(at.residuals + row, column);
    float* const* outputs = at.outputs + row;
    TARE_EACH(i, kRows) {
      float* to = outputs[i] + column;
      TARE_EACH(j, kVectors) hn::StoreU(sums[i][j], d, to + j * kLanes);
    }
  }
};

// Calls body.run<D, kVectors>(column) for tiles that cover the columns exactly.
template <class Body>
HWY_INLINE void cover_columns(int64_t column, int64_t end, const Body& body) {
  for (; column + 2 * kLanes <= end; column += 2 * kLanes) body.template run<Full, 2>(column);
  for (; column + kLanes <= end; column += kLanes) body.template run<Full, 1>(column);
  if constexpr (kLanes > 4) {
    for (; column + 4 <= end; column += 4) body.template run<Quad, 1>(column);
  }
  for (; column < end; ++column) body.template run<Single, 1>(column);
}

template <int kRows>
struct FinishRows {
  const Results& results;
  int64_t row;

  template <class D, int kVectors>
  HWY_INLINE void run(int64_t column) const {
    Tile<D, kRows, kVectors> tile;
    tile.load_sums(results, row, column);
    tile.finish(results, row, column);
  }
};

HWY_NOINLINE void finish_part(const Results& results, int64_t column) {
  const int64_t end = results.rows;
  int64_t row = 0;
  for (; row + 4 <= end; row += 4) {
    cover_columns(column, results.columns, FinishRows<4>{results, row});
  }
  for (; row < end; ++row) cover_columns(column, results.columns, FinishRows<1>{results, row});
}

struct Product {
  const LeftRows& left;
  const Panels& right;
  const Results& results;
  bool resumes;
  const std::byte* ahead;
  int64_t ahead_step;  // for every four terms
  int64_t ahead_pitch;
};

template <int kRows, int kVectors>
HWY_INLINE void add_term(Tile<Full, kRows, kVectors>& tile, const float* const (&rows)[kRows],
                         int64_t at, const float* weights, const Panels& right) {
  hn::Vec<Full> b[kVectors];
  TARE_EACH(j, kVectors) b[j] = hn::LoadU(Full(), weights + tile.in_panels(right, j));
  TARE_EACH(i, kRows) {
    const auto a = hn::Set(Full(), rows[i][at]);
    TARE_EACH(j, kVectors) {
      tile.sums[i][j] = hn::MulAdd(a, b[j], tile.sums[i][j]);
#if HWY_TARGET == HWY_AVX2
      asm volatile("" : "+x"(tile.sums[i][j].raw));  // else GCC mixes the terms up, and spills
#endif
    }
  }
}

// The rows that a tile will finish into are seldom in a near cache.
template <int kRows>
HWY_INLINE void prefetch_rows(const Results& results, int64_t row, int64_t column) {
  column += results.first_column;
  TARE_EACH(i, kRows) __builtin_prefetch(results.outputs[row + i] + column, 1);
  if (results.finish->residual == Finish::Residual::kNone) return;
  TARE_EACH(i, kRows) __builtin_prefetch(results.residuals[row + i] + column);
}

// The tiles of one column, from `row` to `end`.
template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(Product& product, int64_t row, int64_t end, int64_t column) {
  const LeftRows left = product.left;
  const Panels right = product.right;
  const Results& results = product.results;
  const bool finishes =
      results.finish != nullptr && column + Tile<Full, kRows, kVectors>::kWidth <= results.columns;
  const float* panel = right.data + column / kPanel * right.pitch + column % kPanel;
  const std::byte* ahead = product.ahead;
  for (; row < end; row += kRows) {
    Tile<Full, kRows, kVectors> tile;
    if (finishes) prefetch_rows<kRows>(results, row, column);
    if (product.resumes) {
      tile.load_sums(results, row, column);
    } else {
      tile.fill(0);
    }

    const float* weights = panel;
    const float* const* starts = left.starts + row;
    for (int64_t taps = left.taps; taps > 0; --taps, starts += left.pitch) {
      const float* rows[kRows];
      TARE_EACH(i, kRows) rows[i] = starts[i];
      int64_t at = left.offset;
      for (const int64_t last = at + (left.depth & ~3) * left.step; at != last;) {
        __builtin_prefetch(ahead, 0, 2);
        if (tile.kWidth > kPanel) __builtin_prefetch(ahead + product.ahead_pitch, 0, 2);
        ahead += product.ahead_step;
        TARE_EACH(k, 4) {
          add_term(tile, rows, at, weights, right);
          at += left.step;
          weights += right.step;
        }
      }
      for (int64_t rest = left.depth & 3; rest > 0; --rest, at += left.step) {
        add_term(tile, rows, at, weights, right);
        weights += right.step;
      }
    }

    if (finishes) {
      tile.finish(results, row, column);
    } else {
      tile.store_sums(results, row, column);
    }
  }
  product.ahead = ahead;
}

// Rows are shared out evenly, as a tile of fewer than four cannot hide the latency of its sums.
template <int kVectors>
HWY_INLINE void multiply_column(Product& product, int64_t column) {
  using Kernel = void (*)(Product&, int64_t, int64_t, int64_t);
  static constexpr Kernel kKernels[kTileRows] = {
      multiply_tiles<1, kVectors>, multiply_tiles<2, kVectors>, multiply_tiles<3, kVectors>,
      multiply_tiles<4, kVectors>, multiply_tiles<5, kVectors>, multiply_tiles<6, kVectors>};
  const Results& results = product.results;
  const int64_t tiles = (results.rows + kTileRows - 1) / kTileRows;
  const int64_t height = (results.rows + tiles - 1) / tiles;
  const int64_t taller = (results.rows - (height - 1) * tiles) * height;
  kKernels[height - 1](product, 0, taller, column);
  if (taller < results.rows) kKernels[height - 2](product, taller, results.rows, column);

  if (results.finish != nullptr && column + Tile<Full, 1, kVectors>::kWidth > results.columns) {
    finish_part(results, column);
  }
}

template <Combine kHow, int kRows>
struct CombineRows {
  const LeftRows& left;
  const Panels& weights;
  const Results& results;
  int64_t row;

  template <class D, int kVectors>
  HWY_INLINE void run(int64_t column) const {
    Tile<D, kRows, kVectors> tile;
    tile.fill(kHow == Combine::kMax ? -INFINITY : 0);
    const float* const* starts = left.starts + row;
    int64_t weight = column / kPanel * weights.pitch + column % kPanel;
    const int64_t at = left.offset + column;
    // The last tap is the one that meets new pixels.
    if (row + 3 * kRows <= results.rows) {
      const float* const* later = starts + (left.taps - 1) * left.pitch + 2 * kRows;
      TARE_EACH(i, kRows) __builtin_prefetch(later[i] + at);
    }
    if (results.finish != nullptr) prefetch_rows<kRows>(results, row, column);
    for (int64_t tap = left.taps; tap > 0; --tap, starts += left.pitch, weight += weights.step) {
      TARE_EACH(j, kVectors) TARE_EACH(i, kRows) {
        auto& sum = tile.sums[i][j];
        const auto x = hn::LoadU(D(), starts[i] + at + j * tile.kLanes);
        if constexpr (kHow == Combine::kWeigh) {
          const float* factors = weights.data + weight + tile.in_panels(weights, j);
          sum = hn::MulAdd(x, hn::LoadU(D(), factors), sum);
        } else if constexpr (kHow == Combine::kSum) {
          sum += x;
        } else {
          sum = at_least(sum, x);
        }
      }
    }
    if (results.finish != nullptr) {
      tile.finish(results, row, column);
    } else {
      tile.store_sums(results, row, column);
    }
  }
};

template <Combine kHow>
void combine_all(const LeftRows& left, const Panels& weights, const Results& results) {
  int64_t row = 0;
  for (; row + 4 <= results.rows; row += 4) {
    cover_columns(0, results.columns, CombineRows<kHow, 4>{left, weights, results, row});
  }
  for (; row < results.rows; ++row) {
    cover_columns(0, results.columns, CombineRows<kHow, 1>{left, weights, results, row});
  }
}

}  // namespace

int64_t strip_columns() { return round_up(kTileVectors * hn::MaxLanes(Full()), kPanel); }

void multiply(const LeftRows& left, const Panels& right, const Results& results, bool resumes,
              Ahead ahead) {
  constexpr int kWidth = kTileVectors * kLanes;
  Product product{left, right, results, resumes, ahead.data, 0, ahead.pitch};
  if (ahead.bytes > 0) {
    const int64_t tiles =
        (results.rows + kTileRows - 1) / kTileRows * ((results.columns + kWidth - 1) / kWidth);
    const int64_t chances = std::max<int64_t>(tiles * left.taps * (left.depth / 4), 1);
    product.ahead_step = std::min<int64_t>((ahead.bytes + chances - 1) / chances, 64);
  } else {
    product.ahead = reinterpret_cast<const std::byte*>(right.data);
  }
  int64_t column = 0;
  for (; column + kWidth - kLanes < results.columns; column += kWidth) {
    multiply_column<kTileVectors>(product, column);
  }
  for (; column < results.columns; column += kLanes) multiply_column<1>(product, column);
}

void combine_taps(Combine how, const LeftRows& left, const Panels& weights,
                  const Results& results) {
  switch (how) {
    case Combine::kWeigh: return combine_all<Combine::kWeigh>(left, weights, results);
    case Combine::kSum: return combine_all<Combine::kSum>(left, weights, results);
    case Combine::kMax: return combine_all<Combine::kMax>(left, weights, results);
  }
}

void finish_sums(const Results& results) { finish_part(results, 0); }

}  // namespace tare::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tare::cpu {

HWY_EXPORT(strip_columns);
int64_t strip_columns() { return HWY_DYNAMIC_DISPATCH(strip_columns)(); }

HWY_EXPORT(multiply);
void multiply(const LeftRows& left, const Panels& right, const Results& results, bool resumes,
              Ahead ahead) {
  HWY_DYNAMIC_DISPATCH(multiply)(left, right, results, resumes, ahead);
}

HWY_EXPORT(combine_taps);
void combine_taps(Combine how, const LeftRows& left, const Panels& weights,
                  const Results& results) {
  HWY_DYNAMIC_DISPATCH(combine_taps)(how, left, weights, results);
}

HWY_EXPORT(finish_sums);
void finish_sums(const Results& results) { HWY_DYNAMIC_DISPATCH(finish_sums)(results); }

}  // namespace tare::cpu
#endif
