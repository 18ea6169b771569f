#include "report/engine/inventory.h"

#include <numeric>

#include "engine/accounting.h"
#include "report/engine/footprint.h"

namespace tare::report {
namespace {

// The parts of the memories that the budget bounds.
std::vector<Amount> bounded_parts(const Ledger& ledger) {
  std::vector<Amount> parts = parts_of(ledger, Ledger::Memory::kHost).amounts;
  const std::vector<Amount> device = parts_of(ledger, Ledger::Memory::kDevice).amounts;
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i].bytes = parts[i].bytes * ledger.bounds_host + device[i].bytes * ledger.bounds_device;
  }
  return parts;
}

Inventory::Tally footprint_tally(const Program& program, const Footprint& footprint) {
  Inventory::Tally tally{"footprint", "Footprint"};
  int64_t weights = 0;
  int64_t activations = 0;
  for (const Footprint::OfStep& step : footprint.steps) {
    tally.by_layer.push_back(step.weights + step.at_peak);
    weights += step.weights;
    activations += step.at_peak;
  }
  tally.rest = tally.parts = bounded_parts(make_ledger(program));
  for (Amount& part : tally.rest) {
    if (part.name == "weights") part = {"padding of weights", part.bytes - weights};
    if (part.name == "activations") part = {"gaps in the arena", part.bytes - activations};
  }
  return tally;
}

Inventory::Tally file_tally(const Program& program, const Footprint& footprint,
                            int64_t file_bytes) {
  Inventory::Tally tally{"file", "File"};
  for (const Footprint::OfStep& step : footprint.steps) {
    tally.by_layer.push_back(step.weights + step.streamed);
  }
  const int64_t weights = tally.total();
  int64_t code = 0;
  for (const Code& kernel : program.code) code += kernel.bytes.size();
  tally.rest = {{"code", code}, {"metadata and padding", file_bytes - weights - code}};
  return tally;
}

}  // namespace

int64_t Inventory::Tally::total() const {
  int64_t sum = std::accumulate(by_layer.begin(), by_layer.end(), int64_t{0});
  for (const Amount& amount : rest) sum += amount.bytes;
  return sum;
}

Inventory inventory_of(const Program& program, int64_t file_bytes) {
  const Footprint footprint = footprint_of(program);
  Inventory inventory{
      .kind = fmt::format("{} for {}", program.name, program.target.name),
      .tallies = {footprint_tally(program, footprint), file_tally(program, footprint, file_bytes)},
      .notes = {"A layer's footprint is its resident weights, and what it writes that is alive at "
                "the engine's peak. Times are estimates."}};
  for (const Step& step : program.steps) {
    inventory.layers.push_back(
        {step.name, step.sources, step.tactic, precision_of(step), step.seconds});
  }
  return inventory;
}

}  // namespace tare::report
