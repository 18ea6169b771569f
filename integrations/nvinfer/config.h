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
  Dims dimensions(const char* input, OptProfileSelector which) const override;
  bool setShapeValues(const char* input, OptProfileSelector which, const int32_t* given,
                      int32_t count) override;
  int32_t getNbShapeValues(const char* input) const override;
  const int32_t* getShapeValues(const char* input, OptProfileSelector which) const override;
  bool isValid() const override;

  // By input and selector. A shape tensor's values are also in the first, under values_key().
  std::map<std::string, std::array<Dims, 3>> shapes;
  std::map<std::string, std::array<std::vector<int32_t>, 3>> values;
};

struct TimingCache final : ITimingCache {
  IHostMemory* serialize() const override { return host_memory(text); }
  bool combine(const ITimingCache& other, bool ignore_mismatch) override;
  bool reset() override;

  mutable std::string text;  // a build adds to the cache that it is given as const
};

class Config final : public IBuilderConfig {
 public:
  Config(ILogger& logger, int major_version) : logger_(logger), major_version_(major_version) {
    setFlags(bit_of_flag(BuilderFlag::kTF32));
  }

  // Not getFlag(): the program has numbered the flags as its own version does.
  bool has(BuilderFlag flag) const { return (getFlags() & bit_of_flag(flag)) != 0; }

  void setDeviceType(const ILayer* layer, DeviceType type) override { devices_[layer] = type; }
  DeviceType getDeviceType(const ILayer* layer) const override {
    return isDeviceTypeSet(layer) ? devices_.at(layer) : getDefaultDeviceType();
  }
  bool isDeviceTypeSet(const ILayer* layer) const override { return devices_.contains(layer); }
  void resetDeviceType(const ILayer* layer) override { devices_.erase(layer); }

  int32_t addOptimizationProfile(const IOptimizationProfile* profile) override;
  int32_t getNbOptimizationProfiles() const override {
    return static_cast<int32_t>(profiles_.size());
  }
  ITimingCache* createTimingCache(const void* blob, size_t size) const override;
  bool setTimingCache(const ITimingCache& cache, bool ignore_mismatch) override;
  const TimingCache* getTimingCache() const override { return cache_; }

  // What all of the profiles allow, tuned for the first. `declared` has -1 for open extents.
  tare::ShapeRange range_of(const std::string& input, const tare::Dims& declared) const;
  bool has_range(const std::string& input) const;
  std::vector<std::map<std::string, tare::ShapeRange>> each_profile() const;

 private:
  BuilderFlags bit_of_flag(BuilderFlag flag) const;

  ILogger& logger_;
  int major_version_;
  std::map<const ILayer*, DeviceType> devices_;
  std::vector<const Profile*> profiles_;
  const TimingCache* cache_ = nullptr;
};

}  // namespace nvinfer1::detail
