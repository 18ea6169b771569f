#include "cli/common/headroom.h"

#include <malloc.h>

#include "base/failure.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/units.h"

namespace tare::cli {

Headroom::Headroom(const Ledger& ledger)
    : budget_(ledger.bounds_host ? ledger.budget : std::nullopt),
      on_device_(ledger.bounds_device ? ledger.total(Ledger::Memory::kDevice) : 0) {}

int64_t Headroom::bytes() const {
  if (!budget_) return INT64_MAX;
  malloc_trim(0);
  return *budget_ - on_device_ - resident_bytes();
}

void Headroom::claim(int64_t more, std::string_view what) const {
  const int64_t left = bytes();
  if (more == 0 || more <= left) return;
  fail(ErrorCode::kDoesNotFit,
       "{} takes {}, and the budget of {} has {} left. Build with --reserve {}MiB, and a budget "
       "that much larger.",
       what, size_text(more), size_text(budget_.value()), size_text(std::max<int64_t>(left, 0)),
       ceil_div(more, kMiB));
}

}  // namespace tare::cli
