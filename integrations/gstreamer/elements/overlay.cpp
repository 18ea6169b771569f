// tareoverlay: draws a buffer's regions on its frame.
#include "gstreamer/elements/filter.h"
#include "gstreamer/elements/metadata.h"

namespace tare::gstreamer {
namespace {

constexpr int kPixelsPerTextScale = 9;

constexpr auto kOverlayProperties = std::to_array<Property>({
    {"display-bbox", Property::Type::kSwitch, "Draw each object's box and keypoints", "1"},
    {"display-text", Property::Type::kSwitch, "Write labels and classes", "1"},
    {"display-mask", Property::Type::kSwitch, "Tint each pixel by its class", "1"},
    {"display-tracking-id", Property::Type::kSwitch, "Put a track's id in its label", "1"},
    {.name = "border-width",
     .type = Property::Type::kNumber,
     .help = "Pixels across a box's line; 0: by the frame's size",
     .most = 100},
    {.name = "text-scale",
     .type = Property::Type::kNumber,
     .help = "The font's size, in steps of 9 pixels; 0: by the frame's size",
     .most = 100},
    {"font", Property::Type::kText, "The font's family", "Sans"},
    {"analytics-config-file", Property::Type::kPath,
     "Draw these rules, with tareanalytics' counts"},
    {"source-id", Property::Type::kNumber, "The stream whose rules those are"},
});

class OverlayFilter final : public Filter {
 public:
  using Filter::Filter;

  void start() override {
    overlay_.emplace(vision::Style(), warner());
    const std::string rules = text("analytics-config-file");
    analytics_.reset();
    if (!rules.empty()) analytics_ = checked(vision::Analytics::read(rules, warner()));
  }

  void process(GstBuffer* buffer, const GstVideoInfo& info) override {
    vision::Style& style = overlay_->style();
    style.boxes = number("display-bbox") != 0;
    style.labels = number("display-text") != 0;
    style.masks = number("display-mask") != 0;
    style.track_ids = number("display-tracking-id") != 0;
    style.line_width = number("border-width");
    style.text_size = kPixelsPerTextScale * number("text-scale");
    style.font = text("font");
    const vision::Regions regions = read_regions(buffer, info, true);
    const MappedFrame mapped(info, buffer, GST_MAP_READWRITE);
    check(overlay_->draw(mapped.frame(), regions));
    if (analytics_)
      check(analytics_->draw(*overlay_, mapped.frame(), number("source-id"), regions));
  }

 private:
  std::optional<vision::Overlay> overlay_;
  std::optional<vision::Analytics> analytics_;
};

}  // namespace

const FilterKind kOverlay = {"tareoverlay",
                             "TareOverlay",
                             "tare overlay",
                             "Filter/Effect/Video",
                             "Draws boxes, labels, keypoints and masks",
                             TARE_VIDEO_CAPS,
                             kOverlayProperties,
                             make_filter<OverlayFilter>};

}  // namespace tare::gstreamer
