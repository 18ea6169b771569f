#include "tare/vision/c_api.h"

#include <algorithm>
#include <utility>

#include "runtime/c_calls.h"
#include "tare/vision.h"

// NOLINTBEGIN(readability-identifier-naming)
struct tare_pipeline {
  // One frame's results, with the forms in which they have been asked for.
  struct Results {
    std::vector<tare_object> objects;
    std::string record;
  };

  std::optional<tare::vision::Pipeline> models;
  std::optional<tare::vision::Tracker> tracker;
  std::optional<tare::vision::Analytics> analytics;
  tare::vision::Overlay overlay;
  std::vector<int64_t> frames;  // of each source, so far
  std::vector<tare::vision::Picture> pictures;
  std::vector<Results> results;
};

struct tare_tracker {
  tare::vision::Tracker tracker;
  tare::vision::Picture picture = {.examined = true};
};
// NOLINTEND(readability-identifier-naming)

namespace tare::vision {
namespace {

static_assert(TARE_I420 == static_cast<int>(Frame::Format::kI420) &&
              TARE_GREY == static_cast<int>(Frame::Format::kGrey));
static_assert(sizeof(Keypoint) == 3 * sizeof(float) && sizeof(RotatedBox) == 5 * sizeof(float));

constexpr int kMostCSources = 4096;

Warn warn_through(void (*on_warning)(const char*, void*), void* user) {
  if (on_warning == nullptr) return {};
  return [=](std::string_view text) { on_warning(std::string(text).c_str(), user); };
}

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

TrackerOptions tracker_options(const char* config, const Warn& warn) {
  return config == nullptr ? TrackerOptions() : unwrap(TrackerOptions::read(config, warn));
}

std::vector<ModelConfig> models_in(const tare_pipeline_options& options, const Warn& warn) {
  Overrides overrides;
  for (const char* each : given(options.overrides, options.override_count, "overrides")) {
    const std::string text = given(each, "overrides");
    const size_t equals = text.find('=');
    if (equals == text.npos) fail(ErrorCode::kInvalidArgument, "'{}' is not key=value", text);
    overrides[text.substr(0, equals)] = text.substr(equals + 1);
  }
  std::vector<ModelConfig> models;
  for (const char* path : given(options.models, options.model_count, "models")) {
    models.push_back(
        unwrap(ModelConfig::read(given(path, "models"), std::exchange(overrides, {}), warn)));
  }
  if (models.empty()) fail(ErrorCode::kInvalidArgument, "a pipeline needs a model");
  return models;
}

std::unique_ptr<tare_pipeline> open_pipeline(const tare_pipeline_options& options) {
  if (options.sources < 0 || options.sources > kMostCSources) {
    fail(ErrorCode::kInvalidArgument, "there may be up to {} sources, not {}", kMostCSources,
         options.sources);
  }
  const int sources = std::max(options.sources, 1);
  const Warn warn = warn_through(options.on_warning, options.user);
  auto made = std::make_unique<tare_pipeline>();
  made->overlay = Overlay({}, warn);
  made->frames.resize(sources);
  PipelineOptions host = {
      .program = text_or_empty(options.program),
      .resources = {options.budget > 0 ? std::optional(options.budget) : std::nullopt,
                    text_or_empty(options.target), options.threads},
      .exclusive = options.exclusive != 0,
      .on_warning = warn};
  const auto count = [&](const char* name, int64_t bytes) {
    host.others.push_back({.name = name, .basis = Ledger::Basis::kEstimated, .bytes = bytes});
  };
  if (options.draw != 0) count("fonts", Overlay::kTextBytes);
  if (options.analytics_config != nullptr) {
    made->analytics = unwrap(Analytics::read(options.analytics_config, warn));
    count("analytics", made->analytics->memory_bytes());
  }
  if (options.track != 0 || options.tracker_config != nullptr ||
      (made->analytics && made->analytics->needs_tracks())) {
    const TrackerOptions tracking = tracker_options(options.tracker_config, warn);
    made->tracker = unwrap(Tracker::create(tracking, sources));
    count("tracker", Tracker::memory_bytes(tracking, sources));
  }
  made->models = unwrap(Pipeline::open(models_in(options, warn), host));
  return made;
}

Frame frame_in(const tare_frame& frame) {
  constexpr std::array kPixelBytes = {3, 3, 4, 4, 1, 1, 1};
  const auto format = static_cast<size_t>(frame.format);
  if (format >= kPixelBytes.size() || std::min(frame.width, frame.height) < 1 ||
      std::max(frame.width, frame.height) > kMaxSide ||
      (frame.stride != 0 && frame.stride < frame.width * kPixelBytes[format] +
                                               (frame.format == TARE_NV12 ? frame.width % 2 : 0))) {
    fail(ErrorCode::kInvalidArgument, "a frame cannot be {}x{} with format {} and stride {}",
         frame.width, frame.height, format, frame.stride);
  }
  Frame made = Frame::of(static_cast<Frame::Format>(format), given(frame.data, "data"), frame.width,
                         frame.height, frame.stride);
  made.memory = frame.memory == TARE_CUDA ? Device::kCuda : Device::kCpu;
  return made;
}

void run_frames(tare_pipeline& pipeline, std::span<const tare_frame> frames) {
  pipeline.pictures.clear();
  std::vector<Picture> pictures;
  std::vector<int64_t> numbers = pipeline.frames;
  for (const tare_frame& frame : frames) {
    if (frame.source < 0 || frame.source >= std::ssize(numbers)) {
      fail(ErrorCode::kInvalidArgument, "the pipeline has {} sources, and so none numbered {}",
           numbers.size(), frame.source);
    }
    pictures.push_back(
        {.frame = frame_in(frame), .number = numbers[frame.source]++, .source = frame.source});
  }
  pipeline.frames = numbers;
  unwrap(pipeline.models->run(pictures, 0));
  for (Picture& picture : pictures) {
    if (pipeline.tracker) unwrap(pipeline.tracker->update(picture));
    if (pipeline.analytics) unwrap(pipeline.analytics->update(picture));
  }
  for (size_t model = 1; model < pipeline.models->size(); ++model)
    unwrap(pipeline.models->run(pictures, model));
  pipeline.results.assign(pictures.size(), {});
  pipeline.pictures = std::move(pictures);
}

template <class T>
const T& item_of(const std::vector<T>& items, size_t index, const char* kind) {
  if (index >= items.size())
    fail(ErrorCode::kInvalidArgument, "there is no {} {} among {}", kind, index, items.size());
  return items[index];
}

const Picture& picture_in(tare_pipeline* pipeline, size_t index) {
  return item_of(given(pipeline, "pipeline")->pictures, index, "frame");
}

tare_object c_object(const Region& region) {
  const auto& [left, top, width, height] = region.box;
  return {left,
          top,
          width,
          height,
          region.detection.class_id,
          region.detection.score,
          region.track_id.value_or(0),
          region.detection.label.c_str(),
          region.detection.model,
          region.parent,
          reinterpret_cast<const float*>(region.keypoints.data()),
          region.keypoints.size(),
          region.rotated ? &region.rotated->x : nullptr};
}

}  // namespace
}  // namespace tare::vision

using tare::attempt;
using tare::given;
using tare::unwrap;
namespace vision = tare::vision;

const char* tare_vision_last_error() { return tare::last_error().c_str(); }

tare_status tare_pipeline_open(const tare_pipeline_options* options, tare_pipeline** pipeline) {
  return attempt([&] {
    *given(pipeline, "pipeline") = nullptr;
    *pipeline = vision::open_pipeline(*given(options, "options")).release();
  });
}

void tare_pipeline_free(tare_pipeline* pipeline) { delete pipeline; }

tare_ledger tare_pipeline_ledger(const tare_pipeline* pipeline) {
  return tare::totals(pipeline->models->ledger());
}

tare_status tare_pipeline_run(tare_pipeline* pipeline, const tare_frame* frames, size_t count) {
  return attempt(
      [&] { vision::run_frames(*given(pipeline, "pipeline"), given(frames, count, "frames")); });
}

tare_status tare_pipeline_objects(tare_pipeline* pipeline, size_t index,
                                  const tare_object** objects, size_t* count) {
  return attempt([&] {
    const vision::Regions& regions = vision::picture_in(pipeline, index).regions;
    std::vector<tare_object>& all = pipeline->results[index].objects;
    for (size_t i = all.size() + 1; i < regions.size(); ++i)
      all.push_back(vision::c_object(regions[i]));
    *given(objects, "objects") = all.data();
    *given(count, "count") = all.size();
  });
}

tare_status tare_pipeline_record(tare_pipeline* pipeline, size_t index, const char** json) {
  return attempt([&] {
    const vision::Picture& picture = vision::picture_in(pipeline, index);
    std::string& record = pipeline->results[index].record;
    if (record.empty())
      record = record_of(picture.regions, {{"source", picture.source}, {"frame", picture.number}});
    *given(json, "json") = record.c_str();
  });
}

tare_status tare_pipeline_mask(tare_pipeline* pipeline, size_t index, size_t object, size_t mask,
                               const uint8_t** classes, int* width, int* height) {
  return attempt([&] {
    const vision::Region& region =
        vision::item_of(vision::picture_in(pipeline, index).regions, object, "object");
    const vision::Mask& found = vision::item_of(region.masks, mask, "mask");
    *given(classes, "classes") = found.classes.data.data();
    *given(width, "width") = found.width;
    *given(height, "height") = found.height;
  });
}

tare_status tare_pipeline_tensor(tare_pipeline* pipeline, size_t index, size_t object,
                                 size_t tensor, const void** data, size_t* bytes) {
  return attempt([&] {
    const vision::Region& region =
        vision::item_of(vision::picture_in(pipeline, index).regions, object, "object");
    const std::span<const uint8_t> values =
        vision::item_of(region.tensors, tensor, "tensor").values.data;
    *given(data, "data") = values.data();
    *given(bytes, "bytes") = values.size();
  });
}

tare_status tare_pipeline_draw(tare_pipeline* pipeline, size_t index, const tare_frame* frame) {
  return attempt([&] {
    const vision::Picture& picture = vision::picture_in(pipeline, index);
    const tare::Frame on = vision::frame_in(*given(frame, "frame"));
    unwrap(pipeline->overlay.draw(on, picture.regions));
    if (pipeline->analytics)
      unwrap(pipeline->analytics->draw(pipeline->overlay, on, picture.source, picture.regions));
  });
}

tare_status tare_tracker_create(const char* config, void (*on_warning)(const char*, void*),
                                void* user, tare_tracker** tracker) {
  return attempt([&] {
    *given(tracker, "tracker") = nullptr;
    const vision::TrackerOptions options =
        vision::tracker_options(config, vision::warn_through(on_warning, user));
    *tracker = new tare_tracker{unwrap(vision::Tracker::create(options))};
  });
}

void tare_tracker_free(tare_tracker* tracker) { delete tracker; }

tare_status tare_tracker_update(tare_tracker* tracker, tare_object* objects, size_t count) {
  return attempt([&] {
    vision::Regions& regions = given(tracker, "tracker")->picture.regions;
    regions.resize(1);
    for (const tare_object& o : given(objects, count, "objects")) {
      regions.push_back({{o.left, o.top, o.width, o.height}, 0, {0, o.class_id, "", o.score}});
    }
    unwrap(tracker->tracker.update(tracker->picture));
    for (size_t i = 0; i < count; ++i) objects[i].track_id = regions[i + 1].track_id.value_or(0);
  });
}
