#include "builder/builder.h"

#include "base/failure.h"
#include "base/units.h"
#include "builder/alternatives.h"
#include "builder/budget.h"
#include "builder/together.h"
#include "engine/accounting.h"

namespace tare {
namespace {

void warn_of_startup(const Ledger& ledger, const BuildOptions& options) {
  if (!options.on_warning || !options.budget || ledger.device_startup <= *options.budget) return;
  options.on_warning(fmt::format(
      "the CUDA driver takes {} for a moment while it starts, which is more than the budget of {}. "
      "That is over before the engine loads, but the memory must be free then.",
      size_text(ledger.device_startup), size_text(*options.budget)));
}

Ledger build_engines(std::span<const Network> networks, std::span<const std::string> paths,
                     const BuildOptions& options) {
  if (networks.empty() || networks.size() != paths.size()) {
    fail(ErrorCode::kInvalidArgument, "{} networks were given {} paths; give each one",
         networks.size(), paths.size());
  }
  std::vector<Job> jobs;
  for (const Network& network : networks) jobs.emplace_back(graph_of(network), options);
  const std::vector<plan::Plan> plans = plan_together(jobs);
  for (size_t i = 0; i < plans.size(); ++i) write_plan(paths[i], plans[i]);
  const Ledger ledger = joint_ledger(plans);
  warn_of_startup(ledger, options);
  return ledger;
}

}  // namespace

Ledger build_engine(Graph graph, const std::string& path, const BuildOptions& options) {
  Job job(std::move(graph), options);
  plan::Plan plan = plan_alone(job);
  plan.program.alternatives = find_alternatives(job);
  write_plan(path, plan);
  const Ledger ledger = make_ledger(plan.program);
  warn_of_startup(ledger, options);
  return ledger;
}

Result<Ledger> build(const Network& network, const std::string& path, const BuildOptions& options) {
  return guarded([&] { return build_engine(graph_of(network), path, options); });
}

Result<Ledger> build_together(std::span<const Network> networks, std::span<const std::string> paths,
                              const BuildOptions& options) {
  return guarded([&] { return build_engines(networks, paths, options); });
}

}  // namespace tare
