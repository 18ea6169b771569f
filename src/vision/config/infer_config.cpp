#include "vision/config/infer_config.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "engine/engine_file.h"

namespace tare::vision {
namespace {

using Kind = InferConfig::Kind;

constexpr int kMaxClasses = 1 << 20;
constexpr std::array<std::string_view, 14> kClassKeys = {"pre-cluster-threshold",
                                                         "post-cluster-threshold",
                                                         "nms-iou-threshold",
                                                         "topk",
                                                         "eps",
                                                         "minboxes",
                                                         "dbscan-min-score",
                                                         "detected-min-w",
                                                         "detected-min-h",
                                                         "detected-max-w",
                                                         "detected-max-h",
                                                         "roi-top-offset",
                                                         "roi-bottom-offset",
                                                         "threshold"};

SizeLimits read_size_limits(Group& group, const std::array<std::string_view, 4>& keys,
                            const SizeLimits& from) {
  return {group.integer(keys[0], from.min_width), group.integer(keys[1], from.min_height),
          group.integer(keys[2], from.max_width), group.integer(keys[3], from.max_height)};
}

ClassSettings read_class_settings(Group& group, const ClassSettings& from) {
  group.rename("threshold", "pre-cluster-threshold");
  group.ignore({"border-color", "bg-color", "group-threshold"});
  return {.threshold = group.real("pre-cluster-threshold", from.threshold),
          .post_threshold = group.real("post-cluster-threshold", from.post_threshold),
          .most_overlap = group.real("nms-iou-threshold", from.most_overlap),
          .top_k = group.integer("topk", from.top_k, -1),
          .eps = group.real("eps", from.eps),
          .min_boxes = group.integer("minboxes", from.min_boxes),
          .min_score = group.real("dbscan-min-score", from.min_score),
          .size = read_size_limits(
              group, {"detected-min-w", "detected-min-h", "detected-max-w", "detected-max-h"},
              from.size),
          .top_offset = group.integer("roi-top-offset", from.top_offset),
          .bottom_offset = group.integer("roi-bottom-offset", from.bottom_offset)};
}

void read_model_files(Group& group, InferConfig& config) {
  config.engine = group.path("model-engine-file");
  config.model = group.path("onnx-file");
  const std::string darknet = group.path("custom-network-config");
  const std::string weights = group.path("model-file");
  group.ignore({"uff-file", "proto-file", "tlt-encoded-model", "tlt-model-key"});
  const auto refuse = [&](std::string_view key, std::string_view kind, std::string_view advice) {
    config.refusal = fmt::format("{}: tare cannot read {}. {}, and name that with onnx-file.",
                                 group.place(key), kind, advice);
  };
  if (group.flag("prefer-engine") && !config.engine.empty()) return config.model.clear();
  if (!config.model.empty()) return;
  if (!darknet.empty()) {
    config.model = darknet;
    config.weights = weights;
  } else if (group.has("uff-file")) {
    refuse("uff-file", "a UFF model",
           "Convert the TensorFlow model that it came from with tf2onnx");
  } else if (group.has("tlt-encoded-model")) {
    refuse("tlt-encoded-model", "an encrypted .etlt model",
           "Export its .tlt checkpoint to ONNX with TAO 5 or later (`tao model NETWORK export`)");
  } else if (group.has("proto-file") || weights.ends_with(".caffemodel")) {
    refuse("model-file", "a Caffe model", "Convert it to ONNX, with caffe2onnx for one");
  } else if (config.engine.empty()) {
    config.refusal = fmt::format(
        "{} names no model: give onnx-file, or custom-network-config and model-file for Darknet.",
        config.path);
  }
}

void read_shape(Group& group, InferConfig& config) {
  group.rename("uff-input-dims", "infer-dims");
  group.rename("input-dims", "infer-dims");
  const std::vector<int> dims = group.integers("infer-dims", 0, kMaxSide);
  if (!dims.empty()) {
    // The older keys end with an order.
    if (dims.size() < 3 || dims.size() > 4 || std::count(dims.begin(), dims.begin() + 3, 0) > 0) {
      group.refuse("infer-dims", "write it as channels;height;width");
    } else {
      config.dims.assign(dims.begin(), dims.begin() + 3);
    }
  }
  config.channels_last = group.flag("network-input-order");
  config.batch = group.integer("batch-size", 1, 1, kMaxBatch);
}

void read_precision(Group& group, InferConfig& config, const Warn& warn) {
  constexpr int kBest = 3;
  config.calibration = group.path("int8-calib-file");
  const int mode = group.integer("network-mode", 0);
  if (mode <= kBest) {
    config.precision = static_cast<InferConfig::Precision>(std::min(mode, 2));
    return;
  }
  warn(fmt::format("{}: {} is none of 0 (FP32), 1 (INT8) and 2 (FP16), so FP32 is used",
                   group.place("network-mode"), mode));
}

void read_preprocessing(Group& group, InferConfig& config, const Warn& warn) {
  config.colours = static_cast<InferConfig::Colours>(group.integer("model-color-format", 0, 0, 2));
  config.scale = group.real("net-scale-factor", 1);
  config.mean_file = group.path("mean-file");
  const std::vector<float> offsets = group.reals("offsets");
  if (!offsets.empty() && std::ssize(offsets) != config.channels()) {
    group.refuse("offsets",
                 fmt::format("it has {} numbers, and model-color-format gives {} channels",
                             offsets.size(), config.channels()));
  } else if (config.mean_file.empty()) {
    std::copy(offsets.begin(), offsets.end(), config.offsets.begin());
  }
  config.keep_aspect = group.flag("maintain-aspect-ratio");
  config.centred = group.flag("symmetric-padding");

  constexpr int kDefaultFilter = 6;
  const int filter = group.integer("scaling-filter", 0, 0, kDefaultFilter);
  config.bilinear = filter != 0 && filter != kDefaultFilter;
  if (config.bilinear && filter != 1) {
    warn(fmt::format("{}: filter {} falls back to 1, bilinear", group.place("scaling-filter"),
                     filter));
  }
}

void read_subjects(Group& group, InferConfig& config) {
  group.rename("gie-mode", "process-mode");
  group.rename("default-process-mode", "process-mode");
  config.id = group.integer("gie-unique-id", 0);
  config.interval = group.integer("interval", 0);
  config.on_objects = group.integer("process-mode", 1, 1, 2) == 2;
  config.on_model = group.integer("operate-on-gie-id", -1, -1);
  config.reinfer_interval = group.integer("secondary-reinfer-interval", INT_MAX);
  config.on_classes = group.integers("operate-on-class-ids");
  config.on_size = read_size_limits(group,
                                    {"input-object-min-width", "input-object-min-height",
                                     "input-object-max-width", "input-object-max-height"},
                                    {});
}

Kind read_kind(Group& group) {
  constexpr int kOther = 100;
  const int type = group.integer("network-type", group.flag("is-classifier") ? 1 : 0);
  if (type < static_cast<int>(Kind::kOther)) return static_cast<Kind>(type);
  if (type != kOther)
    group.refuse("network-type", fmt::format("{} is none of 0 to 3 and 100", type));
  return Kind::kOther;
}

void read_decoding(Group& group, InferConfig& config) {
  config.kind = read_kind(group);
  config.labels = group.path("labelfile-path");
  config.output_names = group.texts("output-blob-names");
  config.keep_tensors = group.flag("output-tensor-meta");
  const std::array<std::string, 5> parsers = {group.text("parse-bbox-func-name"),
                                              group.text("parse-classifier-func-name"),
                                              group.text("parse-segmentation-func-name"),
                                              group.text("parse-bbox-instance-mask-func-name"), ""};
  config.parser = parsers[static_cast<size_t>(config.kind)];
  config.library = group.path("custom-lib-path");
  config.classes = group.integer("num-detected-classes", 0, 0, kMaxClasses);
  config.clustering = static_cast<InferConfig::Clustering>(
      group.integer("cluster-mode", group.flag("enable-dbscan") ? 1 : 0, 0, 4));
  config.dropped_classes = group.integers("filter-out-class-ids");
  config.crop_to_roi = group.flag("crop-objects-to-roi-boundary");
  config.keep_instance_masks = group.flag("output-instance-mask", true);
  config.classifier_threshold = group.real("classifier-threshold", 0);
  config.mask_threshold = group.real("segmentation-threshold", 0);
  config.mask_channels_last = group.flag("segmentation-output-order");
  config.mentions_masks =
      group.has("segmentation-threshold") || group.has("segmentation-output-order");
}

// Keys that tune TensorRT or DeepStream's own buffers, and change no result.
void pass_over_the_rest(Group& group, const Warn& warn) {
  group.ignore({"auto-inc-mem", "classifier-async-mode", "classifier-type",
                "disable-output-host-copy", "engine-create-func-name", "force-implicit-batch-dim",
                "layer-device-precision", "max-gpu-mem-per", "output-io-formats",
                "scaling-compute-hw", "strongly-typed", "uff-input-blob-name", "uff-input-order",
                "use-dla-core", "workspace-size"});
  if (group.flag("enable-dla")) {
    warn(fmt::format("{}: tare does not use the DLA", group.place("enable-dla")));
  }
}

void read_property(Group& group, InferConfig& config, const Warn& warn) {
  read_decoding(group, config);
  read_model_files(group, config);
  read_shape(group, config);
  read_precision(group, config, warn);
  read_preprocessing(group, config, warn);
  read_subjects(group, config);
  config.device = group.integer("gpu-id", 0);
  config.resources = Resources::read(group);
  pass_over_the_rest(group, warn);
}

InferConfig config_in(Settings settings, const Overrides& overrides, const Warn& warn) {
  const std::string& path = settings.path();
  if (settings.find("property") == nullptr) {
    fail("{} has no keys under [property]{}", path,
         settings.find("primary-gie") == nullptr
             ? ", so it is not one of nvinfer's configs"
             : ". It describes an application: run it with `tare app -c`");
  }
  for (const auto& [key, value] : overrides) {
    const bool is_of_classes = std::count(kClassKeys.begin(), kClassKeys.end(), key) > 0;
    settings.group(is_of_classes ? "class-attrs-all" : "property").set(key, value);
  }
  InferConfig config = {.path = path, .overrides = overrides};
  Group* property = settings.find("property");
  read_property(*property, config, warn);
  Group* all = settings.find("class-attrs-all");
  if (all != nullptr) config.all_classes = read_class_settings(*all, {});
  for (Group& group : settings.groups()) {
    if (const std::optional<int> label = group.number_after("class-attrs-")) {
      config.by_class[*label] = read_class_settings(group, config.all_classes);
    } else if (&group != property && &group != all) {
      warn(fmt::format("{}: unknown group [{}], ignored", path, group.name()));
      continue;
    }
    group.warn_of_the_rest(warn);
  }
  unwrap(settings.status());
  return config;
}

// An ONNX file starts with the tag of its version, which no text does.
bool is_model(const File& file) {
  std::byte first = {};
  if (file.size() > 0) file.read(0, {&first, 1});
  return first == std::byte{8} || is_engine(file);
}

}  // namespace

bool SizeLimits::admit(const Rect& box) const {
  const auto within = [](int size, int least, int most) {
    return size >= least && (most == 0 || size <= most);
  };
  return within(box.width, min_width, max_width) && within(box.height, min_height, max_height);
}

Resources Resources::read(Group& group) {
  const std::string target = group.text("target");
  return {group.size("memory-budget"), target.ends_with(".json") ? group.resolve(target) : target,
          group.integer("threads", 0)};
}

bool InferConfig::has_ranges() const {
  return precision == Precision::kInt8 && access(calibration.c_str(), F_OK) == 0;
}

const ClassSettings& InferConfig::of_class(int64_t label) const {
  const auto own = by_class.find(static_cast<int>(label));
  return own == by_class.end() ? all_classes : own->second;
}

InferConfig parse_infer_config(std::string_view text, const std::string& path,
                               const Overrides& overrides, const Warn& warn) {
  return config_in(unwrap(Settings::parse(text, path)), overrides, warn);
}

InferConfig config_of_export(const Export& exported, const std::string& path,
                             const Overrides& overrides, const Warn& warn) {
  if (exported.task == Export::Task::kOther) {
    fail(ErrorCode::kUnsupported,
         "{} is exported for the task '{}', whose outputs tare cannot read", path,
         exported.task_name);
  }
  const bool suppresses = !exported.picks_boxes && !exported.is_detr;
  const int type = exported.finds_objects() ? (exported.task == Export::Task::kSegment ? 3 : 0) : 1;
  InferConfig config = parse_infer_config(
      fmt::format(
          "[property]\ngie-unique-id=1\nnetwork-type={}\nmodel-color-format={}\ncluster-mode={}\n"
          "net-scale-factor={}\nscaling-filter=1\n"
          "[class-attrs-all]\npre-cluster-threshold=0.25\nnms-iou-threshold={}",
          type, exported.channels == 1 ? 2 : 0, suppresses ? 2 : 4, 1.0 / 255,
          exported.has_objectness ? 0.45 : 0.7),
      path, overrides, warn);
  config.exported = exported;
  config.is_bare = true;
  config.refusal.clear();
  return config;
}

InferConfig read_infer_config(const std::string& path, const Overrides& overrides,
                              const Warn& warn) {
  const File file(path);
  if (is_model(file)) {
    const std::optional<Export> exported = export_in(path);
    if (!exported) {
      fail(ErrorCode::kUnsupported,
           "{} has none of Ultralytics' metadata, so it needs one of nvinfer's configs to say how "
           "it takes pictures and what its outputs mean",
           path);
    }
    InferConfig config =
        config_of_export(*exported, std::filesystem::absolute(path), overrides, warn);
    (is_engine(file) ? config.engine : config.model) = config.path;
    return config;
  }
  InferConfig config = config_in(unwrap(Settings::read(path)), overrides, warn);
  const std::string model = is_prebuilt(config) ? config.engine : config.model;
  if (access(model.c_str(), R_OK) == 0) config.exported = export_in(model);
  return config;
}

bool is_prebuilt(const InferConfig& config) {
  if (config.engine.empty() || access(config.model.c_str(), F_OK) == 0) return false;
  const Result<bool> is_ours = guarded([&] { return is_engine(File(config.engine)); });
  return is_ours && *is_ours;
}

std::optional<Export> export_in(const std::string& path) {
  const auto file = std::make_shared<const File>(path);
  if (!is_model(*file)) return std::nullopt;
  const Metadata metadata = is_engine(*file)
                                ? open_engine(file, Purpose::kRun).program.metadata
                                : at_place(path, [&] { return export_metadata(file); });
  return at_place(path, [&] { return Export::of(metadata); });
}

}  // namespace tare::vision
