#include "vision/decode/findings.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "vision/draw/paint.h"

namespace tare {
namespace {

constexpr int64_t kBestClasses = 5;
constexpr float kMostOverlap = 0.45F;     // Darknet's
constexpr size_t kMostCandidates = 4096;  // suppression takes the square of their number

bool are_probabilities(std::span<const float> values) {
  return std::all_of(values.begin(), values.end(), [](float v) { return v >= 0 && v <= 1; });
}

void softmax(std::span<float> scores) {
  const float top = *std::max_element(scores.begin(), scores.end());
  for (float& score : scores) score = std::exp(score - top);
  const float sum = std::accumulate(scores.begin(), scores.end(), 0.0F);
  for (float& score : scores) score /= sum;
}

bool has_background(std::span<const float> scores, int64_t classes) {
  for (size_t first = 0; first < scores.size(); first += classes) {
    const std::span<const float> row = scores.subspan(first, classes);
    if (std::abs(std::accumulate(row.begin(), row.end(), 0.0F) - 1) > 0.01F) return false;
  }
  return classes > 1;
}

int position(float fraction, int extent) {
  const float inside = fraction > 0 ? std::min(fraction, 1.0F) : 0;  // NaN too
  return static_cast<int>(inside * static_cast<float>(extent - 1));
}

// Where a mask's elements are, in its first item.
struct MaskLayout {
  explicit MaskLayout(Dims dims) {
    if (dims.size() == 3) dims.insert(dims.begin() + 1, 1);
    const bool classes_last = dims[3] < dims[1] && dims[3] < dims[2];
    classes = dims[classes_last ? 3 : 1];
    height = dims[classes_last ? 1 : 2];
    width = dims[classes_last ? 2 : 3];
    pixel_step = classes_last ? classes : 1;
    class_step = classes_last ? 1 : height * width;
  }

  int64_t classes, height, width, pixel_step, class_step;
};

}  // namespace

float overlap(const Finding& one, const Finding& other) {
  const std::array<float, 4>& a = one.box;
  const std::array<float, 4>& b = other.box;
  const auto area = [](const std::array<float, 4>& box) {
    return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F);
  };
  const float both = area(
      {std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return both > 0 ? both / (area(a) + area(b) - both) : 0;
}

void sort_by_score(std::span<Finding> findings) {
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.score > b.score; });
}

size_t suppress(std::span<Finding> sorted, float most_overlap) {
  size_t kept = 0;
  for (const Finding& candidate : sorted) {
    const auto hides = [&](const Finding& better) {
      return better.label == candidate.label && overlap(better, candidate) > most_overlap;
    };
    if (std::none_of(sorted.begin(), sorted.begin() + kept, hides)) sorted[kept++] = candidate;
  }
  return kept;
}

bool holds_classes(Dims dims, int64_t classes) {
  while (dims.size() > 2 && dims.back() == 1) dims.pop_back();
  return !dims.empty() && dims.size() <= 2 && dims.back() == classes;
}

std::vector<Finding> best_classes(const Array& scores, int64_t classes) {
  std::vector<Finding> best;
  for (int64_t item = 0; item * classes < scores.count(); ++item) {
    const std::span<float> given = scores.as<float>().subspan(item * classes, classes);
    std::vector<float> row(given.begin(), given.end());
    if (!are_probabilities(row)) softmax(row);
    for (int64_t rank = 0; rank < std::min(kBestClasses, classes); ++rank) {
      const auto top = std::max_element(row.begin(), row.end());
      best.push_back({item, top - row.begin(), std::exchange(*top, -1.0F)});
    }
  }
  return best;
}

bool holds_boxes(const Dims& boxes, const Dims& scores) {
  return scores.size() == 3 && scores[0] > 0 && scores[2] > 0 &&
         boxes == Dims{scores[0], scores[1], 4};
}

std::vector<Finding> best_boxes(const Array& boxes, const Array& scores, float threshold) {
  const int64_t classes = scores.dims()[2];
  const std::span<const float> all = scores.as<float>().first(scores.dims()[1] * classes);
  const int64_t first_class = has_background(all, classes) ? 1 : 0;
  std::vector<Finding> candidates;
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    const float* box = &boxes.as<float>()[i / classes * 4];
    if (i % classes >= first_class && all[i] > threshold) {
      candidates.push_back({0, i % classes, all[i], {box[0], box[1], box[2], box[3]}});
    }
  }
  sort_by_score(candidates);
  candidates.resize(std::min(candidates.size(), kMostCandidates));
  candidates.resize(suppress(candidates, kMostOverlap));
  return candidates;
}

void draw_boxes(Canvas& canvas, const std::vector<Finding>& boxes) {
  const int thickness = 1 + std::max(canvas.width, canvas.height) / 400;
  for (const Finding& finding : boxes) {
    const int left = position(finding.box[0], canvas.width);
    const int top = position(finding.box[1], canvas.height);
    const int right = position(finding.box[2], canvas.width);
    const int bottom = position(finding.box[3], canvas.height);
    outline(Frame::of(canvas), {left, top, right - left + 1, bottom - top + 1}, thickness,
            colour_of(finding.label));
  }
}

bool holds_mask(const Dims& dims) {
  if ((dims.size() != 3 && dims.size() != 4) || element_count(dims) == 0) return false;
  const MaskLayout layout(dims);
  return layout.height > 1 && layout.width > 1;
}

void draw_mask(Canvas& canvas, const Array& mask, bool is_numbered) {
  const MaskLayout layout(mask.dims());
  const std::span<const float> values = mask.as<float>();
  const float threshold = are_probabilities(values) ? 0.5F : 0;
  const auto class_at = [&](int64_t pixel) -> int64_t {
    const float* first = &values[pixel * layout.pixel_step];
    if (layout.classes == 1) return is_numbered ? std::lround(*first) : *first > threshold;
    int64_t best = 0;
    for (int64_t c = 1; c < layout.classes; ++c) {
      if (first[c * layout.class_step] > first[best * layout.class_step]) best = c;
    }
    return best;
  };
  std::vector<uint8_t> classes(layout.height * layout.width);
  for (size_t pixel = 0; pixel < classes.size(); ++pixel) {
    const int64_t label = class_at(static_cast<int64_t>(pixel));
    classes[pixel] = label <= 0 ? 0 : 1 + (label - 1) % (kNoClass - 1);  // colours then repeat
  }
  tint(Frame::of(canvas), {0, 0, canvas.width, canvas.height}, classes,
       static_cast<int>(layout.width), true);
}

}  // namespace tare
