// A target as JSON that people can read and edit.
#include <cmath>

#include "base/failure.h"
#include "base/file.h"
#include "base/units.h"
#include "builder/targets.h"
#include "engine/description.h"

namespace tare {
namespace {

constexpr int kVersion = 1;
constexpr double kMaxBytes = 1e12;
constexpr double kMinRate = 1e6;  // catches a figure that was written in giga- or tera-units
constexpr double kMaxRate = 1e18;

// Calls visit(group, key, field[, least, most]) on all but the name and the device.
template <class AnyTarget, class Visit>
void each_field(AnyTarget& target, Visit& visit) {
  const bool on_gpu = target.device == Device::kCuda;
  visit("host", "cores", target.cores, 1, kMaxThreads);
  if (on_gpu) {
    auto& gpu = target.gpu;
    visit("gpu", "sm", gpu.sm, 50, 999);
    visit("gpu", "multiprocessors", gpu.multiprocessors, 1, 4096);
    visit("gpu", "shared_per_block", gpu.shared_per_block, 48 * kKiB, kMiB);
    visit("gpu", "shared_per_multiprocessor", gpu.shared_per_multiprocessor, 48 * kKiB, kMiB);
    visit("gpu", "l2_bytes", gpu.l2_bytes, 1, kMaxBytes);
    visit("gpu", "cuda_version", gpu.cuda_version, 0, 99999);
    visit("gpu", "shared_ram", gpu.shared_ram);
  }
  auto& platform = target.platform;
  visit("platform", "measured", platform.measured);
  visit("platform", "process", platform.process, 0, kMaxBytes);
  visit("platform", "thread", platform.thread, 0, kGiB);
  if (on_gpu) {
    visit("platform", "driver_host", platform.driver_host, 0, kMaxBytes);
    visit("platform", "driver_host_exclusive", platform.driver_host_exclusive, 0, kMaxBytes);
    visit("platform", "driver_device", platform.driver_device, 0, kMaxBytes);
    visit("platform", "driver_device_exclusive", platform.driver_device_exclusive, 0, kMaxBytes);
    visit("platform", "device_startup", platform.device_startup, 0, kMaxBytes);
    visit("platform", "device_granule", platform.device_granule, 1, kGiB);
  }
  visit("rates", "fp32_flops", target.fp32_flops, kMinRate, kMaxRate);
  if (on_gpu) visit("rates", "fp16_flops", target.fp16_flops, kMinRate, kMaxRate);
  visit("rates", "memory_bandwidth", target.memory_bandwidth, kMinRate, kMaxRate);
  visit("rates", "fetch_bandwidth", target.fetch_bandwidth, kMinRate, kMaxRate);
  // These may be left out.
  if (visit.has("rates", "storage_bandwidth", target.storage_bandwidth)) {
    visit("rates", "storage_bandwidth", target.storage_bandwidth, kMinRate, kMaxRate);
  }
  if (visit.has("gpu", "memory_bytes", target.memory_bytes)) {
    visit("gpu", "memory_bytes", target.memory_bytes, kMiB, kMaxBytes);
  }
}

struct FieldWriter {
  static bool has(const char*, const char*, double field) { return field != 0; }

  template <class T>
  void operator()(const char* group, const char* key, T field, double = 0, double = 0) {
    json.set(group, Json(json[group]).set(key, field));
  }

  Json& json;
};

struct FieldReader {
  bool has(const char* group, const char* key, double) const { return !json[group][key].is_null(); }

  void operator()(const char* group, const char* key, bool& field) const {
    const std::optional<bool> value = json[group][key].boolean();
    if (!value) fail("{}.{} must be true or false, and is {}", group, key, found(group, key));
    field = *value;
  }

  template <class T>
  void operator()(const char* group, const char* key, T& field, double least, double most) const {
    const std::optional<double> value = json[group][key].number();
    const bool whole = std::is_integral_v<T>;
    if (!value || *value < least || *value > most || (whole && std::floor(*value) != *value)) {
      fail("{}.{} must be a {}number from {} to {}, and is {}", group, key, whole ? "whole " : "",
           least, most, found(group, key));
    }
    field = static_cast<T>(*value);
  }

  std::string found(const char* group, const char* key) const {
    return json[group][key].is_null() ? "missing" : json[group][key].dump(-1).substr(0, 40);
  }

  const Json& json;
};

Target parse_target(const Json& json) {
  const std::optional<double> format = json["tare_target"].number();
  if (!format) fail("this is not a target file; `tare target -o FILE` writes one");
  if (*format > kVersion) {
    fail(ErrorCode::kUnsupported, "it has format {}, and tare {} reads up to {}; upgrade tare",
         *format, version(), kVersion);
  }
  const std::string device = json["device"].string().value_or("");
  if (device != "cpu" && device != "cuda") fail(R"(device must be "cpu" or "cuda")");
  Target target = {.name = json["name"].string().value_or(""),
                   .device = device == "cpu" ? Device::kCpu : Device::kCuda};
  if (target.name.empty()) fail("name must be a text that is not empty");
  FieldReader reader{json};
  each_field(target, reader);
  return target;
}

}  // namespace

Json target_json(const Target& target) {
  Json json = Json::Object{{"tare_target", kVersion},
                           {"name", target.name},
                           {"device", target.device == Device::kCpu ? "cpu" : "cuda"}};
  FieldWriter writer{json};
  each_field(target, writer);
  return json;
}

Target read_target(const std::string& path) {
  const std::string text = read_file(path, kMiB);
  return at_place(path, [&] { return parse_target(Json::parse(text)); });
}

}  // namespace tare
