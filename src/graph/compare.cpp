#include "graph/compare.h"

#include <cmath>
#include <limits>

#include "base/failure.h"
#include "graph/elements.h"

namespace tare {
namespace {

template <class T>
Difference difference_of(std::span<const T> actual, std::span<const T> expected) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const auto a = static_cast<double>(actual[i]);
    const auto e = static_cast<double>(expected[i]);
    if (!std::isfinite(a) || !std::isfinite(e)) continue;
    errors += (a - e) * (a - e);
    squares += e * e;
  }
  constexpr double kTiny = 1e-30;
  Difference result{.relative_l2 = std::sqrt(errors / (squares + kTiny))};
  const double typical = std::sqrt(squares / static_cast<double>(actual.size() + 1)) + kTiny;
  for (size_t i = 0; i < actual.size(); ++i) {
    const auto a = static_cast<double>(actual[i]);
    const auto e = static_cast<double>(expected[i]);
    if (actual[i] == expected[i] || (std::isnan(a) && std::isnan(e))) continue;
    const bool measurable = std::is_floating_point_v<T> && std::isfinite(a) && std::isfinite(e);
    const double error = measurable ? std::abs(a - e) / (std::abs(e) + typical)
                                    : std::numeric_limits<double>::infinity();
    if (error > result.worst) result = {result.relative_l2, error, static_cast<int64_t>(i), a, e};
  }
  return result;
}

}  // namespace

Difference difference(const Array& actual, const Array& expected) {
  ensure(actual.dims() == expected.dims(), "compared arrays have the same extents");
  const Array a = actual.converted(wide(expected.type()));
  const Array e = expected.converted(wide(expected.type()));
  Difference result;
  with_wide_type(e, [&]<class T>(T) { result = difference_of<T>(a.as<T>(), e.as<T>()); });
  return result;
}

}  // namespace tare
