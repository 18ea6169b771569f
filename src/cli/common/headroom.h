// What is left of a budget for the command's own work on pictures and results.
#pragma once

#include <string_view>

#include "tare/ledger.h"

namespace tare::cli {

class Headroom {
 public:
  Headroom() = default;  // with no limit
  explicit Headroom(const Ledger& ledger);

  int64_t bytes() const;  // now
  // Fails as ErrorCode::kDoesNotFit unless so much more can be taken.
  void claim(int64_t more, std::string_view what) const;

 private:
  std::optional<int64_t> budget_;  // unset unless it bounds the host's memory
  int64_t on_device_ = 0;          // where that is the same RAM
};

}  // namespace tare::cli
