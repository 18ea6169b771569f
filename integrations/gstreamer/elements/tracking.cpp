// taretracker and tareanalytics. They read and write a buffer's metadata, and never its pixels.
#include "gstreamer/elements/filter.h"
#include "gstreamer/elements/messages.h"
#include "gstreamer/elements/metadata.h"

namespace tare::gstreamer {
namespace {

constexpr auto kTrackerProperties = std::to_array<Property>({
    {"ll-config-file", Property::Type::kPath,
     "One of nvtracker's YAML configs; default: ByteTrack's settings"},
    {"post-messages", Property::Type::kSwitch, "Post each frame's results on the bus"},
});

constexpr auto kAnalyticsProperties = std::to_array<Property>({
    {"config-file", Property::Type::kPath, "One of nvdsanalytics' configs"},
    {"source-id", Property::Type::kNumber,
     "The N of the groups, such as [roi-filtering-stream-N], that apply"},
    {"post-messages", Property::Type::kSwitch, "Post each frame's results on the bus"},
});

class MetadataFilter : public Filter {
 public:
  using Filter::Filter;

  void process(GstBuffer* buffer, const GstVideoInfo& info) final {
    vision::Picture picture = {.frame = {info.width, info.height},
                               .number = frames_++,
                               .regions = read_regions(buffer, info, false),
                               .examined = detection_of(buffer) != Detection::kSkipped};
    update(picture);
    write_regions(buffer, picture.regions, Detection::kUnknown);
    if (number("post-messages") == 0) return;
    messages_.post(element(), picture.number, stream_time(buffer), read_regions(buffer, info, true),
                   warner());
  }

  void stop() final { frames_ = 0; }

 private:
  virtual void update(vision::Picture& picture) = 0;

  int64_t frames_ = 0;
  Messages messages_;
};

class TrackerFilter final : public MetadataFilter {
 public:
  using MetadataFilter::MetadataFilter;

  void start() override {
    const std::string path = text("ll-config-file");
    tracker_ = checked(vision::Tracker::create(
        path.empty() ? vision::TrackerOptions()
                     : checked(vision::TrackerOptions::read(path, warner()))));
  }

  // After a seek, what was there before says nothing.
  void on_event(GstEventType type) override {
    if (tracker_ && type == GST_EVENT_FLUSH_STOP) tracker_->reset(0);
  }

 private:
  void update(vision::Picture& picture) override { check(tracker_->update(picture)); }

  std::optional<vision::Tracker> tracker_;
};

class AnalyticsFilter final : public MetadataFilter {
 public:
  using MetadataFilter::MetadataFilter;

  void start() override {
    if (text("config-file").empty()) fail("set config-file to one of nvdsanalytics' configs");
    analytics_ = checked(vision::Analytics::read(text("config-file"), warner()));
  }

 private:
  void update(vision::Picture& picture) override {
    picture.source = number("source-id");
    check(analytics_->update(picture));
  }

  std::optional<vision::Analytics> analytics_;
};

}  // namespace

const FilterKind kTracker = {"taretracker",
                             "TareTracker",
                             "tare tracker",
                             "Filter/Analyzer/Video",
                             "Gives objects lasting ids, and boxes where a detector skips a frame",
                             "video/x-raw(ANY)",
                             kTrackerProperties,
                             make_filter<TrackerFilter>};
const FilterKind kAnalytics = {"tareanalytics",
                               "TareAnalytics",
                               "tare analytics",
                               "Filter/Analyzer/Video",
                               "Counts objects in regions, and those that cross lines",
                               "video/x-raw(ANY)",
                               kAnalyticsProperties,
                               make_filter<AnalyticsFilter>};

}  // namespace tare::gstreamer
