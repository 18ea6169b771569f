// One instruction of inline PTX, and the three kinds that the emulator knows.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/library/threads.h"

namespace emulator {

// An operand: one register, a list in braces, or the terms of an address. Literals are in
// registers too.
using Registers = std::vector<int>;

struct Type {
  enum class Kind : uint8_t { kUnsigned, kSigned, kFloat, kBfloat, kTf32 };
  Kind kind = Kind::kUnsigned;
  int bits = 32;
  int lanes = 1;  // 2 in f16x2

  bool is_float() const { return kind >= Kind::kFloat; }
  // Of the element at that place in a register.
  double get(Bits from, int place = 0) const;
  Bits put(double value, int place = 0) const;  // integers wrap
};

struct Instruction {
  std::vector<std::string> words;  // "cvt", "rn", "f16", "f32"
  std::vector<Type> types;         // those of the words that are types
  std::vector<Registers> operands;

  bool has(std::string_view word) const { return std::ranges::count(words, word) > 0; }
  void needs(int sm) const;  // faults on an older GPU
};

using Action = std::function<void(Bits* registers)>;

// Each gives nothing for an instruction that is not its own.
Action arithmetic_action(const Instruction& instruction);
Action memory_action(const Instruction& instruction);
Action matrix_action(const Instruction& instruction);

inline Bits address_in(const Registers& terms, const Bits* registers) {
  Bits sum = 0;
  for (const int term : terms) sum += registers[term];
  return sum;
}

}  // namespace emulator
