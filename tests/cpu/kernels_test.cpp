#include <bit>
#include <cmath>
#include <numeric>

#include "cpu/instruction_sets.h"
#include "cpu/kernels/rows.h"
#include "cpu/matrix.h"
#include "cpu/product.h"

namespace tare::cpu {
namespace {

TARE_ON_EACH_INSTRUCTION_SET(Kernels);

std::vector<float> awkward_numbers() {
  std::vector<float> numbers = {0, NAN};
  for (const float size : {1e-30F, 0.5F, 88.0F, 89.0F, 105.0F, 1e38F, INFINITY}) {
    numbers.insert(numbers.end(), {size, -size});
  }
  for (float size = 1e-4F; size < 200; size *= 1.05F) numbers.insert(numbers.end(), {size, -size});
  numbers.resize(round_up(std::ssize(numbers), kPanel), 1);
  return numbers;
}

TEST_P(Kernels, FunctionsOfFloatsAgreeWithTheirDefinitions) {
  const std::vector<float> a = awkward_numbers();
  for (const int shift : {0, 1, 7}) {
    std::vector<float> b = a;
    std::rotate(b.begin(), b.begin() + shift, b.end());
    for (int number = static_cast<int>(Fn::kNeg); number <= static_cast<int>(Fn::kLeaky);
         ++number) {
      const auto fn = static_cast<Fn>(number);
      std::vector<float> actual(a.size());
      apply_floats(fn, a.data(), b.data(), actual.data(), std::ssize(a));
      for (size_t i = 0; i < a.size(); ++i) {
        const float expected = compute(fn, a[i], b[i]);
        // GELU's far tail is tiny beside its argument, and right only in proportion to that.
        const float floor = fn == Fn::kGelu ? 5e-7F : 1e-37F;
        const bool agrees =
            std::isfinite(expected)
                ? std::abs(actual[i] - expected) <= 1e-6F * std::abs(expected) + floor
                : actual[i] == expected || (std::isnan(expected) && std::isnan(actual[i]));
        ASSERT_TRUE(agrees) << name_of(fn) << "(" << a[i] << ", " << b[i] << ") is " << expected
                            << ", not " << actual[i];
      }
    }
  }
}

TEST_P(Kernels, EveryHalfSurvivesARoundTrip) {
  constexpr int64_t kCount = 1 << 16;
  std::vector<uint16_t> halves(kCount);
  std::iota(halves.begin(), halves.end(), 0);
  const std::vector<uint16_t> original = halves;
  const Matrix matrix(
      {reinterpret_cast<std::byte*>(halves.data()), DataType::kFloat16, 1, {kCount}, {1}}, {}, {0});
  std::vector<float> floats(kCount);
  matrix.load({0, 1, 0, kCount}, floats.data(), 0);
  std::fill(halves.begin(), halves.end(), 0);
  matrix.store({0, 1, 0, kCount}, floats.data(), 0);
  for (const uint16_t bits : original) {
    if (std::isnan(from_half(bits))) {
      ASSERT_TRUE(std::isnan(floats[bits]) && std::isnan(from_half(halves[bits])));
    } else {
      ASSERT_EQ(floats[bits], from_half(bits));
      ASSERT_EQ(halves[bits], bits);
    }
  }
}

TEST_P(Kernels, CopiesTouchExactlyTheirElements) {
  constexpr int64_t kRows = 9;
  constexpr int64_t kColumns = 35;
  const Strides layouts[] = {{40, 1}, {1, 11}, {80, 2}, {-40, -1}, {2, 24}};
  std::vector<float> from(4000);
  std::iota(from.begin(), from.end(), 1.0F);
  for (const Strides source : layouts) {
    for (const Strides target : layouts) {
      std::vector<float> actual(from.size());
      std::vector<float> expected(from.size());
      copy_floats(&from[2000], source, &actual[2000], target, kRows, kColumns);
      for (int64_t i = 0; i < kRows; ++i) {
        for (int64_t j = 0; j < kColumns; ++j) {
          expected[2000 + i * target.row + j * target.column] =
              from[2000 + i * source.row + j * source.column];
        }
      }
      ASSERT_EQ(actual, expected);
    }
  }
}

TEST(Tiling, CoversEachElementOnceWithinItsLimits) {
  for (const int threads : {1, 2, 7}) {
    for (const auto& [rows, columns] : {std::pair{1, 1}, {1, 1000}, {49, 255}, {433, 17}}) {
      const Tiling tiling(rows, columns, 1, threads);
      std::vector<int> counts(static_cast<size_t>(rows) * columns);
      for (int64_t i = 0; i < tiling.blocks(); ++i) {
        const Block block = tiling.block(i);
        ASSERT_TRUE(block.rows <= kBlockRows && block.columns <= kBlockColumns);
        ASSERT_EQ(block.column % kPanel, 0);
        for (int64_t at = 0; at < block.rows * block.columns; ++at) {
          ++counts.at((block.row + at / block.columns) * columns + block.column +
                      at % block.columns);
        }
      }
      EXPECT_EQ(std::count(counts.begin(), counts.end(), 1), rows * columns);
    }
  }
}

}  // namespace
}  // namespace tare::cpu
