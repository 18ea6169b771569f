#include "nvinfer/json.h"

#include <nlohmann/json.hpp>

namespace nvinfer1::detail {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestJson = 16;

// An empty object unless the text is an object.
Json object_in(const std::string& text) {
  const auto is_shallow = [](int depth, Json::parse_event_t, Json&) {
    return depth < kDeepestJson;
  };
  Json json = Json::parse(text, is_shallow, false);
  return json.is_object() ? json : Json::object();
}

std::string dumped(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

Json json_of(const tare::Engine::Step& step) {
  return {{"Name", step.name}, {"TacticName", step.tactic}};
}

}  // namespace

bool is_tuning_cache(const std::string& text) {
  Json cache = object_in(text);
  return cache.contains("tare_tuning") && cache["problems"].is_object();
}

std::optional<std::string> combined_caches(const std::string& first, const std::string& second) {
  Json ours = object_in(first);
  Json theirs = object_in(second);
  if (ours["gpu"] != theirs["gpu"]) return std::nullopt;
  theirs["problems"].update(ours["problems"]);
  return dumped(theirs);
}

std::string step_json(const tare::Engine::Step& step) { return dumped(json_of(step)); }

std::string engine_json(std::span<const tare::Engine::Step> steps,
                        std::span<const std::string> names) {
  Json all = {{"Layers", Json::array()}, {"Bindings", Json::array()}};
  for (const tare::Engine::Step& step : steps) all["Layers"].push_back(json_of(step));
  for (const std::string& name : names) all["Bindings"].push_back(name);
  return dumped(all);
}

}  // namespace nvinfer1::detail
