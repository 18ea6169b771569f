// A ledger as every command's --json gives it.
#pragma once

#include "base/json.h"
#include "tare/ledger.h"

namespace tare {

// peak, target, budget, reserve, host.{peak,parts}, device.{peak,parts,startup} and lines[].
Json ledger_json(const Ledger& ledger);

// The words that it uses.
std::string_view word(Ledger::Memory memory);
std::string_view word(Ledger::Part part);
std::string_view word(Ledger::Scope scope);
std::string_view word(Ledger::Basis basis);

}  // namespace tare
