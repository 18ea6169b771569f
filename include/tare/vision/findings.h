// What models, a tracker and analytics have found in a picture.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tare/vision/frame.h"

namespace tare::vision {

// Bytes that outlive the run that made them, in whatever owns them.
struct TARE_API Bytes {
  std::shared_ptr<const void> owner;
  std::span<const uint8_t> data;

  static Bytes of(std::vector<uint8_t> bytes);
};

// `model` is the gie-unique-id of what gave it.
struct Verdict {
  int model = -1;
  int class_id = -1;
  std::string label;
  float score = 0;
};

constexpr uint8_t kNoClass = 255;

// Rows of class numbers, or kNoClass, which stretch over the region's box.
struct Mask {
  int model = -1;
  int width = 0;
  int height = 0;
  bool has_background = false;  // as class 0
  Bytes classes;
  bool is_instance = false;  // the object's own outline: 0 within it, and kNoClass outside
};

struct RawTensor {
  int model = -1;
  std::string name;
  DataType type = DataType::kFloat32;
  Dims dims;
  Bytes values;
};

// Places are in the frame's pixels.
struct Point {
  float x = 0;
  float y = 0;
};

struct Keypoint {
  float x = 0;
  float y = 0;
  float score = 1;  // how surely it is visible
};

struct TARE_API RotatedBox {
  float x = 0;  // of its centre
  float y = 0;
  float width = 0;
  float height = 0;
  float angle = 0;  // in radians, from the x axis towards y

  std::array<Point, 4> corners() const;
};

// An object lists the rules of analytics that it meets. The frame lists its source's regions,
// crowds and lines, with their counts.
struct RuleResult {
  enum class Kind : uint8_t { kRegion, kCrowd, kLine, kDirection };

  Kind kind = Kind::kRegion;
  std::string name;
  int count = 0;         // objects, in this frame
  int64_t total = 0;     // a line's crossings so far
  bool crowded = false;  // a crowd has reached its threshold
};

// The whole frame, or an object in it.
struct Region {
  Rect box;         // within the frame; of a rotated object, the upright box around it
  int parent = -1;  // the region in which it was found
  Verdict detection = {};
  std::vector<Verdict> classes = {};
  std::vector<Mask> masks = {};
  std::vector<RawTensor> tensors = {};
  std::vector<Keypoint> keypoints = {};
  std::optional<RotatedBox> rotated = {};
  std::optional<int64_t> track_id = {};
  std::vector<RuleResult> rules = {};
};

// The first is the whole frame, and parents come before what was found in them.
using Regions = std::vector<Region>;

struct Picture {
  Frame frame;
  int64_t number = 0;  // in its stream, for `interval`
  Regions regions = {{.box = {0, 0, frame.width, frame.height}}};
  bool examined = false;  // by any model
  int source = 0;         // which stream, from 0
};

// A record: one line of JSON, which starts with the fields of `head`, such as {"frame", 7}. A field
// with no value is null. Tensors and masks of classes are described, without their values.
using RecordHead = std::vector<std::pair<std::string, std::optional<int64_t>>>;
TARE_API std::string record_of(const Regions& regions, const RecordHead& head = {});

}  // namespace tare::vision
