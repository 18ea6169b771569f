#include <fnmatch.h>

#include <random>
#include <set>

#include "base/child.h"
#include "base/failure.h"
#include "base/temporary_path.h"
#include "builder/builder.h"
#include "cli/common/session.h"
#include "cli/selftest/checks.h"
#include "cli/selftest/layers.h"
#include "graph/compare.h"

namespace tare::cli {
namespace {

// For Difference::worst.
constexpr double kExact = 1e-4;
constexpr double kElevenBits = 1e-2;
constexpr double kEightBits = 8e-2;

struct KernelTrial {
  const char* name;
  double tolerance;
  const char* tactics = "*";
  std::optional<DataType> precision = {};
  std::optional<DataType> weights = {};
  Network (*layers)() = product_layers;
};

std::vector<KernelTrial> kernel_trials(bool on_gpu) {
  using enum DataType;
  if (!on_gpu) {
    return {{"products", kExact},
            {"direct convolutions", kExact, "simd.conv/direct*"},
            {"products by Winograd", kExact, "*winograd*"},
            {"products with fp16 weights", kElevenBits, "*", {}, kFloat16},
            {"products with int8 weights", kEightBits, "*", {}, kInt8},
            {"products in int8", kExact, "*", {}, {}, integer_layers},
            {"other layers", kExact, "*", {}, {}, other_layers}};
  }
  return {{"products in fp32", kExact},
          {"plain products in fp32", kExact, "plain*"},
          {"products in tf32", kElevenBits, "mma*", kTf32},
          {"products in bf16", kEightBits, "mma*", kBfloat16},
          {"plain products in fp16", kElevenBits, "plain*", kFloat16},
          {"mma products in fp16", kElevenBits, "mma*", kFloat16},
          {"wgmma products in fp16", kElevenBits, "wgmma*", kFloat16},
          {"products with int8 weights", kEightBits, "*", kFloat16, kInt8},
          {"products in int8", kExact, "*", {}, {}, integer_layers},
          {"other layers in fp32", kExact, "*", {}, {}, other_layers},
          {"other layers in fp16", kElevenBits, "*", kFloat16, {}, other_layers}};
}

std::vector<Array> fill_inputs(const Engine& engine, Context& context) {
  std::mt19937 random;
  std::vector<Array> inputs;
  for (const Port& port : engine.inputs()) {
    const Array& values = inputs.emplace_back(DataType::kFloat32, port.max);
    for (float& value : values.as<float>()) value = (random() >> 8) * 0x1p-23F - 1;
    unwrap(context.write(port.name, values.bytes()));
  }
  return inputs;
}

// The tactics that ran, and each layer's error. Null if the family has no kernel for this machine.
Json run_trial(const KernelTrial& trial, BuildOptions options) {
  options.tactics = {trial.tactics};
  options.precision = trial.precision;
  options.weight_type = trial.weights;
  const Network network = trial.layers();
  const TemporaryPath file;
  unwrap(build(network, file.path(), options));
  const Engine engine =
      unwrap(Engine::load(file.path(), {.device = options.device, .exclusive = true}));
  std::set<std::string> tactics;
  bool applies = false;
  for (const Engine::Step& step : engine.steps()) {
    tactics.insert(step.tactic);
    applies |= fnmatch(trial.tactics, step.tactic.c_str(), 0) == 0;
  }
  if (!applies) return {};

  Context context = unwrap(engine.create_context());
  const std::vector<Array> expected = evaluate(graph_of(network), fill_inputs(engine, context));
  unwrap(context.run());
  Json errors;
  for (size_t i = 0; i < expected.size(); ++i) {
    const Port& port = engine.outputs()[i];
    const double error = difference(read_output(context, port.name, port.type), expected[i]).worst;
    errors.set(port.name, std::min(error, 1e30));  // JSON has no infinity
  }
  return Json::Object{{"tolerance", trial.tolerance},
                      {"errors", errors},
                      {"tactics", Json::Array(tactics.begin(), tactics.end())}};
}

Finding judged(const KernelTrial& trial, const Json& result) {
  double worst = 0;
  std::string wrong;
  for (const auto& [layer, value] : result["errors"].members()) {
    const double error = value.number().value_or(1e30);
    worst = std::max(worst, error);
    if (error <= trial.tolerance) continue;
    wrong += fmt::format("{}{} is off by {:.2g}", wrong.empty() ? "" : "; ", layer, error);
  }
  const std::string right =
      fmt::format("{} layers, within {:.1e}", result["errors"].members().size(), worst);
  return {trial.name, wrong.empty(), wrong.empty() ? right : wrong, result};
}

}  // namespace

void check_kernels(const BuildOptions& options, const OnFinding& found) {
  for (const KernelTrial& trial : kernel_trials(options.target == "cuda")) {
    const Result<Json> result = guarded([&] {
      return Json::parse(run_in_child([&] { return run_trial(trial, options).dump(); }));
    });
    if (result && !result->is_null()) found(judged(trial, *result));
    if (result) continue;
    found({trial.name, false, result.error().message});
    if (result.error().code == ErrorCode::kUnavailable) return;  // as every other would
  }
}

}  // namespace tare::cli
