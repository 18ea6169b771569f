// trtexec's --exportLayerInfo and --exportProfile files.
#include <algorithm>
#include <array>
#include <cctype>
#include <map>

#include "base/failure.h"
#include "base/units.h"
#include "report/scan.h"
#include "report/tensorrt/foreign.h"

namespace tare::report {
namespace {

constexpr int kScreenLayers = 8;
constexpr std::string_view kProfiledName = R"({ "name" : ")";  // in trtexec's own layout

std::string text_of(const Json& json) { return json.string().value_or(""); }

int64_t bytes_of(double count, const Precision& precision) {
  return std::clamp(count, 0.0, kLargestNumber) * precision.bytes;
}

bool is_reformat(std::string_view name) { return name.starts_with("Reformatting CopyNode"); }

// ---- Profiles

struct Profile {
  std::vector<Timing> timings;
  std::optional<int64_t> runs;
};

// trtexec prints a layer to a line and does not escape its name, so this need not be JSON.
Profile trtexec_profile(std::string_view text) {
  Profile profile;
  for (const std::string_view line : split(text, "\n")) {
    if (const auto runs = scan(line, R"({ "count" : #)")) profile.runs = (*runs)[0];
    const auto name = after(line, kProfiledName, R"(", "timeMs")");
    const auto ms = scan(line, R"("averageMs" : #)");
    if (name && ms) profile.timings.push_back({std::string(*name), (*ms)[0] / 1e3});
  }
  return profile;
}

// What `tare bench` prints, or trtexec's after it has been through a JSON tool.
Profile profile_in(const Json& json) {
  Profile profile;
  const bool is_ours = !json["steps"].is_null();
  for (const Json& item : (is_ours ? json["steps"] : json).items()) {
    if (const auto runs = item["count"].number()) profile.runs = std::clamp(*runs, 0.0, 1e12);
    if (const auto ms = item[is_ours ? "ms" : "averageMs"].number()) {
      profile.timings.push_back({text_of(item["name"]), *ms / 1e3});
    }
  }
  return profile;
}

Profile profile_in(std::string_view text) {
  if (!contains(text, kProfiledName)) return profile_in(Json::parse(text));
  if (!trimmed(text).ends_with(']')) fail("the profile is cut short: it does not end with ]");
  return trtexec_profile(text);
}

class ProfileFile final : public Subject {
 public:
  ProfileFile(std::string name, Profile profile)
      : name_(std::move(name)), profile_(std::move(profile)) {}

  Report explain(const ExplainOptions& options) const override {
    double total = 0;
    double copying = 0;
    Json::Array steps;
    for (const auto& [name, seconds] : profile_.timings) {
      total += seconds;
      if (is_reformat(name)) copying += seconds;
      steps.emplace_back(Json::Object{{"name", name}, {"ms", seconds * 1e3}});
    }
    Chapter limits{.title = "What this file leaves out",
                   .points = {"Memory, tactics and precision are not in this file. For TensorRT, "
                              "give it with the layer "
                              "file: tare explain LAYERS.json --profile " +
                                  name_,
                              "Layers are timed one at a time, so their sum is usually above the "
                              "time of a whole run."}};
    Report report{
        .title = name_,
        .subtitle = join({"a profile of " + count_text(steps.size(), "layer"),
                          profile_.runs ? "the mean of " + count_text(*profile_.runs, "run") : ""}),
        .figures = {{"Sum of the layers", time_text(total)}},
        .chapters = {slowest(total, options.steps), limits},
        .data = Json::Object{
            {"kind", "profile"}, {"runs", profile_.runs}, {"ms", total * 1e3}, {"steps", steps}}};
    if (copying > 0) report.figures.push_back({"Changing formats", time_text(copying)});
    return report;
  }

  Inventory inventory() const override {
    Inventory inventory{.kind = "a profile"};
    for (const auto& [name, seconds] : profile_.timings) {
      inventory.layers.push_back(
          {.name = name, .sources = tensorrt_sources(name), .seconds = seconds});
    }
    return inventory;
  }

 private:
  Chapter slowest(double total, bool all) const {
    std::vector<Timing> timings = profile_.timings;
    std::stable_sort(timings.begin(), timings.end(),
                     [](const Timing& a, const Timing& b) { return a.seconds > b.seconds; });
    Table table{.columns = {"Time", "Share", "Layer"},
                .screen_rows = all ? 0 : 2 * kScreenLayers,
                .bar = 0};
    for (const auto& [name, seconds] : timings) {
      table.rows.push_back({time_cell(seconds), share_cell(seconds, total), name});
    }
    return {.title = "Slowest layers", .table = table};
  }

  std::string name_;
  Profile profile_;
};

// ---- Layer files

struct Tensor {
  std::string shape;
  int64_t bytes = 0;  // 0 if an extent is left open
};

Tensor tensor_of(const Json& json, const Precision& precision) {
  std::vector<std::string> extents;
  double count = 1;
  for (const Json& item : json["Dimensions"].items()) {
    const int64_t extent = item.integer().value_or(-1);
    extents.push_back(extent < 0 ? "?" : std::to_string(extent));
    count = std::min(count * std::max<int64_t>(extent, 0), kLargestNumber);
  }
  return {join({precision.name, join(extents, "x")}, " "), bytes_of(count, precision)};
}

std::vector<std::string> sources_of(const Json& layer, const std::string& name) {
  std::vector<std::string> sources;
  const std::string metadata = text_of(layer["Metadata"]);
  for (const std::string_view piece : split(metadata, "[ONNX Layer: ")) {
    const size_t end = piece.rfind(']');
    if (end != piece.npos) sources.emplace_back(piece.substr(0, end));
  }
  return sources.empty() || is_reformat(name) ? tensorrt_sources(name) : sources;
}

class LayerFile final : public Subject {
 public:
  LayerFile(std::string name, std::span<const Json> layers) : name_(std::move(name)) {
    for (const Json& layer : layers) add(layer);
  }

  bool has_steps() const override { return true; }

  Report explain(const ExplainOptions& options) const override {
    std::vector<std::string> names;
    for (const Inventory::Layer& layer : layers_) names.push_back(layer.name);
    const std::vector<double> times = times_of(names, options.profile);
    const int64_t reformats = std::count_if(names.begin(), names.end(), is_reformat);
    Report report{.title = name_,
                  .subtitle = "the layers of a TensorRT engine",
                  .figures = {{"Layers", std::to_string(layers_.size())},
                              {"Copies that only change format", std::to_string(reformats)}},
                  .data = data(times, reformats)};
    if (is_detailed_) {
      report.figures.insert(report.figures.begin(), {"Weights", size_text(weights_.total())});
      report.chapters = {largest_weights(), largest_tensors()};
    }
    report.chapters.push_back(layer_table(times, options.steps));
    report.chapters.push_back({.title = "What this file leaves out", .points = limits()});
    return report;
  }

  Inventory inventory() const override {
    Inventory inventory{.kind = "a TensorRT layer file", .layers = layers_};
    if (is_detailed_) inventory.tallies = {weights_};
    inventory.notes = {"TensorRT's layer files give neither the engine's size nor its memory."};
    return inventory;
  }

 private:
  void add(const Json& json) {
    Inventory::Layer layer{.name = json.string().value_or(text_of(json["Name"]))};
    is_detailed_ |= !json["LayerType"].is_null();
    layer.sources = sources_of(json, layer.name);
    layer.tactic = text_of(json["TacticName"]);
    if (layer.tactic.empty())
      layer.tactic = join({text_of(json["LayerType"]), text_of(json["TacticValue"])}, " ");
    for (const char* side : {"Outputs", "Inputs"}) {
      for (const Json& tensor : json[side].items()) {
        const Precision precision =
            tensorrt_precision(text_of(tensor["Format/Datatype"]) + text_of(tensor["Datatype"]));
        if (layer.precision.empty()) layer.precision = precision.name;
        tensors_.emplace(text_of(tensor["Name"]), tensor_of(tensor, precision));
      }
    }
    int64_t& weights = weights_.by_layer.emplace_back();
    for (const auto& [key, value] : json.members()) {
      const Precision precision = tensorrt_precision(text_of(value["Type"]));
      const int64_t bytes = bytes_of(value["Count"].number().value_or(0), precision);
      weights += bytes;
      if (bytes > 0) weights_by_type_[precision.name] += bytes;
    }
    layers_.push_back(std::move(layer));
  }

  static Table largest_first(Table table) {
    std::erase_if(table.rows, [](const auto& row) { return row[0].value == 0; });
    std::stable_sort(table.rows.begin(), table.rows.end(),
                     [](const auto& a, const auto& b) { return a[0].value > b[0].value; });
    table.screen_rows = kScreenLayers;
    table.bar = 0;
    return table;
  }

  Chapter largest_weights() const {
    Table table{.columns = {"Size", "Share", "Layer"}};
    const int64_t total = weights_.total();
    for (size_t i = 0; i < layers_.size(); ++i) {
      const int64_t bytes = weights_.by_layer[i];
      table.rows.push_back({size_cell(bytes), share_cell(bytes, total), layers_[i].name});
    }
    Stack stack{"weights"};
    for (const auto& [type, bytes] : weights_by_type_) stack.amounts.push_back({type, bytes});
    return {
        .title = "Largest weights", .chart = stack_chart({stack}), .table = largest_first(table)};
  }

  Chapter largest_tensors() const {
    Table table{.columns = {"Size", "Shape", "Tensor"}};
    for (const auto& [name, tensor] : tensors_)
      table.rows.push_back({size_cell(tensor.bytes), tensor.shape, name});
    return {.title = "Largest tensors", .table = largest_first(table)};
  }

  Chapter layer_table(const std::vector<double>& times, bool on_screen) const {
    Table table{.columns = {"#", "Weights", "Type", "Layer and tactic"}, .bar = 1};
    if (!is_detailed_) table.columns = {"#", "Layer"};
    if (!times.empty()) table.columns.insert(table.columns.begin() + 1, "Measured");
    for (size_t i = 0; i < layers_.size(); ++i) {
      std::vector<Cell>& row = table.rows.emplace_back(1, count_cell(i));
      if (!times.empty()) row.push_back(time_cell(times[i]));
      if (is_detailed_)
        row.insert(row.end(), {size_cell(weights_.by_layer[i]), layers_[i].precision});
      row.emplace_back(join({layers_[i].name, layers_[i].tactic}, "\n"));
    }
    const bool everywhere = on_screen || !times.empty();
    return {.title = "Layers",
            .table = table,
            .shown = everywhere ? Shown::kEverywhere : Shown::kOnPage};
  }

  std::vector<std::string> limits() const {
    std::vector<std::string> points = {
        is_detailed_
            ? "Sizes are counts times types, without TensorRT's padding. Weights of layers "
              "that list none, such as generated kernels, are not in this file."
            : "It holds only names. For tactics, types and sizes, build the engine with "
              "--profilingVerbosity=detailed.",
        "Activation memory, scratch and the CUDA context are not in this file. Tensors take turns "
        "in "
        "the same memory, so their sizes do not add up to it: give `tare explain` the build's "
        "log."};
    return points;
  }

  Json data(const std::vector<double>& times, int64_t reformats) const {
    const auto if_detailed = [&](Json value) { return is_detailed_ ? std::move(value) : Json(); };
    Json::Array steps;
    for (size_t i = 0; i < layers_.size(); ++i) {
      steps.emplace_back(Json::Object{{"name", layers_[i].name},
                                      {"sources", layers_[i].sources},
                                      {"tactic", if_detailed(layers_[i].tactic)},
                                      {"precision", if_detailed(layers_[i].precision)},
                                      {"weights", if_detailed(weights_.by_layer[i])}});
      if (!times.empty()) steps.back().set("ms", times[i] * 1e3);
    }
    return Json::Object{{"kind", "tensorrt_layers"},
                        {"weights", if_detailed(weights_.total())},
                        {"reformats", reformats},
                        {"steps", steps}};
  }

  std::string name_;
  bool is_detailed_ = false;
  std::vector<Inventory::Layer> layers_;
  Inventory::Tally weights_{"weights", "Weights"};
  std::map<std::string, int64_t> weights_by_type_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace

std::vector<std::string> tensorrt_sources(std::string_view layer) {
  if (is_reformat(layer)) return {std::string(layer)};
  std::vector<std::string> sources;
  for (const std::string_view merged : split(layer, " || ")) {
    for (const std::string_view source : split(merged, " + ")) sources.emplace_back(source);
  }
  return sources;
}

Precision tensorrt_precision(std::string_view words) {
  struct Spelling {
    std::string_view word;
    std::string_view name;
    double bytes;
  };
  // Longer words come before those that they contain.
  static constexpr std::array<Spelling, 14> kSpellings = {{{"bfloat16", "bfloat16", 2},
                                                           {"bf16", "bfloat16", 2},
                                                           {"fp16", "float16", 2},
                                                           {"half", "float16", 2},
                                                           {"fp32", "float32", 4},
                                                           {"float", "float32", 4},
                                                           {"uint8", "uint8", 1},
                                                           {"int8", "int8", 1},
                                                           {"int32", "int32", 4},
                                                           {"int64", "int64", 8},
                                                           {"int4", "int4", 0.5},
                                                           {"fp8", "float8", 1},
                                                           {"fp4", "float4", 0.5},
                                                           {"bool", "bool", 1}}};
  std::string lower(words);
  for (char& c : lower) c = std::tolower(static_cast<unsigned char>(c));
  for (const Spelling& spelling : kSpellings) {
    if (contains(lower, spelling.word)) return {std::string(spelling.name), spelling.bytes};
  }
  return {};
}

std::vector<Timing> parse_profile(std::string_view text) { return profile_in(text).timings; }

std::unique_ptr<Subject> read_tensorrt_json(const std::string& name, std::string_view text) {
  // A log, and a Darknet model, may start with a bracket too.
  const std::string_view start = trimmed(text);
  if (!start.starts_with('{') &&
      !(start.starts_with('[') && trimmed(start.substr(1)).starts_with('{'))) {
    return nullptr;
  }
  if (start.starts_with('{')) {
    const Json json = Json::parse(text);
    if (!json["Layers"].is_null()) {
      if (json["Layers"].items().empty()) fail("it lists no layers");
      return std::make_unique<LayerFile>(name, json["Layers"].items());
    }
  }
  Profile profile = profile_in(text);
  if (profile.timings.empty()) return nullptr;
  return std::make_unique<ProfileFile>(name, std::move(profile));
}

}  // namespace tare::report
