// The vector loops by themselves. This file needs little else, so that it can be cross-compiled.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "cpu/instruction_sets.h"
#include "cpu/kernels/integers.h"
#include "cpu/kernels/rows.h"
#include "cpu/kernels/stages.h"
#include "cpu/kernels/tiles.h"
#include "cpu/kernels/winograd.h"
#include "cpu/runtime/matrix.h"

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

// Extremes of both signs, where x86's older product of bytes would saturate.
TEST_P(Kernels, ProductsOfGroupsAreExact) {
  constexpr int64_t kRows = 7;
  constexpr int64_t kGroups = 16;
  std::mt19937 random(1);
  std::vector<uint8_t> left(kRows * kGroups * 4);
  std::vector<int8_t> right(2 * kGroups * kPanel * 4);
  for (uint8_t& x : left) x = std::array{255, 128, 127, 3}[random() % 4];
  for (int8_t& w : right) w = static_cast<int8_t>(std::array{-128, 127, -5}[random() % 3]);
  for (const bool dots : {false, true}) {
    allow_dot_products(dots);
    const Group group = native_group();
    std::vector<int32_t> sums(2 * kIntegerTileRows * 2 * kPanel);
    IntegerProduct product{reinterpret_cast<std::byte*>(left.data()),
                           kGroups * 4,
                           reinterpret_cast<std::byte*>(right.data()),
                           kGroups * kPanel * 4,
                           kRows,
                           2 * kPanel,
                           kGroups,
                           sums.data(),
                           2 * kPanel};
    std::vector<std::byte> lefts(2 * left.size());
    std::vector<std::byte> rights(2 * right.size());
    if (group == Group::kInt16) {
      split_groups(product.left, false, std::ssize(left), lefts.data(), lefts.data() + left.size());
      split_groups(product.right, true, std::ssize(right), rights.data(),
                   rights.data() + right.size());
      product.left = lefts.data();
      product.right = rights.data();
      multiply_integers(product);
      product.left += left.size();
      product.right += right.size();
      product.resumes = true;
    }
    multiply_integers(product);
    for (int64_t i = 0; i < kRows * 2 * kPanel; ++i) {
      int32_t expected = 0;
      for (int64_t k = 0; k < kGroups * 4; ++k) {
        const uint8_t x = left[i / (2 * kPanel) * kGroups * 4 + k];
        const int8_t w =
            right[((i / kPanel % 2 * kGroups + k / 4) * kPanel + i % kPanel) * 4 + k % 4];
        expected += (group == Group::kInt8 ? static_cast<int8_t>(x) : x) * w;
      }
      ASSERT_EQ(sums[i], expected) << "sum " << i << (dots ? "" : " without dot products");
    }
  }
}

TEST_P(Kernels, StoredBytesAreRoundedAndSaturated) {
  std::vector<float> numbers = awkward_numbers();
  numbers.insert(numbers.end(), {1.5F, 2.5F, -127.5F, 127.5F, 254.5F, 255.5F, 3e9F});
  const int64_t count = std::ssize(numbers);
  const Plane from{reinterpret_cast<std::byte*>(numbers.data()), DataType::kFloat32, {0, 1}};
  const Stage load{.kind = Stage::Kind::kLoad};
  for (const DataType type : {DataType::kInt8, DataType::kUint8}) {
    std::vector<std::byte> bytes(count);
    run_stages({&load, 1}, {&from, 1}, {bytes.data(), type, {0, 1}}, 1, count);
    for (int64_t i = 0; i < count; ++i) {
      ASSERT_EQ(bytes[i], static_cast<std::byte>(quantised_to(type, numbers[i]))) << numbers[i];
    }
  }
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

// Small integers, whose sums are exact.
std::vector<float> some_integers(int64_t count, int seed) {
  std::minstd_rand random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 9) - 4;
  return values;
}

// Two taps of rows of 48, and results that go through every stage of a Finish.
struct TileCase {
  static constexpr int64_t kPitch = 48;
  static constexpr float kUntouched = 999;

  TileCase(int64_t rows, int64_t columns)
      : x(some_integers(2 * rows * kPitch, 1)),
        sums(some_integers(rows * kPitch, 2)),
        residual(some_integers(rows * kPitch, 3)),
        y(rows * kPitch, kUntouched) {
    for (int64_t i = 0; i < 2 * rows; ++i) starts.push_back(&x[i * kPitch]);
    for (int64_t i = 0; i < rows; ++i) {
      outputs.push_back(&y[i * kPitch]);
      residuals.push_back(&residual[i * kPitch]);
    }
    results = {rows, columns, sums.data(), kPitch, &finish, outputs.data(), residuals.data()};
  }

  // sum(row, column) is the value before the Finish.
  template <class Sum>
  testing::AssertionResult gave(const Sum& sum) const {
    for (int64_t at = 0; at < std::ssize(y); ++at) {
      const int64_t column = at % kPitch;
      float expected = kUntouched;
      if (column < results.columns) {
        expected = sum(at / kPitch, column) * factors[column] + factors[column + 1] + residual[at];
        expected = std::clamp(expected < 0 ? expected / 2 : expected, finish.low, finish.high);
      }
      if (y[at] != expected) {
        return testing::AssertionFailure() << "element " << at << " of " << results.rows << "x"
                                           << results.columns << " is " << y[at];
      }
    }
    return testing::AssertionSuccess();
  }

  std::vector<float> x, sums, residual, y;
  std::vector<float> factors = some_integers(kPitch + 1, 4);
  Finish finish{&factors[0], &factors[1], Finish::Residual::kFirst, true, true, 0.5F, -40, 90};
  std::vector<const float*> starts, residuals;
  std::vector<float*> outputs;
  Results results;
};

TEST_P(Kernels, ProductsOfEveryTileShape) {
  constexpr int64_t kDepth = 7;
  const std::vector<float> w = some_integers(3 * 2 * kDepth * kPanel, 5);
  const Panels panels{w.data(), kPanel, 2 * kDepth * kPanel};
  for (int64_t rows = 1; rows <= 13; ++rows) {
    for (const int64_t columns : {1, 8, 13, 16, 24, 32, 47}) {
      TileCase test(rows, columns);
      const std::vector<float> before = test.sums;
      multiply({test.starts.data(), rows, 2, kDepth, 1, 2}, panels, test.results, true);
      ASSERT_TRUE(test.gave([&](int64_t row, int64_t column) {
        float sum = before[row * test.kPitch + column];
        for (int64_t k = 0; k < 2 * kDepth; ++k) {
          sum += test.starts[k / kDepth * rows + row][1 + k % kDepth * 2] *
                 w[column / kPanel * panels.pitch + k * kPanel + column % kPanel];
        }
        return sum;
      }));
    }
  }
}

TEST_P(Kernels, TapsCombineColumnByColumn) {
  const std::vector<float> w = some_integers(3 * 2 * kPanel, 5);
  for (const Combine how : {Combine::kWeigh, Combine::kSum, Combine::kMax}) {
    constexpr int64_t kRows = 14;
    TileCase test(kRows, 47);
    combine_taps(how, {test.starts.data(), kRows, 2}, {w.data(), kPanel, 2 * kPanel}, test.results);
    ASSERT_TRUE(test.gave([&](int64_t row, int64_t column) {
      const float a = test.starts[row][column];
      const float b = test.starts[kRows + row][column];
      const float* factors = &w[column / kPanel * 2 * kPanel + column % kPanel];
      if (how == Combine::kWeigh) return a * factors[0] + b * factors[kPanel];
      return how == Combine::kSum ? a + b : std::max(a, b);
    }));
  }
}

TEST_P(Kernels, WinogradsTransformsMakeAConvolution) {
  const std::vector<float> x = some_integers(kTilePoints * kPanel, 1);
  const std::vector<float> w = some_integers(9 * kPanel, 2);
  std::array<const float*, kTilePoints> pixels;
  std::array<const float*, 9> taps;
  for (int i = 0; i < kTilePoints; ++i) pixels[i] = &x[i * kPanel];
  for (int i = 0; i < 9; ++i) taps[i] = &w[i * kPanel];

  std::vector<float> points(x.size());
  std::vector<float> filters(x.size());
  transform_inputs(pixels, kPanel, points.data(), kPanel);
  for (int row = 0; row < 6; ++row) {
    transform_weights(taps, kPanel, 1, row, &filters[row * 6 * kPanel], kPanel);
  }
  for (size_t i = 0; i < points.size(); ++i) points[i] *= filters[i];
  std::vector<float> y(kTileSide * kTileSide * kPanel);
  transform_sums(points.data(), kPanel, 1, y.data());

  for (int64_t at = 0; at < std::ssize(y); ++at) {
    const int64_t corner = at / kPanel / kTileSide * 6 + at / kPanel % kTileSide;
    float expected = 0;
    for (int tap = 0; tap < 9; ++tap) {
      expected += pixels[corner + tap / 3 * 6 + tap % 3][at % kPanel] * taps[tap][at % kPanel];
    }
    ASSERT_NEAR(y[at], expected, 2e-4) << "element " << at;
  }
}

TEST_P(Kernels, RowsOfAnyLength) {
  for (const int64_t count : {1, 7, 16, 37}) {
    std::vector<float> row = some_integers(count + 1, 1);
    row.back() = 1000;  // beyond the end
    const std::vector<float> x(row.begin(), row.end() - 1);
    EXPECT_EQ(sum_of(row.data(), count), std::accumulate(x.begin(), x.end(), 0.0F));
    EXPECT_EQ(sum_of_squares(row.data(), count, 0),
              std::inner_product(x.begin(), x.end(), x.begin(), 0.0F));
    EXPECT_EQ(largest_of(row.data(), count), *std::max_element(x.begin(), x.end()));
    shift_and_scale(row.data(), count, 1, 2);
    add_scaled(x.data(), count, -1, row.data());
    const float sum = exponentiate(row.data(), count, 2);
    for (int64_t i = 0; i < count; ++i) EXPECT_NEAR(row[i], std::exp(x[i] - 4), 1e-6);
    EXPECT_NEAR(sum, std::accumulate(row.begin(), row.end() - 1, 0.0), 1e-5);
    EXPECT_EQ(row.back(), 1000);
  }
}

}  // namespace
}  // namespace tare::cpu
