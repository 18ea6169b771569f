// A cost model that is fitted to measurements, by `python -m bench.fit`.
//
// A kernel's work is counted in terms, each with a rate. Terms of one lane add up. Lanes are parts
// of the chip that work at the same time, so the slowest decides, softly: they are joined by a
// norm.
#pragma once

#include <cstdint>
#include <span>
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

struct Rate {
  std::string_view term;
  Lane lane;
  double nanoseconds;  // for one unit of the term, on an H100
};

struct Cost {
  static constexpr double kNorm = 3;

  std::span<const Rate> rates;
  std::vector<double> terms;  // in the order of the rates

  double seconds() const;
};

}  // namespace tare::cuda
