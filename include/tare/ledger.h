// The memory of a whole process that loads one engine and runs it on one context.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tare/result.h"

namespace tare {

struct TARE_API Ledger {
  enum class Memory : uint8_t { kHost, kDevice };
  enum class Part : uint8_t { kPlatform, kWeights, kActivations, kIo, kCode, kStaging, kState };
  // How often a line is paid, so that engines and contexts add up.
  enum class Scope : uint8_t { kProcess, kEngine, kContext };
  // Exact lines follow from the plan. The others come from the target's description.
  enum class Basis : uint8_t { kExact, kMeasured, kEstimated };

  struct Line {
    std::string name;
    Memory memory = Memory::kHost;
    Part part = Part::kPlatform;
    Scope scope = Scope::kProcess;
    Basis basis = Basis::kExact;
    int64_t bytes = 0;
  };

  std::string target;
  std::vector<Line> lines;
  // The memories that the budget bounds: the host's for a CPU, the device's for a discrete GPU,
  // and both where they are one RAM.
  bool bounds_host = true;
  bool bounds_device = false;
  // What the driver holds for a moment while it creates a context. Not part of peak().
  int64_t device_startup = 0;
  std::optional<int64_t> budget = {};
  int64_t reserve = 0;

  int64_t total(Memory memory) const;
  int64_t total(Memory memory, Part part) const;
  int64_t peak() const;  // what the budget bounds

  std::string text() const;  // a table for people
};

}  // namespace tare
