#include "builder/alternatives.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "base/units.h"
#include "builder/budget.h"
#include "plan/lower/strides.h"

namespace tare {
namespace {

constexpr int kPointsInAnEngine = 3;  // between the fastest and the smallest
constexpr int64_t kWorthMentioning = kMiB;

// Bytes of the weights that are stored as `type`.
int64_t weight_bytes(const Graph& graph, DataType type) {
  std::vector<bool> counted(graph.values.size());
  int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    for (ValueId input : node.inputs) {
      if (!graph[input].constant || graph[input].type != type || counted[input]) continue;
      counted[input] = true;
      bytes += plan::bytes_of(graph[input]);
    }
  }
  return bytes;
}

void add_narrow_ports(const Job& job, std::vector<Change>& changes) {
  Change change{.cost = "inputs and outputs in half precision", .options = job.options()};
  for (const auto* ports : {&job.graph().inputs, &job.graph().outputs}) {
    for (const Graph::Port& port : *ports) {
      const Value& value = job.graph()[port.value];
      if (value.type != DataType::kFloat32 || plan::bytes_of(value) < 4 * kWorthMentioning)
        continue;
      change.flags +=
          fmt::format("{}--io-type {}=fp16", change.flags.empty() ? "" : " ", port.name);
      change.options.io_types[port.name] = DataType::kFloat16;
    }
  }
  if (!change.flags.empty()) changes.push_back(std::move(change));
}

// Budgets for the points of a frontier, falling in equal ratios of what they leave to the plan.
std::vector<int64_t> ladder(int64_t top, int64_t bottom, int64_t floor, int between) {
  const double ratio = static_cast<double>(bottom - floor) / static_cast<double>(top - floor);
  std::vector<int64_t> budgets;
  for (int i = 0; i <= between; ++i) {
    const double above = static_cast<double>(top - floor) * std::pow(ratio, i / (between + 1.0));
    budgets.push_back(std::min(top, round_budget(floor + static_cast<int64_t>(above) - kKiB)));
  }
  budgets.push_back(bottom);
  budgets.erase(std::unique(budgets.begin(), budgets.end()), budgets.end());
  return budgets;
}

}  // namespace

std::vector<FrontierPoint> find_frontier(Job& job, int between, std::optional<int64_t> least) {
  plan::Planner& planner = job.planner();
  const int64_t reserve = job.options().reserve;
  const auto budget_of = [&](const plan::Candidate& candidate) {
    return round_budget(budget_for(candidate.peak(), reserve));
  };
  const int64_t bottom = least ? round_budget(*least) : budget_of(planner.smallest());
  // No row has more than the board does, unless none can have less.
  const int64_t board = job.target().memory_bytes / kMiB * kMiB;
  const auto possible = [&](int64_t budget) {
    return std::max(bottom, board > 0 ? std::min(budget, board) : budget);
  };
  const int64_t top = possible(budget_of(planner.unbudgeted()));
  const int64_t floor = bottom - std::max(planner.smallest().fit.placement.bytes, kMiB);
  std::vector<int64_t> budgets = ladder(top, bottom, floor, between);
  const int64_t ample = possible(budget_of(planner.fastest_within({}).value()));
  if (ample > budgets.front()) budgets.insert(budgets.begin(), ample);

  std::vector<FrontierPoint> points;
  for (int64_t budget : budgets) {
    const plan::Candidate found =
        planner.fastest_within({peak_within(budget, reserve)}).value_or(planner.smallest());
    // The search is not exhaustive, so a smaller budget now and then finds a plan as fast.
    while (points.size() > 1 && points.back().seconds >= found.seconds()) points.pop_back();
    // The allowance for code is no reason to show a row as larger than its budget admits.
    const int64_t peak = std::min(planner.peak_of(found), peak_within(budget, reserve));
    points.push_back({budget, peak, found.seconds(), planner.describe(found)});
  }
  return points;
}

std::vector<Change> changes_for(const Job& job) {
  std::vector<Change> changes;
  const auto add = [&](const char* flags, const char* cost) -> BuildOptions& {
    changes.push_back({flags, cost, job.options()});
    return changes.back().options;
  };
  const int64_t wide = weight_bytes(job.graph(), DataType::kFloat32);
  const int64_t half = weight_bytes(job.graph(), DataType::kFloat16);
  if (job.target().device == Device::kCuda) {
    const DataType precision = job.options().precision.value_or(DataType::kFloat32);
    if (precision != DataType::kFloat16 && size_of(precision) > 1 && wide >= half) {
      add("--fp16", "weights and activations in half precision").precision = DataType::kFloat16;
    }
  } else if (wide > 2 * kWorthMentioning) {
    add("--weight-type fp16", "weights rounded to half precision").weight_type = DataType::kFloat16;
  }
  if (wide + half > 2 * kWorthMentioning) {
    add("--weight-type int8", "weights rounded to 8 bits").weight_type = DataType::kInt8;
  }
  add_narrow_ports(job, changes);
  return changes;
}

std::vector<Program::Alternative> find_alternatives(Job& job) {
  const plan::Fit usual = job.planner().unbudgeted().fit;
  std::vector<Program::Alternative> alternatives;
  if (usual.placement.bytes + usual.resident_bytes < 2 * kWorthMentioning) return alternatives;
  for (const FrontierPoint& point : find_frontier(job, kPointsInAnEngine)) {
    alternatives.push_back({budget_flag(point.budget), point.description, point.peak,
                            static_cast<float>(point.seconds)});
  }
  if (job.options().budget) return alternatives;  // which a change would only fill with more speed
  for (const Change& change : changes_for(job)) {
    const Result<Program::Alternative> changed = guarded([&] {
      Job other = job.with(change.options);
      const plan::Candidate& found = other.planner().unbudgeted();
      return Program::Alternative{change.flags, change.cost, other.planner().peak_of(found),
                                  static_cast<float>(found.seconds())};
    });
    if (changed && changed->peak <= usual.peak - kWorthMentioning) alternatives.push_back(*changed);
  }
  return alternatives;
}

}  // namespace tare
