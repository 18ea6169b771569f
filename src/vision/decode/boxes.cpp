#include "vision/decode/boxes.h"

#include <algorithm>
#include <cmath>

namespace tare::vision {
namespace {

using Clustering = InferConfig::Clustering;
using Findings = std::vector<Finding>;

float width_of(const Finding& finding) { return finding.box[2] - finding.box[0]; }
float height_of(const Finding& finding) { return finding.box[3] - finding.box[1]; }

// DBSCAN: a box with `least` neighbours, itself among them, joins them all to its cluster.
template <class Near>
std::vector<Findings> clusters_of(const Findings& all, int least, Near near) {
  std::vector<Findings> clusters;
  std::vector<bool> taken(all.size());
  const auto is_core = [&](const Finding& box) {
    const auto is_near = [&](const Finding& other) { return near(box, other); };
    return least <= 1 || std::count_if(all.begin(), all.end(), is_near) >= least;
  };
  for (size_t seed = 0; seed < all.size(); ++seed) {
    if (taken[seed] || !is_core(all[seed])) continue;
    taken[seed] = true;
    Findings& members = clusters.emplace_back(1, all[seed]);
    for (size_t next = 0; next < members.size(); ++next) {
      const Finding member = members[next];
      if (!is_core(member)) continue;
      for (size_t i = 0; i < all.size(); ++i) {
        if (taken[i] || !near(member, all[i])) continue;
        taken[i] = true;
        members.push_back(all[i]);
      }
    }
  }
  return clusters;
}

// The members' mean box, with the best of their scores.
Finding merged(const Findings& members, bool by_score) {
  Finding mean = {.label = members[0].label, .score = members[0].score};
  float total = 0;
  for (const Finding& member : members) {
    const float weight = by_score ? std::max(member.score, 1e-6F) : 1;
    for (size_t i = 0; i < 4; ++i) mean.box[i] += weight * member.box[i];
    mean.score = std::max(mean.score, member.score);
    total += weight;
  }
  for (float& edge : mean.box) edge /= total;
  return mean;
}

std::vector<Findings> dense_clusters(const Findings& all, const ClassSettings& settings) {
  std::vector<Findings> clusters = clusters_of(
      all, settings.min_boxes,
      [&](const Finding& a, const Finding& b) { return 1 - overlap(a, b) <= settings.eps; });
  std::erase_if(clusters, [&](const Findings& members) {
    float sum = 0;
    for (const Finding& member : members) sum += member.score;
    return sum < settings.min_score;
  });
  return clusters;
}

// OpenCV's groupRectangles, but on boxes that are not rounded.
Findings grouped(const Findings& all, const ClassSettings& settings) {
  std::vector<Findings> groups = clusters_of(all, 1, [&](const Finding& a, const Finding& b) {
    const float reach = settings.eps / 2 *
                        (std::min(width_of(a), width_of(b)) + std::min(height_of(a), height_of(b)));
    return std::equal(a.box.begin(), a.box.end(), b.box.begin(),
                      [&](float one, float other) { return std::abs(one - other) <= reach; });
  });
  std::erase_if(groups, [&](const auto& g) { return std::ssize(g) <= settings.group_threshold; });
  Findings means;
  for (const Findings& group : groups) means.push_back(merged(group, false));

  // A small group inside a larger one's box is part of the same object.
  const auto hides = [&](size_t outer, size_t inner) {
    const std::array<float, 4>& big = means[outer].box;
    const std::array<float, 4>& small = means[inner].box;
    const float dx = settings.eps * width_of(means[outer]);
    const float dy = settings.eps * height_of(means[outer]);
    const size_t votes = groups[inner].size();
    return outer != inner && small[0] >= big[0] - dx && small[1] >= big[1] - dy &&
           small[2] <= big[2] + dx && small[3] <= big[3] + dy &&
           (votes < 3 || groups[outer].size() > votes);
  };
  Findings kept;
  for (size_t inner = 0; inner < means.size(); ++inner) {
    bool hidden = false;
    for (size_t outer = 0; outer < means.size(); ++outer) hidden = hidden || hides(outer, inner);
    if (!hidden) kept.push_back(means[inner]);
  }
  return kept;
}

Findings suppressed(Findings all, float most_overlap) {
  sort_by_score(all);
  all.resize(suppress(all, most_overlap));
  return all;
}

Findings cluster_class(const Findings& all, Clustering how, const ClassSettings& settings) {
  Findings kept;
  switch (how) {
    case Clustering::kNone: return all;
    case Clustering::kNms: return suppressed(all, settings.most_overlap);
    case Clustering::kGroup:
      if (settings.group_threshold > 0) return grouped(all, settings);
      // What nvinfer does for this mode now that it comes without OpenCV.
      kept = suppressed(all, 0.5F);
      kept.resize(std::min<size_t>(kept.size(), 20));
      return kept;
    case Clustering::kDbscan:
      for (const Findings& each : dense_clusters(all, settings)) kept.push_back(merged(each, true));
      return kept;
    case Clustering::kDbscanThenNms:
      for (const Findings& each : dense_clusters(all, settings)) {
        kept.insert(kept.end(), each.begin(), each.end());
      }
      return suppressed(kept, settings.most_overlap);
  }
  return kept;
}

}  // namespace

Candidates::Candidates(const InferConfig& config, int width, int height)
    : config_(config),
      width_(static_cast<float>(width)),
      height_(static_cast<float>(height)),
      least_score_(config.all_classes.threshold) {
  for (const auto& [label, own] : config.by_class) {
    least_score_ = std::min(least_score_, own.threshold);
  }
  found_.reserve(2 * kMost);
}

void Candidates::add(int64_t label, float score, std::array<float, 4> box) {
  if (label < 0 || label > INT_MAX || (config_.classes > 0 && label >= config_.classes)) return;
  if (!(score >= config_.of_class(label).threshold)) return;
  for (size_t i = 0; i < 4; ++i) box[i] = std::clamp(box[i], 0.0F, i % 2 == 0 ? width_ : height_);
  if (!(box[2] - box[0] >= 1 && box[3] - box[1] >= 1)) return;  // NaN too
  if (found_.size() == 2 * kMost) keep_the_best();
  found_.push_back({0, label, score, box});
}

void Candidates::keep_the_best() {
  sort_by_score(found_);
  found_.resize(std::min(found_.size(), kMost));
}

Findings Candidates::cluster() {
  keep_the_best();
  std::map<int64_t, Findings> by_class;
  for (const Finding& finding : found_) by_class[finding.label].push_back(finding);
  found_.clear();

  Findings all;
  for (const auto& [label, candidates] : by_class) {
    const ClassSettings& settings = config_.of_class(label);
    Findings kept = cluster_class(candidates, config_.clustering, settings);
    std::erase_if(kept, [&](const Finding& each) { return each.score <= settings.post_threshold; });
    sort_by_score(kept);
    if (settings.top_k >= 0) kept.resize(std::min<size_t>(kept.size(), settings.top_k));
    all.insert(all.end(), kept.begin(), kept.end());
  }
  return all;
}

}  // namespace tare::vision
