// A formula of floats and bytes, run by a machine with one accumulator. That is eight vectors in
// registers, so choosing each stage costs little beside its arithmetic.
#pragma once

#include <array>
#include <span>

#include "base/formula.h"
#include "cpu/kernels/copy.h"

namespace tare::cpu {

// A matrix of float32, int8 or uint8 that stages read or write; or of int32, to read.
struct Plane {
  std::byte* data = nullptr;
  DataType type = DataType::kFloat32;
  Strides strides;
};

struct Stage {
  // Sources are the planes, and after those the slots in which the machine keeps values.
  static constexpr int kPlanes = Formula::kMaxOperands + 1;
  static constexpr int kSlots = 12;

  enum class Kind : uint8_t {
    kLoad,     // from a plane
    kKeep,     // in a slot
    kRestore,  // from one
    // With a source that is float32 and dense along its rows.
    kAdd,
    kSubtract,
    kSubtractFrom,
    kMultiply,
    kDivide,
    // With the numbers a and b.
    kFill,
    kShift,
    kScale,
    kDivideBy,
    kLeak,
    kClamp,
    kRound,
    kQuantise,    // between a and b
    kShiftScale,  // (accumulator + a) * b
    // What quantised layers spend their time on, each in one stage.
    kScaleAndBias,  // plane 0 * source + second, which are both the same in every row
    kAddBytes,      // accumulator + (source + a) * b, of bytes that are dense along their rows
    // fn(accumulator, a slot)
    kCall,
  };
  Kind kind;
  uint8_t source;
  Fn fn;
  float a;
  float b;
  uint8_t second;
};

// An element of the output is written after the same element of each plane was read. Bytes are
// rounded and saturated.
void run_stages(std::span<const Stage> stages, std::span<const Plane> planes, const Plane& output,
                int64_t rows, int64_t columns);

}  // namespace tare::cpu
