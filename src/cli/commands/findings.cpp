#include "cli/commands/findings.h"

#include <algorithm>

#include "base/failure.h"
#include "base/units.h"
#include "cli/common/command.h"
#include "tare/vision/overlay.h"

namespace tare::cli {

std::string table_of_objects(const vision::Regions& regions) {
  if (regions.size() < 2) return "";
  std::string text = fmt::format("{:<20}{:>6}{:>7}{:>7}{:>7}{:>7}{}\n", "label", "score", "left",
                                 "top", "width", "height", regions[1].rotated ? "  angle" : "");
  for (const vision::Region& object : std::span(regions).subspan(1)) {
    const Rect& box = object.box;
    text += fmt::format("{:<20}{:6.3f}{:7}{:7}{:7}{:7}{}\n", object.detection.label,
                        object.detection.score, box.left, box.top, box.width, box.height,
                        object.rotated ? fmt::format("{:7.3f}", object.rotated->angle) : "");
  }
  return text;
}

void draw_findings(const Image& image, const vision::Regions& regions, const std::string& path,
                   const Headroom& headroom) {
  constexpr int64_t kUsualRows = 32;
  constexpr int64_t kCodecRows = 48;  // and the buffers of the decoder and the encoder
  const int64_t row_bytes = image.width() * int64_t{sizeof(Pixel)};
  const int64_t least = image.decoding_bytes() + kMiB + (kUsualRows + kCodecRows) * row_bytes;
  headroom.claim(least, fmt::format("drawing on {}", image.path()));
  int64_t spare = headroom.bytes() - least;

  const bool has_text = regions.size() > 1 || !regions[0].classes.empty();
  const bool has_room_for_text = spare >= vision::Overlay::kTextBytes;
  if (has_text && !has_room_for_text) {
    warn(fmt::format("no labels are drawn, since the budget has no room for the {} that fonts take",
                     size_text(vision::Overlay::kTextBytes)));
  }
  if (has_text && has_room_for_text) spare -= vision::Overlay::kTextBytes;
  vision::Overlay overlay({.labels = has_room_for_text}, warn);
  const int64_t more_rows =
      image.is_stored_top_down() ? 0 : std::clamp<int64_t>(spare / row_bytes, 0, image.height());
  write_png(path, image.width(), image.height(), [&](const WriteBand& write) {
    image.read_bands(static_cast<int>(kUsualRows + more_rows), [&](Canvas& band, int top) {
      unwrap(overlay.draw_rows(Frame::of(band), top, regions));
      write(band);
    });
  });
}

}  // namespace tare::cli
