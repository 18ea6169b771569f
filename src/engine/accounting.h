// The ledger of a program: the one place that knows what the runtime will allocate.
#pragma once

#include "engine/program.h"
#include "tare/ledger.h"

namespace tare {

// With `exclusive`, as LoadOptions has it. That is how the command line runs engines, and what
// budgets are planned for.
Ledger make_ledger(const Program& program, const Platform& platform, bool exclusive = true);
inline Ledger make_ledger(const Program& program) {
  return make_ledger(program, program.target.platform);
}

// What a budget keeps back for the ledger's error, when the ledger says `peak`.
int64_t ledger_margin(int64_t peak);

}  // namespace tare
