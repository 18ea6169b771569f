// What an Ultralytics export says about itself, in ONNX's metadata_props.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "base/file.h"
#include "io/pictures/fit.h"

namespace tare {

using Metadata = std::vector<std::pair<std::string, std::string>>;

// Of an ONNX file: the entries that Export is made from. Those of other models are left out.
Metadata export_metadata(std::shared_ptr<const File> file);

struct Export {
  enum class Task : uint8_t { kDetect, kSegment, kPose, kObb, kClassify, kOther };

  // Nothing if the model is no such export. Fails if it is, and a value cannot be read.
  static std::optional<Export> of(const Metadata& metadata);

  Task task = Task::kDetect;
  std::string task_name;
  std::vector<std::string> names;  // of its classes
  int stride = 32;
  int width = 0;  // at which it was exported; 0: not said
  int height = 0;
  int channels = 3;
  int points = 0;            // of a pose
  int point_fields = 0;      // 2, or 3 with a visibility
  bool picks_boxes = false;  // it is end to end, or has its own suppression
  bool is_detr = false;
  bool names_its_head = false;  // as releases do whose RT-DETR gives a class, and not all scores
  bool has_objectness = false;  // it comes from YOLOv5's own repository

  bool finds_objects() const { return task != Task::kClassify && task != Task::kOther; }
  Fit fit() const;
};

// Python's str() of a dict from numbers to strings, or of a list of strings. JSON's reads too.
std::optional<std::vector<std::string>> names_in_literal(std::string_view text);

}  // namespace tare
