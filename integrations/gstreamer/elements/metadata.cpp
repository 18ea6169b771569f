#include "gstreamer/elements/metadata.h"

#include <fmt/core.h>

#include <algorithm>

namespace tare::gstreamer {
namespace {

using Meta = GstVideoRegionOfInterestMeta;

constexpr const char* kFrameType = "tare-frame";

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
                    "background", G_TYPE_BOOLEAN, gboolean{mask.has_background}, nullptr);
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

// Empty if it is not as add() wrote it.
vision::Mask mask_in(const GstStructure* param) {
  vision::Mask mask;
  gboolean background = FALSE;
  GstBuffer* data = nullptr;
  if (gst_structure_get(param, "width", G_TYPE_INT, &mask.width, "height", G_TYPE_INT, &mask.height,
                        "background", G_TYPE_BOOLEAN, &background, "data", GST_TYPE_BUFFER, &data,
                        nullptr) == 0) {
    return {};
  }
  const Owned<GstBuffer> buffer(data);
  std::vector<uint8_t> classes(gst_buffer_get_size(data));
  if (!classes.empty()) gst_buffer_extract(data, 0, classes.data(), classes.size());
  mask.has_background = background != FALSE;
  mask.classes = vision::Bytes::of(std::move(classes));
  return mask;
}

void read_attachments(Meta* meta, vision::Region& region) {
  for (int n = 1; const GstStructure* param = param_of(meta, "classification", n); ++n) {
    region.classes.push_back(verdict_in(param, nullptr));
  }
  for (int n = 1; const GstStructure* param = param_of(meta, "segmentation", n); ++n) {
    region.masks.push_back(mask_in(param));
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

// videoscale and videoconvert copy regions without their parameters. This meta holds nothing: it
// comes after the regions, so when it is copied it can give the new ones what they have lost.
const GstMetaInfo* keeper_info();

gboolean restore_params(GstBuffer* to, GstMeta* /*keeper*/, GstBuffer* from, GQuark /*how*/,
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
  return gst_buffer_add_meta(to, keeper_info(), nullptr) != nullptr;
}

const GstMetaInfo* keeper_info() {
  static const char* no_tags = nullptr;  // so that every element passes it on
  static const GstMetaInfo* info = gst_meta_register(
      gst_meta_api_type_register("TareKeeperMetaAPI", &no_tags), "TareKeeperMeta", sizeof(GstMeta),
      [](GstMeta*, void*, GstBuffer*) -> gboolean { return TRUE; }, nullptr, restore_params);
  return info;
}

void put_keeper_last(GstBuffer* buffer) {
  if (GstMeta* earlier = gst_buffer_get_meta(buffer, keeper_info()->api)) {
    gst_buffer_remove_meta(buffer, earlier);
  }
  gst_buffer_add_meta(buffer, keeper_info(), nullptr);
}

}  // namespace

vision::Regions read_regions(GstBuffer* buffer, int width, int height, bool to_draw) {
  const std::vector<Meta*> metas = metas_of(buffer);
  vision::Regions regions = {{.box = {0, 0, width, height}}};
  for (Meta* meta : std::span(metas).subspan(1)) {
    const auto parent = std::find_if(metas.begin() + 1, metas.end(), [&](const Meta* other) {
      return meta->parent_id > 0 && other->id == meta->parent_id;
    });
    regions.push_back({box_within(*meta, width, height),
                       parent == metas.end() ? 0 : static_cast<int>(parent - metas.begin()),
                       verdict_in(param_of(meta, "detection"), g_quark_to_string(meta->roi_type))});
  }
  for (size_t i = 0; to_draw && i < metas.size(); ++i) {
    if (metas[i] != nullptr) read_attachments(metas[i], regions[i]);
  }
  return regions;
}

void write_regions(GstBuffer* buffer, const vision::Regions& regions) {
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
    if (region.classes.empty() && region.masks.empty() && region.tensors.empty()) continue;
    if (metas[i] == nullptr) metas[i] = add_meta(buffer, kFrameType, region.box);
    for (const vision::Verdict& verdict : region.classes) add(metas[i], "classification", verdict);
    for (const vision::Mask& mask : region.masks) add(metas[i], mask);
    for (const vision::RawTensor& tensor : region.tensors) add(metas[i], tensor);
  }
  put_keeper_last(buffer);
}

}  // namespace tare::gstreamer
