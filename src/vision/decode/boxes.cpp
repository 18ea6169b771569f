#include "vision/decode/boxes.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tare::vision {
namespace {

using Clustering = InferConfig::Clustering;

// What nvinfer makes of cluster-mode=0, now that it comes without OpenCV.
constexpr float kDefaultOverlap = 0.5F;
constexpr size_t kDefaultTopK = 20;
constexpr float kMostSidePerVote = 60;  // of a cluster of DBSCAN's
constexpr size_t kMostOfAnExport = 300;

float area_of(const Corners& box) {
  return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F);
}

// NVIDIA's DBSCAN, which does not spread: a cluster is a box that has enough neighbours, and those
// of them that have enough too and that no earlier box has looked at.
template <class Take>
void for_each_cluster(std::span<const Finding> all, const ClassSettings& settings, Take take) {
  const auto are_near = [&](size_t a, size_t b) {
    return a != b && 1 - overlap(all[a].box, all[b].box) < settings.eps;
  };
  const auto is_dense = [&](size_t box) {
    int count = 1;
    for (size_t i = 0; i < all.size() && count < settings.min_boxes; ++i) count += are_near(box, i);
    return count >= settings.min_boxes;
  };
  std::vector<bool> is_visited(all.size());
  std::vector<Finding> members;
  for (size_t seed = 0; seed < all.size(); ++seed) {
    if (is_visited[seed] || !is_dense(seed)) continue;
    members.assign(1, all[seed]);
    for (size_t i = seed + 1; i < all.size(); ++i) {
      if (is_visited[i] || !are_near(seed, i)) continue;
      is_visited[i] = true;
      if (is_dense(i)) members.push_back(all[i]);
    }
    take(members);
  }
}

// The best member with their mean box by score, unless they count for too little.
std::optional<Finding> merged(std::span<const Finding> members, const ClassSettings& settings) {
  Finding best = members[0];
  Corners sum = {};
  float total = 0;
  for (const Finding& member : members) {
    for (size_t i = 0; i < 4; ++i) sum[i] += member.score * member.box[i];
    total += member.score;
    if (member.score > best.score) best = member;
  }
  for (size_t i = 0; i < 4 && total > 0; ++i) best.box[i] = sum[i] / total;
  const float side = std::sqrt(area_of(best.box));
  const bool is_weak =
      total < settings.min_score || side > kMostSidePerVote * static_cast<float>(members.size());
  return is_weak ? std::nullopt : std::optional(best);
}

// The Gaussian with a turned box's centre and spread.
struct Blob {
  explicit Blob(const Finding& found)
      : x((found.box[0] + found.box[2]) / 2), y((found.box[1] + found.box[3]) / 2) {
    const float along = (found.box[2] - found.box[0]) * (found.box[2] - found.box[0]) / 12;
    const float across = (found.box[3] - found.box[1]) * (found.box[3] - found.box[1]) / 12;
    const float cos = std::cos(found.angle);
    const float sin = std::sin(found.angle);
    xx = along * cos * cos + across * sin * sin;
    yy = along * sin * sin + across * cos * cos;
    xy = (along - across) * cos * sin;
    spread = along * across;
  }

  // ProbIoU: 1 less the Hellinger distance.
  float overlap(const Blob& other) const {
    constexpr float kTiny = 1e-7F;
    const float dx = x - other.x;
    const float dy = y - other.y;
    const float a = xx + other.xx;
    const float b = yy + other.yy;
    const float c = xy + other.xy;
    const float both = a * b - c * c;
    const float apart = (a * dy * dy + b * dx * dx - 2 * c * dx * dy) / (4 * (both + kTiny));
    if (apart > 20) return 0;
    const float unlike =
        std::log(both / (4 * std::sqrt(spread * other.spread) + kTiny) + kTiny) / 2;
    return 1 - std::sqrt(1 - std::exp(-std::max(apart + unlike, kTiny)) + kTiny);
  }

  float x, y, xx, yy, xy, spread;
};

// As Ultralytics does it, a turned box is hidden by any better one, even by one that is hidden.
size_t suppress_turned(std::span<Finding> sorted, float most_overlap, size_t most) {
  const std::vector<Blob> blobs(sorted.begin(), sorted.end());
  size_t kept = 0;
  for (size_t i = 0; i < sorted.size() && kept < most; ++i) {
    const auto hides = [&](const Blob& better) { return better.overlap(blobs[i]) > most_overlap; };
    if (std::none_of(blobs.data(), blobs.data() + i, hides)) sorted[kept++] = sorted[i];
  }
  return kept;
}

}  // namespace

float overlap(const Corners& a, const Corners& b) {
  const float both = area_of(
      {std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return both > 0 ? both / (area_of(a) + area_of(b) - both) : 0;
}

void sort_by_score(std::span<Finding> findings) {
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.score > b.score; });
}

size_t suppress(std::span<Finding> sorted, float most_overlap, size_t most) {
  size_t kept = 0;
  for (size_t i = 0; i < sorted.size() && kept < most; ++i) {
    const auto hides = [&](const Finding& better) {
      return overlap(better.box, sorted[i].box) > most_overlap;
    };
    if (std::none_of(sorted.data(), sorted.data() + kept, hides)) sorted[kept++] = sorted[i];
  }
  return kept;
}

Candidates::Candidates(const InferConfig& config, int width, int height, Warn warn)
    : config_(config),
      width_(static_cast<float>(width)),
      height_(static_cast<float>(height)),
      least_score_(config.all_classes.threshold),
      is_rotated_(config.exported && config.exported->task == Export::Task::kObb),
      warn_(std::move(warn)) {
  for (const auto& [label, own] : config.by_class) {
    least_score_ = std::min(least_score_, own.threshold);
  }
}

void Candidates::warn(const std::string& text) {
  if (warned_.insert(text).second) warn_(fmt::format("{}: {}", config_.path, text));
}

void Candidates::add(int64_t label, float score, Corners box, int64_t row, float angle) {
  if (std::exchange(is_clustered_, false)) found_.clear();
  if (label < 0 || label > INT_MAX || (config_.classes > 0 && label >= config_.classes)) return;
  const float threshold = config_.of_class(label).threshold;
  if (!(config_.is_bare ? score > threshold : score >= threshold)) return;
  if (!std::isfinite(box[0] + box[1] + box[2] + box[3] + angle)) return;
  if (!config_.is_bare && !is_rotated_) {  // nvinfer's parsers cut a box to the input
    const float farthest = *std::max_element(box.begin(), box.end());
    if (!config_.exported && farthest > 0 && farthest < 1 && box[2] > 0 && box[3] > 0) {
      warn(
          "the boxes are from 0 to 1, where this parser takes pixels, so they are left out. "
          "RT-DETR's are so: "
          "keep the metadata in its export, or name its own parser.");
    }
    for (size_t i = 0; i < 4; ++i) box[i] = std::clamp(box[i], 0.0F, i % 2 == 0 ? width_ : height_);
    if (box[2] - box[0] < 1 || box[3] - box[1] < 1) return;
  }
  found_.push_back({static_cast<int>(row), static_cast<int>(label), score, box, angle});
}

// Moves what is kept to the front, and counts it.
size_t Candidates::cluster_class(std::span<Finding> all) {
  const ClassSettings& settings = config_.of_class(all[0].label);
  const Clustering how = config_.clustering;
  if ((how == Clustering::kDbscan || how == Clustering::kDbscanThenNms) && settings.min_boxes > 0) {
    std::vector<Finding> kept;
    for_each_cluster(all, settings, [&](std::span<const Finding> members) {
      if (how == Clustering::kDbscanThenNms) {
        kept.insert(kept.end(), members.begin(), members.end());
      } else if (const std::optional<Finding> mean = merged(members, settings)) {
        kept.push_back(*mean);
      }
    });
    std::copy(kept.begin(), kept.end(), all.begin());
    all = all.first(kept.size());
  }
  sort_by_score(all);
  const auto passes = [&](const Finding& each) {
    return how == Clustering::kNone || each.score > settings.post_threshold ||
           (how == Clustering::kDbscan && each.score == settings.post_threshold);
  };
  all = all.first(std::partition_point(all.begin(), all.end(), passes) - all.begin());

  size_t most = config_.is_bare ? kMostOfAnExport : kMostObjects + 1;
  if (settings.top_k >= 0) most = std::min<size_t>(most, settings.top_k);
  if (how == Clustering::kNone || how == Clustering::kDbscan) return std::min(all.size(), most);
  const auto nms = is_rotated_ ? suppress_turned : suppress;
  if (how != Clustering::kDefault) return nms(all, settings.most_overlap, most);
  const size_t kept = nms(all, kDefaultOverlap, kDefaultTopK + 1);
  if (kept > kDefaultTopK) {
    warn(
        "as in nvinfer, cluster-mode=0 keeps only 20 objects of a class, and there are more. Set "
        "cluster-mode=2.");
  }
  return std::min(kept, kDefaultTopK);
}

std::span<const Finding> Candidates::cluster() {
  if (std::exchange(is_clustered_, true)) found_.clear();
  const auto by_label = [](const Finding& a, const Finding& b) { return a.label < b.label; };
  std::stable_sort(found_.begin(), found_.end(), by_label);
  size_t kept = 0;
  for (auto first = found_.begin(); first != found_.end();) {
    const auto last = std::upper_bound(first, found_.end(), *first, by_label);
    const std::span<Finding> of_class(first, last);
    for (const Finding& each : of_class.first(cluster_class(of_class))) found_[kept++] = each;
    first = last;
  }
  found_.resize(kept);
  if (config_.is_bare || kept > kMostObjects) {
    sort_by_score(found_);
    found_.resize(std::min(kept, config_.is_bare ? kMostOfAnExport : kMostObjects));
  }
  if (kept > kMostObjects && !config_.is_bare) {
    warn(fmt::format("only the best {} objects of a picture are kept; raise pre-cluster-threshold",
                     kMostObjects));
  }
  return found_;
}

}  // namespace tare::vision
