#include "tare/vision/analytics.h"

#include <algorithm>
#include <bitset>
#include <cmath>

#include "base/failure.h"
#include "vision/track/rules.h"

namespace tare::vision {
namespace {

using RuleKind = RuleResult::Kind;

constexpr size_t kMostTrails = 1024;      // of each source
constexpr int64_t kDirectionFrames = 50;  // within which an object must have come far enough
constexpr float kTrailStep = 8;           // pixels

Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y}; }
float cross(Point a, Point b) { return a.x * b.y - a.y * b.x; }
float length_of(Point a) { return std::hypot(a.x, a.y); }

bool is_within(Point point, std::span<const Point> polygon) {
  bool inside = false;
  Point a = polygon.back();
  for (const Point b : polygon) {
    if ((a.y > point.y) != (b.y > point.y) && (cross(b - a, point - a) > 0) == (b.y > a.y))
      inside = !inside;
    a = b;
  }
  return inside;
}

bool is_of_motion(const Rule& rule) {
  return rule.kind == RuleKind::kLine || rule.kind == RuleKind::kDirection;
}

// As in nvdsanalytics, any of an object's bottom edge may pass between a line's ends.
bool crosses(Point from, Point to, float half_width, Point a, Point b, bool is_endless) {
  if ((cross(b - a, from - a) > 0) == (cross(b - a, to - a) > 0)) return false;
  const auto passes_between = [&](float shift) {
    const Point start = {from.x + shift, from.y};
    return cross(to - from, a - start) * cross(to - from, b - start) <= 0;
  };
  return is_endless || passes_between(0) || passes_between(half_width) ||
         passes_between(-half_width);
}

}  // namespace

// Where a track has been. Steps are taken by distance and not by time, so that slow objects count.
struct Trail {
  struct Step {
    Point place;
    int64_t frame = 0;
  };

  void add(Point place, int64_t frame) {
    seen = frame;
    if (count > 0 && length_of(place - steps[0].place) < kTrailStep) return;
    std::copy_backward(steps.begin(), steps.end() - 1, steps.end());
    steps[0] = {place, frame};
    count = std::min(count + 1, steps.size());
  }

  // The latest that is far enough from `place`, and from which that lies in the rule's direction.
  const Step* origin(Point place, const Rule& rule, Point direction) const {
    for (const Step& step : std::span(steps).first(count)) {
      const Point moved = place - step.place;
      if (length_of(moved) < rule.least_distance) continue;
      const float cosine = (moved.x * direction.x + moved.y * direction.y) /
                           (length_of(moved) * length_of(direction));
      return cosine >= rule.least_cosine ? &step : nullptr;
    }
    return nullptr;
  }

  std::array<Step, 12> steps = {};  // the latest first
  size_t count = 0;
  int64_t seen = 0;
  std::bitset<Rules::kMost> has_crossed;
};

struct Scene {
  std::map<int64_t, Trail> trails;  // by track
  std::array<int64_t, Rules::kMost> totals = {};
  int64_t frames = 0;

  Trail& trail_of(int64_t track) {
    if (trails.size() == kMostTrails && !trails.contains(track)) {
      trails.erase(std::min_element(trails.begin(), trails.end(), [](const auto& a, const auto& b) {
        return a.second.seen < b.second.seen;
      }));
    }
    return trails[track];
  }
};

struct Analytics::Impl {
  // The rule's points in a picture of this size.
  std::vector<Point> points_of(const Rule& rule, const Rect& whole, const Rect& size) const {
    const auto across = static_cast<float>(rules.width > 0 ? rules.width : whole.width);
    const auto down = static_cast<float>(rules.height > 0 ? rules.height : whole.height);
    std::vector<Point> points;
    for (const Point point : rule.points) {
      points.push_back({point.x * static_cast<float>(size.width) / across,
                        point.y * static_cast<float>(size.height) / down});
    }
    return points;
  }

  static Point foot_of(const Region& object) {
    return {static_cast<float>(object.box.left) + static_cast<float>(object.box.width) / 2,
            static_cast<float>(object.box.bottom())};
  }

  static bool meets(const Region& object, const Rule& rule, size_t number,
                    std::span<const Point> points, Scene& scene) {
    if (!rule.classes.empty() &&
        std::count(rule.classes.begin(), rule.classes.end(), object.detection.class_id) == 0)
      return false;
    const Point foot = foot_of(object);
    // Just above it, since an object that the frame cuts off stands on the frame's own edge.
    if (!is_of_motion(rule)) return is_within({foot.x, foot.y - 0.25F}, points) != rule.is_inverse;
    if (!object.track_id) return false;
    Trail& trail = scene.trail_of(*object.track_id);
    const Trail::Step* origin = trail.origin(foot, rule, points[1] - points[0]);
    if (origin == nullptr) return false;
    if (rule.kind == RuleKind::kDirection) return scene.frames - origin->frame <= kDirectionFrames;
    if (trail.has_crossed[number]) return false;
    return trail.has_crossed[number] =
               crosses(origin->place, foot, static_cast<float>(object.box.width) / 2, points[2],
                       points[3], rule.is_endless);
  }

  void update(const std::vector<Rule>& all, Scene& scene, Regions& regions) const {
    ++scene.frames;
    const bool follows = std::any_of(all.begin(), all.end(), is_of_motion);
    for (Region& region : regions) {
      region.rules.clear();
      if (follows && region.track_id)
        scene.trail_of(*region.track_id).add(foot_of(region), scene.frames);
    }
    for (size_t number = 0; number < all.size(); ++number) {
      const Rule& rule = all[number];
      const std::vector<Point> points = points_of(rule, regions[0].box, regions[0].box);
      RuleResult result = {rule.kind, rule.name};
      for (Region& object : std::span(regions).subspan(1)) {
        if (object.parent > 0 || !meets(object, rule, number, points, scene)) continue;
        object.rules.push_back({rule.kind, rule.name});
        ++result.count;
      }
      if (rule.kind == RuleKind::kLine) result.total = scene.totals[number] += result.count;
      result.crowded = rule.kind == RuleKind::kCrowd && result.count >= rule.threshold;
      if (rule.kind != RuleKind::kDirection) regions[0].rules.push_back(std::move(result));
    }
  }

  void draw(Overlay& overlay, const Frame& frame, const Rule& rule, const Region& whole) const {
    constexpr std::array<Pixel, 4> kColours = {
        {{255, 220, 0}, {255, 128, 0}, {0, 230, 0}, {0, 200, 255}}};
    const auto result = std::find_if(
        whole.rules.begin(), whole.rules.end(),
        [&](const RuleResult& each) { return each.kind == rule.kind && each.name == rule.name; });
    const bool is_known = result != whole.rules.end();
    const Colour colour = {is_known && result->crowded ? Pixel{255, 0, 0}
                                                       : kColours[static_cast<size_t>(rule.kind)]};
    const std::vector<Point> points = points_of(rule, whole.box, {0, 0, frame.width, frame.height});
    for (size_t i = 0; i < points.size(); i += is_of_motion(rule) ? 2 : 1) {
      unwrap(overlay.line(frame, points[i], points[(i + 1) % points.size()], colour));
    }
    for (const float side : {-0.06F, 0.06F}) {  // the head of the direction's arrow
      if (!is_of_motion(rule)) break;
      const Point way = points[1] - points[0];
      unwrap(overlay.line(
          frame, points[1],
          points[1] - Point{0.12F * way.x - side * way.y, 0.12F * way.y + side * way.x}, colour));
    }
    std::string text = rule.name;
    if (rules.osd_mode > 1 && is_known)
      text += fmt::format(" = {}", rule.kind == RuleKind::kLine ? result->total : result->count);
    const Point at = points[rule.kind == RuleKind::kLine ? 2 : 0];
    const auto within = [](float value, int size) {
      return static_cast<int>(std::clamp<double>(value, 0, 0.9 * size));
    };
    unwrap(overlay.text(frame, within(at.x, frame.width), within(at.y, frame.height), text, colour,
                        {{}, 160}, rules.text_size));
  }

  Rules rules;
  std::map<int, Scene> scenes = {};
};

Result<Analytics> Analytics::read(const std::string& path, const Warn& warn) {
  return guarded([&] { return Analytics(std::make_unique<Impl>(Impl{Rules::read(path, warn)})); });
}

Analytics::Analytics(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Analytics::Analytics(Analytics&&) noexcept = default;
Analytics& Analytics::operator=(Analytics&&) noexcept = default;
Analytics::~Analytics() = default;

bool Analytics::needs_tracks() const {
  return std::any_of(impl_->rules.of_source.begin(), impl_->rules.of_source.end(),
                     [](const auto& source) {
                       return std::any_of(source.second.begin(), source.second.end(), is_of_motion);
                     });
}

int64_t Analytics::memory_bytes() const {
  constexpr size_t kNodeBytes = 64;  // of a map, with its key
  size_t bytes = 0;
  for (const auto& [source, all] : impl_->rules.of_source) {
    bytes += sizeof(Scene) + all.size() * sizeof(Rule);
    if (std::any_of(all.begin(), all.end(), is_of_motion))
      bytes += kMostTrails * (sizeof(Trail) + kNodeBytes);
  }
  return static_cast<int64_t>(bytes);
}

Status Analytics::update(Picture& picture) {
  const auto found = impl_->rules.of_source.find(picture.source);
  if (found == impl_->rules.of_source.end() || picture.regions.empty()) return {};
  return guarded(
      [&] { impl_->update(found->second, impl_->scenes[picture.source], picture.regions); });
}

Status Analytics::draw(Overlay& overlay, const Frame& frame, int source,
                       const Regions& regions) const {
  const auto found = impl_->rules.of_source.find(source);
  if (found == impl_->rules.of_source.end() || impl_->rules.osd_mode == 0 || regions.empty() ||
      regions[0].box.empty())
    return {};
  return guarded([&] {
    for (const Rule& rule : found->second) impl_->draw(overlay, frame, rule, regions[0]);
  });
}

}  // namespace tare::vision
