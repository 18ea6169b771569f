#include "report/engine/ledger_json.h"

#include <array>

namespace tare {
namespace {

constexpr std::array kMemories = {"host", "device"};
constexpr std::array kParts = {"platform", "weights", "activations", "io",
                               "code",     "staging", "state"};
constexpr std::array kScopes = {"process", "engine", "context"};
constexpr std::array kBases = {"exact", "measured", "estimated"};

Json memory_json(const Ledger& ledger, Ledger::Memory memory) {
  Json parts;
  for (size_t i = 0; i < kParts.size(); ++i) {
    parts.set(kParts[i], ledger.total(memory, static_cast<Ledger::Part>(i)));
  }
  return Json::Object{{"peak", ledger.total(memory)}, {"parts", parts}};
}

}  // namespace

std::string_view word(Ledger::Memory memory) { return kMemories.at(static_cast<int>(memory)); }
std::string_view word(Ledger::Part part) { return kParts.at(static_cast<int>(part)); }
std::string_view word(Ledger::Scope scope) { return kScopes.at(static_cast<int>(scope)); }
std::string_view word(Ledger::Basis basis) { return kBases.at(static_cast<int>(basis)); }

Json ledger_json(const Ledger& ledger) {
  Json::Array lines;
  for (const Ledger::Line& line : ledger.lines) {
    lines.push_back(Json::Object{{"name", line.name},
                                 {"memory", word(line.memory)},
                                 {"part", word(line.part)},
                                 {"per", word(line.scope)},
                                 {"basis", word(line.basis)},
                                 {"bytes", line.bytes}});
  }
  Json device = memory_json(ledger, Ledger::Memory::kDevice);
  device.set("startup", ledger.device_startup);
  return Json::Object{{"peak", ledger.peak()},
                      {"target", ledger.target},
                      {"budget", ledger.budget},
                      {"reserve", ledger.reserve},
                      {"host", memory_json(ledger, Ledger::Memory::kHost)},
                      {"device", device},
                      {"lines", lines}};
}

}  // namespace tare
