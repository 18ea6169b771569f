#include "cuda/ops/gemm/atoms.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/failure.h"

namespace tare::cuda {
namespace {

using Scope = Atom::Scope;

constexpr Arithmetic kF16 = Arithmetic::of(DataType::kFloat16);
constexpr Arithmetic kBf16 = Arithmetic::of(DataType::kBfloat16);
constexpr Arithmetic kTf32 = Arithmetic::of(DataType::kTf32);
constexpr Arithmetic kE4m3 = Arithmetic::of(DataType::kFloat8);
constexpr Arithmetic kS8S8 = Arithmetic::of(DataType::kInt8);
constexpr Arithmetic kU8U8 = Arithmetic::of(DataType::kUint8);
constexpr Arithmetic kU8S8 = {DataType::kUint8, DataType::kInt8, DataType::kInt32};

// The first that fits is taken.
constexpr Atom kAtoms[] = {
    {Scope::kWarpgroup, 64, 0, 16, kF16, 90, 90},
    {Scope::kWarpgroup, 64, 0, 16, kBf16, 90, 90},
    {Scope::kWarpgroup, 64, 0, 8, kTf32, 90, 90},
    {Scope::kWarpgroup, 64, 0, 32, kE4m3, 90, 90},
    {Scope::kWarpgroup, 64, 0, 32, kS8S8, 90, 90},
    {Scope::kWarpgroup, 64, 0, 32, kU8S8, 90, 90},

    {Scope::kWarp, 16, 8, 16, kF16, 80},
    {Scope::kWarp, 16, 8, 16, kBf16, 80},
    {Scope::kWarp, 16, 8, 8, kTf32, 80},
    {Scope::kWarp, 16, 8, 32, kE4m3, 89},
    {Scope::kWarp, 16, 8, 32, kS8S8, 80},
    {Scope::kWarp, 16, 8, 32, kU8S8, 80},
    {Scope::kWarp, 16, 8, 32, kU8U8, 80},

    {Scope::kWarp, 16, 8, 8, kF16, 75},
    {Scope::kWarp, 8, 8, 16, kS8S8, 75},
    {Scope::kWarp, 8, 8, 16, kU8S8, 75},

    {Scope::kQuadPair, 8, 8, 4, kF16, 70, 72},

    {Scope::kThread, 1, 1, 4, kS8S8, 61},
    {Scope::kThread, 1, 1, 4, kU8S8, 61},
    {Scope::kThread, 1, 1, 4, kU8U8, 61},
};

std::string_view ptx_type(DataType type) {
  switch (type) {
    case DataType::kFloat32: return "f32";
    case DataType::kFloat16: return "f16";
    case DataType::kBfloat16: return "bf16";
    case DataType::kTf32: return "tf32";
    case DataType::kFloat8: return "e4m3";
    case DataType::kInt32: return "s32";
    case DataType::kInt8: return "s8";
    case DataType::kUint8: return "u8";
    default: fail(ErrorCode::kInternal, "no atom has the type {}", name_of(type));
  }
}

// The operands of an asm statement, which names each register.
class AsmOperands {
 public:
  // "%3"
  std::string one(std::string_view constraint, std::string_view value) {
    std::string& list = constraint.starts_with('+') ? outputs_ : inputs_;
    list += fmt::format("{}\"{}\"({})", list.empty() ? "" : ", ", constraint, value);
    return fmt::format("%{}", count_++);
  }
  // "{%0, %1}"
  std::string array(std::string_view constraint, std::string_view name, int64_t count) {
    std::string all;
    for (int i = 0; i < count; ++i) {
      all += (i > 0 ? ", " : "") + one(constraint, fmt::format("{}[{}]", name, i));
    }
    return "{" + all + "}";
  }
  std::string statement(std::string_view instruction) const {
    return fmt::format("(\"{};\" : {} : {});", instruction, outputs_, inputs_);
  }

 private:
  std::string outputs_;
  std::string inputs_;
  int count_ = 0;
};

std::string_view sum_constraint(const Atom& atom) { return is_float(atom.types.sum) ? "+f" : "+r"; }

std::string shape_and_types(const Atom& atom, int columns, std::string_view layouts) {
  return fmt::format("m{}n{}k{}{}.{}.{}.{}", atom.rows, columns, atom.depth, layouts,
                     ptx_type(atom.types.sum), ptx_type(atom.types.a), ptx_type(atom.types.b));
}

std::string thread_function(const Atom& atom) {
  const auto sign = [](DataType type) { return ptx_type(type).front(); };
  return fmt::format(
      "INLINE void atom(Sum* sums, const u32* a, const u32* b) {{\n"
      "  asm(\"dp4a.{}32.{}32 %0, %1, %2, %0;\" : \"+r\"(sums[0]) : \"r\"(a[0]), \"r\"(b[0]));\n}}",
      sign(atom.types.a), sign(atom.types.b));
}

std::string warp_function(const Atom& atom) {
  const int lanes = atom.scope == Scope::kQuadPair ? 8 : 32;
  const int64_t words = atom.depth * size_of(atom.types.a) / 4;  // of a row or column
  AsmOperands operands;
  const std::string sums =
      operands.array(sum_constraint(atom), "sums", atom.rows * atom.columns / lanes);
  const std::string a = operands.array("r", "a", atom.rows * words / lanes);
  const std::string b = operands.array("r", "b", atom.columns * words / lanes);
  return fmt::format("INLINE void atom(Sum* sums, const u32* a, const u32* b) {{\n  asm{}\n}}",
                     operands.statement(fmt::format("mma.sync.aligned.{}.{} {}, {}, {}, {}",
                                                    shape_and_types(atom, atom.columns, ".row.col"),
                                                    ptx_type(atom.types.sum), sums, a, b, sums)));
}

std::string warpgroup_function(const Atom& atom, int columns, bool a_in_registers) {
  AsmOperands operands;
  const std::string sums = operands.array(sum_constraint(atom), "sums", columns / 2);
  const std::string a = a_in_registers ? operands.array("r", "a", 4) : operands.one("l", "a");
  const std::string b = operands.one("l", "b");
  // It adds to the sums. Floats are not negated, and those of 16 bits not transposed.
  std::string modes = is_float(atom.types.a) ? "1, 1, 1" : "1";
  if (size_of(atom.types.a) == 2) modes += a_in_registers ? ", 0" : ", 0, 0";
  return fmt::format(
      "INLINE void atom(Sum* sums, {} a, u64 b) {{\n  asm volatile{}\n}}",
      a_in_registers ? "const u32*" : "u64",
      operands.statement(fmt::format("wgmma.mma_async.sync.aligned.{} {}, {}, {}, {}",
                                     shape_and_types(atom, columns, ""), sums, a, b, modes)));
}

}  // namespace

void Multiplier::declare(KernelSource& source, int columns) const {
  source.declare(fmt::format("using Sum = {};\nusing FactorA = {};\nusing FactorB = {};",
                             cuda_type(atom.types.sum), cuda_type(a()), cuda_type(b())));
  source.constant("kAtomRows", atom.rows);
  source.constant("kAtomBytes", atom.depth * size_of(atom.types.a));
  source.flag("kQuadPairs", atom.scope == Scope::kQuadPair);
  source.flag("kRoundsFactors", rounds());
  source.flag("kSplitsFactors", splits);
  if (splits) source.declare("#define SPLITS_FACTORS");
  source.declare(atom.scope == Scope::kThread      ? thread_function(atom)
                 : atom.scope == Scope::kWarpgroup ? warpgroup_function(atom, columns, splits)
                                                   : warp_function(atom));
}

std::optional<Multiplier> multiplier_for(Scope scope, Arithmetic arithmetic, int64_t depth,
                                         const Gpu& gpu) {
  const bool splits = arithmetic == Arithmetic{};
  if ((splits || arithmetic == kTf32) && depth < kLeastSplitDepth) return std::nullopt;
  for (const Atom& atom : kAtoms) {
    if ((atom.scope == Scope::kQuadPair ? Scope::kWarp : atom.scope) == scope &&
        atom.types == (splits ? kBf16 : arithmetic) && gpu.sm >= atom.least_sm &&
        gpu.sm <= atom.most_sm) {
      return Multiplier{atom, splits};
    }
  }
  return std::nullopt;
}

std::string why_no_atom(Arithmetic arithmetic, int64_t depth) {
  if (size_of(arithmetic.a) == 4 && depth < kLeastSplitDepth) {
    return fmt::format("float32 sums of under {} products keep all their bits", kLeastSplitDepth);
  }
  return fmt::format("this GPU has no such instruction for {} by {}", name_of(arithmetic.a),
                     name_of(arithmetic.b));
}

void round_to_tf32(std::span<std::byte> floats) {
  for (float& x : std::span(reinterpret_cast<float*>(floats.data()), floats.size() / 4)) {
    x = rounded_to(DataType::kTf32, x);
  }
}

void split_to_bfloat16(std::span<std::byte> floats, int group) {
  constexpr auto kMost = static_cast<float>(traits_of(DataType::kBfloat16).highest);
  std::array<float, 16> whole = {};
  std::array<uint16_t, 32> parts = {};
  const size_t bytes = sizeof(float) * group;
  for (size_t start = 0; start < floats.size(); start += bytes) {
    std::memcpy(whole.data(), &floats[start], bytes);
    for (int i = 0; i < group; ++i) {
      const float x = whole[i / 8 * 8 + i % 8 / 2 + i % 2 * 4];
      parts[i] = to_bfloat16(x > kMost ? kMost : (x < -kMost ? -kMost : x));
      parts[group + i] = to_bfloat16(x - from_bfloat16(parts[i]));
    }
    std::memcpy(&floats[start], parts.data(), bytes);
  }
}

}  // namespace tare::cuda
