// Instructions on one thread's registers, as the PTX manual defines them.
#include <cmath>
#include <map>

#include "emulator/library/instruction.h"

namespace emulator {
namespace {

using Kind = Type::Kind;

// Also joins a list into one register, or spreads one over a list.
Action move(const Instruction& in) {
  const Registers to = in.operands[0];
  const Registers from = in.operands[1];
  const int bits = in.types.at(0).bits;
  return [=](Bits* r) {
    const size_t joined = bits / from.size();
    const size_t spread = bits / to.size();
    Bits all = 0;
    for (size_t i = 0; i < from.size(); ++i) {
      all |= (r[from[i]] & ~Bits{0} >> (64 - joined)) << i * joined;
    }
    for (size_t i = 0; i < to.size(); ++i) r[to[i]] = all >> i * spread & ~Bits{0} >> (64 - spread);
  };
}

double saturated(double value, const Type& type) {
  const double end = std::ldexp(1, type.bits - (type.kind == Kind::kSigned ? 1 : 0));
  return std::isnan(value) ? 0 : std::clamp(value, type.kind == Kind::kSigned ? -end : 0, end - 1);
}

// d = the two saturated, below what fits of the fourth operand.
Action convert_and_pack(const Instruction& in) {
  in.needs(72);
  return [to = in.types[0], from = in.types[1], o = in.operands](Bits* r) {
    const auto part = [&](int i) { return to.put(saturated(from.get(r[o[i][0]]), to), 2 - i); };
    const Bits rest = o.size() > 3 ? r[o[3][0]] << 2 * to.bits : 0;
    r[o[0][0]] = static_cast<uint32_t>(rest | part(1) | part(2));
  };
}

Action convert(const Instruction& in) {
  if (in.has("pack")) return convert_and_pack(in);
  const Type to = in.types.at(0);
  const Type from = in.types.at(1);
  if (to.lanes > from.lanes || to.kind >= Kind::kBfloat || in.has("relu")) in.needs(80);
  if (in.has("e4m3x2")) in.needs(89);
  double (*round)(double) = [](double x) { return x; };
  if (in.has("rni")) round = std::nearbyint;
  if (in.has("rzi")) round = std::trunc;
  if (in.has("rmi")) round = std::floor;
  if (in.has("rpi")) round = std::ceil;
  const bool saturates = !to.is_float() && (from.is_float() || in.has("sat"));
  return [=, relu = in.has("relu"), o = in.operands](Bits* r) {
    Bits result = 0;
    for (int lane = 0; lane < to.lanes; ++lane) {
      double value =
          round(from.lanes > 1 ? from.get(r[o[1][0]], lane) : from.get(r[o[to.lanes - lane][0]]));
      if (relu && value < 0) value = 0;
      if (saturates) value = saturated(value, to);
      // A narrow integer is extended to its register.
      result |= to.is_float() ? to.put(value, lane) : static_cast<int64_t>(value);
    }
    r[o[0][0]] = result;
  };
}

Action dot_product(const Instruction& in) {
  in.needs(61);
  return [a = Type{in.types[0].kind, 8}, b = Type{in.types[1].kind, 8}, o = in.operands](Bits* r) {
    Bits sum = r[o[3][0]];
    for (int i = 0; i < 4; ++i)
      sum += static_cast<int>(a.get(r[o[1][0]], i) * b.get(r[o[2][0]], i));
    r[o[0][0]] = static_cast<uint32_t>(sum);
  };
}

using Sources = std::array<Bits, 4>;

Bits permute(const Sources& s) {
  Bits result = 0;
  for (int i = 0; i < 4; ++i) {
    const Bits choice = s[2] >> 4 * i;
    const Bits byte = (s[1] << 32 | static_cast<uint32_t>(s[0])) >> 8 * (choice & 7) & 0xFF;
    result |= ((choice & 8) == 0 ? byte : byte >= 0x80 ? 0xFF : 0) << 8 * i;
  }
  return result;
}

Bits look_up(const Sources& s) {
  Bits result = 0;
  for (int row = 0; row < 8; ++row) {
    if ((s[3] >> row & 1) == 0) continue;
    result |= (row & 4 ? s[0] : ~s[0]) & (row & 2 ? s[1] : ~s[1]) & (row & 1 ? s[2] : ~s[2]);
  }
  return static_cast<uint32_t>(result);
}

Action on_bits(const Instruction& in) {
  static const std::map<std::string, Bits (*)(const Sources&)> kFunctions = {
      {"prmt", permute},
      {"lop3", look_up},
      {"and", [](const Sources& s) { return s[0] & s[1]; }},
      {"or", [](const Sources& s) { return s[0] | s[1]; }},
      {"xor", [](const Sources& s) { return s[0] ^ s[1]; }},
      {"shl", [](const Sources& s) { return s[0] << s[1]; }},
      {"selp", [](const Sources& s) { return s[2] != 0 ? s[0] : s[1]; }}};
  const auto found = kFunctions.find(in.words[0]);
  if (found == kFunctions.end()) return {};
  return [function = found->second, o = in.operands](Bits* r) {
    Sources sources = {};
    for (size_t i = 1; i < o.size(); ++i) sources.at(i - 1) = r[o[i][0]];
    r[o[0][0]] = function(sources);
  };
}

using Numbers = std::array<double, 3>;

Action on_numbers(const Instruction& in) {
  static const std::map<std::string, double (*)(const Numbers&)> kFunctions = {
      {"add", [](const Numbers& x) { return x[0] + x[1]; }},
      {"sub", [](const Numbers& x) { return x[0] - x[1]; }},
      {"mul", [](const Numbers& x) { return x[0] * x[1]; }},
      {"div", [](const Numbers& x) { return x[0] / x[1]; }},
      {"fma", [](const Numbers& x) { return x[0] * x[1] + x[2]; }},
      {"min", [](const Numbers& x) { return std::fmin(x[0], x[1]); }},
      {"max", [](const Numbers& x) { return std::fmax(x[0], x[1]); }},
      {"neg", [](const Numbers& x) { return -x[0]; }},
      {"abs", [](const Numbers& x) { return std::abs(x[0]); }},
      {"rcp", [](const Numbers& x) { return 1 / x[0]; }},
      {"sqrt", [](const Numbers& x) { return std::sqrt(x[0]); }},
      {"rsqrt", [](const Numbers& x) { return 1 / std::sqrt(x[0]); }},
      {"ex2", [](const Numbers& x) { return std::exp2(x[0]); }},
      {"lg2", [](const Numbers& x) { return std::log2(x[0]); }},
      {"tanh", [](const Numbers& x) { return std::tanh(x[0]); }},
      {"eq", [](const Numbers& x) -> double { return x[0] == x[1]; }},
      {"ne", [](const Numbers& x) -> double { return x[0] != x[1]; }},
      {"lt", [](const Numbers& x) -> double { return x[0] < x[1]; }},
      {"le", [](const Numbers& x) -> double { return x[0] <= x[1]; }},
      {"gt", [](const Numbers& x) -> double { return x[0] > x[1]; }},
      {"ge", [](const Numbers& x) -> double { return x[0] >= x[1]; }}};
  const auto found = kFunctions.find(in.words[in.has("setp") ? 1 : 0]);
  if (found == kFunctions.end() || in.has("hi") || in.has("wide")) return {};
  const Type type = in.types.at(0);
  const bool is_half = type.is_float() && type.bits == 16;
  if (in.has("tanh") || (is_half && in.has("ex2"))) in.needs(75);
  if (in.has("NaN") || type.kind == Kind::kBfloat ||
      (is_half && (in.has("min") || in.has("max")))) {
    in.needs(80);
  }
  return [type, function = found->second, keeps_nan = in.has("NaN"), o = in.operands](Bits* r) {
    Bits result = 0;
    for (int lane = 0; lane < type.lanes; ++lane) {
      Numbers x = {};
      for (size_t i = 1; i < o.size(); ++i) x.at(i - 1) = type.get(r[o[i][0]], lane);
      result |= type.put(keeps_nan && std::isunordered(x[0], x[1]) ? NAN : function(x), lane);
    }
    r[o[0][0]] = result;
  };
}

}  // namespace

Action arithmetic_action(const Instruction& instruction) {
  if (instruction.has("mov")) return move(instruction);
  if (instruction.has("cvt")) return convert(instruction);
  if (instruction.has("dp4a")) return dot_product(instruction);
  if (Action action = on_bits(instruction)) return action;
  return on_numbers(instruction);
}

}  // namespace emulator
