// Dimensions: integer expressions over the bounded dimensions of a network's inputs.
//
// A Dim is kept as a polynomial in a normal form, so that expressions which are equal by algebra
// compare equal: (n * 12 * 64) / (n * 64) is 12. Most are constants, which allocate nothing.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/numbers.h"

namespace tare {

// A number that is chosen at run time: mostly an input's dimension.
struct Symbol {
  std::string name;
  int64_t min = 1;
  int64_t max = 1;
  int64_t usual = 1;     // tactics are chosen for this value
  bool decided = false;  // during a run: by the data, or as the number of a loop's turn
};

// The value of each symbol, by its index.
using SymbolValues = std::span<const int64_t>;

class Dim {
 public:
  // The outermost operation of an expression. Engines store these numbers.
  enum class Kind : uint8_t { kConstant, kSymbol, kAdd, kMultiply, kFloorDiv, kMin, kMax };
  struct Parts;

  Dim(int64_t value = 0) : constant_(value) {}
  static Dim symbol(int index, const Symbol& symbol);

  bool is_constant() const { return terms_ == nullptr; }
  int64_t constant() const;  // fails as unsupported if it is not one

  int64_t at(SymbolValues values) const;  // allocates nothing
  int64_t at_max() const;  // with every symbol at its maximum: memory is planned here
  int64_t at_usual() const;

  // Bounds that hold for all values of the symbols. They may be loose.
  int64_t lowest() const;
  int64_t highest() const;
  // A number that divides every value; 0 for the constant 0.
  int64_t divisor() const;

  std::vector<int> symbols() const;  // those that it depends on, ascending
  bool depends_on_data() const;      // whether any of them is decided during a run

  Parts parts() const;  // for writing it out; the operators below put it together again
  std::string text() const;

  // Whether the two are the same expression. Different ones may still have equal values.
  friend bool operator==(const Dim& a, const Dim& b);
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);

  struct Terms;

 private:
  friend struct Algebra;
  int64_t constant_;
  std::shared_ptr<const Terms> terms_;  // added to constant_
};

struct Dim::Parts {
  Kind kind = Kind::kConstant;
  int64_t value = 0;  // the constant, or the symbol's index
  Dim a = {};
  Dim b = {};
};

Dim floor_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
inline Dim operator-(const Dim& a) { return a * -1; }
inline Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
inline Dim operator%(const Dim& a, const Dim& b) { return a - floor_div(a, b) * b; }
inline Dim& operator+=(Dim& a, const Dim& b) { return a = a + b; }
inline Dim& operator*=(Dim& a, const Dim& b) { return a = a * b; }
inline Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }  // for b > 0
inline Dim round_up(const Dim& a, const Dim& step) { return ceil_div(a, step) * step; }

// Extents or strides, outermost axis first. Strides count elements.
using Shape = std::vector<Dim>;

Shape to_shape(std::span<const int64_t> dims);
Dims dims_at(const Shape& shape, SymbolValues values);
Dims dims_at_max(const Shape& shape);
bool is_constant(const Shape& shape);
bool depends_on_data(const Shape& shape);
Dim element_count(const Shape& shape);
Shape dense_strides(const Shape& shape);                  // row-major
bool is_dense(const Shape& shape, const Shape& strides);  // those, but on axes of extent 1
// "1x3x224x224", or "scalar".
std::string text(const Shape& shape);
std::string text(std::span<const int64_t> dims);

// Two expressions that must have the same value. Checked whenever the shapes change.
struct Requirement {
  Dim a;
  Dim b;
  std::string place;  // the layer that needs it
};

}  // namespace tare

template <>
struct fmt::formatter<tare::Dim> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const tare::Dim& dim, format_context& context) {
    return fmt::format_to(context.out(), "{}", dim.text());
  }
};
