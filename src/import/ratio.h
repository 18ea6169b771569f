// Exact arithmetic on extents. Exporters pass them through floats, as in floor(height * 0.5), so an
// element is a quotient of two Dims.
#pragma once

#include <optional>

#include "base/formula.h"

namespace tare::lower {

struct Ratio {
  Dim over = 0;
  Dim under = 1;  // positive

  // In lowest terms, as far as algebra shows them.
  static Ratio of(const Dim& over, const Dim& under);
  // The simplest fraction that rounds to `value`, so that 0.6F is 3/5. Nothing if it is not finite,
  // or too large or small to be about extents.
  static std::optional<Ratio> near(float value);

  bool is_constant() const { return over.is_constant() && under.is_constant(); }
  float real() const;  // of a constant
  Dim floor() const { return floor_div(over, under); }
  Dim truncated() const;
};

// max(x, 0), but simply x or 0 wherever its sign can be shown not to change.
Dim positive_part(const Dim& x);
// 1 if a < b, and otherwise 0.
Dim is_less(const Dim& a, const Dim& b);

// What a term of this function and type gives, where that can be written as a Ratio.
std::optional<Ratio> fold(Fn fn, DataType type, const Ratio& a, const Ratio& b, const Ratio& c);

}  // namespace tare::lower
