#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <random>

#include "base/failure.h"
#include "base/file.h"
#include "base/formula.h"
#include "base/units.h"
#include "support/harness.h"

namespace tare::test {
namespace {

const Symbol kSymbols[] = {{"n", 1, 8, 4}, {"h", 3, 40, 40}, {"w", 0, 17, 9}};
Dim symbol(int index) { return Dim::symbol(index, kSymbols[index]); }

Dim combine(Dim::Kind kind, const Dim& a, const Dim& b) {
  switch (kind) {
    case Dim::Kind::kAdd: return a + b;
    case Dim::Kind::kMultiply: return a * b;
    case Dim::Kind::kFloorDiv: return floor_div(a, b);
    case Dim::Kind::kMin: return min(a, b);
    default: return max(a, b);
  }
}

Dim reassembled(const Dim& dim) {
  const Dim::Parts parts = dim.parts();
  if (parts.kind == Dim::Kind::kConstant) return parts.value;
  if (parts.kind == Dim::Kind::kSymbol) return symbol(static_cast<int>(parts.value));
  return combine(parts.kind, reassembled(parts.a), reassembled(parts.b));
}

// An expression, and its value by plain arithmetic.
std::pair<Dim, int64_t> random_expression(std::mt19937& random, SymbolValues values, int depth) {
  if (depth == 0) {
    const int index = static_cast<int>(random() % 5);
    const int64_t number = static_cast<int64_t>(random() % 19) - 6;
    return index < 3 ? std::pair(symbol(index), values[index]) : std::pair(Dim(number), number);
  }
  const auto [a, x] = random_expression(random, values, depth - 1);
  const auto [b, y] = random_expression(random, values, static_cast<int>(random() % depth));
  switch (random() % 6) {
    case 0: return {a * b, x * y};
    case 1: return {min(a, b), std::min(x, y)};
    case 2: return {max(a, b), std::max(x, y)};
    case 3: return {a - b, x - y};
    default:
      if (y == 0) return {a + b, x};
      return {floor_div(a, b), std::floor(static_cast<double>(x) / static_cast<double>(y))};
  }
}

TEST(Dim, SimplifyingKeepsValuesAndBounds) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    Dims values;
    for (const Symbol& s : kSymbols)
      values.push_back(s.min + static_cast<int>(random() % (s.max - s.min + 1)));
    const auto [dim, value] = random_expression(random, values, 4);
    ASSERT_EQ(dim.at(values), value) << dim.text() << " at " << text(values);
    ASSERT_LE(dim.lowest(), value) << dim.text();
    ASSERT_GE(dim.highest(), value) << dim.text();
    ASSERT_EQ(dim.divisor() == 0 ? value : value % dim.divisor(), 0) << dim.text();
    ASSERT_EQ(reassembled(dim).at(values), value) << dim.text();
  }
}

TEST(Dim, EqualByAlgebraIsEqual) {
  const Dim n = symbol(0);
  const Dim h = symbol(1);
  EXPECT_EQ(floor_div(n * h * 768, h * 64), n * 12);
  EXPECT_EQ(floor_div((h + 1) * (n + 2), n + 2), h + 1);
  EXPECT_EQ(floor_div(floor_div(h, 2), 2), floor_div(h, 4));
  EXPECT_EQ(floor_div(h + 2 - 3, 2) + 1, ceil_div(h, 2));
  EXPECT_EQ(min(h, 1000), h);
  EXPECT_EQ((h * 4) % 2, 0);
  EXPECT_EQ((n * h).at_usual(), 160);
}

TEST(Dim, RefusesWhatWouldOverflowOrExplode) {
  EXPECT_THROW(symbol(1) * (int64_t{1} << 60), Failure);
  EXPECT_THROW(floor_div(symbol(0), 0), Failure);
  const auto grow = [] {
    Dim dim = symbol(1);
    for (int i = 0; i < 100; ++i) dim = floor_div(dim * symbol(0), dim + 1);
  };
  EXPECT_NE(failure_of(grow), "");
}

TEST(Half, EveryValueComesBackAndMidpointsRoundToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const int exponent = bits >> 10;
    const float value = std::ldexp(static_cast<float>((bits & 1023) + (exponent > 0 ? 1024 : 0)),
                                   std::max(exponent, 1) - 25);
    ASSERT_EQ(from_half(bits), value);
    ASSERT_EQ(to_half(-value), bits | 0x8000);
    ASSERT_EQ(to_half((value + from_half(bits + 1)) / 2), bits + bits % 2);
  }
  EXPECT_TRUE(std::isinf(from_half(to_half(65520))));
  EXPECT_TRUE(std::isnan(from_half(to_half(NAN))));
}

TEST(Formula, IntegerEdgesAreDefined) {
  EXPECT_EQ(compute(Fn::kDiv, INT64_MIN, int64_t{-1}), INT64_MIN);
  EXPECT_EQ(compute(Fn::kDiv, int64_t{7}, int64_t{0}), 0);
  EXPECT_EQ(compute(Fn::kMod, int64_t{-7}, int64_t{3}), 2);
  EXPECT_EQ(compute(Fn::kFmod, int64_t{-7}, int64_t{3}), -1);
  EXPECT_EQ(cast_to_integer(300.7F, DataType::kUint8), 44);
  EXPECT_EQ(cast_to_integer(NAN, DataType::kInt32), 0);
}

TEST(Formula, RefusesMixedTypesAndMissingOperands) {
  Formula formula;
  const int x = formula.operand(1);
  EXPECT_THROW(formula.validate(1, 0), Failure);
  formula.apply(Fn::kAdd, x, formula.integer(1));
  EXPECT_THROW(formula.validate(2, 0), Failure);
}

TEST(Sizes, ReadAsPeopleWriteThem) {
  for (const char* text : {"96", "96M", "96MiB", " 96 mib ", "98304K", "100663296B"}) {
    EXPECT_EQ(parse_size(text), 96 * kMiB) << text;
  }
  EXPECT_EQ(parse_size("1.5GB"), 1'500'000'000);
  for (const char* text : {"", "-1", "MiB", "9 6", "1,5G", "nan", "96Mbit", "99999999999T"}) {
    EXPECT_THROW(parse_size(text), Failure) << text;
  }
}

TEST(NewFile, ReplacesTheOldOneOnlyOnCommit) {
  const TempFolder folder;
  write_file(folder / "a", "old");
  {
    NewFile abandoned(folder / "a");
    abandoned.write(std::as_bytes(std::span("new")));
  }
  EXPECT_EQ(read_file(folder / "a", kKiB), "old");
  ASSERT_EQ(symlink("a", (folder / "link").c_str()), 0);
  write_file(folder / "link", "new");
  EXPECT_EQ(read_file(folder / "a", kKiB), "new");
}

TEST(File, RefusesWhatIsNotARegularFile) {
  const TempFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THROW(File(folder / "pipe"), Failure);
  EXPECT_THROW(NewFile(folder / "pipe"), Failure);
  EXPECT_THROW(File(folder.path()), Failure);
}

}  // namespace
}  // namespace tare::test
