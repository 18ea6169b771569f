#include "tare/vision/pipeline.h"

#include <algorithm>
#include <deque>

#include "cuda/runtime/probe.h"
#include "engine/accounting.h"
#include "engine/engine_file.h"
#include "vision/pipeline/engines.h"
#include "vision/pipeline/model.h"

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

void warn_of_fallbacks(const InferConfig& config, const Ports& ports, Device device,
                       const Warn& warn) {
  if (config.precision == InferConfig::Precision::kInt8 && !config.has_ranges() &&
      !is_prebuilt(config)) {
    warn(
        fmt::format("{}: network-mode=1 asks for INT8, which falls back to {} without "
                    "int8-calib-file, unless the model is quantised already",
                    config.path, device == Device::kCuda ? "FP16" : "FP32 on the CPU"));
  }
  if (ports.batch != config.batch) {
    warn(fmt::format("{}: batch-size is {}, but this model runs only in batches of {}", config.path,
                     config.batch, ports.batch));
  }
}

Warn or_silence(const Warn& warn) {
  return warn ? warn : [](std::string_view) {};
}

// Fails on what can be seen to be wrong without the model, such as a UFF file.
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

void add_line(Ledger& ledger, const Ledger::Line& line) {
  if (line.bytes == 0) return;
  for (Ledger::Line& same : ledger.lines) {
    if (same.name != line.name || same.memory != line.memory) continue;
    if (line.scope != Ledger::Scope::kProcess) same.bytes += line.bytes;
    return;
  }
  ledger.lines.push_back(line);
}

}  // namespace

// The engines of some configs, before any is loaded.
struct FoundEngines {
  FoundEngines(std::vector<InferConfig> configs, const PipelineOptions& options)
      : request{std::move(configs), options}, warn(or_silence(options.on_warning)) {
    settle(request.host.resources, request.configs, warn);
    warn_of_shared_ids(request.configs, warn);
    fetch();
  }

  void fetch() {
    reply = request_engines(request);
    std::for_each(reply.warnings.begin(), reply.warnings.end(), warn);
  }

  // An engine in the cache that turns out to be damaged is built again.
  template <class Read>
  auto read_engines(Read read) {
    while (true) {
      std::vector<decltype(unwrap(read(0)))> engines;
      for (size_t i = 0; i < request.configs.size(); ++i) {
        auto engine = read(i);
        if (!engine && engine.error().code == ErrorCode::kBadInput && !request.afresh &&
            !is_prebuilt(request.configs[i]))
          break;
        engines.push_back(unwrap(std::move(engine)));
      }
      if (engines.size() == request.configs.size()) return engines;
      request.afresh = true;
      fetch();
    }
  }

  struct Part {
    Ledger ledger;
    Ports ports;
    Device device;
    int64_t arena_bytes;
  };

  Ledger joint_ledger(const std::vector<Part>& parts) const {
    const auto largest = std::max_element(
        parts.begin(), parts.end(),
        [](const Part& a, const Part& b) { return a.arena_bytes < b.arena_bytes; });
    Ledger ledger = parts.empty() ? reply.empty : largest->ledger;
    if (!parts.empty()) ledger.lines.clear();
    ledger.budget = request.host.resources.budget;
    ledger.reserve = 0;
    for (size_t i = 0; i < parts.size(); ++i) {
      const InferConfig& config = request.configs[i];
      const Part& part = parts[i];
      if (part.device != largest->device)
        fail("{}: its engine is for another device than the other models' are", config.path);
      warn_of_fallbacks(config, part.ports, part.device, warn);
      for (const Ledger::Line& line : part.ledger.lines) {
        if (line.part != Ledger::Part::kActivations || &part == &*largest) add_line(ledger, line);
      }
      for (const Ledger::Line& line :
           part.ports.buffers(config, part.device, !reply.kernels.empty()))
        add_line(ledger, line);
    }
    // An engine counts all that it finds in the process as it loads, which the others do too.
    for (Ledger::Line& line : ledger.lines) {
      if (request.host.others.empty() || line.name != reply.empty.lines.at(0).name) continue;
      line.bytes = reply.empty.lines[0].bytes;
    }
    ledger.lines.insert(ledger.lines.end(), request.host.others.begin(), request.host.others.end());
    std::erase_if(ledger.lines, [](const Ledger::Line& line) { return line.bytes == 0; });
    std::stable_sort(ledger.lines.begin(), ledger.lines.end(),
                     [](const Ledger::Line& a, const Ledger::Line& b) { return a.part < b.part; });
    return ledger;
  }

  EngineRequest request;
  Warn warn;
  EngineReply reply = {};
};

Result<ModelConfig> ModelConfig::read(const std::string& path, const Overrides& overrides,
                                      const Warn& warn) {
  return guarded([&] {
    ModelConfig model;
    model.config_ =
        std::make_shared<const InferConfig>(read_infer_config(path, overrides, or_silence(warn)));
    check_runnable(*model.config_);
    return model;
  });
}

const std::string& ModelConfig::path() const { return config_->path; }
int ModelConfig::id() const { return config_->id; }
int ModelConfig::interval() const { return config_->on_objects ? 0 : config_->interval; }
bool ModelConfig::finds_objects() const { return config_->finds_objects(); }
bool ModelConfig::examines_objects() const { return config_->on_objects; }
int ModelConfig::examines_model() const { return config_->on_model; }
const Resources& ModelConfig::resources() const { return config_->resources; }

std::vector<std::string> ModelConfig::files() const {
  const InferConfig& c = *config_;
  std::vector<std::string> files = {c.path,        c.model,     c.weights, c.engine,
                                    c.calibration, c.mean_file, c.labels,  c.library};
  std::erase(files, "");
  return files;
}

void ModelConfig::limit_batch(int frames) {
  if (config_->on_objects || config_->batch <= frames || frames < 1) return;
  InferConfig config = *config_;
  config.batch = frames;
  config.overrides["batch-size"] = std::to_string(frames);
  config_ = std::make_shared<const InferConfig>(std::move(config));
}

struct Pipeline::Impl {
  static std::vector<InferConfig> configs_of(const std::vector<ModelConfig>& models) {
    std::vector<InferConfig> configs;
    for (const ModelConfig& model : models) configs.push_back(*model.config_);
    return configs;
  }

  Impl(const std::vector<ModelConfig>& given, const PipelineOptions& options) {
    if (options.exclusive) cuda::claim_process();
    FoundEngines found(configs_of(given), options);
    const std::vector<InferConfig>& configs = found.request.configs;
    const std::vector<Engine> engines = found.read_engines([&](size_t i) {
      return Engine::load(
          found.reply.engines[i],
          {.device = configs[i].device, .exclusive = options.exclusive, .on_warning = found.warn});
    });
    std::vector<FoundEngines::Part> parts;
    int64_t arena_bytes = 0;
    for (size_t i = 0; i < engines.size(); ++i) {
      const Engine& engine = engines[i];
      parts.push_back(
          {engine.ledger(),
           at_place(configs[i].path,
                    [&] { return Ports(configs[i], engine.inputs(), engine.outputs()); }),
           engine.device(), engine.arena_bytes()});
      arena_bytes = std::max(arena_bytes, engine.arena_bytes());
    }
    ledger = found.joint_ledger(parts);
    if (engines.empty()) return;
    device = engines[0].device();
    takes_device_frames = !found.reply.kernels.empty();
    arena = unwrap(engines[0].allocate(arena_bytes));
    for (size_t i = 0; i < engines.size(); ++i) {
      at_place(configs[i].path, [&] {
        models.emplace_back(configs[i], engines[i], std::span(arena.get(), arena_bytes),
                            found.reply.kernels, found.warn);
      });
    }
  }

  std::shared_ptr<std::byte> arena;
  std::deque<Model> models;
  Ledger ledger;
  Device device = Device::kCpu;
  bool takes_device_frames = false;
};

Result<Pipeline> Pipeline::open(const std::vector<ModelConfig>& models,
                                const PipelineOptions& options) {
  return guarded([&] { return Pipeline(std::make_unique<Impl>(models, options)); });
}

Result<Pipeline> Pipeline::open(const std::string& model, const PipelineOptions& options) {
  const Result<ModelConfig> config = ModelConfig::read(model, {}, options.on_warning);
  if (!config) return config.error();
  return open(std::vector{*config}, options);
}

Result<Pipeline::Plan> Pipeline::plan(const std::vector<ModelConfig>& models,
                                      const PipelineOptions& options) {
  return guarded([&] {
    FoundEngines found(Impl::configs_of(models), options);
    const std::vector<Program> programs = found.read_engines([&](size_t i) {
      return guarded([&] {
        return open_engine(std::make_shared<const File>(found.reply.engines[i])).program;
      });
    });
    Plan plan = {.cores = found.reply.cores, .memory_bytes = found.reply.memory_bytes};
    std::vector<FoundEngines::Part> parts;
    for (size_t i = 0; i < programs.size(); ++i) {
      const Program& program = programs[i];
      parts.push_back({make_ledger(program, program.target.platform, options.exclusive),
                       Ports::of(found.request.configs[i], program), program.target.device,
                       program.arena_bytes});
      Plan::Model& model = plan.models.emplace_back(Plan::Model{parts.back().ports.batch});
      for (const Step& step : program.steps) model.seconds += step.seconds;
    }
    plan.ledger = found.joint_ledger(parts);
    return plan;
  });
}

Pipeline::Pipeline(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Pipeline::Pipeline(Pipeline&&) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&&) noexcept = default;
Pipeline::~Pipeline() = default;

size_t Pipeline::size() const { return impl_->models.size(); }
int64_t Pipeline::runs(size_t model) const {
  return model < size() ? impl_->models[model].runs() : 0;
}
Device Pipeline::device() const { return impl_->device; }
bool Pipeline::takes_device_frames() const { return impl_->takes_device_frames; }
const Ledger& Pipeline::ledger() const { return impl_->ledger; }

Status Pipeline::run(std::span<Picture> pictures, size_t model) {
  return guarded([&] {
    if (model >= size())
      fail(ErrorCode::kInvalidArgument, "there is no model {} among {}", model, size());
    at_place(impl_->models[model].config().path, [&] { impl_->models[model].run(pictures); });
  });
}

Status Pipeline::run(std::span<Picture> pictures) {
  Status status;
  for (size_t model = 0; status && model < size(); ++model) status = run(pictures, model);
  return status;
}

Regions Pipeline::with_skipped(Picture picture, const Regions& before) const {
  Regions& regions = picture.regions;
  if (before.empty() || regions.empty() || before[0].box != regions[0].box)
    return std::move(regions);
  const auto skips = [&](const auto& result) {
    return std::all_of(impl_->models.begin(), impl_->models.end(), [&](const Model& model) {
      return model.config().id != result.model || model.skips(picture);
    });
  };
  const Region& whole = before[0];
  std::copy_if(whole.masks.begin(), whole.masks.end(), std::back_inserter(regions[0].masks), skips);
  std::copy_if(whole.classes.begin(), whole.classes.end(), std::back_inserter(regions[0].classes),
               skips);
  std::vector<int> places(before.size());  // of those that are kept; parents come first
  for (size_t i = 1; i < before.size(); ++i) {
    const int parent = places.at(std::max(before[i].parent, 0));
    if (before[i].parent <= 0 ? before[i].track_id || !skips(before[i].detection) : parent == 0)
      continue;
    places[i] = static_cast<int>(regions.size());
    regions.emplace_back(before[i]).parent = parent;
  }
  return std::move(regions);
}

}  // namespace tare::vision
