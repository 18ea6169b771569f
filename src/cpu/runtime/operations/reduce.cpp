// "reduce". Attributes: "kind", "axes" and "last_of_ties", as in ops::Reduce.
#include <limits>

#include "cpu/kernels/rows.h"
#include "cpu/runtime/operations/lines.h"
#include "cpu/runtime/operations/operations.h"

namespace tare::cpu {
namespace {

enum class Kind : uint8_t { kSum, kMean, kProduct, kMax, kMin, kArgMax, kArgMin };

template <class T>
void accumulate(Lines<T>& lines, Kind kind, const Epilogue& epilogue) {
  std::array<Total<T>, kMostLines> totals;
  totals.fill(kind == Kind::kProduct ? 1 : 0);
  lines.pass([&](int64_t line, std::span<T> x, int64_t) {
    if (kind == Kind::kProduct) {
      for (const T value : x) totals[line] *= value;
    } else if constexpr (std::is_same_v<T, float>) {
      totals[line] += sum_of(x.data(), std::ssize(x));
    } else {
      for (const T value : x) totals[line] += value;
    }
  });
  std::array<T, kMostLines> results;
  for (int64_t line = 0; line < lines.count(); ++line) {
    const auto total = static_cast<T>(totals[line]);
    results[line] =
        kind == Kind::kMean ? compute(Fn::kDiv, total, static_cast<T>(lines.length())) : total;
  }
  epilogue.store({0, 1, lines.first(), lines.count()}, results.data(), 0);
}

template <class T>
void find_extremes(Lines<T>& lines, Kind kind, bool last_of_ties, const Epilogue& epilogue) {
  using Limits = std::numeric_limits<T>;
  const bool wants_most = kind == Kind::kMax || kind == Kind::kArgMax;
  const bool wants_position = kind == Kind::kArgMax || kind == Kind::kArgMin;
  const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const T lowest = Limits::has_infinity ? -highest : Limits::lowest();
  std::array<T, kMostLines> values;
  values.fill(wants_most ? lowest : highest);
  std::array<int64_t, kMostLines> positions = {};
  lines.pass([&](int64_t line, std::span<T> x, int64_t first) {
    if constexpr (std::is_same_v<T, float>) {
      const float sign = wants_most ? 1 : -1;
      if (!wants_position)
        return void(values[line] =
                        sign * extreme_of(x.data(), std::ssize(x), sign, sign * values[line]));
    }
    T best = first == 0 && wants_position ? x[0] : values[line];
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      if ((wants_most ? x[i] > best : x[i] < best) || (last_of_ties && x[i] == best)) {
        best = x[i];
        positions[line] = first + i;
      }
    }
    values[line] = best;
  });
  const void* results = wants_position ? static_cast<void*>(positions.data()) : values.data();
  epilogue.store({0, 1, lines.first(), lines.count()}, results, 0);
}

constexpr int64_t kSummedLines = 64;
constexpr int64_t kSummedRows = 64;

// Sums of lines that lie side by side, as channels do, are made of whole rows of those. Floats hold
// the sum of one piece's bytes exactly.
template <class T>
void add_across(const Invocation& call, const LineAxes& axes, Kind kind, const Epilogue& epilogue) {
  const Tensor& x = call.input(0);
  const Matrix matrix(x, axes.along, axes.across);
  const int64_t length = x.count(axes.along);
  const int64_t lines = x.count(axes.across);
  const int64_t width = lines > kSummedLines ? kSummedLines : kSummedLines / 2;
  call.run({.tasks = ceil_div(lines, width), .cycles = static_cast<double>(x.count()) / 4},
           [&](int64_t task, float*) {
             const int64_t count = std::min(width, lines - task * width);
             std::array<double, kSummedLines> totals = {};
             alignas(64) float piece[kSummedRows * kSummedLines];
             for (int64_t row = 0; row < length; row += kSummedRows) {
               const Block block{row, std::min(kSummedRows, length - row), task * width, count};
               std::array<float, kSummedLines> sums = {};
               const auto [rows, pitch] = matrix.floats(block, piece);
               add_rows(rows, pitch, block.rows, nullptr, count, sums.data());
               for (int64_t i = 0; i < count; ++i) totals[i] += sums[i];
             }
             std::array<T, kSummedLines> results;
             for (int64_t i = 0; i < count; ++i) {
               results[i] = static_cast<T>(
                   kind == Kind::kMean ? totals[i] / static_cast<double>(length) : totals[i]);
             }
             epilogue.store({0, 1, task * width, count}, results.data(), 0);
           });
}

}  // namespace

void reduce(const Invocation& call) {
  call.expect_views(1);
  const DataType type = call.input(0).type;
  const Kind kind = call.choice("kind", Kind::kArgMin);
  const bool last_of_ties = call.flag("last_of_ties");
  const LineAxes axes(call, call.axes("axes"));
  call.expect(call.output().count(axes.along) == 1, "one result for each line");
  const Epilogue epilogue(call, {}, axes.across, kind >= Kind::kArgMax ? DataType::kInt64 : type);

  if (kind <= Kind::kMean && Matrix(call.input(0), axes.across, axes.along).is_transposed()) {
    if (type == DataType::kFloat32) return add_across<float>(call, axes, kind, epilogue);
    if (is_byte(type)) return add_across<int64_t>(call, axes, kind, epilogue);
  }
  with_wide_type(type, [&]<class T>(T) {
    for_each_lines<T>(call, axes, [&](Lines<T>& lines, float*) {
      if (kind <= Kind::kProduct) return accumulate(lines, kind, epilogue);
      find_extremes(lines, kind, last_of_ties, epilogue);
    });
  });
}

}  // namespace tare::cpu
