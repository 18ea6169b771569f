// tareinfer: runs a model on each frame, and attaches what it finds.
#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "gstreamer/elements/filter.h"
#include "gstreamer/elements/messages.h"
#include "gstreamer/elements/metadata.h"
#include "gstreamer/elements/shared_model.h"

namespace tare::gstreamer {
namespace {

using enum Property::Type;

constexpr auto kInferProperties = std::to_array<Property>({
    {"config-file-path", kPath, "One of nvinfer's configs, or an Ultralytics export"},
    {"memory-budget", kText, "A limit, such as 96MiB, on the engine and the element's buffers", "",
     "memory-budget"},
    {"exclusive", kSwitch, "Nothing else in the process uses CUDA, so trim its context"},
    {"post-messages", kSwitch, "Post each frame's results on the bus", "1"},
    {"group", kText, "Elements with the same name here share one engine, and batch their frames"},
    {"batched-push-timeout", kNumber, "Microseconds for which a group's batch waits for a frame",
     "40000"},
    {"unique-id", kNumber, "The number by which its results are known", "", "gie-unique-id"},
    {"process-mode", kMode, "Whether it examines frames or objects", "1", "process-mode"},
    {"infer-on-gie-id", kNumber, "Examine only that model's objects", "-1", "operate-on-gie-id",
     -1},
    {"infer-on-class-ids", kList, "Examine only these classes, as 0:2", "", "operate-on-class-ids"},
    {"filter-out-class-ids", kList, "Drop the objects of these classes, as 0:2", "",
     "filter-out-class-ids"},
    {"crop-objects-to-roi-boundary", kSwitch,
     "Cut a box at roi-top-offset or roi-bottom-offset, and keep it", "",
     "crop-objects-to-roi-boundary"},
    {"interval", kNumber, "Frames to skip after each that is examined", "", "interval"},
    {"batch-size", kNumber, "The most objects, or frames of a group, to examine at once", "1",
     "batch-size"},
    {"gpu-id", kNumber, "Which GPU", "", "gpu-id"},
    {"model-engine-file", kPath, "A tare engine, for lack of the model", "", "model-engine-file"},
    {"output-tensor-meta", kSwitch, "Attach the network's raw outputs", "", "output-tensor-meta"},
    {"output-instance-mask", kSwitch, "Attach each object's mask", "", "output-instance-mask"},
    {"raw-output-file-write", kSwitch, "Write the raw outputs to files in the current folder"},
    {"input-tensor-meta", kSwitch, "Must be false: tare has no nvdspreprocess"},
    {"ledger", kOutput, "A table of its memory, once it has started"},
});

// Under nvinfer's names, with a frame's number for the batch's.
void write_tensors(const vision::Picture& picture, int model) {
  std::map<std::string, std::vector<const vision::RawTensor*>> outputs;
  for (const vision::Region& region : picture.regions) {
    for (const vision::RawTensor& tensor : region.tensors) outputs[tensor.name].push_back(&tensor);
  }
  for (const auto& [name, items] : outputs) {
    std::string path =
        fmt::format("gstnvdsinfer_uid-{:02}_layer-{}_batch-{:010}_batchsize-{:02}{}.bin", model,
                    name, picture.number, items.size(),
                    picture.source == 0 ? "" : fmt::format("_source-{}", picture.source));
    std::replace(path.begin(), path.end(), '/', '_');
    std::ofstream file(path, std::ios::binary);
    for (const vision::RawTensor* item : items) {
      file.write(reinterpret_cast<const char*>(item->values.data.data()),
                 std::ssize(item->values.data));
    }
    file.close();
    if (!file) fail(ErrorCode::kSystem, "cannot write {}: {}", path, std::strerror(errno));
  }
}

class InferFilter final : public Filter {
 public:
  using Filter::Filter;

  void start() override {
    applied_ = values();
    const std::shared_ptr<SharedModel> model = SharedModel::of_group(text("group"));
    member_ = model->join(settings_in(applied_));
    model_ = model;
    frames_ = 0;
    prefers_engine_ = false;
    note_model();
  }

  void stop() override {
    if (model_) std::exchange(model_, nullptr)->excuse(member_);
  }

  void on_event(GstEventType type) override {
    if (model_ && type == GST_EVENT_EOS) model_->excuse(member_);
  }

  // The pixels are only read, so a buffer that shares them with another is not copied.
  void process(GstBuffer* buffer, const GstVideoInfo& info) override {
    follow_properties();
    const SharedModel::Facts facts = model_->facts();
    const MappedFrame mapped(info, buffer, GST_MAP_READ, facts.takes_device_frames);
    vision::Picture picture = {.frame = mapped.frame(),
                               .number = frames_++,
                               .regions = read_regions(buffer, info, false),
                               .source = member_};
    model_->run(picture, std::chrono::microseconds(number("batched-push-timeout")));
    for (const std::string& warning : model_->take_warnings()) warn(warning);
    const Detection detection = !facts.is_primary_detector ? Detection::kUnknown
                                : picture.examined         ? Detection::kRan
                                                           : Detection::kSkipped;
    write_regions(buffer, picture.regions, detection);
    if (!picture.examined) return;
    if (number("raw-output-file-write") != 0) write_tensors(picture, facts.id);
    if (number("post-messages") == 0) return;
    messages_.post(element(), picture.number, stream_time(buffer), picture.regions, warner());
  }

 private:
  static ModelSettings settings_in(Values values) {
    if (values["input-tensor-meta"] == "1") {
      fail(ErrorCode::kUnsupported,
           "input-tensor-meta needs DeepStream's nvdspreprocess; leave that element out, and "
           "tareinfer prepares the frames itself");
    }
    if (values["raw-output-file-write"] == "1") values["output-tensor-meta"] = "1";
    ModelSettings settings = {.path = values["config-file-path"],
                              .exclusive = values["exclusive"] == "1"};
    for (const Property& property : kInferProperties) {
      std::string value = values[property.name];
      if (property.key == nullptr || value.empty()) continue;
      if (property.type == kPath) value = std::filesystem::absolute(value);
      if (property.type == kList) std::replace(value.begin(), value.end(), ':', ';');
      settings.overrides[property.key] = value;
    }
    return settings;
  }

  void note_model() {
    for (const std::string& warning : model_->take_warnings()) warn(warning);
    set("ledger", applied_["ledger"] = model_->facts().ledger);
  }

  // As with nvinfer, a model may be swapped while the stream plays. If the new one cannot be had,
  // the properties go back to those of the one that runs.
  void follow_properties() {
    Values wanted = values();
    if (wanted == applied_) return;
    const Status swapped = attempt([&] {
      ModelSettings settings = settings_in(wanted);
      if (settings == settings_in(applied_)) return;
      // An engine that is named now is meant to run, even if the config's model is there.
      const auto is_new = [&](const char* name) {
        return Values(wanted)[name] != Values(applied_)[name];
      };
      const bool prefers_engine =
          is_new("model-engine-file") || (prefers_engine_ && !is_new("config-file-path"));
      if (prefers_engine && settings.overrides.contains("model-engine-file"))
        settings.overrides["prefer-engine"] = "1";
      model_->replace(settings);
      prefers_engine_ = prefers_engine;
    });
    if (swapped) {
      applied_ = std::move(wanted);
    } else {
      warn("the model stays as it was: " + swapped.error().message);
      restore(applied_);
    }
    note_model();
  }

  std::shared_ptr<SharedModel> model_;
  int member_ = 0;
  Values applied_;
  bool prefers_engine_ = false;
  int64_t frames_ = 0;
  Messages messages_;
};

}  // namespace

const FilterKind kInfer = {"tareinfer",
                           "TareInfer",
                           "tare inference",
                           "Filter/Analyzer/Video",
                           "Runs the model of a DeepStream nvinfer config, within a memory budget",
                           TARE_VIDEO_CAPS "; " TARE_CUDA_CAPS,
                           kInferProperties,
                           make_filter<InferFilter>};

}  // namespace tare::gstreamer
