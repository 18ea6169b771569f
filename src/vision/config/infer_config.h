// What one of nvinfer's config files says. docs/vision.md lists the keys.
#pragma once

#include <array>

#include "base/failure.h"
#include "base/units.h"
#include "io/pictures/export.h"
#include "tare/vision/pipeline.h"

namespace tare::vision {

// The sizes that an object may have, in the frame's pixels. A greatest size of 0 is no limit.
struct SizeLimits {
  int min_width = 0;
  int min_height = 0;
  int max_width = 0;
  int max_height = 0;

  bool admit(const Rect& box) const;
};

struct ClassSettings {
  float threshold = 0.2F;
  float post_threshold = 0;
  float most_overlap = 0.3F;
  int top_k = -1;
  float eps = 0;
  int min_boxes = 0;
  float min_score = 0;
  SizeLimits size = {};
  int top_offset = 0;
  int bottom_offset = 0;
};

struct InferConfig {
  enum class Kind : uint8_t { kDetector, kClassifier, kSegmenter, kInstances, kOther };
  enum class Colours : uint8_t { kRgb, kBgr, kGrey };
  enum class Precision : uint8_t { kFp32, kInt8, kFp16 };
  enum class Clustering : uint8_t { kDefault, kDbscan, kNms, kDbscanThenNms, kNone };

  // With these, another process can read the same config.
  std::string path;
  Overrides overrides;

  std::optional<Export> exported;  // what the model's metadata says
  // There is no config, and all is done as Ultralytics' predictor does it.
  bool is_bare = false;

  std::string model;    // ONNX, or Darknet's .cfg
  std::string weights;  // Darknet's
  std::string engine;
  std::string refusal;  // why tare cannot run it, and what to do instead
  Dims dims;            // channels, height and width; empty: the model's
  bool channels_last = false;
  int batch = 1;
  Precision precision = Precision::kFp32;
  std::string calibration;  // TensorRT's cache of ranges
  int device = 0;
  Resources resources;

  float scale = 1;
  std::array<float, 3> offsets = {};
  std::string mean_file;
  Colours colours = Colours::kRgb;
  bool keep_aspect = false;
  bool centred = false;
  bool bilinear = false;

  int id = 0;
  int interval = 0;
  bool on_objects = false;
  int on_model = -1;            // -1: any
  std::vector<int> on_classes;  // empty: all
  SizeLimits on_size;
  int reinfer_interval = INT_MAX;

  Kind kind = Kind::kDetector;
  std::string labels;
  std::vector<std::string> output_names;
  bool keep_tensors = false;
  std::string parser;
  std::string library;
  int classes = 0;  // 0: not given
  Clustering clustering = Clustering::kDefault;
  std::vector<int> dropped_classes;
  ClassSettings all_classes;
  std::map<int, ClassSettings> by_class;
  bool crop_to_roi = false;
  float classifier_threshold = 0;
  bool keep_instance_masks = true;
  float mask_threshold = 0;
  bool mask_channels_last = false;
  bool mentions_masks = false;  // TAO's UNets say so, and then call themselves kOther

  int channels() const { return colours == Colours::kGrey ? 1 : 3; }
  bool has_ranges() const;  // for INT8
  bool finds_objects() const { return kind == Kind::kDetector || kind == Kind::kInstances; }
  const ClassSettings& of_class(int64_t label) const;
};

// These open no file. `path` is for messages, and is where relative paths start.
InferConfig parse_infer_config(std::string_view text, const std::string& path,
                               const Overrides& overrides, const Warn& warn);
InferConfig config_of_export(const Export& exported, const std::string& path,
                             const Overrides& overrides, const Warn& warn);

// A config, with its model's metadata; or a model or an engine that has metadata.
InferConfig read_infer_config(const std::string& path, const Overrides& overrides,
                              const Warn& warn);

// Whether the config's own model-engine-file is used, for lack of a model to build from.
bool is_prebuilt(const InferConfig& config);

// Of an ONNX file or an engine. Nothing if the file is neither, or is not such an export.
std::optional<Export> export_in(const std::string& path);

}  // namespace tare::vision
