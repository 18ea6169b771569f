#include "vision/decode/decoder.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/dim.h"
#include "vision/decode/yolo.h"

namespace tare::vision {
namespace {

constexpr int64_t kMasksPerInput = 4;  // in its pixels

// Between the input's pixels and the frame's, along one axis.
struct Axis {
  double to_frame(double at) const { return start + (at - input_start) * size / input_size; }
  double to_input(double at) const { return input_start + (at - start) * input_size / size; }
  double clipped(double at) const { return std::clamp<double>(at, start, start + size); }

  int start, size, input_start, input_size;
};

std::pair<Axis, Axis> axes_of(const Placement& placement) {
  const auto& [from, to] = placement;
  return {{from.left, from.width, to.left, to.width}, {from.top, from.height, to.top, to.height}};
}

// `edges` are the box's in the frame before it is turned, and the frame's pixels are `across` and
// `down` to one of the input's. Where those differ by more than rounding, its sides turn a little.
RotatedBox rotated_box(const Finding& found, const std::array<double, 4>& edges, double across,
                       double down) {
  RotatedBox box = {static_cast<float>((edges[0] + edges[2]) / 2),
                    static_cast<float>((edges[1] + edges[3]) / 2),
                    static_cast<float>(edges[2] - edges[0]),
                    static_cast<float>(edges[3] - edges[1]), found.angle};
  if (std::abs(across / down - 1) < 0.02) return box;
  const double cos = std::cos(found.angle);
  const double sin = std::sin(found.angle);
  box.width *= static_cast<float>(std::hypot(across * cos, down * sin) / across);
  box.height *= static_cast<float>(std::hypot(across * sin, down * cos) / down);
  box.angle += static_cast<float>(
      std::remainder(std::atan2(down * sin, across * cos) - found.angle, 2 * std::numbers::pi));
  return box;
}

// A mask has the pixels whose own corner is inside the box, so its box is rounded up to those.
Region region_of(const Finding& found, const Placement& placement, bool is_rotated, bool has_mask) {
  const auto [x, y] = axes_of(placement);
  std::array<double, 4> edges = {x.to_frame(found.box[0]), y.to_frame(found.box[1]),
                                 x.to_frame(found.box[2]), y.to_frame(found.box[3])};
  Region region;
  if (is_rotated) {
    region.rotated = rotated_box(found, edges, static_cast<double>(x.size) / x.input_size,
                                 static_cast<double>(y.size) / y.input_size);
    edges = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (const Point& corner : region.rotated->corners()) {
      edges = {std::fmin(edges[0], corner.x), std::fmin(edges[1], corner.y),
               std::fmax(edges[2], corner.x), std::fmax(edges[3], corner.y)};
    }
  }
  const auto pixel = [&](const Axis& axis, double at) {
    return static_cast<int>(has_mask ? std::ceil(axis.clipped(at) - 1e-3)
                                     : std::round(axis.clipped(at)));
  };
  region.box = {pixel(x, edges[0]), pixel(y, edges[1])};
  region.box.width = pixel(x, edges[2]) - region.box.left;
  region.box.height = pixel(y, edges[3]) - region.box.top;
  return region;
}

std::vector<Keypoint> keypoints_of(const Output& table, const Extras& extras, int row,
                                   const Placement& placement) {
  const auto [x, y] = axes_of(placement);
  std::vector<Keypoint> points;
  for (int64_t i = 0; extras.point_fields > 0 && i < extras.count; i += extras.point_fields) {
    points.push_back({static_cast<float>(x.clipped(x.to_frame(extras.at(table, row, i)))),
                      static_cast<float>(y.clipped(y.to_frame(extras.at(table, row, i + 1)))),
                      extras.point_fields > 2 ? extras.at(table, row, i + 2) : 1});
  }
  return points;
}

}  // namespace

Decoder::Decoder(InferConfig config, Outputs shapes, int width, int height, const Warn& warn)
    : config_(std::move(config)),
      width_(width),
      height_(height),
      candidates_(config_, width, height, warn),
      masks_(MaskReader::choose(config_, shapes)) {
  using Kind = InferConfig::Kind;
  if (config_.exported && config_.exported->finds_objects() &&
      (config_.kind == Kind::kClassifier || config_.kind == Kind::kSegmenter)) {
    fail(
        "the model's metadata says that it finds objects; set network-type=0, or 3 for their "
        "masks");
  }
  if (config_.exported && config_.kind != Kind::kOther &&
      std::abs(config_.scale * 255 - 1) > 0.1F) {
    warn(fmt::format(
        "{}: net-scale-factor is {}, but Ultralytics' exports take 1/255, which is 0.00392157",
        config_.path, config_.scale));
  }
  if (config_.finds_objects()) boxes_ = choose_box_parser(config_, shapes);
  if (boxes_.table) sifted_ = sifted_parser(boxes_);
  if (config_.kind == Kind::kClassifier) classes_ = choose_class_parser(config_, width, height);
  const bool has_prototypes =
      shapes.size() == 2 && shapes[1].dims.size() == 3 && boxes_.extras.count == shapes[1].dims[0];
  if (config_.kind == Kind::kInstances && !has_prototypes) {
    fail(ErrorCode::kUnsupported,
         "network-type=3 takes the outputs of a YOLO for segmentation, a table of boxes and the "
         "prototypes of masks, but these are {}. For the raw outputs, set network-type=100 and "
         "output-tensor-meta=1.",
         shapes_of(shapes));
  }
  if (has_prototypes && (config_.kind == Kind::kInstances || config_.is_bare) &&
      config_.keep_instance_masks) {
    instance_bytes_ = kMasksPerInput * width * height;
    prototype_cells_ = shapes[1].dims[1] * shapes[1].dims[2];
  }
  if (config_.kind == Kind::kOther && !masks_ && !config_.keep_tensors) {
    warn(config_.path + ": network-type=100 gives no results without output-tensor-meta=1");
  }
  const auto is_named = [&](const Output& output) {
    return output.name == config_.output_names[0];
  };
  if (masks_ && shapes.size() > 1 && !config_.output_names.empty() &&
      std::none_of(shapes.begin(), shapes.end(), is_named)) {
    warn(fmt::format("{}: output-blob-names has '{}', but the outputs are {}. The first is used.",
                     config_.path, config_.output_names[0], shapes_of(shapes)));
  }
  if (boxes_ || classes_) read_names(shapes, warn);
}

void Decoder::read_names(Outputs shapes, const Warn& warn) {
  if (config_.exported) names_ = {config_.exported->names};
  if (config_.labels.empty()) return;
  const Result<LabelFile> file = guarded([&] { return LabelFile(config_.labels); });
  if (!file) {
    return warn(fmt::format("{}. Classes go by {}.", file.error().message,
                            names_.empty() ? "their numbers" : "the model's own names"));
  }
  Dims classes = {boxes_.classes > 0 ? boxes_.classes : config_.classes};
  if (classes_ && config_.library.empty()) {
    classes.clear();
    for (const Output& output : shapes) classes.push_back(element_count(output.dims));
  }
  names_ = classes_ ? file->names_of_outputs(classes) : std::vector<Names>{file->names(classes[0])};
  for (size_t i = 0; i < std::min(names_.size(), classes.size()); ++i) {
    const int64_t count = std::ssize(names_[i]);
    if (classes[i] == 0 || count == classes[i] || (boxes_ && count == config_.classes)) continue;
    warn(fmt::format("{} has {} labels where the model has {} classes, so names may be wrong",
                     config_.labels, count, classes[i]));
  }
}

int64_t Decoder::working_bytes() const {
  return boxes_.most_boxes * (Candidates::kBytesEach + int64_t{sizeof(int)}) +
         prototype_cells_ * int64_t{sizeof(float)};
}

int64_t Decoder::mask_bytes() const { return masks_ ? masks_->pixels() : instance_bytes_; }

Verdict Decoder::verdict_of(const Finding& finding, size_t output) const {
  const bool is_named = output < names_.size() && finding.label >= 0 &&
                        finding.label < std::ssize(names_[output]) &&
                        !names_[output][finding.label].empty();
  return {config_.id, finding.label,
          is_named ? names_[output][finding.label] : std::to_string(finding.label), finding.score};
}

void Decoder::decode(Outputs outputs, const Placement& placement, Regions& regions, int subject) {
  if (masks_) {
    regions[subject].masks.push_back(masks_->read(outputs, placement.to, width_, height_));
  } else if (classes_) {
    for (const Finding& best : classes_(outputs))
      regions[subject].classes.push_back(verdict_of(best, best.item));
  } else if (boxes_) {
    add_objects(boxes_, outputs, placement, regions, subject);
  }
}

void Decoder::decode_sifted(Outputs outputs, const Placement& placement, Regions& regions,
                            int subject) {
  add_objects(sifted_, outputs, placement, regions, subject);
}

// nvinfer measures the offsets before it adds the place of the object that was examined.
bool Decoder::passes_filters(Region& object, const Regions& regions) const {
  const int label = object.detection.class_id;
  const ClassSettings& settings = config_.of_class(label);
  const std::vector<int>& dropped = config_.dropped_classes;
  Rect& box = object.box;
  if (box.empty() || std::count(dropped.begin(), dropped.end(), label) > 0 ||
      !settings.size.admit(box)) {
    return false;
  }
  const int64_t origin = regions[object.parent].box.top;
  const int64_t top = std::max<int64_t>(box.top, origin + settings.top_offset);
  const int64_t bottom =
      std::min<int64_t>(box.bottom(), origin + regions[0].box.height - settings.bottom_offset);
  if (top >= bottom || (bottom - top < box.height && !config_.crop_to_roi)) return false;
  box.top = static_cast<int>(top);
  box.height = static_cast<int>(bottom - top);
  return true;
}

void Decoder::add_objects(const BoxParser& parser, Outputs outputs, const Placement& placement,
                          Regions& regions, int subject) {
  const bool is_rotated =
      config_.exported && config_.exported->task == Export::Task::kObb && boxes_.extras.count == 1;
  const int64_t first = std::ssize(regions);
  std::vector<int> rows;
  parser.parse(outputs, candidates_);
  for (const Finding& found : candidates_.cluster()) {
    Region object = region_of(found, placement, is_rotated, instance_bytes_ > 0);
    object.parent = subject;
    object.detection = verdict_of(found, 0);
    if (!passes_filters(object, regions)) continue;
    object.keypoints = keypoints_of(outputs[0], parser.extras, found.item, placement);
    regions.push_back(std::move(object));
    rows.push_back(found.item);
  }
  if (instance_bytes_ == 0) return;
  add_masks(parser.extras, outputs, placement, std::span(regions).subspan(first), rows);
  const auto is_empty = [](const Region& object) {
    const std::span<const uint8_t> pixels = object.masks[0].classes.data;
    return std::find(pixels.begin(), pixels.end(), 0) == pixels.end();
  };
  if (config_.is_bare)
    regions.erase(std::remove_if(regions.begin() + first, regions.end(), is_empty), regions.end());
}

void Decoder::add_masks(const Extras& extras, Outputs outputs, const Placement& placement,
                        std::span<Region> objects, std::span<const int> rows) const {
  double pixels = 1;
  for (const Region& object : objects)
    pixels += static_cast<double>(object.box.width) * object.box.height;
  const double scale = std::min(std::sqrt(static_cast<double>(instance_bytes_) / pixels), 1.0);
  const float chance =
      config_.mask_threshold > 0 && config_.mask_threshold < 1 ? config_.mask_threshold : 0.5F;
  const auto [x, y] = axes_of(placement);
  std::vector<float> factors(extras.count);
  for (size_t i = 0; i < objects.size(); ++i) {
    const Rect& box = objects[i].box;
    for (int64_t f = 0; f < std::ssize(factors); ++f)
      factors[f] = extras.at(outputs[0], rows[i], f);
    const int width = std::max(static_cast<int>(box.width * scale), 1);
    const int height = std::max(static_cast<int>(box.height * scale), 1);
    const Rect& picture = placement.to;
    std::vector<uint8_t> pixels = instance_mask(outputs[1], factors,
                                                {x.to_input(box.left), x.to_input(box.right()),
                                                 width, picture.left, picture.right(), width_},
                                                {y.to_input(box.top), y.to_input(box.bottom()),
                                                 height, picture.top, picture.bottom(), height_},
                                                std::log(chance / (1 - chance)));
    objects[i].masks.push_back(
        {config_.id, width, height, false, Bytes::of(std::move(pixels)), true});
  }
}

}  // namespace tare::vision
