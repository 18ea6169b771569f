#include "vision/decode/records.h"

#include <algorithm>
#include <cmath>

namespace tare::vision {
namespace {

double rounded(float value, double units) { return std::round(double{value} * units) / units; }

Json json_of(const Verdict& verdict, Json record = {}) {
  return record.set("model", verdict.model)
      .set("class", verdict.class_id)
      .set("label", verdict.label)
      .set("score", rounded(verdict.score, 1e4));
}

Json json_of(const Mask& mask) {
  Dims pixels(kNoClass + 1);
  for (const uint8_t label : mask.classes.data) ++pixels[label];
  pixels.pop_back();
  while (pixels.size() > 1 && pixels.back() == 0) pixels.pop_back();
  return Json::Object{
      {"model", mask.model}, {"width", mask.width}, {"height", mask.height}, {"pixels", pixels}};
}

Json json_of(const RawTensor& tensor) {
  return Json::Object{{"model", tensor.model},
                      {"name", tensor.name},
                      {"type", name_of(tensor.type)},
                      {"shape", tensor.dims}};
}

Json json_of(const Keypoint& point) {
  return Json::Array{rounded(point.x, 100), rounded(point.y, 100), rounded(point.score, 1e4)};
}

// Lengths of runs along the rows, outside and inside in turn.
Json outline_of(const Mask& mask) {
  Dims runs = {0};
  for (const uint8_t label : mask.classes.data) {
    if ((label != kNoClass) != (runs.size() % 2 == 0)) runs.push_back(0);
    ++runs.back();
  }
  return Json::Object{{"width", mask.width}, {"height", mask.height}, {"runs", runs}};
}

Json analytics_of(const Region& region, bool is_frame) {
  constexpr std::array kKinds = {"regions", "crowds", "lines", "directions"};
  std::array<Json::Array, 4> names;
  std::array<Json::Object, 4> counts;
  for (const RuleResult& rule : region.rules) {
    Json count = Json::Object{{"count", rule.count}};
    if (rule.kind == RuleResult::Kind::kCrowd) count.set("crowded", rule.crowded);
    if (rule.kind == RuleResult::Kind::kLine) count.set("total", rule.total);
    names[static_cast<size_t>(rule.kind)].emplace_back(rule.name);
    counts[static_cast<size_t>(rule.kind)].emplace_back(rule.name, count);
  }
  Json all;
  for (size_t i = 0; i < kKinds.size(); ++i) {
    if (!names[i].empty()) all.set(kKinds[i], is_frame ? Json(counts[i]) : Json(names[i]));
  }
  return all;
}

void add_attachments(Json& record, const Region& region) {
  const auto add = [&](const char* key, const auto& items) {
    Json::Array list;
    for (const auto& item : items) list.push_back(json_of(item));
    if (!list.empty()) record.set(key, std::move(list));
  };
  add("classes", region.classes);
  add("masks", region.masks);
  add("tensors", region.tensors);
  add("keypoints", region.keypoints);
  for (const Mask& mask : region.masks) {
    if (mask.is_instance) record.set("mask", outline_of(mask));
  }
  if (const std::optional<RotatedBox>& box = region.rotated) {
    record.set("angle", rounded(box->angle, 1e4));
    record.set("rotated_box", Json::Array{rounded(box->x, 100), rounded(box->y, 100),
                                          rounded(box->width, 100), rounded(box->height, 100)});
  }
}

}  // namespace

Bytes Bytes::of(std::vector<uint8_t> bytes) {
  const auto owner = std::make_shared<const std::vector<uint8_t>>(std::move(bytes));
  return {owner, *owner};
}

std::array<Point, 4> RotatedBox::corners() const {
  const auto corner = [&](float across, float down) -> Point {
    return {x + across * width * std::cos(angle) - down * height * std::sin(angle),
            y + across * width * std::sin(angle) + down * height * std::cos(angle)};
  };
  return {corner(-0.5F, -0.5F), corner(0.5F, -0.5F), corner(0.5F, 0.5F), corner(-0.5F, 0.5F)};
}

std::string record_of(const Regions& regions, const RecordHead& head) {
  return describe(Json::Object(head.begin(), head.end()), regions).dump(-1);
}

Json describe(Json record, const Regions& regions) {
  if (regions.empty()) return record;
  Json::Array objects;
  for (size_t id = 1; id < regions.size(); ++id) {
    const Region& region = regions[id];
    Json object = json_of(region.detection, Json::Object{{"id", id}});
    object.set("box", Dims{region.box.left, region.box.top, region.box.width, region.box.height});
    if (region.parent > 0) object.set("parent", region.parent);
    if (region.track_id) object.set("track_id", region.track_id);
    add_attachments(object, region);
    if (!region.rules.empty()) object.set("analytics", analytics_of(region, false));
    objects.push_back(std::move(object));
  }
  record.set("width", regions[0].box.width).set("height", regions[0].box.height);
  record.set("objects", std::move(objects));
  add_attachments(record, regions[0]);
  if (!regions[0].rules.empty()) record.set("analytics", analytics_of(regions[0], true));
  return record;
}

}  // namespace tare::vision
