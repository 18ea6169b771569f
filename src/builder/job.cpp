#include "builder/job.h"

#include "base/failure.h"
#include "base/units.h"
#include "builder/quantising.h"
#include "builder/targets.h"
#include "engine/accounting.h"
#include "engine/description.h"
#include "engine/engine_file.h"
#include "engine/limits.h"
#include "passes/bodies.h"
#include "passes/equal_weights.h"
#include "plan/memory/checker.h"

namespace tare {
namespace {

bool is_discrete(const Target& target) {
  return target.device == Device::kCuda && !target.gpu.shared_ram;
}

void check_options(const BuildOptions& options, const Target& target) {
  constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail(kInvalid, "--threads takes 1 to {}, not {}", kMaxThreads, options.threads);
  }
  for (int64_t size :
       {options.budget.value_or(0), options.host_budget.value_or(0), options.reserve}) {
    if (size < 0 || size > plan::kUnlimited / 2) fail(kInvalid, "{} bytes is no budget", size);
  }
  if (options.reserve > 0 && !options.budget) {
    fail(kInvalid, "--reserve sets aside part of a budget; give --budget too");
  }
  if (options.host_budget && !is_discrete(target)) {
    fail(kInvalid,
         "--host-budget is for a GPU with memory of its own; for {}, --budget bounds the host's",
         target.name);
  }
}

// A budget gives no board more memory than it has.
BuildOptions within_board(BuildOptions options, const Target& target) {
  check_options(options, target);
  if (target.memory_bytes == 0 || options.budget.value_or(0) <= target.memory_bytes) return options;
  if (options.on_warning) {
    options.on_warning(
        fmt::format("{} has {} of memory at most{}, so that is the budget, and not {}", target.name,
                    size_text(target.memory_bytes),
                    target.gpu.shared_ram ? ", of which its system takes a part" : "",
                    size_text(*options.budget)));
  }
  options.budget = target.memory_bytes;
  return options;
}

// The fields of a program that follow from the options alone.
Program make_header(const BuildOptions& options, const Target& target) {
  Program header{.builder = fmt::format("tare {}", TARE_VERSION),
                 .target = target,
                 .budget = options.budget,
                 .reserve = options.reserve,
                 .streams_from_host = is_discrete(target)};
  if (target.device == Device::kCpu) {
    header.threads = options.threads > 0 ? options.threads : target.cores;
  }
  return header;
}

std::unique_ptr<Backend> open_backend(const Program& header, const BuildOptions& options) {
  if (!options.tune.empty() && header.target.device == Device::kCpu && options.on_warning) {
    options.on_warning("--tune times GPU kernels, and does nothing for a CPU engine");
  }
  if (options.precision == DataType::kFloat16 && header.target.device == Device::kCpu &&
      options.on_warning) {
    options.on_warning(
        "a CPU computes in fp32, so this engine has neither fp16's savings nor its overflows; a "
        "GPU target has both");
  }
  if (options.precision == DataType::kBfloat16 && options.on_warning) {
    if (header.target.device == Device::kCpu) {
      options.on_warning("a CPU computes in fp32, so this engine does not use bf16");
    } else if (header.target.gpu.sm < 80) {
      options.on_warning("this GPU's tensor cores, if it has any, lack bf16; --fp16 is faster");
    }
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

// A state's input and output are one tensor, and so have one type.
void add_state_types(const Graph& graph, std::optional<DataType> type, PassOptions& passes) {
  constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
  if (type && graph.states.empty()) {
    fail(kInvalid, "--state-type is for a model with state; name that with --state INPUT=OUTPUT");
  }
  if (type && *type != DataType::kFloat32 && *type != DataType::kFloat16) {
    fail(kInvalid, "--state-type takes fp32 or fp16, not {}", name_of(*type));
  }
  const bool is_narrow =
      passes.precision == DataType::kFloat16 || passes.precision == DataType::kBfloat16;
  if (!type && is_narrow && graph.decoding.is_decoder()) type = passes.precision;
  for (const Graph::Port& port : graph.inputs) {
    for (const auto& [input, output] : graph.states) {
      if (port.name != input) continue;
      if (passes.io_types.contains(input) || passes.io_types.contains(output)) {
        fail(kInvalid, "'{}' is state, whose type is for --state-type and not --io-type", input);
      }
      if (type && is_float(graph[port.value].type)) {
        passes.io_types[input] = passes.io_types[output] = *type;
      }
    }
  }
}

void check_size(const Program& program) {
  constexpr int64_t kMaxBytes = 1024 * kGiB;
  const int64_t weights = program.weight_bytes + program.streamed_bytes;
  const int64_t tensors = program.arena_bytes + io_bytes(program) + program.state_bytes;
  if (weights + tensors < kMaxBytes) return;
  fail(ErrorCode::kUnsupported,
       "{} of weights and {} of other tensors are over the limit of {} for an engine",
       size_text(weights), size_text(tensors), size_text(kMaxBytes));
}

}  // namespace

Job::Job(Graph graph, const BuildOptions& options)
    : Job(std::move(graph), options, find_target(options.target, options.device)) {}

Job::Job(Graph graph, const BuildOptions& options, const Target& target)
    : model_(std::move(graph)),
      graph_(model_),
      options_(within_board(options, target)),
      header_(make_header(options_, target)),
      backend_(open_backend(header_, options)) {
  // State is among a graph's ports, but not an engine's.
  const int64_t states = std::ssize(graph_.states);
  check_port_counts(std::ssize(graph_.inputs) - states, std::ssize(graph_.outputs) - states);
  PassOptions passes = pass_options(target, options);
  ask_for_quantising(target, options_, passes);
  add_state_types(graph_, options.state_type, passes);
  run_passes(graph_, passes);
  EqualWeights weights;
  const auto finish = [&](Graph& graph) {
    backend_->rewrite(graph);
    weights.share(graph);
  };
  run_passes_on_bodies(graph_, passes, finish);
  finish(graph_);
}

Job Job::with(BuildOptions options) const {
  options.on_warning = {};  // they have been given once
  return {model_, options, target()};
}

plan::Planner& Job::planner() {
  if (!planner_) {
    planner_ = std::make_unique<plan::Planner>(graph_, *backend_, header_, options_.tactics);
  }
  return *planner_;
}

void Job::replace_graph(Graph graph) {
  planner_.reset();
  graph_ = std::move(graph);
}

void Job::stream_from_file() {
  header_.streams_from_host = false;
  planner_.reset();
}

plan::Plan Job::finish(const std::function<plan::Candidate(plan::Planner&)>& choose) {
  while (true) {
    plan::Plan plan = planner().realise(choose(planner()));
    plan.program.kept = graph_.kept;
    check_size(plan.program);
    plan::check_program(plan.program);
    if (backend_->finish(plan.program)) return plan;
    planner_.reset();
  }
}

void write_plan(const std::string& path, const plan::Plan& plan) {
  write_engine(path, plan.program, [&](int buffer, Sink& sink) { plan.writers[buffer](sink); });
}

}  // namespace tare
