#include "runtime/sampler.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/failure.h"

namespace tare {

void Sampler::set(const Sampling& sampling) {
  constexpr ErrorCode kCode = ErrorCode::kInvalidArgument;
  if (!(sampling.temperature >= 0) || std::isinf(sampling.temperature)) {
    fail(kCode, "the temperature cannot be {}", sampling.temperature);
  }
  if (sampling.top_k < 0) fail(kCode, "top-k cannot be {}", sampling.top_k);
  if (!(sampling.top_p > 0 && sampling.top_p <= 1)) {
    fail(kCode, "top-p must be above 0 and at most 1, not {}", sampling.top_p);
  }
  sampling_ = sampling;
  random_ = sampling.seed;
}

// SplitMix64, so that a seed gives the same text with any standard library.
double Sampler::uniform() {
  uint64_t z = random_ += 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return static_cast<double>((z ^ z >> 31) >> 11) * 0x1p-53;
}

// In blocks, which the compiler can vectorise: a GPU makes a token in the time of a few plain
// passes.
int64_t Sampler::likeliest(std::span<const float> logits) {
  constexpr size_t kBlock = 64;
  size_t best = 0;
  float top = -INFINITY;
  const auto search = [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      if (std::isnan(logits[i]))
        fail("the logits are not numbers; `tare check` finds where that starts");
      if (logits[i] > top) top = logits[best = i];
    }
  };
  size_t at = 0;
  for (; at + kBlock <= logits.size(); at += kBlock) {
    int lower = 0;
    for (size_t i = 0; i < kBlock; ++i) lower += static_cast<int>(logits[at + i] <= top);
    if (lower < kBlock) search(at, at + kBlock);
  }
  search(at, logits.size());
  if (std::isinf(top)) fail("the logits are infinite; `tare check` finds where that starts");
  return static_cast<int64_t>(best);
}

int64_t Sampler::choose(std::span<const float> logits) {
  const int64_t best = likeliest(logits);
  if (sampling_.temperature == 0) return best;
  const auto likelier = [](const Candidate& a, const Candidate& b) {
    return a.weight > b.weight || (a.weight == b.weight && a.token < b.token);
  };
  const auto begin = candidates_.begin();
  auto end = candidates_.end();
  for (int32_t token = 0; token < end - begin; ++token) begin[token] = {logits[token], token};
  if (sampling_.top_k > 0 && sampling_.top_k < end - begin) {
    std::partial_sort(begin, begin + sampling_.top_k, end, likelier);
    end = begin + sampling_.top_k;
  }
  double sum = 0;
  for (auto one = begin; one != end; ++one) {
    sum += one->weight = std::exp((one->weight - logits[best]) / sampling_.temperature);
  }
  if (sampling_.top_p < 1) {
    // All that are below this together weigh less than what is left out, so need no sorting.
    const double least = sum * (1 - sampling_.top_p) / static_cast<double>(end - begin);
    end = std::remove_if(begin, end, [&](const Candidate& one) { return one.weight < least; });
    std::sort(begin, end, likelier);
    const double wanted = sum * sampling_.top_p;
    auto kept = begin;
    for (sum = 0; kept != end && sum < wanted; ++kept) sum += kept->weight;
    end = kept;
  }
  double left = uniform() * sum;
  for (auto one = begin; one != end; ++one) {
    if ((left -= one->weight) < 0) return one->token;
  }
  return best;
}

}  // namespace tare
