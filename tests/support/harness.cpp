#include "support/harness.h"

#include <algorithm>
#include <cstring>

#include "base/failure.h"
#include "builder/builder.h"
#include "cuda/runtime/probe.h"
#include "graph/compare.h"

#if TARE_HAS_CUDA
#include "cuda/runtime/driver.h"
#endif

namespace tare::test {
namespace {

// All ones are a NaN in both float types.
void poison(const Engine& engine, void* memory, int64_t bytes) {
  if (bytes == 0) return;
  if (engine.device() == Device::kCpu) return void(std::memset(memory, 0xFF, bytes));
#if TARE_HAS_CUDA
  const cuda::Current current(cuda::primary_context(cuda::find_device(0)));
  TARE_CU(cuMemsetD8, cuda::device_address(static_cast<std::byte*>(memory)), 0xFF, bytes);
  TARE_CU(cuStreamSynchronize, nullptr);
#endif
}

double tolerance_for(const Graph& graph, const BuildOptions& options) {
  const auto half = [](const Value& value) { return value.type == DataType::kFloat16; };
  const bool narrow = options.precision == DataType::kFloat16 ||
                      options.weight_type == DataType::kFloat16 ||
                      std::any_of(graph.values.begin(), graph.values.end(), half);
  return narrow ? kFp16Tolerance : kFp32Tolerance;
}

testing::AssertionResult run_trials(const Graph& graph, const Engine& engine, const Trial& trial,
                                    double tolerance) {
  std::vector<Dims> runs = trial.symbols.empty() ? trial_symbols(graph) : trial.symbols;
  if (!trial.inputs.empty()) runs = {symbols_for(graph, trial.inputs)};
  for (const Dims& symbols : runs) {
    const auto inputs = trial.inputs.empty() ? random_inputs(graph, symbols) : trial.inputs;
    std::vector<Array> outputs = run_poisoned(engine, inputs);
    if (!graph.counts.empty()) outputs.resize(graph.outputs.size());
    testing::AssertionResult same = matches(outputs, evaluate(graph, inputs), tolerance);
    if (same) continue;
    if (!symbols.empty()) same << "\nwith the symbols at " << text(symbols);
    for (const Engine::Step& step : engine.steps())
      same << "\n  " << step.name << ": " << step.tactic;
    return same;
  }
  return testing::AssertionSuccess();
}

}  // namespace

bool can_run(std::string_view target) { return target == "cpu" || cuda::has_gpu(0); }

testing::AssertionResult matches(const Array& actual, const Array& expected, double tolerance) {
  if (actual.dims() != expected.dims()) {
    return testing::AssertionFailure()
           << "is " << text(actual.dims()) << ", not " << text(expected.dims());
  }
  const Difference d = difference(actual, expected);
  if (d.worst <= tolerance) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << fmt::format("element {} of {} is {}, not {}; the relative L2 error is {:.2g}", d.at,
                        text(actual.dims()), d.actual, d.expected, d.relative_l2);
}

testing::AssertionResult matches(std::span<const Array> actual, std::span<const Array> expected,
                                 double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " outputs, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    testing::AssertionResult same = matches(actual[i], expected[i], tolerance);
    if (!same) return same << " (output " << i << ")";
  }
  return testing::AssertionSuccess();
}

std::vector<Dims> trial_symbols(const Graph& graph) {
  std::vector<Dims> runs(3);
  for (const Symbol& symbol : graph.symbols) {
    runs[0].push_back(symbol.max);
    runs[1].push_back(symbol.min);
    runs[2].push_back((symbol.min + 2 * symbol.max) / 3);
  }
  runs.erase(std::unique(runs.begin(), runs.end()), runs.end());
  return runs;
}

std::vector<Array> run_poisoned(const Engine& engine, std::span<const Array> inputs) {
  const int64_t bytes = std::max(engine.arena_bytes(), Engine::kAlignment);
  const auto arena = unwrap(engine.allocate(bytes));
  poison(engine, arena.get(), bytes);
  Context context =
      unwrap(engine.create_context({.arena = {arena.get(), static_cast<size_t>(bytes)}}));
  for (size_t i = 0; i < inputs.size(); ++i) {
    unwrap(context.set_shape(engine.inputs()[i].name, inputs[i].dims()));
  }
  for (const auto* ports : {&engine.inputs(), &engine.outputs()}) {
    for (const Port& port : *ports) poison(engine, unwrap(context.buffer(port.name)), port.bytes);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = engine.inputs()[i];
    unwrap(context.write(port.name, inputs[i].converted(port.type).bytes()));
  }
  unwrap(context.run());
  std::vector<Array> outputs;
  for (const Port& port : engine.outputs()) {
    const std::span<const int64_t> dims = unwrap(context.shape(port.name));
    outputs.emplace_back(port.type, Dims(dims.begin(), dims.end()));
    unwrap(context.read(port.name, outputs.back().bytes()));
  }
  return outputs;
}

testing::AssertionResult conforms(const Graph& graph, BuildOptions options, const Trial& trial) {
  if (options.target.empty()) options.target = "cpu";
  if (options.target == "cpu" && options.threads == 0) options.threads = 2;
  try {
    const TempFolder folder;
    const Ledger ledger = build_engine(graph, folder / "test.tare", options);
    const Engine engine = unwrap(Engine::load(folder / "test.tare"));
    if (trial.ledger != nullptr) *trial.ledger = ledger;
    if (trial.steps != nullptr) *trial.steps = engine.steps();
    return run_trials(graph, engine, trial,
                      trial.tolerance > 0 ? trial.tolerance : tolerance_for(graph, options));
  } catch (const Failure& failure) {
    return testing::AssertionFailure() << failure.what();
  }
}

std::string failure_of(const std::function<void()>& body) {
  const Status status = guarded(body);
  return status ? "" : status.error().message;
}

}  // namespace tare::test
