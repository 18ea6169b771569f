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
HWY_NOINLINE void gather(const std::byte* from, const Cursor& cursor, const Place& at, float* to) {
  for (int64_t i = 0; i < at.vectors; ++i, from += cursor.step, to += kLanes) {
    for (int64_t j = 0; j < at.lanes; ++j) {
      to[j] = static_cast<float>(*reinterpret_cast<const T*>(from + j * cursor.column));
    }
  }
}

template <class T>
HWY_NOINLINE void scatter(const T* from, const Cursor& cursor, Place at, std::byte* to) {
  const int64_t column = cursor.column;
  for (int64_t i = 0; i < at.vectors; ++i, to += cursor.step, from += kLanes) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < at.lanes; ++j) *reinterpret_cast<T*>(to + j * column) = from[j];
  }
}

template <bool kWhole>
struct Machine {
  const Place& at;
  float* spare;  // room for the accumulator

  HWY_INLINE int64_t lanes() const { return kWhole ? kLanes : at.lanes; }
  template <class T>
  HWY_INLINE T* address(const Cursor& cursor, int64_t i) const {
    return reinterpret_cast<T*>(cursor.data + at.row * cursor.row + at.column * cursor.column +
                                (kWhole ? i : std::min(i, at.vectors - 1)) * cursor.step);
  }
  HWY_INLINE FloatVector floats(const Cursor& cursor, int i) const {
    return load_as_floats(address<float>(cursor, i), lanes());
  }
  HWY_INLINE void from_spare(Accumulator& v) const {
    TARE_EACH(i, kVectors)
    v[i] = hn::Load(d, spare + (kWhole ? i : std::min<int64_t>(i, at.vectors - 1)) * kLanes);
  }

  template <class T>
  HWY_INLINE void load(const Cursor cursor, Accumulator& v) const {
    if (cursor.column == sizeof(T)) {
      TARE_EACH(i, kVectors) v[i] = load_as_floats(address<T>(cursor, i), lanes());
    } else if (cursor.column == 0) {
      TARE_EACH(i, kVectors) v[i] = hn::Set(d, static_cast<float>(*address<T>(cursor, i)));
    } else {
      gather<T>(address<std::byte>(cursor, 0), cursor, at, spare);
      from_spare(v);
    }
  }

  HWY_INLINE static void saturate(Accumulator& v, float low, float high) {
    TARE_EACH(i, kVectors) {
      v[i] = hn::Min(hn::Max(hn::IfThenZeroElse(hn::IsNaN(v[i]), v[i]), hn::Set(d, low)),
                     hn::Set(d, high));
    }
  }

  template <class T>
  HWY_INLINE void store(const Cursor cursor, Accumulator& v) const {
    if constexpr (sizeof(T) == 1) saturate(v, hwy::LimitsMin<T>(), hwy::LimitsMax<T>());
    if (cursor.column == sizeof(T)) {
      TARE_EACH(i, kVectors) store_as(v[i], address<T>(cursor, i), lanes());
      return;
    }
    TARE_EACH(i, kVectors) store_as(v[i], reinterpret_cast<T*>(spare) + i * kLanes, kLanes);
    scatter(reinterpret_cast<T*>(spare), cursor, at, address<std::byte>(cursor, 0));
  }

  HWY_INLINE void apply(const Stage& stage, const Cursor source, Accumulator& v) const {
    using K = Stage::Kind;
    auto* const slot = reinterpret_cast<float*>(source.data);
    const FloatVector a = hn::Set(d, stage.a);
    switch (stage.kind) {
      case K::kLoad:
        if (source.type == DataType::kFloat32) return load<float>(source, v);
        if (source.type == DataType::kInt32) return load<int32_t>(source, v);
        return source.type == DataType::kInt8 ? load<int8_t>(source, v) : load<uint8_t>(source, v);
      case K::kRestore: TARE_EACH(i, kVectors) v[i] = hn::Load(d, slot + i * kLanes); return;
      case K::kKeep: TARE_EACH(i, kVectors) hn::Store(v[i], d, slot + i * kLanes); return;
      case K::kAdd: TARE_EACH(i, kVectors) v[i] += floats(source, i); return;
      case K::kSubtract: TARE_EACH(i, kVectors) v[i] -= floats(source, i); return;
      case K::kSubtractFrom: TARE_EACH(i, kVectors) v[i] = floats(source, i) - v[i]; return;
      case K::kMultiply: TARE_EACH(i, kVectors) v[i] *= floats(source, i); return;
      case K::kDivide: TARE_EACH(i, kVectors) v[i] /= floats(source, i); return;
      case K::kFill: TARE_EACH(i, kVectors) v[i] = a; return;
      case K::kShift: TARE_EACH(i, kVectors) v[i] += a; return;
      case K::kScale: TARE_EACH(i, kVectors) v[i] *= a; return;
      case K::kDivideBy: TARE_EACH(i, kVectors) v[i] /= a; return;
      case K::kLeak:
        TARE_EACH(i, kVectors) v[i] = hn::IfThenElse(v[i] < hn::Zero(d), v[i] * a, v[i]);
        return;
      case K::kClamp:
        TARE_EACH(i, kVectors) v[i] = at_most(at_least(v[i], a), hn::Set(d, stage.b));
        return;
      case K::kSaturate: return saturate(v, stage.a, stage.b);
      case K::kRound: TARE_EACH(i, kVectors) v[i] = hn::Round(v[i]); return;
      case K::kCall:
        TARE_EACH(i, kVectors) hn::Store(v[i], d, spare + i * kLanes);
        cpu::apply_floats(stage.fn, spare, slot, spare, (kWhole ? kVectors : at.vectors) * kLanes);
        return from_spare(v);
    }
  }
};

template <bool kWhole>
HWY_NOINLINE void run_at(std::span<const Stage> stages, const Cursor* sources, const Cursor& output,
                         const Place at, float* spare) {
  const Machine<kWhole> machine{at, spare};
  Accumulator v;
  TARE_EACH(i, kVectors) v[i] = hn::Zero(d);
  for (const Stage& stage : stages) machine.apply(stage, sources[stage.source], v);
  if (output.type == DataType::kFloat32) return machine.template store<float>(output, v);
  if (output.type == DataType::kInt8) return machine.template store<int8_t>(output, v);
  machine.template store<uint8_t>(output, v);
}

Cursor cursor_of(const Plane& plane, bool along_rows) {
  const int64_t size = size_of(plane.type);
  const auto [row, column] = plane.strides;
  return {plane.data, row * size, column * size, (along_rows ? kLanes * column : row) * size,
          plane.type};
}

}  // namespace

void run_stages(std::span<const Stage> stages, std::span<const Plane> planes, const Plane& output,
                int64_t rows, int64_t columns) {
  constexpr int64_t kWidth = kVectors * kLanes;
  alignas(64) float slots[Stage::kSlots + 1][kWidth];
  float* const spare = slots[Stage::kSlots];
  Cursor sources[Stage::kPlanes + Stage::kSlots];
  for (int i = 0; i < Stage::kSlots; ++i) {
    sources[Stage::kPlanes + i] = {reinterpret_cast<std::byte*>(slots[i]), 0, 0,
                                   kLanes * sizeof(float), DataType::kFloat32};
  }

  // The accumulator lies along the rows as far as it fills, and then down the columns.
  const int64_t wide = columns / kWidth * kWidth;
  for (size_t i = 0; i < planes.size(); ++i) sources[i] = cursor_of(planes[i], true);
  Cursor to = cursor_of(output, true);
  for (int64_t row = 0; row < rows && wide > 0; ++row) {
    for (int64_t column = 0; column < wide; column += kWidth) {
      run_at<true>(stages, sources, to, {row, column, kVectors, kLanes}, spare);
    }
  }
  for (size_t i = 0; i < planes.size(); ++i) sources[i] = cursor_of(planes[i], false);
  to = cursor_of(output, false);
  for (int64_t row = 0; row < rows; row += kVectors) {
    for (int64_t column = wide; column < columns; column += kLanes) {
      const Place at{row, column, std::min<int64_t>(kVectors, rows - row),
                     std::min(kLanes, columns - column)};
      const bool is_whole = at.vectors == kVectors && at.lanes == kLanes;
      (is_whole ? run_at<true> : run_at<false>)(stages, sources, to, at, spare);
    }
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
