#include "vision/decode/results.h"

#include <algorithm>
#include <cmath>

#include "vision/draw/paint.h"

namespace tare::vision {
namespace {

Json json_of(const Verdict& verdict, Json record = {}) {
  return record.set("model", verdict.model)
      .set("class", verdict.class_id)
      .set("label", verdict.label)
      .set("score", std::round(double{verdict.score} * 1e4) / 1e4);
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

void add_attachments(Json& record, const Region& region) {
  const auto add = [&](const char* key, const auto& items) {
    Json::Array list;
    for (const auto& item : items) list.push_back(json_of(item));
    if (!list.empty()) record.set(key, std::move(list));
  };
  add("classes", region.classes);
  add("masks", region.masks);
  add("tensors", region.tensors);
}

}  // namespace

Bytes Bytes::of(std::vector<uint8_t> bytes) {
  const auto owner = std::make_shared<const std::vector<uint8_t>>(std::move(bytes));
  return {owner, *owner};
}

Json describe(Json record, const Regions& regions) {
  Json::Array objects;
  for (size_t id = 1; id < regions.size(); ++id) {
    const Region& region = regions[id];
    Json object = json_of(region.detection, Json::Object{{"id", id}});
    object.set("box", Dims{region.box.left, region.box.top, region.box.width, region.box.height});
    if (region.parent > 0) object.set("parent", region.parent);
    add_attachments(object, region);
    objects.push_back(std::move(object));
  }
  record.set("width", regions[0].box.width).set("height", regions[0].box.height);
  record.set("objects", std::move(objects));
  add_attachments(record, regions[0]);
  return record;
}

}  // namespace tare::vision
