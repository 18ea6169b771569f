#include "cpu/kernels/stages.h"

#include <algorithm>

#include "cpu/kernels/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/stages.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/unroll.h"
#include "cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tare::cpu::HWY_NAMESPACE {
namespace {

constexpr int kVectors = 8;
constexpr Floats d;
using Accumulator = FloatVector[kVectors];

// Where a source's vectors lie, in bytes.
struct Cursor {
  std::byte* data;
  int64_t row;
  int64_t column;
  int64_t step;  // from one vector of the accumulator to the next
  DataType type;
};

// Of the accumulator. The vectors beyond `vectors` repeat the last.
struct Place {
  int64_t row;
  int64_t column;
  int64_t vectors;
  int64_t lanes;
};

template <class T>
HWY_NOINLINE void gather(const std::byte* from, const Cursor& cursor, int64_t vectors,
                         int64_t lanes, float* to) {
  for (int64_t i = 0; i < vectors; ++i, from += cursor.step, to += kLanes) {
    for (int64_t j = 0; j < lanes; ++j) {
      to[j] = static_cast<float>(*reinterpret_cast<const T*>(from + j * cursor.column));
    }
  }
}

template <class T>
HWY_NOINLINE void scatter(const T* from, const Cursor& cursor, int64_t vectors, int64_t lanes,
                          std::byte* to) {
  const int64_t column = cursor.column;
  for (int64_t i = 0; i < vectors; ++i, to += cursor.step, from += kLanes) {
#pragma GCC unroll 8
    for (int64_t j = 0; j < lanes; ++j) *reinterpret_cast<T*>(to + j * column) = from[j];
  }
}

HWY_INLINE float* slot_of(const Cursor& cursor) { return reinterpret_cast<float*>(cursor.data); }

// Adding this leaves a small float no fraction.
constexpr float kRounder = 0x1.8p23F;

// A NaN becomes 0, which x86 does by itself where that is the lower bound.
template <bool kFromZero>
HWY_INLINE FloatVector saturated(FloatVector v, float low, float high) {
  if constexpr (!kFromZero || !HWY_ARCH_X86 || HWY_TARGET > HWY_AVX2)
    v = hn::IfThenZeroElse(hn::IsNaN(v), v);
  return hn::Min(hn::Max(v, hn::Set(d, low)), hn::Set(d, high));
}

template <bool kWhole>
struct Machine {
  Place at;
  float* spare;  // room for the accumulator

  HWY_INLINE int64_t lanes() const { return kWhole ? kLanes : at.lanes; }
  HWY_INLINE int64_t vector(int64_t i) const { return kWhole ? i : std::min(i, at.vectors - 1); }
  template <class T>
  HWY_INLINE T* address(const Cursor& cursor, int64_t i) const {
    return reinterpret_cast<T*>(cursor.data + at.row * cursor.row + at.column * cursor.column +
                                vector(i) * cursor.step);
  }
  template <class T = float>
  HWY_INLINE FloatVector floats(const Cursor& cursor, int i) const {
    return load_as_floats(address<T>(cursor, i), lanes());
  }
  HWY_INLINE void from_spare(Accumulator& v) const {
    TARE_EACH(i, kVectors) v[i] = hn::Load(d, spare + vector(i) * kLanes);
  }

  template <class T>
  HWY_INLINE void load(const Cursor& cursor, Accumulator& v) const {
    if (cursor.column == sizeof(T)) {
      TARE_EACH(i, kVectors) v[i] = floats<T>(cursor, i);
    } else if (cursor.column == 0) {
      TARE_EACH(i, kVectors) v[i] = hn::Set(d, static_cast<float>(*address<T>(cursor, i)));
    } else {
      gather<T>(address<std::byte>(cursor, 0), cursor, at.vectors, at.lanes, spare);
      from_spare(v);
    }
  }

  // Packing saturates, and four vectors share its shuffles.
  template <class T>
  HWY_INLINE bool store_packed([[maybe_unused]] const Cursor& cursor,
                               [[maybe_unused]] Accumulator& v) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    if constexpr (kWhole && sizeof(T) == 1) {
      __m512i whole[kVectors];
      TARE_EACH(i, kVectors) {
        const __mmask16 numbers =
            hwy::IsSigned<T>() ? _mm512_cmp_ps_mask(v[i].raw, v[i].raw, _CMP_ORD_Q) : 0xFFFF;
        whole[i] = _mm512_maskz_cvtps_epi32(numbers, at_most(v[i], hn::Set(d, 256)).raw);
      }
      const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
      TARE_EACH(half, 2) {
        const int i = 4 * half;
        const __m512i low = _mm512_packs_epi32(whole[i], whole[i + 1]);
        const __m512i high = _mm512_packs_epi32(whole[i + 2], whole[i + 3]);
        const __m512i bytes =
            _mm512_permutexvar_epi32(order, hwy::IsSigned<T>() ? _mm512_packs_epi16(low, high)
                                                               : _mm512_packus_epi16(low, high));
        _mm_storeu_si128(address<__m128i>(cursor, i), _mm512_castsi512_si128(bytes));
        _mm_storeu_si128(address<__m128i>(cursor, i + 1), _mm512_extracti32x4_epi32(bytes, 1));
        _mm_storeu_si128(address<__m128i>(cursor, i + 2), _mm512_extracti32x4_epi32(bytes, 2));
        _mm_storeu_si128(address<__m128i>(cursor, i + 3), _mm512_extracti32x4_epi32(bytes, 3));
      }
      return true;
    }
#endif
    return false;
  }

  template <class T>
  HWY_INLINE void store(const Cursor cursor, Accumulator& v) const {
    if (cursor.column == sizeof(T) && store_packed<T>(cursor, v)) return;
    if constexpr (sizeof(T) == 1) {
      TARE_EACH(i, kVectors)
      v[i] = saturated<!hwy::IsSigned<T>()>(v[i], hwy::LimitsMin<T>(), hwy::LimitsMax<T>());
    }
    if (cursor.column == sizeof(T)) {
      TARE_EACH(i, kVectors) store_as(v[i], address<T>(cursor, i), lanes());
      return;
    }
    TARE_EACH(i, kVectors) store_as(v[i], reinterpret_cast<T*>(spare) + i * kLanes, kLanes);
    scatter(reinterpret_cast<T*>(spare), cursor, at.vectors, at.lanes,
            address<std::byte>(cursor, 0));
  }

  HWY_INLINE void scale_and_bias(const Cursor& sums, const Cursor& scale, const Cursor& bias,
                                 Accumulator& v) const {
    if (scale.step == 0) {
      const FloatVector factor = floats(scale, 0);
      const FloatVector offset = floats(bias, 0);
      TARE_EACH(i, kVectors) v[i] = floats(sums, i) * factor + offset;
    } else {
      TARE_EACH(i, kVectors) v[i] = floats(sums, i) * floats(scale, i) + floats(bias, i);
    }
  }

  template <bool kFromZero>
  HWY_INLINE static void quantise(float low, float high, Accumulator& v) {
    TARE_EACH(i, kVectors)
    v[i] = (saturated<kFromZero>(v[i], low, high) + hn::Set(d, kRounder)) - hn::Set(d, kRounder);
  }

  template <class T>
  HWY_INLINE void add_bytes(const Cursor& source, FloatVector shift, FloatVector scale,
                            Accumulator& v) const {
    TARE_EACH(i, kVectors) v[i] += (floats<T>(source, i) + shift) * scale;
  }

  HWY_INLINE void apply(const Stage& stage, const Cursor* sources, Accumulator& v) const {
    using Kind = Stage::Kind;
    const Cursor& source = sources[stage.source];
    const FloatVector a = hn::Set(d, stage.a);
    switch (stage.kind) {
      case Kind::kLoad:
        if (source.type == DataType::kFloat32) return load<float>(source, v);
        if (source.type == DataType::kInt32) return load<int32_t>(source, v);
        return source.type == DataType::kInt8 ? load<int8_t>(source, v) : load<uint8_t>(source, v);
      case Kind::kRestore:
        TARE_EACH(i, kVectors) v[i] = hn::Load(d, slot_of(source) + i * kLanes);
        return;
      case Kind::kKeep: {
        float* const to = slot_of(source);
        TARE_EACH(i, kVectors) hn::Store(v[i], d, to + i * kLanes);
        return;
      }
      case Kind::kAdd: TARE_EACH(i, kVectors) v[i] += floats(source, i); return;
      case Kind::kSubtract: TARE_EACH(i, kVectors) v[i] -= floats(source, i); return;
      case Kind::kSubtractFrom: TARE_EACH(i, kVectors) v[i] = floats(source, i) - v[i]; return;
      case Kind::kMultiply: TARE_EACH(i, kVectors) v[i] *= floats(source, i); return;
      case Kind::kDivide: TARE_EACH(i, kVectors) v[i] /= floats(source, i); return;
      case Kind::kFill: TARE_EACH(i, kVectors) v[i] = a; return;
      case Kind::kShift: TARE_EACH(i, kVectors) v[i] += a; return;
      case Kind::kScale: TARE_EACH(i, kVectors) v[i] *= a; return;
      case Kind::kDivideBy: TARE_EACH(i, kVectors) v[i] /= a; return;
      case Kind::kLeak:
        TARE_EACH(i, kVectors) v[i] = hn::IfThenElse(v[i] < hn::Zero(d), v[i] * a, v[i]);
        return;
      case Kind::kClamp:
        TARE_EACH(i, kVectors) v[i] = at_most(at_least(v[i], a), hn::Set(d, stage.b));
        return;
      case Kind::kRound: TARE_EACH(i, kVectors) v[i] = hn::Round(v[i]); return;
      case Kind::kQuantise:
        return stage.a == 0 ? quantise<true>(0, stage.b, v) : quantise<false>(stage.a, stage.b, v);
      case Kind::kShiftScale:
        TARE_EACH(i, kVectors) v[i] = (v[i] + a) * hn::Set(d, stage.b);
        return;
      case Kind::kScaleAndBias: return scale_and_bias(sources[0], source, sources[stage.second], v);
      case Kind::kAddBytes:
        if (source.type == DataType::kInt8)
          return add_bytes<int8_t>(source, a, hn::Set(d, stage.b), v);
        return add_bytes<uint8_t>(source, a, hn::Set(d, stage.b), v);
      case Kind::kCall:
        TARE_EACH(i, kVectors) hn::Store(v[i], d, spare + i * kLanes);
        cpu::apply_floats(stage.fn, spare, slot_of(source), spare,
                          (kWhole ? kVectors : at.vectors) * kLanes);
        return from_spare(v);
    }
  }
};

struct Program {
  std::span<const Stage> stages;
  Cursor sources[Stage::kPlanes + Stage::kSlots];
  Cursor output;
  float* spare;
  int64_t height;  // of the accumulator
  int64_t width;
};

// Covers these rows and columns with the accumulator.
template <bool kWhole>
HWY_NOINLINE void run_over(const Program& program, int64_t first_row, int64_t rows,
                           int64_t first_column, int64_t columns) {
  const std::span<const Stage> stages = program.stages;
  for (int64_t row = first_row; row < rows; row += program.height) {
    for (int64_t column = first_column; column < columns; column += program.width) {
      const Machine<kWhole> machine{
          {row, column, kWhole ? kVectors : std::min<int64_t>(kVectors, rows - row),
           kWhole ? kLanes : std::min(kLanes, columns - column)},
          program.spare};
      Accumulator v;
      TARE_EACH(i, kVectors) v[i] = hn::Zero(d);
      for (const Stage& stage : stages) machine.apply(stage, program.sources, v);
      if (program.output.type == DataType::kFloat32) {
        machine.template store<float>(program.output, v);
      } else if (program.output.type == DataType::kInt8) {
        machine.template store<int8_t>(program.output, v);
      } else {
        machine.template store<uint8_t>(program.output, v);
      }
    }
  }
}

// The usual formula of a quantised layer, down whole columns, with all that is fixed in registers.
template <class T>
HWY_NOINLINE void requantise(const Program& program, int64_t rows, int64_t columns) {
  const Stage& stage = program.stages[0];
  const Cursor sums = program.sources[0];
  Cursor output = program.output;
  output.column = 1;
  for (int64_t column = 0; column < columns; column += kLanes) {
    const FloatVector scale = hn::LoadU(d, slot_of(program.sources[stage.source]) + column);
    const FloatVector bias = hn::LoadU(d, slot_of(program.sources[stage.second]) + column);
    for (int64_t row = 0; row < rows; row += kVectors) {
      const Machine<true> machine{{row, column, kVectors, kLanes}, nullptr};
      Accumulator v;
      TARE_EACH(i, kVectors) v[i] = machine.floats(sums, i) * scale + bias;
      machine.store<T>(output, v);
    }
  }
}

HWY_INLINE void aim(Cursor& cursor, const Plane& plane, bool along_rows) {
  const int64_t size = size_of(plane.type);
  cursor.data = plane.data;
  cursor.row = plane.strides.row * size;
  cursor.column = plane.strides.column * size;
  cursor.step = along_rows ? kLanes * cursor.column : cursor.row;
  cursor.type = plane.type;
}

}  // namespace

void run_stages(std::span<const Stage> stages, std::span<const Plane> planes, const Plane& output,
                int64_t rows, int64_t columns) {
  constexpr int64_t kWidth = kVectors * kLanes;
  alignas(64) float slots[Stage::kSlots + 1][kWidth];
  Program program;
  program.stages = stages;
  program.spare = slots[Stage::kSlots];
  for (const Stage& stage : stages) {
    if (stage.source < Stage::kPlanes) continue;
    program.sources[stage.source] = {
        reinterpret_cast<std::byte*>(slots[stage.source - Stage::kPlanes]), 0, 0,
        kLanes * sizeof(float), DataType::kFloat32};
  }

  // The accumulator lies along the rows as far as it fills, and then down the columns.
  const bool requantises = stages.size() == 1 && stages[0].kind == Stage::Kind::kScaleAndBias &&
                           size_of(output.type) == 1 && output.strides.column == 1 &&
                           rows >= kVectors;
  const int64_t wide = requantises ? 0 : columns / kWidth * kWidth;
  for (const bool along_rows : {true, false}) {
    if (along_rows ? wide == 0 : wide == columns) continue;
    for (size_t i = 0; i < planes.size(); ++i) aim(program.sources[i], planes[i], along_rows);
    aim(program.output, output, along_rows);
    program.height = along_rows ? 1 : kVectors;
    program.width = along_rows ? kWidth : kLanes;
    const int64_t whole_rows = along_rows ? rows : rows / kVectors * kVectors;
    const int64_t whole_columns = along_rows ? wide : columns / kLanes * kLanes;
    if (requantises) {
      (output.type == DataType::kInt8 ? requantise<int8_t>
                                      : requantise<uint8_t>)(program, whole_rows, whole_columns);
    } else {
      run_over<true>(program, 0, whole_rows, along_rows ? 0 : wide, whole_columns);
    }
    if (along_rows) continue;
    if (whole_columns < columns) run_over<false>(program, 0, whole_rows, whole_columns, columns);
    if (whole_rows < rows) run_over<false>(program, whole_rows, rows, wide, columns);
  }
}

}  // namespace tare::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tare::cpu {

HWY_EXPORT(run_stages);
void run_stages(std::span<const Stage> stages, std::span<const Plane> planes, const Plane& output,
                int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(run_stages)(stages, planes, output, rows, columns);
}

}  // namespace tare::cpu
#endif
