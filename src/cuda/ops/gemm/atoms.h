// Multiply atoms: the GPU's instructions that multiply small matrices, each as a description.
//
// A family has one kernel, which takes any atom of its scope. That works because the atoms of a
// scope lay out their fragments alike when depth is counted in bytes.
#pragma once

#include <optional>
#include <string>

#include "cuda/compile/kernel_source.h"

namespace tare::cuda {

struct Atom {
  // Who issues it together, which decides where the fragments lie.
  enum class Scope : uint8_t {
    kThread,     // dp4a
    kQuadPair,   // Volta's mma.sync: a warp makes four products, eight lanes each
    kWarp,       // mma.sync
    kWarpgroup,  // wgmma
  };

  Scope scope;
  int rows;
  int columns;  // 0: the tiling's
  int depth;
  Arithmetic types;
  int least_sm;
  int most_sm = INT32_MAX;
};

// How a product uses an atom.
struct Multiplier {
  Atom atom;
  // Each float32 operand is taken as the sum of two bfloat16, which gives it 16 bits and float32's
  // range. Of the four products, that of the two small parts is left out.
  bool splits = false;

  bool rounds() const { return atom.types.a == DataType::kTf32; }
  // The types in which operands wait in shared memory.
  DataType a() const { return splits || rounds() ? DataType::kFloat32 : atom.types.a; }
  DataType b() const { return splits || rounds() ? DataType::kFloat32 : atom.types.b; }
  // Instructions for each 32 bytes of depth, where a float16 atom needs one.
  double work() const { return splits ? 1.5 : 1; }
  // The start of a tactic's variant, where the tensors' types do not tell the arithmetic.
  std::string_view label() const { return splits ? "bf16x3-" : rounds() ? "tf32-" : ""; }

  // Declares Sum, and atom(sums, a, b) for one instruction: a and b point to registers, but for
  // wgmma's descriptors. `columns` is for an atom that leaves them open.
  void declare(KernelSource& source, int columns = 0) const;
};

// A float32 product of less depth stays on the ordinary units, with all of its bits. Tensor cores
// would gain little, and these are the products that make angles and coordinates.
constexpr int64_t kLeastSplitDepth = 32;

// The best atom of a scope that meets the arithmetic on this GPU. kWarp takes in kQuadPair.
std::optional<Multiplier> multiplier_for(Atom::Scope scope, Arithmetic arithmetic, int64_t depth,
                                         const Gpu& gpu);

std::string why_no_atom(Arithmetic arithmetic, int64_t depth);

// Prepares float32 weights in place. Splitting turns each `group` of them into their high parts and
// then their low parts, in the order in which split() of atom.cuh leaves the other operand.
void round_to_tf32(std::span<std::byte> floats);
void split_to_bfloat16(std::span<std::byte> floats, int group);

}  // namespace tare::cuda
