// Bounds on the elements of every value, from the graph's constants, shapes and types. They hold
// for any input, but for NaNs and for rounding.
#pragma once

#include <cmath>
#include <map>

#include "graph/graph.h"

namespace tare {

struct Interval {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  // Of the magnitudes in it.
  double largest() const { return std::fmax(-low, high); }
  double smallest() const { return std::fmax(0, std::fmax(low, -high)); }
};

// What a constant holds.
struct Summary {
  Interval interval = {HUGE_VAL, -HUGE_VAL};
  double largest = 0;  // these are of the finite elements
  double median = 0;   // of the magnitudes, within a factor of 1.5
  double root_mean_square = 0;
};

class Intervals {
 public:
  explicit Intervals(const Graph& graph) : graph_(graph) {}

  // These take in the nodes that have been added since they were last called.
  Interval operator[](ValueId id);
  std::vector<Interval> of_terms(const Node& node);  // of its epilogue

  // Reads the constant once, a few megabytes at a time.
  const Summary& summary(ValueId constant);

 private:
  void catch_up();
  Interval known(ValueId id);
  Interval of_result(const Node& node, int output);
  std::vector<Interval> terms_of(const Node& node);

  const Graph& graph_;
  size_t seen_ = 0;
  std::map<ValueId, Interval> intervals_;
  std::map<ValueId, Summary> summaries_;
};

}  // namespace tare
