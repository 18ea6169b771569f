// What a step does, as data that a later release can still run. Calls name the step's views by
// their position, and so know nothing of addresses.
#pragma once

#include <array>
#include <string>
#include <variant>
#include <vector>

#include "base/formula.h"

namespace tare {

// An operation of the CPU runtime. Its views are the node's inputs, its epilogue's operands, its
// outputs, and the scratch if it has any.
struct CpuCall {
  struct Attribute {
    std::string name;
    std::vector<Dim> integers = {};
    std::vector<float> reals = {};
  };

  std::string operation;  // with its weight layout, such as "conv.k16"; never changes meaning
  std::vector<Attribute> attributes = {};
  int inputs = 0;
  int operands = 0;
  Formula epilogue = {};
};

// The arguments of cuTensorMapEncodeTiled, or of cuTensorMapEncodeIm2col if there are corners.
// Axes run from the innermost outwards.
struct TensorMapRecipe {
  int view = 0;
  Dim offset = 0;  // bytes from the view's start
  DataType type = DataType::kFloat16;
  Shape sizes = {};
  Shape strides = {};           // bytes, for every axis but the first
  std::vector<int> box = {};    // im2col: {channels, pixels}
  std::vector<int> steps = {};  // for every axis
  Shape lower_corner = {};
  Shape upper_corner = {};
  int swizzle_bytes = 0;  // 0, 32, 64 or 128
};

// A kernel launch. The kernel is called "kernel" and takes one struct, filled in from `fields`.
struct CudaCall {
  struct Field {
    enum class Kind : uint8_t {
      kInt32,
      kInt64,
      kPointer,
      kTensorMap,
      kFault,  // points to an int, which the kernel sets to fail the run for an index out of range
    };
    Kind kind = Kind::kInt32;
    int offset = 0;  // in the struct
    int index = 0;   // the view pointed to, or the entry of `maps`
    Dim value = {};
  };

  int code = 0;  // in Program::code
  std::array<Dim, 3> grid = {1, 1, 1};
  int threads = 0;
  int shared_bytes = 0;  // dynamic
  // It may start while the kernel before it still runs, as it waits for that one itself.
  bool starts_early = false;
  int struct_bytes = 0;
  std::vector<Field> fields = {};
  std::vector<TensorMapRecipe> maps = {};
};

// Launches that run one after another, and share the step's views and scratch.
using CudaCalls = std::vector<CudaCall>;

// Copies streamed weights, view 0, into the arena, view 1. It starts once all earlier steps have
// ended, and later ones may run meanwhile, up to the first that awaits it. Fetches end in order.
struct FetchCall {};

// The application's own layer. Its views are the inputs, the outputs, and the scratch if it has
// any, all dense and row-major.
struct CustomCall {
  std::string type;
  std::string state;
};

// Decides what runs next. A kBegin and its kEnd enclose a step list, and lists nest like brackets.
// An arm of a branch is a list that runs once or not at all. Any view is one int64, and is read.
struct ControlCall {
  enum class Kind : uint8_t {
    kBegin,    // the list runs `times` times; with a view, only for as long as that is not 0
    kEnd,      // no view
    kMeasure,  // `symbol` takes the view's value, which must lie within its range
  };
  Kind kind = Kind::kBegin;
  int symbol = -1;  // of a kBegin, if it has one: the number of the turn, from 0
  Dim times = 0;
  std::vector<Requirement> requirements = {};  // at each turn, or once the value is taken
};

using Call = std::variant<CpuCall, CudaCalls, FetchCall, CustomCall, ControlCall>;

// Whether one of its kernels has an argument of Kind::kFault.
inline bool may_fault(const Call& call) {
  const auto* launches = std::get_if<CudaCalls>(&call);
  if (launches == nullptr) return false;
  for (const CudaCall& launch : *launches) {
    for (const CudaCall::Field& field : launch.fields) {
      if (field.kind == CudaCall::Field::Kind::kFault) return true;
    }
  }
  return false;
}

}  // namespace tare
