// What models have found in a picture.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "io/pictures/frame.h"
#include "tare/types.h"

namespace tare::vision {

// Bytes that outlive the run that made them, in whatever owns them.
struct Bytes {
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

// Rows of class numbers, or kNoClass, which stretch over the region's box.
struct Mask {
  int model = -1;
  int width = 0;
  int height = 0;
  bool has_background = false;  // as class 0
  Bytes classes;
};

struct RawTensor {
  int model = -1;
  std::string name;
  DataType type = DataType::kFloat32;
  Dims dims;
  Bytes values;
};

// The whole frame, or an object in it.
struct Region {
  Rect box;
  int parent = -1;  // the region in which it was found
  Verdict detection = {};
  std::vector<Verdict> classes = {};
  std::vector<Mask> masks = {};
  std::vector<RawTensor> tensors = {};
};

// The first is the whole frame.
using Regions = std::vector<Region>;

struct Picture {
  Frame frame;
  int64_t number = 0;  // in its stream, for `interval`
  Regions regions = {{.box = {0, 0, frame.width, frame.height}}};
  bool examined = false;  // by any model
};

// Adds the regions to a record. Masks and tensors are described, without their values.
Json describe(Json record, const Regions& regions);

}  // namespace tare::vision
