#include "vision/pipeline/cascade.h"

#include <algorithm>

#include "engine/engine_file.h"

namespace tare::vision {
namespace {

void settle(Resources& resources, const std::vector<InferConfig>& configs, const Warn& warn) {
  int64_t sum = 0;
  size_t budgets = 0;
  for (const InferConfig& config : configs) {
    if (resources.target.empty()) resources.target = config.resources.target;
    if (resources.threads == 0) resources.threads = config.resources.threads;
    sum += config.resources.budget.value_or(0);
    budgets += config.resources.budget ? 1 : 0;
    if (config.device != configs[0].device) {
      fail("{} and {} have different gpu-ids; models that run together share a GPU",
           configs[0].path, config.path);
    }
  }
  if (resources.budget || budgets == 0) return;
  if (budgets == configs.size()) {
    resources.budget = sum;
  } else {
    warn("only some models have a memory-budget, so none is kept; give one in [application]");
  }
}

void warn_of_shared_ids(const std::vector<InferConfig>& configs, const Warn& warn) {
  std::map<int, std::string> paths;
  for (const InferConfig& config : configs) {
    if (paths.emplace(config.id, config.path).second) continue;
    warn(fmt::format("{} and {} have the same gie-unique-id, so their results look alike",
                     paths[config.id], config.path));
  }
}

void warn_of_fallbacks(const InferConfig& config, const Engine& engine, const Warn& warn) {
  if (config.precision == InferConfig::Precision::kInt8 && !is_prebuilt(config)) {
    warn(fmt::format("{}: network-mode=1 asks for INT8, which falls back to {}", config.path,
                     engine.device() == Device::kCuda ? "FP16" : "FP32 on the CPU"));
  }
  if (const int64_t batch = engine.inputs()[0].max[0]; batch != config.batch) {
    warn(fmt::format("{}: batch-size is {}, but this model runs only in batches of {}", config.path,
                     config.batch, batch));
  }
}

}  // namespace

void check_runnable(const InferConfig& config) {
  const bool prebuilt = is_prebuilt(config);
  if (!config.refusal.empty() && !prebuilt) fail(ErrorCode::kUnsupported, "{}", config.refusal);
  at_place(config.path, [&] {
    check_parser(config);
    if (prebuilt) return;
    const File file(config.model.empty() ? config.engine : config.model);
    refuse_vendor_format(file);
    if (config.model.empty()) fail("{} is not an engine; name a model with onnx-file", file.path());
    if (config.weights.empty()) return;
    const Status opened = guarded([&] { const File weights(config.weights); });
    if (!opened) fail("model-file: {}", opened.error().message);
  });
}

Cascade::Cascade(std::vector<InferConfig> configs, Host host, const Warn& warn) {
  if (configs.empty()) return;
  std::for_each(configs.begin(), configs.end(), check_runnable);
  settle(host.resources, configs, warn);
  warn_of_shared_ids(configs, warn);
  EngineRequest request = {std::move(configs), std::move(host)};
  EngineReply reply;
  const std::vector<Engine> engines = load(request, reply);
  std::for_each(reply.warnings.begin(), reply.warnings.end(), warn);

  const Engine& largest = *std::max_element(
      engines.begin(), engines.end(),
      [](const Engine& a, const Engine& b) { return a.arena_bytes() < b.arena_bytes(); });
  arena_ = unwrap(largest.allocate(largest.arena_bytes()));
  ledger_ = largest.ledger();
  ledger_.lines.clear();
  ledger_.budget = request.host.resources.budget;
  ledger_.reserve = 0;
  for (size_t i = 0; i < engines.size(); ++i) {
    const InferConfig& config = request.configs[i];
    at_place(config.path, [&] {
      if (engines[i].device() != largest.device()) {
        fail("its engine is for another device than the other models' are");
      }
      models_.emplace_back(config, engines[i], std::span(arena_.get(), largest.arena_bytes()),
                           reply.kernel, warn);
    });
    warn_of_fallbacks(config, engines[i], warn);
    for (const Ledger::Line& line : engines[i].ledger().lines) {
      if (line.part != Ledger::Part::kActivations || &engines[i] == &largest) add_to_ledger(line);
    }
    for (const Ledger::Line& line : models_.back().buffers()) add_to_ledger(line);
  }
  add_to_ledger({"decoding, encoding and frames", Ledger::Memory::kHost, Ledger::Part::kPlatform,
                 Ledger::Scope::kProcess, Ledger::Basis::kEstimated, request.host.reserve});

  std::stable_sort(ledger_.lines.begin(), ledger_.lines.end(),
                   [](const Ledger::Line& a, const Ledger::Line& b) { return a.part < b.part; });

  // The builder has seen to this for its own engines.
  if (ledger_.budget && ledger_.peak() > *ledger_.budget &&
      std::any_of(request.configs.begin(), request.configs.end(), is_prebuilt)) {
    fail(ErrorCode::kDoesNotFit,
         "with its model-engine-file this takes {}, over the memory budget of {}. Name the model "
         "instead, or build that engine with a smaller --budget.",
         size_text(ledger_.peak()), size_text(*ledger_.budget));
  }
}

// An engine in the cache that turns out to be damaged is built again.
std::vector<Engine> Cascade::load(EngineRequest& request, EngineReply& reply) {
  reply = request_engines(request);
  std::vector<Engine> engines;
  for (size_t i = 0; i < request.configs.size(); ++i) {
    const InferConfig& config = request.configs[i];
    Result<Engine> engine = Engine::load(
        reply.engines[i], {.device = config.device, .exclusive = request.host.exclusive});
    if (!engine && engine.error().code == ErrorCode::kBadInput && !request.afresh &&
        !is_prebuilt(config)) {
      request.afresh = true;
      engines.clear();
      return load(request, reply);
    }
    engines.push_back(unwrap(std::move(engine)));
  }
  return engines;
}

void Cascade::add_to_ledger(const Ledger::Line& line) {
  if (line.bytes == 0) return;
  for (Ledger::Line& same : ledger_.lines) {
    if (same.name != line.name || same.memory != line.memory) continue;
    if (line.scope != Ledger::Scope::kProcess) same.bytes += line.bytes;
    return;
  }
  ledger_.lines.push_back(line);
}

Regions Cascade::with_skipped(Picture picture, const Regions& before) const {
  Regions& regions = picture.regions;
  if (before.empty() || before[0].box != regions[0].box) return std::move(regions);
  const auto skips = [&](const auto& result) {
    return std::all_of(models_.begin(), models_.end(), [&](const Model& model) {
      return model.config().id != result.model || model.skips(picture);
    });
  };
  const Region& whole = before[0];
  std::copy_if(whole.masks.begin(), whole.masks.end(), std::back_inserter(regions[0].masks), skips);
  std::copy_if(whole.classes.begin(), whole.classes.end(), std::back_inserter(regions[0].classes),
               skips);
  std::vector<int> places(before.size());  // of those that are kept; parents come first
  for (size_t i = 1; i < before.size(); ++i) {
    const int parent = places[before[i].parent];
    if (before[i].parent == 0 ? !skips(before[i].detection) : parent == 0) continue;
    places[i] = static_cast<int>(regions.size());
    regions.emplace_back(before[i]).parent = parent;
  }
  return std::move(regions);
}

void Cascade::run(std::span<Picture> pictures) {
  for (Model& model : models_) at_place(model.config().path, [&] { model.run(pictures); });
}

}  // namespace tare::vision
