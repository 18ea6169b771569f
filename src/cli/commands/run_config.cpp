#include "cli/commands/run_config.h"

#include <algorithm>

#include "base/numbers.h"
#include "vision/draw/overlay.h"
#include "vision/pipeline/cascade.h"

namespace tare::cli {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
constexpr std::array<std::string_view, 8> kAllowed = {
    "--input", "--output", "--draw", "--labels", "--budget", "--target", "--threads", "--device"};

void print_findings(const Json& record) {
  const Json::Array& objects = record["objects"].items();
  if (!objects.empty()) {
    print("{:<20}{:>6}{:>7}{:>7}{:>7}{:>7}\n", "label", "score", "left", "top", "width", "height");
  }
  for (const Json& object : objects) {
    print("{:<20}{:6.3f}", object["label"].string().value(), object["score"].number().value());
    for (const Json& number : object["box"].items()) print("{:7}", number.integer().value());
    print("\n");
  }
  for (const Json& best : record["classes"].items()) {
    print("{:6.1f} %  {}\n", 100 * best["score"].number().value(), best["label"].string().value());
  }
  for (const Json& mask : record["masks"].items()) {
    const double all = mask["width"].number().value() * mask["height"].number().value();
    const Json::Array& pixels = mask["pixels"].items();
    for (size_t label = 0; label < pixels.size(); ++label) {
      const double count = pixels[label].number().value();
      if (count > 0) print("class {}: {:.1f} % of the picture\n", label, 100 * count / all);
    }
  }
  for (const Json& tensor : record["tensors"].items()) {
    print("{}: {} {}\n", tensor["name"].string().value(), tensor["type"].string().value(),
          tensor["shape"].dump(-1));
  }
}

}  // namespace

void ConfigRun::declare(Options& options) {
  for (Options::Entry& entry : options.entries) {
    entry.required = false;
    const std::string name = entry.names.substr(entry.names.find(',') + 1);
    entry.take = [this, name, take = entry.take](const std::string& text) {
      given_.emplace(name, text);
      take(text);
    };
  }
  options.option("--config", "FILE", "One of DeepStream's nvinfer configs, in place of ENGINE",
                 path_);
}

bool ConfigRun::is_asked_for() const {
  if (path_.empty() && !given_.contains("ENGINE")) {
    fail(kInvalid, "ENGINE is required, or else --config. See `tare run --help`.");
  }
  return !path_.empty();
}

std::string ConfigRun::value_of(const std::string& option) const {
  return given_.contains(option) ? given_.find(option)->second : "";
}

void ConfigRun::run(const BuildOptions& options, bool json, const Save& save) const {
  for (const auto& [name, value] : given_) {
    if (std::find(kAllowed.begin(), kAllowed.end(), name) != kAllowed.end()) continue;
    fail(kInvalid, "{} does not go with --config, whose keys say that", name);
  }
  if (given_.count("--input") != 1) fail(kInvalid, "--config needs one --input, a JPEG or PNG");
  vision::Overrides overrides = {{"process-mode", "1"}, {"batch-size", "1"}};
  if (given_.contains("--output")) overrides.emplace("output-tensor-meta", "1");
  if (given_.contains("--device")) overrides["gpu-id"] = std::to_string(options.device);
  if (given_.contains("--labels")) {
    overrides["labelfile-path"] = vision::real_path(File(value_of("--labels")).path());
  }
  const vision::InferConfig config = vision::read_infer_config(path_, overrides, warn);
  vision::check_runnable(config);

  Canvas canvas = read_canvas(Image(value_of("--input")));
  // In steps, so that pictures of about one size share an engine.
  const int64_t reserve = round_up(std::ssize(canvas.pixels) * 3, 4 * kMiB);
  vision::Cascade cascade(
      {config},
      {"/proc/self/exe", {options.budget, options.target, options.threads}, reserve, true}, warn);
  vision::Picture picture = {Frame::of(canvas)};
  cascade.run({&picture, 1});

  const vision::Region& whole = picture.regions[0];
  if (given_.contains("--output")) {
    for (const vision::RawTensor& tensor : whole.tensors) {
      save(tensor.name, tensor.type, tensor.dims, std::as_bytes(tensor.values.data));
    }
    for (const vision::Mask& mask : whole.masks) {
      save("mask", DataType::kUint8, {mask.height, mask.width}, std::as_bytes(mask.classes.data));
    }
  }
  if (given_.contains("--draw")) {
    vision::draw(picture.frame, picture.regions, {});
    write_png(value_of("--draw"), canvas);
  }
  const Json record = vision::describe({}, picture.regions);
  if (json) return print_json(record);
  print_findings(record);
  if (picture.regions.size() + whole.classes.size() + whole.masks.size() + whole.tensors.size() ==
      1) {
    print("Nothing passes the config's thresholds.\n");
  }
}

}  // namespace tare::cli
