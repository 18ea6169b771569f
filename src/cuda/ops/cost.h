// A cost model that is fitted to measurements, by `python -m bench.fit`.
//
// A kernel's work is counted in terms, each with a rate. Terms of one lane add up. Lanes are parts
// of the chip that work at the same time, so the slowest decides, softly: they are joined by a
// norm.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tare::cuda {

enum class Lane : uint8_t {
  kSerial,  // overlaps nothing
  kMultiply,
  kLoad,
  kLatency,
  kStore,
  kMemory,
};

struct Cost {
  static constexpr double kNorm = 3;

  // Written as {"name", Lane::kLoad, rate, count}, in which form bench.fit finds and rewrites the
  // rate. A name that ends in ", ns" counts a time, and its rate is not fitted.
  struct Term {
    std::string_view name;
    Lane lane;
    double nanoseconds;  // for one unit, on an H100
    double count;
  };
  std::vector<Term> terms;

  double seconds() const;
};

// The count of a term that applies only sometimes.
constexpr double when(bool condition, double count = 1) { return condition ? count : 0; }

}  // namespace tare::cuda
