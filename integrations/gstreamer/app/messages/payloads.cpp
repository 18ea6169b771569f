#include "gstreamer/app/messages/payloads.h"

#include <algorithm>

#include "gstreamer/app/json.h"
#include "gstreamer/support.h"

namespace tare::gstreamer {
namespace {

using Description = Payloads::Description;

// Not as floats, which hold a latitude to a metre at best.
std::vector<double> numbers_in(vision::Group& group, const char* key) {
  group.reals(key);  // notes any mistake
  std::vector<double> numbers;
  for (const std::string& text : group.texts(key)) {
    numbers.push_back(g_ascii_strtod(text.c_str(), nullptr));
  }
  return numbers;
}

Description description_in(vision::Settings& settings, const char* kind, int source) {
  Description description;
  vision::Group* group = settings.find(fmt::format("{}{}", kind, source));
  if (group == nullptr || !group->flag("enable", true)) return description;
  for (const char* key : {"id", "type", "name", "description", "source", "version",
                          "place-sub-field1", "place-sub-field2", "place-sub-field3"}) {
    if (group->has(key)) description.texts[key] = group->text(key);
  }
  description.location = numbers_in(*group, "location");
  description.coordinate = numbers_in(*group, "coordinate");
  return description;
}

std::string field_of(const Description& description, const char* key) {
  const auto found = description.texts.find(key);
  return found == description.texts.end() ? "" : found->second;
}

Json fields_of(const Description& description, std::initializer_list<const char*> keys) {
  Json object;
  for (const char* key : keys) object[key] = field_of(description, key);
  return object;
}

Json location_of(std::vector<double> at) {
  at.resize(3);
  return {{"lat", at[0]}, {"lon", at[1]}, {"alt", at[2]}};
}

Json coordinate_of(std::vector<double> at) {
  at.resize(3);
  return {{"x", at[0]}, {"y", at[1]}, {"z", at[2]}};
}

// RFC 3339, to the millisecond.
std::string timestamp() {
  GDateTime* now = g_date_time_new_now_utc();
  const Owned<char> seconds(g_date_time_format(now, "%Y-%m-%dT%H:%M:%S"));
  const int milliseconds = g_date_time_get_microsecond(now) / 1000;
  g_date_time_unref(now);
  return fmt::format("{}.{:03}Z", seconds.get(), milliseconds);
}

std::string new_id() { return Owned<char>(g_uuid_string_random()).get(); }

// An object with no track has the greatest id, as in DeepStream.
std::string id_of(const vision::Region& object) {
  return std::to_string(static_cast<uint64_t>(object.track_id.value_or(-1)));
}

std::string as_field(std::string label) {
  std::replace(label.begin(), label.end(), '|', '/');
  return label;
}

std::string minimal_object(const vision::Region& object) {
  const Rect& box = object.box;
  std::string text = fmt::format("{}|{}|{}|{}|{}|{}", id_of(object), box.left, box.top, box.right(),
                                 box.bottom(), as_field(object.detection.label));
  if (object.classes.empty()) return text;
  text += "|#";
  for (const vision::Verdict& verdict : object.classes) text += "|" + as_field(verdict.label);
  return fmt::format("{}|{:g}", text, object.detection.score);
}

Json full_object(const vision::Region& object) {
  const Rect& box = object.box;
  Json verdicts = {{"confidence", object.detection.score}};
  for (const vision::Verdict& verdict : object.classes) verdicts["labels"].push_back(verdict.label);
  Json json = {{"id", id_of(object)},
               {"speed", 0.0},
               {"direction", 0.0},
               {"orientation", 0.0},
               {"bbox",
                {{"topleftx", box.left},
                 {"toplefty", box.top},
                 {"bottomrightx", box.right()},
                 {"bottomrighty", box.bottom()}}},
               {"location", location_of({})},
               {"coordinate", coordinate_of({})}};
  // The label is a key, which must not take the place of one of those.
  const std::string& label = object.detection.label;
  json[json.contains(label) ? label + "_" : label] = verdicts;
  return json;
}

}  // namespace

Payloads::Payloads(const BrokerConfig& config, const std::vector<SourceConfig>& sources)
    : per_object_(config.per_object) {
  vision::Settings settings =
      checked(config.sensors.empty() ? vision::Settings::parse("[none]", "")
                                     : vision::Settings::read(config.sensors));
  for (const SourceConfig& source : sources) {
    sensors_.push_back(description_in(settings, "sensor", source.id));
    sensors_.back().texts.emplace("id", source.sensor);
    places_.push_back(description_in(settings, "place", source.id));
    modules_.push_back(description_in(settings, "analytics", source.id));
  }
  check(settings.status());
}

std::vector<std::string> Payloads::of(int source, int64_t frame,
                                      const vision::Regions& regions) const {
  const std::span objects = std::span(regions).subspan(1);
  if (!per_object_) {
    Json message = {{"version", "4.0"},
                    {"id", std::to_string(frame)},
                    {"@timestamp", timestamp()},
                    {"sensorId", sensor_id(source)},
                    {"objects", Json::array()}};
    for (const vision::Region& object : objects)
      message["objects"].push_back(minimal_object(object));
    return {json_text(message)};
  }
  const Description& site = places_[source];
  Json place = fields_of(site, {"id", "name", "type"});
  place["location"] = location_of(site.location);
  place["place-sub-field"] = {{"id", field_of(site, "place-sub-field1")},
                              {"name", field_of(site, "place-sub-field2")},
                              {"level", field_of(site, "place-sub-field3")},
                              {"coordinate", coordinate_of(site.coordinate)}};
  Json sensor = fields_of(sensors_[source], {"id", "type", "description"});
  sensor["location"] = location_of(sensors_[source].location);
  sensor["coordinate"] = coordinate_of(sensors_[source].coordinate);
  const Json module = fields_of(modules_[source], {"id", "description", "source", "version"});
  std::vector<std::string> messages;
  for (const vision::Region& object : objects) {
    messages.push_back(json_text(Json{{"messageid", new_id()},
                                      {"mdsversion", "1.0"},
                                      {"@timestamp", timestamp()},
                                      {"place", place},
                                      {"sensor", sensor},
                                      {"analyticsModule", module},
                                      {"object", full_object(object)},
                                      {"event", {{"id", new_id()}, {"type", ""}}},
                                      {"videoPath", ""}}));
  }
  return messages;
}

}  // namespace tare::gstreamer
