#include "builder/quantising.h"

#include <algorithm>

#include "base/failure.h"
#include "base/temporary_path.h"
#include "builder/budget.h"
#include "graph/ops/custom.h"
#include "graph/ops/quantise.h"
#include "passes/each.h"
#include "quantise/calibrate.h"

namespace tare {
namespace {

void tell(const BuildOptions& options, const std::string& message) {
  if (options.on_warning) options.on_warning(message);
}

bool has_own_scales(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    const bool multiplies_bytes = node.inputs.size() == 2 &&
                                  graph[node.inputs[1]].type == DataType::kInt8 &&
                                  size_of(graph[node.inputs[0]].type) == 1;
    return node.op->as<ops::Dequantise>() != nullptr || multiplies_bytes;
  });
}

bool has_narrow_weights(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    return node.inputs.size() > 1 && graph[node.inputs[1]].constant &&
           size_of(graph[node.inputs[1]].type) == 1;
  });
}

Engine cpu_engine(const Graph& graph, const CustomLayers& layers, int threads) {
  for (const Node& node : graph.nodes) {
    const auto* custom = node.op->as<ops::Custom>();
    if (custom == nullptr || layers.contains(custom->type)) continue;
    fail(ErrorCode::kUnsupported,
         "calibrating runs the network on the CPU, where the custom layer '{}' cannot; give ranges "
         "or a calibration cache",
         custom->type);
  }
  Job job(graph, {.target = "cpu", .threads = threads});
  const TemporaryPath file;
  write_plan(file.path(), plan_alone(job));
  return unwrap(Engine::load(file.path(), {.custom_layers = layers}));
}

void quantise_graph(Graph& graph, const quantise::Policy& policy, BuildOptions& options) {
  Calibration& calibration = options.calibration;
  const bool has_samples = quantise::has_samples(calibration);
  const bool is_bare = !has_samples && calibration.ranges.empty();
  if (has_own_scales(graph) || (is_bare && has_narrow_weights(graph))) {
    if (!is_bare) tell(options, "the model is quantised already, so its own scales are used");
    return;
  }
  const std::vector<quantise::Site> sites = quantise::find_sites(graph, policy);
  if (is_bare && !sites.empty()) {
    fail(ErrorCode::kInvalidArgument,
         "{0} needs the ranges of the activations, and the model has none. Give it samples with "
         "--calibrate FOLDER, or use "
         "--weight-type int8, which needs none, to make only the weights smaller",
         name_of(policy.type));
  }
  if (has_samples) {
    const CalibrationResult result =
        quantise::calibrate(graph, sites, policy.type, calibration,
                            [&](const Graph& trial, const CustomLayers& layers) {
                              return cpu_engine(trial, layers, options.threads);
                            });
    if (calibration.on_result) calibration.on_result(result);
    calibration = {.ranges = result.ranges};
    if (result.ranges.empty()) options.precision = options.unquantised;
  }
  const quantise::SiteRanges ranges = quantise::given_ranges(sites, calibration.ranges);
  size_t missing = 0;
  for (size_t i = 0; i < sites.size(); ++i) missing += ranges[i] ? 0 : sites[i].products.size();
  if (sites.empty()) {
    tell(options, fmt::format("no layer of this model can compute in {}", name_of(policy.type)));
  } else if (missing > 0 && !has_samples) {
    tell(options,
         fmt::format("{} layers stay in floats, since their inputs have no range", missing));
  }
  quantise::quantise_sites(graph, sites, ranges, policy.type);
}

}  // namespace

bool is_quick_in(DataType type, const Target& target) {
  if (target.device == Device::kCpu) return true;
  const int sm = target.gpu.sm;
  return type == DataType::kFloat8 ? sm >= 89 : sm >= 75 || sm == 61 || sm == 62;
}

void ask_for_quantising(const Target& target, BuildOptions& options, PassOptions& passes) {
  const bool is_cpu = target.device == Device::kCpu;
  passes.fills_padding = is_cpu;
  const DataType type = options.precision.value_or(DataType::kFloat32);
  if (type != DataType::kInt8 && type != DataType::kFloat8) {
    if (!quantise::has_samples(options.calibration)) return;
    fail(ErrorCode::kInvalidArgument,
         "--calibrate is for --int8 or --precision fp8; give one of those too");
  }
  if (size_of(options.unquantised) == 1) {
    fail(ErrorCode::kInvalidArgument, "the layers that are not quantised cannot be {}",
         name_of(options.unquantised));
  }
  if (!is_cpu) passes.precision = options.unquantised;
  if (!is_quick_in(type, target)) {
    tell(options, fmt::format("{} has no fast {}: unless the model has scales of its own, its "
                              "layers compute in {}, with int8 weights",
                              target.name, name_of(type), name_of(options.unquantised)));
    if (!passes.weight_type) passes.weight_type = DataType::kInt8;
    return;
  }
  if (is_cpu && type == DataType::kFloat8)
    tell(options, "a CPU has no fp8: this engine rounds as a GPU's would, but is slower than fp32");
  const auto keeps = [names = PassOptions{.keep_fp32 = options.keep_fp32}](const Node& node) {
    return passes::keeps_fp32(node, names);
  };
  passes.quantise = [policy = quantise::Policy{type, is_cpu, keeps}, &options](Graph& graph) {
    quantise_graph(graph, policy, options);
  };
}

}  // namespace tare
