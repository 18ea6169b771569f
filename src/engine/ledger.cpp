#include "tare/ledger.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/units.h"

namespace tare {
namespace {

constexpr std::array<std::string_view, 3> kScopes = {"per process", "per engine", "per context"};
constexpr std::array<std::string_view, 3> kBases = {"exact", "measured", "estimated"};

std::string row(const Ledger& ledger, std::string_view name, int64_t bytes) {
  size_t width = 36;
  for (const Ledger::Line& line : ledger.lines) width = std::max(width, 2 + line.name.size());
  return fmt::format("{:<{}}{:>11}", name, width, size_text(bytes));
}

std::string table(const Ledger& ledger, Ledger::Memory memory, std::string_view title) {
  if (ledger.total(memory) == 0) return "";
  std::string text = row(ledger, title, ledger.total(memory)) + "\n";
  for (const Ledger::Line& line : ledger.lines) {
    if (line.memory != memory) continue;
    text += fmt::format("{}  {:<13}{}\n", row(ledger, "  " + line.name, line.bytes),
                        kScopes[static_cast<size_t>(line.scope)],
                        kBases[static_cast<size_t>(line.basis)]);
  }
  return text;
}

}  // namespace

int64_t Ledger::total(Memory memory) const {
  int64_t sum = 0;
  for (const Line& line : lines) sum += line.memory == memory ? line.bytes : 0;
  return sum;
}

int64_t Ledger::total(Memory memory, Part part) const {
  int64_t sum = 0;
  for (const Line& line : lines) sum += line.memory == memory && line.part == part ? line.bytes : 0;
  return sum;
}

int64_t Ledger::peak() const {
  return (bounds_host ? total(Memory::kHost) : 0) + (bounds_device ? total(Memory::kDevice) : 0);
}

std::string Ledger::text() const {
  std::string text =
      table(*this, Memory::kDevice, "Device memory") + table(*this, Memory::kHost, "Host memory");
  const char* where = !bounds_device ? "" : bounds_host ? ", host and device" : " on the device";
  text += row(*this, fmt::format("Peak{}", where), peak());
  if (budget) text += fmt::format("  of a budget of {}", size_text(*budget));
  if (budget && reserve > 0) text += fmt::format(", {} of it reserved", size_text(reserve));
  text += "\n";
  if (device_startup > total(Memory::kDevice)) {
    text += fmt::format("The driver briefly takes {} on the device while it starts.\n",
                        size_text(device_startup));
  }
  return text;
}

}  // namespace tare
