#include "gstreamer/elements/metadata.h"

#include <algorithm>
#include <cmath>

namespace tare::gstreamer {
namespace {

using Meta = GstVideoRegionOfInterestMeta;

constexpr const char* kFrameType = "tare-frame";
// In the order of RuleResult::Kind.
constexpr std::array<std::string_view, 4> kRuleKinds = {"region", "crowd", "line", "direction"};

// The frame's, or null, and then the objects' by their ids.
std::vector<Meta*> metas_of(GstBuffer* buffer) {
  std::vector<Meta*> metas = {nullptr};
  void* state = nullptr;
  while (GstMeta* any = gst_buffer_iterate_meta_filtered(
             buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    auto* meta = reinterpret_cast<Meta*>(any);
    (meta->roi_type == g_quark_from_static_string(kFrameType) ? metas[0] : metas.emplace_back()) =
        meta;
  }
  std::stable_sort(metas.begin() + 1, metas.end(),
                   [](const Meta* a, const Meta* b) { return a->id < b->id; });
  return metas;
}

// Parameters are found by name, so a region's second mask is "segmentation-2".
std::string numbered(const char* kind, int number) {
  return number == 1 ? kind : fmt::format("{}-{}", kind, number);
}

GstStructure* param_of(Meta* meta, const char* kind, int number = 1) {
  return gst_video_region_of_interest_meta_get_param(meta, numbered(kind, number).c_str());
}

GstStructure* add_param(Meta* meta, const char* kind, int model) {
  int number = 1;
  while (param_of(meta, kind, number) != nullptr) ++number;
  GstStructure* param =
      gst_structure_new(numbered(kind, number).c_str(), "model", G_TYPE_INT, model, nullptr);
  gst_video_region_of_interest_meta_add_param(meta, param);
  return param;
}

void set_text(GstStructure* param, const char* field, std::string_view text) {
  const Owned<char> valid(g_utf8_make_valid(std::string(text).c_str(), -1));
  gst_structure_set(param, field, G_TYPE_STRING, valid.get(), nullptr);
}

// The buffer shares the bytes.
void set_data(GstStructure* param, const vision::Bytes& bytes) {
  const Owned<GstBuffer> buffer(
      bytes.data.empty() ? gst_buffer_new()
                         : gst_buffer_new_wrapped_full(
                               GST_MEMORY_FLAG_READONLY, const_cast<uint8_t*>(bytes.data.data()),
                               bytes.data.size(), 0, bytes.data.size(), new vision::Bytes(bytes),
                               [](void* held) { delete static_cast<vision::Bytes*>(held); }));
  gst_structure_set(param, "data", GST_TYPE_BUFFER, buffer.get(), nullptr);
}

void add(Meta* meta, const char* kind, const vision::Verdict& verdict) {
  GstStructure* param = add_param(meta, kind, verdict.model);
  gst_structure_set(param, "class", G_TYPE_INT, verdict.class_id, "score", G_TYPE_DOUBLE,
                    double{verdict.score}, nullptr);
  set_text(param, "label", verdict.label);
}

void add(Meta* meta, const vision::Mask& mask) {
  GstStructure* param = add_param(meta, "segmentation", mask.model);
  gst_structure_set(param, "width", G_TYPE_INT, mask.width, "height", G_TYPE_INT, mask.height,
                    "background", G_TYPE_BOOLEAN, gboolean{mask.has_background}, "instance",
                    G_TYPE_BOOLEAN, gboolean{mask.is_instance}, nullptr);
  set_data(param, mask.classes);
}

void add(Meta* meta, const vision::RawTensor& tensor) {
  GstStructure* param = add_param(meta, "tensor", tensor.model);
  std::string shape;
  for (const int64_t extent : tensor.dims) {
    shape += fmt::format("{}{}", shape.empty() ? "" : "x", extent);
  }
  set_text(param, "name", tensor.name);
  set_text(param, "type", name_of(tensor.type));
  set_text(param, "shape", shape);
  set_data(param, tensor.values);
}

// An element that scales a frame scales its boxes, and knows nothing of these.
GstStructure* add_geometry(Meta* meta, const char* kind, int model, const Rect& frame) {
  GstStructure* param = add_param(meta, kind, model);
  gst_structure_set(param, "frame-width", G_TYPE_INT, frame.width, "frame-height", G_TYPE_INT,
                    frame.height, nullptr);
  return param;
}

void add_shape(Meta* meta, const vision::Region& region, const Rect& frame) {
  if (!region.keypoints.empty()) {
    GstStructure* param = add_geometry(meta, "keypoints", region.detection.model, frame);
    gst_structure_set(param, "count", G_TYPE_INT, static_cast<int>(region.keypoints.size()),
                      nullptr);
    const auto* bytes = reinterpret_cast<const uint8_t*>(region.keypoints.data());
    set_data(param, vision::Bytes::of({bytes, bytes + std::span(region.keypoints).size_bytes()}));
  }
  if (const std::optional<vision::RotatedBox>& box = region.rotated) {
    gst_structure_set(add_geometry(meta, "rotated-box", region.detection.model, frame), "x",
                      G_TYPE_DOUBLE, box->x, "y", G_TYPE_DOUBLE, box->y, "width", G_TYPE_DOUBLE,
                      box->width, "height", G_TYPE_DOUBLE, box->height, "angle", G_TYPE_DOUBLE,
                      box->angle, nullptr);
  }
}

void add(Meta* meta, const vision::RuleResult& rule) {
  GstStructure* param = add_param(meta, "rule", -1);
  set_text(param, "kind", kRuleKinds[static_cast<int>(rule.kind)]);
  set_text(param, "name", rule.name);
  gst_structure_set(param, "count", G_TYPE_INT, rule.count, "total", G_TYPE_INT64,
                    gint64{rule.total}, "crowded", G_TYPE_BOOLEAN, gboolean{rule.crowded}, nullptr);
}

// Of any numeric type, or 0.
double number_in(const GstStructure* param, const char* field) {
  GValue number = G_VALUE_INIT;
  g_value_init(&number, G_TYPE_DOUBLE);
  const GValue* value = gst_structure_get_value(param, field);
  return value != nullptr && g_value_transform(value, &number) != FALSE
             ? g_value_get_double(&number)
             : 0;
}

bool flag_in(const GstStructure* param, const char* field) {
  gboolean flag = FALSE;
  gst_structure_get_boolean(param, field, &flag);
  return flag != FALSE;
}

template <class T>
std::vector<T> data_in(const GstStructure* param) {
  const GValue* value = gst_structure_get_value(param, "data");
  GstBuffer* data =
      value != nullptr && GST_VALUE_HOLDS_BUFFER(value) ? gst_value_get_buffer(value) : nullptr;
  std::vector<T> items(data == nullptr ? 0 : gst_buffer_get_size(data) / sizeof(T));
  if (!items.empty()) gst_buffer_extract(data, 0, items.data(), items.size() * sizeof(T));
  return items;
}

vision::Verdict verdict_in(const GstStructure* param, const char* label) {
  vision::Verdict verdict;
  double score = 0;
  if (param != nullptr) {
    gst_structure_get_int(param, "model", &verdict.model);
    gst_structure_get_int(param, "class", &verdict.class_id);
    gst_structure_get_double(param, "score", &score);
    if (const char* own = gst_structure_get_string(param, "label")) label = own;
  }
  verdict.score = static_cast<float>(score);
  verdict.label = label == nullptr ? "" : label;
  return verdict;
}

vision::Mask mask_in(const GstStructure* param) {
  return {.model = static_cast<int>(number_in(param, "model")),
          .width = static_cast<int>(number_in(param, "width")),
          .height = static_cast<int>(number_in(param, "height")),
          .has_background = flag_in(param, "background"),
          .classes = vision::Bytes::of(data_in<uint8_t>(param)),
          .is_instance = flag_in(param, "instance")};
}

vision::RuleResult rule_in(const GstStructure* param) {
  const auto text = [&](const char* field) {
    const char* value = gst_structure_get_string(param, field);
    return value == nullptr ? "" : value;
  };
  const auto kind = std::find(kRuleKinds.begin(), kRuleKinds.end() - 1, text("kind"));
  return {static_cast<vision::RuleResult::Kind>(kind - kRuleKinds.begin()), text("name"),
          static_cast<int>(number_in(param, "count")),
          static_cast<int64_t>(number_in(param, "total")), flag_in(param, "crowded")};
}

void read_shape(Meta* meta, vision::Region& region, const GstVideoInfo& info) {
  const auto scale_in = [&](const GstStructure* param) {
    return std::pair<float, float>(info.width / std::max(number_in(param, "frame-width"), 1.0),
                                   info.height / std::max(number_in(param, "frame-height"), 1.0));
  };
  if (const GstStructure* param = param_of(meta, "keypoints")) {
    const auto [across, down] = scale_in(param);
    region.keypoints = data_in<vision::Keypoint>(param);
    for (vision::Keypoint& point : region.keypoints)
      point = {point.x * across, point.y * down, point.score};
  }
  if (const GstStructure* param = param_of(meta, "rotated-box")) {
    const auto [across, down] = scale_in(param);
    const auto field = [&](const char* name) { return static_cast<float>(number_in(param, name)); };
    const float cos = std::cos(field("angle"));
    const float sin = std::sin(field("angle"));
    region.rotated = {field("x") * across, field("y") * down,
                      field("width") * std::hypot(cos * across, sin * down),
                      field("height") * std::hypot(sin * across, cos * down),
                      std::atan2(sin * down, cos * across)};
  }
}

void read_attachments(Meta* meta, vision::Region& region) {
  for (int n = 1; const GstStructure* param = param_of(meta, "classification", n); ++n) {
    region.classes.push_back(verdict_in(param, nullptr));
  }
  for (int n = 1; const GstStructure* param = param_of(meta, "segmentation", n); ++n) {
    region.masks.push_back(mask_in(param));
  }
  for (int n = 1; const GstStructure* param = param_of(meta, "rule", n); ++n) {
    region.rules.push_back(rule_in(param));
  }
}

Rect box_within(const Meta& meta, guint width, guint height) {
  const guint left = std::min(meta.x, width);
  const guint top = std::min(meta.y, height);
  return {static_cast<int>(left), static_cast<int>(top),
          static_cast<int>(std::min(meta.w, width - left)),
          static_cast<int>(std::min(meta.h, height - top))};
}

Meta* add_meta(GstBuffer* buffer, const char* type, const Rect& box) {
  return gst_buffer_add_video_region_of_interest_meta(buffer, type, box.left, box.top, box.width,
                                                      box.height);
}

// videoscale and videoconvert copy regions without their parameters. This meta comes after the
// regions, so when it is copied it can give the new ones what they have lost.
struct ParametersMeta {
  GstMeta meta;
  Detection detection;
};

void put_keeper_last(GstBuffer* buffer, Detection detection);

gboolean restore_params(GstBuffer* to, GstMeta* keeper, GstBuffer* from, GQuark /*how*/,
                        void* /*details*/) {
  const std::vector<Meta*> originals = metas_of(from);
  const std::vector<Meta*> copies = metas_of(to);
  for (size_t i = 0; copies.size() == originals.size() && i < copies.size(); ++i) {
    if (copies[i] == nullptr || originals[i] == nullptr || copies[i]->params != nullptr) continue;
    for (const GList* each = originals[i]->params; each != nullptr; each = each->next) {
      gst_video_region_of_interest_meta_add_param(copies[i],
                                                  gst_structure_copy(GST_STRUCTURE(each->data)));
    }
  }
  put_keeper_last(to, reinterpret_cast<ParametersMeta*>(keeper)->detection);
  return TRUE;
}

const GstMetaInfo* keeper_info() {
  static const char* no_tags = nullptr;  // so that every element passes it on
  static const GstMetaInfo* info = gst_meta_register(
      gst_meta_api_type_register("TareKeeperMetaAPI", &no_tags), "TareKeeperMeta",
      sizeof(ParametersMeta), [](GstMeta*, void*, GstBuffer*) -> gboolean { return TRUE; }, nullptr,
      restore_params);
  return info;
}

void put_keeper_last(GstBuffer* buffer, Detection detection) {
  detection = std::max(detection, detection_of(buffer));
  if (GstMeta* earlier = gst_buffer_get_meta(buffer, keeper_info()->api)) {
    gst_buffer_remove_meta(buffer, earlier);
  }
  reinterpret_cast<ParametersMeta*>(gst_buffer_add_meta(buffer, keeper_info(), nullptr))
      ->detection = detection;
}

}  // namespace

Detection detection_of(GstBuffer* buffer) {
  const auto* keeper =
      reinterpret_cast<ParametersMeta*>(gst_buffer_get_meta(buffer, keeper_info()->api));
  return keeper == nullptr ? Detection::kUnknown : keeper->detection;
}

vision::Regions read_regions(GstBuffer* buffer, const GstVideoInfo& info, bool whole) {
  const std::vector<Meta*> metas = metas_of(buffer);
  vision::Regions regions = {{.box = {0, 0, info.width, info.height}}};
  for (auto each = metas.begin() + 1; each != metas.end(); ++each) {
    Meta* meta = *each;
    const auto parent = std::find_if(metas.begin() + 1, each, [&](const Meta* other) {
      return meta->parent_id > 0 && other->id == meta->parent_id;
    });
    regions.push_back({box_within(*meta, info.width, info.height),
                       parent == each ? 0 : static_cast<int>(parent - metas.begin()),
                       verdict_in(param_of(meta, "detection"), g_quark_to_string(meta->roi_type))});
    // A detector that gives no score is sure enough.
    if (param_of(meta, "detection") == nullptr) regions.back().detection.score = 1;
    if (const GstStructure* track = param_of(meta, "tracking")) {
      regions.back().track_id = static_cast<int64_t>(number_in(track, "id"));
    }
  }
  for (size_t i = 0; whole && i < metas.size(); ++i) {
    if (metas[i] == nullptr) continue;
    read_attachments(metas[i], regions[i]);
    read_shape(metas[i], regions[i], info);
  }
  return regions;
}

void write_regions(GstBuffer* buffer, const vision::Regions& regions, Detection detection) {
  std::vector<Meta*> metas = metas_of(buffer);
  int id = metas.size() > 1 ? std::max(metas.back()->id, 0) : 0;
  for (const vision::Region& object : std::span(regions).subspan(metas.size())) {
    Meta* meta = add_meta(buffer, object.detection.label.c_str(), object.box);
    meta->id = ++id;
    meta->parent_id = object.parent > 0 ? metas[object.parent]->id : 0;
    add(meta, "detection", object.detection);
    metas.push_back(meta);
  }
  for (size_t i = 0; i < regions.size(); ++i) {
    const vision::Region& region = regions[i];
    if (metas[i] == nullptr) {
      if (region.classes.empty() && region.masks.empty() && region.tensors.empty() &&
          region.rules.empty())
        continue;
      metas[i] = add_meta(buffer, kFrameType, region.box);
    }
    for (const vision::Verdict& verdict : region.classes) add(metas[i], "classification", verdict);
    for (const vision::Mask& mask : region.masks) add(metas[i], mask);
    for (const vision::RawTensor& tensor : region.tensors) add(metas[i], tensor);
    for (const vision::RuleResult& rule : region.rules) add(metas[i], rule);
    add_shape(metas[i], region, regions[0].box);
    if (!region.track_id) continue;
    GstStructure* track = param_of(metas[i], "tracking");
    gst_structure_set(
        track != nullptr ? track : add_param(metas[i], "tracking", region.detection.model), "id",
        G_TYPE_INT64, gint64{*region.track_id}, nullptr);
  }
  put_keeper_last(buffer, detection);
}

}  // namespace tare::gstreamer
