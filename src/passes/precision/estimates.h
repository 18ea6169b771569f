// What the graph, its constants and its shapes suggest of each value's numbers. Unlike an Interval
// this is no bound: what a trained layer gives is taken to be near 1, unless its weights say more.
#pragma once

#include "graph/intervals.h"

namespace tare::passes {

// float16 counts exactly up to the first. The other two leave some room within its normal range.
constexpr double kHalfExact = 2048;
constexpr double kHalfLargest = 16384;
constexpr double kHalfSmallest = 0x1p-14;

struct Estimate {
  double size = 1;
  // What it reaches if the result of the last layer norm lines up with the largest weights after
  // it, as in a few channels of a trained transformer it does. 0 where there is no such norm.
  double peak = 0;
  bool massive = false;   // it comes of a product whose peak is too large
  bool fixed = false;     // no input's elements are behind it
  bool given = false;     // it is an input's floats, moved or shifted
  bool learned = false;   // it comes out of a trained layer
  bool position = false;  // a count, a coordinate or a mask's fill: its low digits matter
  bool wide = false;      // a sum, a power or a reciprocal, of any size

  bool is_huge() const { return size > kHalfLargest; }
  bool is_inexact_position() const { return position && size > kHalfExact; }
  bool is_tiny() const { return size > 0 && size < kHalfSmallest; }
};

enum class Layer : uint8_t {
  kOther,
  kCarrier,       // it moves, picks, blends or sums its inputs' elements
  kShortProduct,  // a few terms, as of angles from positions or in a change of coordinates
  kProduct,
};
Layer layer_of(const Graph& graph, const Node& node);

class Estimates {
 public:
  Estimates(const Graph& graph, Intervals& intervals);

  Estimate of(ValueId id, const Node& reader) const;
  std::vector<Estimate> of_terms(const Node& node) const;  // of its epilogue

 private:
  Estimate of_constant(ValueId id, const Node& reader) const;
  Estimate of_result(const Node& node) const;
  Estimate of_product(const Node& node) const;
  bool may_select(const Node& node) const;
  double peak_of_product(const Node& node) const;

  const Graph& graph_;
  Intervals& intervals_;
  std::vector<Estimate> values_;
  std::vector<bool> feeds_product_;
};

}  // namespace tare::passes
