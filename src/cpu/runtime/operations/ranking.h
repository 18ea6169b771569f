// The elements of a line in order of merit, for top-k and non-maximum suppression.
#pragma once

#include <cmath>
#include <cstdint>

#include "cpu/runtime/layout.h"

namespace tare::cpu {

template <class T>
struct Ranked {
  T value;
  int64_t position;
};
static_assert(sizeof(Ranked<int64_t>) == kRankedScratch * sizeof(float));

// NaN is larger than any number, and of ties the earlier is better.
template <class T>
bool is_better(const Ranked<T>& a, const Ranked<T>& b, bool largest) {
  const auto below = [](T x, T y) { return x < y || (std::isnan(y) && !std::isnan(x)); };
  if (below(a.value, b.value)) return !largest;
  return below(b.value, a.value) ? largest : a.position < b.position;
}

}  // namespace tare::cpu
