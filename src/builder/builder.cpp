#include "builder/builder.h"

#include "base/failure.h"
#include "builder/targets.h"
#include "engine/accounting.h"
#include "engine/engine_file.h"
#include "passes/passes.h"
#include "plan/checker.h"
#include "plan/planner.h"

namespace tare {
namespace {

// The fields of a program that follow from the options alone.
Program make_header(const BuildOptions& options) {
  Program header;
  header.builder = fmt::format("tare {}", TARE_VERSION);
  header.target = find_target(options.target, options.device);
  if (header.target.device == Device::kCpu) {
    header.threads = options.threads > 0 ? options.threads : header.target.cores;
  }
  header.budget = options.budget;
  header.reserve = options.reserve;
  return header;
}

std::unique_ptr<Backend> open_backend(const Program& header, const BuildOptions& options) {
  if (!options.tune.empty() && header.target.device == Device::kCpu && options.on_warning) {
    options.on_warning("--tune times GPU kernels, and does nothing for a CPU engine");
  }
  const Tuning tuning{options.tune,    options.tune_seconds, options.device,
                      options.tactics, options.on_tuning,    options.on_warning};
  const BackendOptions wanted{header.target, header.threads, options.nvrtc, options.kernel_cache,
                              tuning};
  return header.target.device == Device::kCpu ? cpu::make_backend(wanted)
                                              : cuda::make_backend(wanted);
}

PassOptions pass_options(const Target& target, const BuildOptions& options) {
  PassOptions passes{options.precision, options.keep_fp32, options.io_types, options.weight_type};
  if (target.device == Device::kCpu) passes.precision = DataType::kFloat32;
  return passes;
}

}  // namespace

Ledger build_engine(Graph graph, const std::string& path, const BuildOptions& options) {
  const Program header = make_header(options);
  const std::unique_ptr<Backend> backend = open_backend(header, options);
  run_passes(graph, pass_options(header.target, options));
  backend->rewrite(graph);

  plan::Plan plan;
  do {
    plan = plan::make_plan(graph, *backend, {.patterns = options.tactics}, header);
    plan::make_calls(plan);
  } while (!backend->finish(plan.program));
  plan::check_program(plan.program);
  write_engine(path, plan.program, [&](int buffer, Sink& sink) { plan.writers[buffer](sink); });
  return make_ledger(plan.program);
}

Result<Ledger> build(const Network& network, const std::string& path, const BuildOptions& options) {
  return guarded([&] { return build_engine(graph_of(network), path, options); });
}

}  // namespace tare
