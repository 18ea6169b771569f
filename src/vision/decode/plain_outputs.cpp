#include "vision/decode/plain_outputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/dim.h"
#include "base/failure.h"
#include "base/numbers.h"

namespace tare::vision {
namespace {

constexpr int64_t kBestClasses = 5;
constexpr float kDarknetOverlap = 0.45F;

bool are_probabilities(std::span<const float> values) {
  return std::all_of(values.begin(), values.end(), [](float v) { return v >= 0 && v <= 1; });
}

void softmax(std::span<float> scores) {
  const float top = *std::max_element(scores.begin(), scores.end());
  for (float& score : scores) score = score == top ? 1 : std::exp(score - top);  // even if infinite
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

int64_t classes_in(Dims dims) {
  while (dims.size() > 2 && dims.back() == 1) dims.pop_back();
  return !dims.empty() && dims.size() <= 2 ? dims.back() : 0;
}

std::vector<Finding> best_classes(std::span<const float> scores, int64_t classes) {
  std::vector<Finding> best;
  for (int item = 0; item * classes < std::ssize(scores); ++item) {
    const std::span<const float> given = scores.subspan(item * classes, classes);
    if (std::any_of(given.begin(), given.end(), [](float score) { return std::isnan(score); })) {
      fail("the model gave NaN among the scores of item {}, so its classes cannot be ranked", item);
    }
    std::vector<float> row(given.begin(), given.end());
    if (!are_probabilities(row)) softmax(row);
    for (int64_t rank = 0; rank < std::min(kBestClasses, classes); ++rank) {
      const auto top = std::max_element(row.begin(), row.end());
      best.push_back({item, static_cast<int>(top - row.begin()), std::exchange(*top, -1.0F)});
    }
  }
  return best;
}

bool holds_boxes(const Dims& boxes, const Dims& scores) {
  return scores.size() == 3 && scores[0] > 0 && scores[2] > 0 &&
         boxes == Dims{scores[0], scores[1], 4};
}

std::vector<Finding> best_boxes(const Output& boxes, const Output& scores, float threshold) {
  const int64_t count = scores.dims[1];
  const int64_t classes = scores.dims[2];
  std::vector<Finding> best;
  std::vector<Finding> candidates;
  for (int label = has_background(scores.values.first(count * classes), classes) ? 1 : 0;
       label < classes; ++label) {
    candidates.clear();
    for (int64_t i = 0; i < count; ++i) {
      const float score = scores.values[i * classes + label];
      const float* box = &boxes.values[4 * i];
      if (score > threshold && std::isfinite(box[0] + box[1] + box[2] + box[3]))
        candidates.push_back({0, label, score, {box[0], box[1], box[2], box[3]}});
    }
    sort_by_score(candidates);
    candidates.resize(suppress(candidates, kDarknetOverlap, Candidates::kMostObjects + 1));
    best.insert(best.end(), candidates.begin(), candidates.end());
    sort_by_score(best);
    best.resize(std::min(best.size(), Candidates::kMostObjects + 1));
  }
  return best;
}

bool holds_mask(const Dims& dims, int input_width, int input_height) {
  if ((dims.size() != 3 && dims.size() != 4) || element_count(dims) == 0) return false;
  const MaskLayout layout(dims);
  const int64_t across = layout.width * input_height;
  const int64_t down = layout.height * input_width;
  return layout.height > 1 && layout.width > 1 && 2 * across <= 3 * down && 2 * down <= 3 * across;
}

Mask best_mask(const Output& scores) {
  const MaskLayout layout(scores.dims);
  const float threshold = are_probabilities(scores.values) ? 0.5F : 0;
  const auto class_at = [&](int64_t pixel) -> int64_t {
    const float* first = &scores.values[pixel * layout.pixel_step];
    if (layout.classes == 1)
      return is_float(scores.type) ? *first > threshold : std::lround(*first);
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
  return {0, static_cast<int>(layout.width), static_cast<int>(layout.height), true,
          Bytes::of(std::move(classes))};
}

}  // namespace tare::vision
