// What one of nvinfer's config files says. docs/video.md lists the keys.
#pragma once

#include <array>

#include "io/pictures/frame.h"
#include "tare/types.h"
#include "vision/config/settings.h"

namespace tare::vision {

constexpr int kMaxSide = 16384;  // of a frame, and of a network's input
constexpr int kMaxBatch = 1024;

// Values that take the place of those in [property]. "default-process-mode" counts only if the file
// has no process-mode.
using Overrides = std::map<std::string, std::string>;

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
  int group_threshold = 0;
  int min_boxes = 0;
  float min_score = 0;
  SizeLimits size = {};
  int top_offset = 0;
  int bottom_offset = 0;
};

// Where a model runs, and in how much memory.
struct Resources {
  std::optional<int64_t> budget = {};
  std::string target = {};  // as BuildOptions has these
  int threads = 0;

  static Resources read(Group& group);
};

struct InferConfig {
  enum class Kind : uint8_t { kDetector, kClassifier, kSegmenter, kOther };
  enum class Colours : uint8_t { kRgb, kBgr, kGrey };
  enum class Precision : uint8_t { kFp32, kInt8, kFp16 };
  enum class Clustering : uint8_t { kGroup, kDbscan, kNms, kDbscanThenNms, kNone };

  // With these, another process can read the same config.
  std::string path;
  Overrides overrides;

  std::string model;    // ONNX, or Darknet's .cfg
  std::string weights;  // Darknet's
  std::string engine;
  std::string refusal;  // why tare cannot run it, and what to do instead
  Dims dims;            // channels, height and width; empty: the model's
  bool channels_last = false;
  int batch = 1;
  Precision precision = Precision::kFp32;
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

  Kind kind = Kind::kDetector;
  std::string labels;
  std::vector<std::string> output_names;
  bool keep_tensors = false;
  std::string parser;
  std::string library;
  int classes = 0;  // 0: not given
  Clustering clustering = Clustering::kGroup;
  std::vector<int> dropped_classes;
  ClassSettings all_classes;
  std::map<int, ClassSettings> by_class;
  float classifier_threshold = 0;
  float mask_threshold = 0;
  bool mask_channels_last = false;
  bool mentions_masks = false;  // TAO's UNets say so, and then call themselves kOther

  int channels() const { return colours == Colours::kGrey ? 1 : 3; }
  void limit_batch(int frames);  // to as many as there can be at once; objects are not limited
  const ClassSettings& of_class(int64_t label) const;
};

// Opens no file. `path` is for messages, and is where relative paths start.
InferConfig parse_infer_config(std::string_view text, const std::string& path,
                               const Overrides& overrides, const Warn& warn);
InferConfig read_infer_config(const std::string& path, const Overrides& overrides,
                              const Warn& warn);

}  // namespace tare::vision
