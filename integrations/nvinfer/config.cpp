#include "nvinfer/config.h"

#include <algorithm>

#include "nvinfer/json.h"

namespace nvinfer1::detail {
namespace {

bool is_ordered(const std::array<Dims, 3>& shapes) {
  const auto& [least, usual, most] = shapes;
  if (least.nbDims < 0 || usual.nbDims != least.nbDims || most.nbDims != least.nbDims) return false;
  for (int axis = 0; axis < least.nbDims; ++axis) {
    if (least.d[axis] < 0 || least.d[axis] > usual.d[axis] || usual.d[axis] > most.d[axis])
      return false;
  }
  return true;
}

bool is_selector(OptProfileSelector which) {
  return number(which) >= 0 && which <= OptProfileSelector::kMAX;
}

}  // namespace

bool Profile::setDimensions(const char* input, OptProfileSelector which, const Dims& dims) {
  if (input == nullptr || !is_selector(which) || dims.nbDims < 0 || dims.nbDims > Dims::MAX_DIMS)
    return false;
  shapes.try_emplace(input, std::array{kUnset, kUnset, kUnset}).first->second[number(which)] = dims;
  return true;
}

Dims Profile::dimensions(const char* input, OptProfileSelector which) const {
  const auto found = shapes.find(std::string(text_of(input)));
  return found != shapes.end() && is_selector(which) ? found->second[number(which)] : kUnset;
}

bool Profile::setShapeValues(const char* input, OptProfileSelector which, const int32_t* given,
                             int32_t count) {
  if (input == nullptr || given == nullptr || count < 1 || count >= Dims::MAX_DIMS ||
      *std::min_element(given, given + count) < 0)
    return false;
  if (!setDimensions(values_key(input).c_str(), which, from_tare(tare::Dims(given, given + count))))
    return false;
  values[input][number(which)].assign(given, given + count);
  return true;
}

int32_t Profile::getNbShapeValues(const char* input) const {
  return dimensions(values_key(std::string(text_of(input))).c_str(), OptProfileSelector::kMIN)
      .nbDims;
}

const int32_t* Profile::getShapeValues(const char* input, OptProfileSelector which) const {
  const auto found = values.find(std::string(text_of(input)));
  return found != values.end() && is_selector(which) ? found->second[number(which)].data()
                                                     : nullptr;
}

bool Profile::isValid() const {
  return std::all_of(shapes.begin(), shapes.end(),
                     [](const auto& input) { return is_ordered(input.second); });
}

bool TimingCache::combine(const ITimingCache& other, bool /*ignore_mismatch*/) {
  const std::string& added = static_cast<const TimingCache&>(other).text;
  if (text.empty()) text = added;
  if (added.empty() || added == text) return true;
  const std::optional<std::string> both = combined_caches(text, added);
  if (both) text = *both;
  return both.has_value();
}

bool TimingCache::reset() {
  text.clear();
  return true;
}

int32_t Config::addOptimizationProfile(const IOptimizationProfile* profile) {
  if (profile == nullptr) return -1;
  profiles_.push_back(static_cast<const Profile*>(profile));
  return getNbOptimizationProfiles() - 1;
}

ITimingCache* Config::createTimingCache(const void* blob, size_t size) const {
  auto* cache = new TimingCache;
  if (blob != nullptr) cache->text.assign(static_cast<const char*>(blob), size);
  if (!cache->text.empty() && !is_tuning_cache(cache->text)) {
    log(logger_, Severity::kWARNING, "the timing cache is not one of tare's, so it starts empty");
    cache->reset();
  }
  return cache;
}

bool Config::setTimingCache(const ITimingCache& cache, bool /*ignore_mismatch*/) {
  cache_ = static_cast<const TimingCache*>(&cache);
  return true;
}

BuilderFlags Config::bit_of_flag(BuilderFlag flag) const {
  const int later =
      (flag >= BuilderFlag::kREFIT ? 1 : 0) + (flag >= BuilderFlag::kVERSION_COMPATIBLE ? 1 : 0);
  return 1U << (number(flag) + (major_version_ < 10 ? later : 0));
}

bool Config::has_range(const std::string& input) const {
  return std::any_of(profiles_.begin(), profiles_.end(),
                     [&](const Profile* one) { return one->shapes.contains(input); });
}

std::vector<std::map<std::string, tare::ShapeRange>> Config::each_profile() const {
  std::vector<std::map<std::string, tare::ShapeRange>> all;
  for (const Profile* profile : profiles_) {
    auto& ranges = all.emplace_back();
    for (const auto& [key, shapes] : profile->shapes) {
      const std::string behind(tare::shape_tensor_behind(key));
      if (is_ordered(shapes))
        ranges[behind.empty() ? key : behind] = {to_tare(shapes[0]), to_tare(shapes[2]),
                                                 to_tare(shapes[1])};
    }
  }
  return all;
}

tare::ShapeRange Config::range_of(const std::string& input, const tare::Dims& declared) const {
  if (std::count(declared.begin(), declared.end(), -1) == 0) return {declared, declared};
  std::optional<tare::ShapeRange> all;
  for (const Profile* profile : profiles_) {
    const auto found = profile->shapes.find(input);
    if (found == profile->shapes.end()) continue;
    const auto& [least, usual, most] = found->second;
    bool suits = is_ordered(found->second) && least.nbDims == std::ssize(declared);
    if (!all && suits) all = {to_tare(least), to_tare(most), to_tare(usual)};
    for (int axis = 0; suits && axis < least.nbDims; ++axis) {
      suits =
          declared[axis] < 0 || (least.d[axis] == declared[axis] && most.d[axis] == declared[axis]);
      all->min[axis] = std::min<int64_t>(all->min[axis], least.d[axis]);
      all->max[axis] = std::max<int64_t>(all->max[axis], most.d[axis]);
    }
    if (!suits)
      fail(
          "input '{}' is {}; its profile needs a kMIN, a kOPT and a kMAX that suit that, and rise "
          "in that order",
          input, text(declared));
  }
  if (!all)
    fail(
        "input '{}' is {}, and no optimisation profile gives its range; add one with "
        "addOptimizationProfile()",
        input, text(declared));
  return *all;
}

}  // namespace nvinfer1::detail
