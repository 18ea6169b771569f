// Reads the text of an asm statement, once, and carries it out.
#include <fmt/format.h>

#include <bit>
#include <cstring>
#include <map>
#include <optional>
#include <unordered_map>

#include "base/numbers.h"
#include "emulator/library/board.h"
#include "emulator/library/instruction.h"

namespace emulator {
namespace {

constexpr int kMostRegisters = 96;
constexpr std::string_view kBlanks = " \t\n";

std::vector<std::string> words_of(std::string_view text, std::string_view separators) {
  std::vector<std::string> words;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != text.npos;) {
    at += words.emplace_back(text.substr(at, text.find_first_of(separators, at) - at)).size();
  }
  return words;
}

std::optional<Type> type_named(std::string word) {
  using Kind = Type::Kind;
  const int lanes = word.ends_with("x2") ? 2 : 1;
  word.resize(word.size() - (lanes == 2 ? 2 : 0));
  if (word == "e4m3") return Type{Kind::kFloat, 8, lanes};
  if (word == "bf16") return Type{Kind::kBfloat, 16, lanes};
  if (word == "tf32") return Type{Kind::kTf32, 32};
  if (word.size() < 2 || word.find_first_not_of("0123456789", 1) != word.npos) return {};
  const int bits = std::stoi(word.substr(1));
  if (word[0] == 'f') return Type{Kind::kFloat, bits, lanes};
  if (word[0] == 's') return Type{Kind::kSigned, bits, lanes};
  if (word[0] == 'u' || word[0] == 'b') return Type{Kind::kUnsigned, bits, lanes};
  return {};
}

// The first registers are the statement's operands.
class Statement {
 public:
  Statement(std::string_view text, int operands) : start_(operands) {
    for (const std::string& line : words_of(text, ";")) {
      const size_t begin = line.find_first_not_of(" \t\n{}");
      if (begin != line.npos && line[begin] != '.') add(std::string_view(line).substr(begin));
    }
    if (start_.size() > kMostRegisters) fault("an asm statement has too many registers");
  }

  void run(const Operand* operands, int count) const {
    Bits registers[kMostRegisters];
    std::ranges::copy(start_, registers);
    for (int i = 0; i < count; ++i) registers[i] = operands[i].bits;
    for (const Action& action : actions_) action(registers);
    for (int i = 0; i < count; ++i) {
      if (operands[i].to != nullptr) std::memcpy(operands[i].to, registers + i, operands[i].bytes);
    }
  }

 private:
  static std::string_view take_word(std::string_view& line) {
    const std::string_view word = line.substr(0, line.find_first_of(kBlanks));
    line.remove_prefix(std::min(line.find_first_not_of(kBlanks, word.size()), line.size()));
    return word;
  }

  void add(std::string_view line) {
    const std::string_view guard = line.starts_with('@') ? take_word(line) : "";
    const std::string_view name = take_word(line);
    Instruction instruction = {words_of(name, "."), {}, operands_in(line)};
    for (const std::string& word : instruction.words) {
      if (const std::optional<Type> type = type_named(word)) instruction.types.push_back(*type);
    }
    Action action;
    for (const auto find : {memory_action, matrix_action, arithmetic_action}) {
      if (!action) action = find(instruction);
    }
    if (!action) fault(fmt::format("the emulator lacks {}; add it in tests/emulator", name));
    if (guard.empty()) return actions_.push_back(action);
    const bool negated = guard[1] == '!';
    const int predicate = register_of(std::string(guard.substr(negated ? 2 : 1)));
    actions_.emplace_back([=](Bits* r) {
      if ((r[predicate] != 0) != negated) action(r);
    });
  }

  std::vector<Registers> operands_in(std::string_view text) {
    std::vector<Registers> operands;
    bool in_braces = false;
    for (const std::string& piece : words_of(text, ",")) {
      if (!in_braces) operands.emplace_back();
      in_braces = (in_braces || piece.find('{') != piece.npos) && piece.find('}') == piece.npos;
      for (const std::string& word : words_of(piece, " \t\n{}[]+")) {
        operands.back().push_back(register_of(word));
      }
    }
    return operands;
  }

  int register_of(const std::string& word) {
    if (word[0] == '%' && std::isdigit(word[1]) != 0) return std::stoi(word.substr(1));
    const auto [named, is_new] = names_.emplace(word, start_.size());
    if (is_new) start_.push_back(literal(word));
    return named->second;
  }

  static Bits literal(const std::string& word) {
    if (word.starts_with("0f") || word.starts_with("0F"))
      return std::stoull(word.substr(2), {}, 16);
    return std::strtoll(word.c_str(), nullptr, 0);
  }

  std::vector<Bits> start_;
  std::map<std::string, int> names_;
  std::vector<Action> actions_;
};

}  // namespace

double Type::get(Bits from, int place) const {
  const Bits raw = from >> place * bits << (64 - bits) >> (64 - bits);
  switch (kind) {
    case Kind::kUnsigned: return static_cast<double>(raw);
    case Kind::kSigned:
      return static_cast<double>(static_cast<int64_t>(raw << (64 - bits)) >> (64 - bits));
    case Kind::kBfloat: return tare::from_bfloat16(raw);
    case Kind::kTf32: return std::bit_cast<float>(static_cast<uint32_t>(raw & ~0x1FFFU));
    case Kind::kFloat: break;
  }
  if (bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(raw));
  return bits == 16 ? tare::from_half(raw) : tare::from_float8(raw);
}

Bits Type::put(double value, int place) const {
  const auto real = static_cast<float>(value);
  const Bits raw = !is_float()             ? static_cast<int64_t>(value)
                   : kind == Kind::kBfloat ? tare::to_bfloat16(real)
                   : kind == Kind::kTf32   ? (std::bit_cast<uint32_t>(real) + 0x1000) & ~0x1FFFU
                   : bits == 32            ? std::bit_cast<uint32_t>(real)
                   : bits == 16            ? tare::to_half(real)
                                           : tare::to_float8(real);
  return raw << (64 - bits) >> (64 - bits) << place * bits;
}

void Instruction::needs(int sm) const {
  if (board()->sm < sm) fault(fmt::format("{} needs sm_{}", fmt::join(words, "."), sm));
}

void interpret(const char* ptx, const Operand* operands, int count) {
  static std::unordered_map<const char*, Statement> known;  // kernels are never unloaded
  known.try_emplace(ptx, ptx, count).first->second.run(operands, count);
}

}  // namespace emulator
