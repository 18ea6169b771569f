#include "quantise/histogram.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace tare::quantise {
namespace {

constexpr size_t kMostCounted = 1 << 17;  // of one batch's values; the extremes are of all
constexpr float kLeastReach = 0x1p-60F;
constexpr float kLargestValue = 0x1p100F;
constexpr double kPercentile = 0.9999;

// Candidates for a bound go down from the extreme in such ratios.
constexpr double kShrink = 0.96;
constexpr int kCandidates = 64;

// In groups of a fixed size, which compilers make vectors of.
constexpr size_t kGroup = 16;
struct Extremes {
  std::array<float, kGroup> lows = {};
  std::array<float, kGroup> highs = {};
  std::array<float, kGroup> zeros = {};  // NaN once anything is not finite

  void add(size_t lane, float x) {
    lows[lane] = x < lows[lane] ? x : lows[lane];
    highs[lane] = x > highs[lane] ? x : highs[lane];
    zeros[lane] += x * 0;
  }
};

Extremes extremes_of(std::span<const float> values, std::span<const float> shares) {
  Extremes found;
  const size_t width = shares.empty() ? values.size() : shares.size();
  for (size_t row = 0; row < values.size(); row += width) {
    const float* x = values.data() + row;
    size_t i = 0;
    for (; shares.empty() && i + kGroup <= width; i += kGroup) {
      for (size_t lane = 0; lane < kGroup; ++lane) found.add(lane, x[i + lane]);
    }
    for (; i + kGroup <= width; i += kGroup) {
      for (size_t lane = 0; lane < kGroup; ++lane) found.add(lane, x[i + lane] * shares[i + lane]);
    }
    for (; i < width; ++i) found.add(0, shares.empty() ? x[i] : x[i] * shares[i]);
  }
  return found;
}

}  // namespace

void raise_tops(std::span<const float> values, std::span<float> tops) {
  for (size_t row = 0; row < values.size(); row += tops.size()) {
    for (size_t i = 0; i < tops.size(); ++i) {
      const float size = std::abs(values[row + i]);
      tops[i] = size > tops[i] && size < kLargestValue ? size : tops[i];
    }
  }
}

void Histogram::widen(float magnitude) {
  if (reach_ == 0) reach_ = kLeastReach;
  int doublings = 0;
  for (; reach_ <= magnitude; reach_ *= 2) ++doublings;
  if (doublings == 0) return;
  std::vector<int64_t> merged(counts_.size());
  for (int i = 0; i < 2 * kSide; ++i)
    merged[kSide + ((i - kSide) >> std::min(doublings, 30))] += counts_[i];
  counts_ = std::move(merged);
}

void Histogram::add(std::span<const float> values, std::span<const float> shares) {
  const Extremes found = extremes_of(values, shares);
  low_ = std::min(low_, *std::min_element(found.lows.begin(), found.lows.end()));
  high_ = std::max(high_, *std::max_element(found.highs.begin(), found.highs.end()));
  const float magnitude = std::max(-low_, high_);
  finite_ = finite_ && std::accumulate(found.zeros.begin(), found.zeros.end(), 0.0F) == 0 &&
            magnitude < kLargestValue;
  if (!finite_) return;
  widen(magnitude);

  // A stride that shares no factor with the count meets every channel alike.
  size_t stride = values.size() / kMostCounted + 1;
  while (stride > 1 && std::gcd(stride, values.size()) != 1) ++stride;
  const float per_unit = kSide / reach_;
  const size_t hop = shares.empty() ? 0 : stride % shares.size();
  for (size_t i = 0, channel = 0; i < values.size(); i += stride) {
    const float x = shares.empty() ? values[i] : values[i] * shares[channel];
    channel += hop;
    if (channel >= shares.size()) channel -= shares.size();
    counts_[std::min(static_cast<int>(x * per_unit + kSide), 2 * kSide - 1)] +=
        x != 0 ? static_cast<int64_t>(stride) : 0;
  }
}

// Of rounding within the bounds, and of clipping beyond them.
double Histogram::squared_error(double low, double high, double step) const {
  const double width = reach_ / kSide;
  double total = 0;
  for (int i = 0; i < 2 * kSide; ++i) {
    if (counts_[i] == 0) continue;
    const double x = (i - kSide + 0.5) * width;
    const double beyond = std::max({low - x, x - high, 0.0});
    total += static_cast<double>(counts_[i]) * std::max(beyond * beyond, step * step / 12);
  }
  return total;
}

std::vector<double> Histogram::magnitudes() const {
  const auto used = static_cast<size_t>(std::max(-low_, high_) / reach_ * kSide) + 1;
  std::vector<double> counts(std::min<size_t>(used, kSide));
  for (size_t i = 0; i < counts.size(); ++i)
    counts[i] = static_cast<double>(counts_[kSide + i] + counts_[kSide - 1 - i]);
  return counts;
}

// The Kullback-Leibler divergence between the clipped values and those in steps is least. A step's
// count is shared among those of its bins that had any.
float Histogram::top_by_entropy(int levels) const {
  const std::vector<double> counts = magnitudes();
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  size_t best = counts.size();
  double least = INFINITY;
  // With fewer than two bins to a step, any histogram would seem to be kept whole.
  for (size_t bins = counts.size(); bins >= 2 * static_cast<size_t>(levels); bins -= bins / 64) {
    const double kept =
        std::accumulate(counts.begin(), counts.begin() + static_cast<ptrdiff_t>(bins), 0.0);
    if (kept < 0.99 * total) break;
    double divergence = 0;
    for (size_t level = 0; level < static_cast<size_t>(levels); ++level) {
      const size_t begin = level * bins / levels;
      const size_t end = (level + 1) * bins / levels;
      double sum = 0;
      double filled = 0;
      for (size_t i = begin; i < end; ++i) {
        sum += counts[i];
        filled += counts[i] > 0 ? 1 : 0;
      }
      for (size_t i = begin; i < end; ++i) {
        const double p = (counts[i] + (i + 1 == bins ? total - kept : 0)) / total;
        if (p > 0) divergence += p * std::log(p * kept / (counts[i] > 0 ? sum / filled : 1));
      }
    }
    if (divergence >= least) continue;
    least = divergence;
    best = bins;
  }
  return static_cast<float>(best) * reach_ / kSide;
}

float Histogram::top(Calibration::Method method, int levels) const {
  const float extreme = std::max(-low_, high_);
  if (method == Calibration::Method::kMinMax || extreme == 0) return extreme;
  if (method == Calibration::Method::kEntropy) return std::min(extreme, top_by_entropy(levels));
  if (method == Calibration::Method::kPercentile) {
    const std::vector<double> counts = magnitudes();
    double beyond = (1 - kPercentile) * std::accumulate(counts.begin(), counts.end(), 0.0);
    size_t bins = counts.size();
    for (; bins > 1 && counts[bins - 1] < beyond; --bins) beyond -= counts[bins - 1];
    return std::min(extreme, static_cast<float>(bins) * reach_ / kSide);
  }
  double best = extreme;
  double least = INFINITY;
  double candidate = extreme;
  for (int i = 0; i < kCandidates; ++i, candidate *= kShrink) {
    const double error = squared_error(-candidate, candidate, candidate / levels);
    if (error >= least) continue;
    least = error;
    best = candidate;
  }
  return static_cast<float>(best);
}

TensorRange Histogram::closest_range() const {
  std::array<double, 2> bounds = {low_, high_};
  const auto error_with = [&](const std::array<double, 2>& pair) {
    return squared_error(pair[0], pair[1], (pair[1] - pair[0]) / 255);
  };
  for (const int side : {-low_ > high_ ? 0 : 1, -low_ > high_ ? 1 : 0}) {
    std::array<double, 2> candidate = bounds;
    double least = error_with(bounds);
    for (int i = 0; i < kCandidates; ++i) {
      candidate[side] *= kShrink;
      const double error = error_with(candidate);
      if (error >= least) continue;
      least = error;
      bounds = candidate;
    }
  }
  return {static_cast<float>(bounds[0]), static_cast<float>(bounds[1])};
}

}  // namespace tare::quantise
