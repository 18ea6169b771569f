// Choosing a token from logits.
#pragma once

#include "tare/generate.h"

namespace tare {

// It allocates only when it is made.
class Sampler {
 public:
  explicit Sampler(int64_t vocabulary) : candidates_(vocabulary) {}

  void set(const Sampling& sampling);  // fails on values out of range
  int64_t choose(std::span<const float> logits);
  static int64_t likeliest(std::span<const float> logits);  // the first of equals

 private:
  struct Candidate {
    float weight;  // a logit, and then a probability that is yet to be normalised
    int32_t token;
  };

  double uniform();

  Sampling sampling_;
  uint64_t random_ = 0;
  std::vector<Candidate> candidates_;
};

}  // namespace tare
