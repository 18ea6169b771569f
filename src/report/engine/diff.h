// What differs between two inventories, and where the bytes went.
#pragma once

#include <optional>
#include <string>

#include "report/engine/inventory.h"
#include "report/render/report.h"

namespace tare::report {

struct Difference {
  // The first tally that both have: for engines, the footprint.
  struct Growth {
    std::string label;
    int64_t from = 0;
    int64_t to = 0;
  };

  Report report;
  std::optional<Growth> growth;
};

// A terminal shows the largest changes, or with `all` every one.
Difference diff(const std::string& name_a, const Inventory& a, const std::string& name_b,
                const Inventory& b, bool all);

}  // namespace tare::report
