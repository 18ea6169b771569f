// What a program says of a build, besides the network.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "nvinfer/support.h"
#include "tare/network.h"

namespace nvinfer1::detail {

struct Profile final : IOptimizationProfile {
  bool setDimensions(const char* input, OptProfileSelector which, const Dims& dims) override;
  Dims getDimensions(const char* input, OptProfileSelector which) const override;
  bool isValid() const override;

  std::map<std::string, std::array<Dims, 3>> shapes;  // by input and selector
};

struct TimingCache final : ITimingCache {
  IHostMemory* serialize() const override { return host_memory(text); }
  bool combine(const ITimingCache& other, bool ignore_mismatch) override;
  bool reset() override;

  mutable std::string text;  // a build adds to the cache that it is given as const
};

class Config final : public IBuilderConfig {
 public:
  explicit Config(ILogger& logger) : logger_(logger) {}

  int32_t addOptimizationProfile(const IOptimizationProfile* profile) override;
  int32_t getNbOptimizationProfiles() const override {
    return static_cast<int32_t>(profiles_.size());
  }
  ITimingCache* createTimingCache(const void* blob, size_t size) const override;
  bool setTimingCache(const ITimingCache& cache, bool ignore_mismatch) override;
  const TimingCache* getTimingCache() const override { return cache_; }

  // What all of the profiles allow, tuned for the first. `declared` has -1 for open extents.
  tare::ShapeRange range_of(const std::string& input, const tare::Dims& declared) const;

 private:
  ILogger& logger_;
  std::vector<const Profile*> profiles_;
  const TimingCache* cache_ = nullptr;
};

}  // namespace nvinfer1::detail
