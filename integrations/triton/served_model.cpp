#include "served_model.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "tare/build.h"
#include "tare/temporary_file.h"

namespace tare::triton {
namespace {

using Config = nlohmann::json;

struct TypeName {
  DataType type;
  std::string_view name;
};
// A type's number is its place here, from 1. Number 13 is for strings.
constexpr std::array<TypeName, 14> kServerTypes = {{
    {DataType::kBool, "TYPE_BOOL"},
    {DataType::kUint8, "TYPE_UINT8"},
    {DataType::kUint16, "TYPE_UINT16"},
    {DataType::kUint32, "TYPE_UINT32"},
    {DataType::kUint64, "TYPE_UINT64"},
    {DataType::kInt8, "TYPE_INT8"},
    {DataType::kInt16, "TYPE_INT16"},
    {DataType::kInt32, "TYPE_INT32"},
    {DataType::kInt64, "TYPE_INT64"},
    {DataType::kFloat16, "TYPE_FP16"},
    {DataType::kFloat32, "TYPE_FP32"},
    {DataType::kFloat64, "TYPE_FP64"},
    {DataType::kTf32, ""},
    {DataType::kBfloat16, "TYPE_BF16"},
}};

Config config_of(ServerModel* model) {
  ServerMessage* message = nullptr;
  need(TRITONBACKEND_ModelConfig(model, kConfigVersion, &message));
  const std::unique_ptr<ServerMessage, ServerError* (*)(ServerMessage*)> owned(
      message, TRITONSERVER_MessageDelete);
  const char* text = nullptr;
  size_t size = 0;
  need(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
  return Config::parse(text, text + size);
}

void set_config(ServerModel* model, const Config& config) {
  const std::string text = config.dump();
  ServerMessage* message = nullptr;
  need(TRITONSERVER_MessageNewFromSerializedJson(&message, text.data(), text.size()));
  ServerError* error = TRITONBACKEND_ModelSetConfig(model, kConfigVersion, message);
  drop(TRITONSERVER_MessageDelete(message));
  need(error);
}

// The config's, or else the environment's.
std::string parameter(const Config& config, const std::string& key,
                      const char* variable = nullptr) {
  const std::string own =
      config.value(Config::json_pointer("/parameters/" + key + "/string_value"), "");
  const char* general = variable != nullptr ? std::getenv(variable) : nullptr;
  return own.empty() && general != nullptr ? general : own;
}

int64_t count_in(const Config& config, const std::string& key) {
  const std::string text = parameter(config, key);
  int64_t count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 0 || count > INT32_MAX)
    reject("the parameter {} is '{}', which is no count", key, text);
  return count;
}

int64_t bytes_of_a_context(const Ledger& ledger) {
  Ledger context = ledger;
  std::erase_if(context.lines,
                [](const Ledger::Line& line) { return line.scope != Ledger::Scope::kContext; });
  return context.peak();
}

ShapeRange range_for(const Config& config, const std::string& input, const Dims& declared) {
  const int64_t max_batch = config.value("max_batch_size", int64_t{0});
  const size_t lead = max_batch > 0 ? 1 : 0;
  Dims given;
  for (const Config& one : config.value("input", Config::array())) {
    if (one.value("name", "") == input) given = one.value("dims", Dims());
  }
  ShapeRange range{declared, declared};
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    if (declared[axis] >= 0) continue;
    const int64_t fixed =
        axis >= lead && given.size() + lead == declared.size() ? given[axis - lead] : -1;
    range.min[axis] = fixed >= 0    ? fixed
                      : axis < lead ? 1
                                    : std::max<int64_t>(count_in(config, "min_extent"), 1);
    range.max[axis] = fixed >= 0 ? fixed : axis < lead ? max_batch : count_in(config, "max_extent");
    if (fixed < 0 && range.max[axis] == 0)
      reject(
          "axis {} of input '{}' is open; give it in dims, or set max_batch_size or the parameter "
          "max_extent",
          axis, input);
  }
  return range;
}

StoredEngine built(const std::string& path, const Config& config, std::optional<int64_t> budget) {
  const auto warn = [](std::string_view text) { tell(kWarning, text); };
  BuildOptions options{.target = parameter(config, "target", "TARE_TARGET"),
                       .threads = static_cast<int>(count_in(config, "threads")),
                       .budget = budget,
                       .on_warning = warn};
  int64_t instances = 0;
  for (const Config& group : config.value("instance_group", Config::array())) {
    instances += group.value("count", 1);
    if (group.value("kind", "") == "KIND_CPU" && options.target.empty()) options.target = "cpu";
  }
  const std::map<std::string, DataType> precisions = {{"fp32", DataType::kFloat32},
                                                      {"tf32", DataType::kTf32},
                                                      {"fp16", DataType::kFloat16},
                                                      {"bf16", DataType::kBfloat16}};
  if (const std::string name = parameter(config, "precision"); !name.empty()) {
    if (!precisions.contains(name))
      reject("the parameter precision is '{}', not fp32, tf32, fp16 or bf16", name);
    options.precision = precisions.at(name);
  }
  std::optional<Rejection> no_range;
  const auto choose = [&](const std::string& input,
                          const Dims& declared) -> std::optional<ShapeRange> {
    try {
      return range_for(config, input, declared);
    } catch (const Rejection& why) {
      no_range = why;
      return std::nullopt;
    }
  };
  Result<Network> imported = Network::import(path, {.on_warning = warn, .choose_shape = choose});
  if (no_range) throw Rejection(*no_range);
  const Network network = need(std::move(imported));
  const TemporaryFile file = need(TemporaryFile::create());
  Ledger ledger = need(build(network, file.path(), options));
  // A budget is for one context. The reserve is the other instances' share, and grows until they
  // fit or the build refuses.
  while (budget && instances > 1 &&
         ledger.peak() + (instances - 1) * bytes_of_a_context(ledger) > *budget) {
    const int64_t shared = ledger.peak() - bytes_of_a_context(ledger);
    const int64_t rest = (*budget - shared) / instances * (instances - 1);
    options.reserve =
        std::max(rest, options.reserve + (*budget - shared - options.reserve + 1) / 2);
    ledger = need(build(network, file.path(), options));
  }
  return need(StoredEngine::open(file.path()));
}

Config described(const Port& port, size_t lead, int counted_axis) {
  Dims dims;
  for (size_t axis = lead; axis < port.max.size(); ++axis) {
    dims.push_back(port.min[axis] == port.max[axis] && static_cast<int>(axis) != counted_axis
                       ? port.max[axis]
                       : -1);
  }
  Config entry = {{"name", port.name},
                  {"data_type", kServerTypes[server_type(port.type) - 1].name},
                  {"dims", dims}};
  if (dims.empty()) entry.update({{"dims", Dims{1}}, {"reshape", {{"shape", Config::array()}}}});
  return entry;
}

// Gives the entries, completed, and checks those that were there.
Config ports_in(Config entries, const std::vector<Port>& ports, const std::vector<int>& counted,
                size_t lead) {
  for (const Config& entry : entries) {
    const std::string name = entry.value("name", "");
    const auto port =
        std::find_if(ports.begin(), ports.end(), [&](const Port& one) { return one.name == name; });
    if (port == ports.end()) reject("the config names '{}', which the engine does not have", name);
    const std::string_view type = kServerTypes[server_type(port->type) - 1].name;
    if (const std::string given = entry.value("data_type", "");
        given != type && given != "TYPE_INVALID")
      reject("the config says that '{}' is {}, and the engine that it is {}", name, given, type);
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    const Config whole = described(ports[i], lead, counted.empty() ? -1 : counted[i]);
    const auto entry = std::find_if(entries.begin(), entries.end(), [&](const Config& one) {
      return one["name"] == ports[i].name;
    });
    if (entry == entries.end()) {
      entries.push_back(whole);
    } else if (entry->value("dims", Dims()).empty()) {
      entry->update(whole);
    } else {
      (*entry)["data_type"] = whole["data_type"];
    }
  }
  return entries;
}

}  // namespace

int server_type(DataType type) {
  const auto* found = std::find_if(kServerTypes.begin(), kServerTypes.end(),
                                   [&](const TypeName& one) { return one.type == type; });
  if (found == kServerTypes.end()) reject("Triton has no type for {}", name_of(type));
  return static_cast<int>(found - kServerTypes.begin()) + 1;
}

ServedModel::ServedModel(ServerModel* model) {
  Config config = config_of(model);
  max_batch_ = config.value("max_batch_size", int64_t{0});
  if (const std::string size = parameter(config, "budget", "TARE_BUDGET"); !size.empty())
    budget_ = need(size_from_text(size));

  int kind = 0;
  const char* repository = nullptr;
  uint64_t version = 0;
  need(TRITONBACKEND_ModelRepository(model, &kind, &repository));
  need(TRITONBACKEND_ModelVersion(model, &version));
  const std::string folder = fmt::format("{}/{}/", repository, version);
  std::string name = config.value("default_model_filename", "");
  if (name.empty()) name = "model.plan";
  if (name == "model.plan" && access((folder + name).c_str(), F_OK) != 0 &&
      access((folder + "model.onnx").c_str(), F_OK) == 0)
    name = "model.onnx";
  const StoredEngine& stored =
      stored_.emplace(name.ends_with(".onnx") ? built(folder + name, config, budget_)
                                              : need(StoredEngine::open(folder + name)));
  if (!budget_) budget_ = stored.ledger().budget;
  const auto keeps_state = [](const Ledger::Line& line) {
    return line.part == Ledger::Part::kState && line.bytes > 0;
  };
  if (std::ranges::any_of(stored.ledger().lines, keeps_state))
    reject("the engine keeps state between runs, which would pass from one client to another");

  bool completes = false;
  need(TRITONBACKEND_ModelAutoCompleteConfig(model, &completes));
  const std::vector<Port> inputs = stored.inputs();
  const std::vector<Port> outputs = stored.outputs();
  const auto takes_batch = [](const Port& port, int64_t most) {
    return !port.max.empty() && port.min[0] <= 1 && port.max[0] >= most;
  };
  if (completes && max_batch_ == 0 && config["input"].empty() && config["output"].empty() &&
      !inputs.empty() && takes_batch(inputs[0], 2)) {
    const auto is_alike = [&](const Port& port) {
      return takes_batch(port, 2) && port.max[0] == inputs[0].max[0];
    };
    if (std::ranges::all_of(inputs, is_alike) && std::ranges::all_of(outputs, is_alike))
      config["max_batch_size"] = max_batch_ = inputs[0].max[0];
    if (has_batch() && !config.contains("dynamic_batching") &&
        !config.contains("sequence_batching"))
      config["dynamic_batching"] = Config::object();
  }
  for (const Port& port : inputs) {
    if (has_batch() && !takes_batch(port, max_batch_))
      reject("max_batch_size is {}, but the first axis of '{}' does not take 1 to that", max_batch_,
             port.name);
  }
  config["input"] = ports_in(config["input"], inputs, {}, has_batch() ? 1 : 0);
  const bool lists_outputs = !config["output"].empty();
  const size_t listed = config["output"].size();
  config["output"] =
      ports_in(config["output"], outputs, stored.counted_axes(), has_batch() ? 1 : 0);
  while (lists_outputs && config["output"].size() > listed) config["output"].erase(listed);
  if (completes) set_config(model, config);
}

Engine ServedModel::join(int device, bool& is_first) {
  const std::lock_guard lock(mutex_);
  const StoredEngine& stored = stored_.value();
  if (stored.device() == Device::kCpu) device = 0;
  const auto found = loaded_.find(device);
  is_first = found == loaded_.end();
  const int others = is_first ? 0 : found->second.instances;
  const Ledger ledger = stored.ledger();
  if (const int64_t peak = ledger.peak() + others * bytes_of_a_context(ledger);
      budget_ && peak > *budget_) {
    throw Rejection(kUnavailable,
                    fmt::format("{} instances of '{}' take {}, over the budget of {}", others + 1,
                                stored.name(), size_to_text(peak), size_to_text(*budget_)));
  }
  if (is_first) {
    const auto warn = [](std::string_view text) { tell(kWarning, text); };
    loaded_.emplace(device, Loaded{need(stored.load({.device = device, .on_warning = warn}))});
    tell(kInfo, fmt::format("memory of '{}'\n{}", stored.name(),
                            loaded_.at(device).engine.ledger().text()));
  }
  ++loaded_.at(device).instances;
  return loaded_.at(device).engine;
}

void ServedModel::leave(int device) {
  const std::lock_guard lock(mutex_);
  if (stored_.value().device() == Device::kCpu) device = 0;
  if (--loaded_.at(device).instances == 0) loaded_.erase(device);
}

}  // namespace tare::triton
