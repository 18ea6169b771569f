#include "cli/commands/run_config.h"

#include <algorithm>
#include <filesystem>

#include "base/failure.h"
#include "base/numbers.h"
#include "base/units.h"
#include "cli/commands/app.h"
#include "cli/commands/findings.h"
#include "tare/vision/pipeline.h"
#include "vision/decode/records.h"

namespace tare::cli {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
constexpr std::array<std::string_view, 9> kAllowed = {"--input",  "--output",    "--draw",
                                                      "--labels", "--threshold", "--budget",
                                                      "--target", "--threads",   "--device"};

void print_the_rest(const Json& record) {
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
  return !path_.empty() || is_video(value_of("--input"));
}

std::string ConfigRun::value_of(const std::string& option) const {
  return given_.contains(option) ? given_.find(option)->second : "";
}

vision::Overrides ConfigRun::overrides(const BuildOptions& options) const {
  for (const auto& [name, value] : given_) {
    if (std::find(kAllowed.begin(), kAllowed.end(), name) != kAllowed.end()) continue;
    if (path_.empty() && (name == "ENGINE" || name == "--fp16")) continue;
    if (path_.empty())
      fail(kInvalid, "{} does not go with a video; a --config has keys for that", name);
    fail(kInvalid, "{} does not go with --config, whose keys say that", name);
  }
  if (given_.count("--input") != 1) fail(kInvalid, "give one --input: a JPEG, a PNG or a video");
  vision::Overrides keys = {{"process-mode", "1"}, {"batch-size", "1"}};
  if (given_.contains("--fp16")) keys["network-mode"] = "2";
  if (given_.contains("--device")) keys["gpu-id"] = std::to_string(options.device);
  if (given_.contains("--labels"))
    keys["labelfile-path"] = std::filesystem::absolute(File(value_of("--labels")).path());
  if (given_.contains("--threshold")) keys["pre-cluster-threshold"] = value_of("--threshold");
  return keys;
}

void ConfigRun::run(const BuildOptions& options, bool json, const Save& save) const {
  vision::Overrides keys = overrides(options);
  if (is_video(value_of("--input"))) {
    const std::filesystem::path folder = value_of("--output");
    std::error_code error;
    if (!folder.empty()) std::filesystem::create_directories(folder, error);
    if (error) fail("cannot make the folder {}: {}", folder.string(), error.message());
    run_video({path_.empty() ? value_of("ENGINE") : path_, keys, value_of("--input"),
               value_of("--draw"), folder.empty() ? "-" : folder / "found.jsonl"},
              options, json);
  }
  if (given_.contains("--output")) keys.emplace("output-tensor-meta", "1");
  const vision::ModelConfig config = unwrap(vision::ModelConfig::read(path_, keys, warn));

  const Image image(value_of("--input"));
  if (image.is_deep())
    warn(fmt::format("{} has 16 bits a sample, and a config's frames have 8", image.path()));
  // In steps, so that pictures of about one size share an engine.
  const int64_t picture_bytes =
      round_up(int64_t{image.width()} * image.height() * 3 + image.decoding_bytes(), 4 * kMiB);
  vision::Regions regions;
  Headroom headroom;
  {
    vision::Pipeline pipeline =
        unwrap(vision::Pipeline::open({config}, {"/proc/self/exe",
                                                 {options.budget, options.target, options.threads},
                                                 {{.name = "the picture", .bytes = picture_bytes}},
                                                 true,
                                                 warn}));
    headroom = Headroom(pipeline.ledger());
    Canvas canvas = read_canvas(image);
    vision::Picture picture = {Frame::of(canvas)};
    unwrap(pipeline.run({&picture, 1}));
    regions = std::move(picture.regions);
  }

  const vision::Region& whole = regions[0];
  if (given_.contains("--output")) {
    for (const vision::RawTensor& tensor : whole.tensors) {
      save(tensor.name, tensor.type, tensor.dims, std::as_bytes(tensor.values.data));
    }
    for (const vision::Mask& mask : whole.masks) {
      save("mask", DataType::kUint8, {mask.height, mask.width}, std::as_bytes(mask.classes.data));
    }
  }
  if (given_.contains("--draw")) draw_findings(image, regions, value_of("--draw"), headroom);
  const Json record = vision::describe({}, regions);
  if (json) return print_json(record);
  print("{}", table_of_objects(regions));
  print_the_rest(record);
  if (regions.size() + whole.classes.size() + whole.masks.size() + whole.tensors.size() == 1) {
    print("Nothing passes the config's thresholds.\n");
  }
}

}  // namespace tare::cli
