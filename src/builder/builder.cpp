#include "builder/builder.h"

#include <sys/statvfs.h>

#include <deque>

#include "base/failure.h"
#include "base/units.h"
#include "builder/alternatives.h"
#include "builder/budget.h"
#include "builder/together.h"
#include "engine/accounting.h"
#include "engine/engine_file.h"

namespace tare {
namespace {

void warn_of_startup(const Ledger& ledger, const BuildOptions& options) {
  if (!options.on_warning || !options.budget || ledger.device_startup <= *options.budget) return;
  options.on_warning(fmt::format(
      "the CUDA driver takes {} for a moment while it starts, which is more than the budget of {}. "
      "That is over before the engine loads, but the memory must be free then.",
      size_text(ledger.device_startup), size_text(*options.budget)));
}

// With a budget, that is within the board's memory already.
void warn_of_board(const Ledger& ledger, const Job& job) {
  const Target& target = job.target();
  if (!job.options().on_warning || target.memory_bytes == 0 ||
      ledger.peak() <= target.memory_bytes) {
    return;
  }
  job.options().on_warning(
      fmt::format("this takes {}, and {} has {} at most; --budget makes it fit if it can",
                  size_text(ledger.peak()), target.name, size_text(target.memory_bytes)));
}

// Filling the disk before failing would take long, and harm all else that writes to it.
void check_disk(const std::string& path, const Program& program) {
  struct statvfs disk = {};
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (statvfs(path.c_str(), &disk) != 0 && statvfs(folder.c_str(), &disk) != 0) return;
  if (disk.f_blocks == 0) return;
  const int64_t bytes = program.weight_bytes + program.streamed_bytes;
  const auto free = static_cast<double>(disk.f_bfree) * static_cast<double>(disk.f_frsize);
  if (static_cast<double>(bytes) <= free) return;
  fail(ErrorCode::kSystem, "cannot write {}: its weights take {}, and the disk has {} free", path,
       size_text(bytes), size_text(static_cast<int64_t>(free)));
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
  // They keep the budget only as a set, so none takes its name until all are written.
  std::deque<NewFile> files;
  for (size_t i = 0; i < plans.size(); ++i) {
    check_disk(paths[i], plans[i].program);
    write_engine(files.emplace_back(paths[i]), plans[i].program,
                 [&](int buffer, Sink& sink) { plans[i].writers[buffer](sink); });
  }
  for (NewFile& file : files) file.flush();
  for (NewFile& file : files) file.commit();
  const Ledger ledger = joint_ledger(plans);
  warn_of_board(ledger, jobs[0]);
  warn_of_startup(ledger, options);
  return ledger;
}

}  // namespace

Ledger build_engine(Graph graph, const std::string& path, const BuildOptions& options) {
  Job job(std::move(graph), options);
  plan::Plan plan = plan_alone(job);
  check_disk(path, plan.program);
  plan.program.alternatives = find_alternatives(job);
  write_plan(path, plan);
  const Ledger ledger = make_ledger(plan.program);
  warn_of_board(ledger, job);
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
