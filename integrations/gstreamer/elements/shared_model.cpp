#include "gstreamer/elements/shared_model.h"

#include <algorithm>

namespace tare::gstreamer {

std::shared_ptr<SharedModel> SharedModel::of_group(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<SharedModel>> groups;
  const std::lock_guard lock(mutex);
  std::erase_if(groups, [](const auto& group) { return group.second.expired(); });
  if (const auto found = groups.find(name); found != groups.end()) {
    if (std::shared_ptr<SharedModel> model = found->second.lock()) return model;
  }
  auto model = std::make_shared<SharedModel>();
  model->group_ = name;
  if (!name.empty()) groups[name] = model;
  return model;
}

// The old model goes first, since a budget has no room for both.
void SharedModel::load(const ModelSettings& settings) {
  if (settings.path.empty()) fail("set config-file-path to one of nvinfer's configs");
  const vision::Warn warn = [this](std::string_view text) { warnings_.emplace_back(text); };
  vision::ModelConfig config =
      checked(vision::ModelConfig::read(settings.path, settings.overrides, warn));
  if (group_.empty()) config.limit_batch(1);
  pipeline_.reset();
  pipeline_ = checked(
      vision::Pipeline::open({config}, {.exclusive = settings.exclusive, .on_warning = warn}));
  settings_ = settings;
  facts_ = {pipeline_->ledger().text(), config.id(),
            config.finds_objects() && !config.examines_objects(), pipeline_->takes_device_frames()};
}

int SharedModel::join(const ModelSettings& settings) {
  const std::lock_guard lock(mutex_);
  if (!pipeline_) load(settings);
  if (settings != settings_) {
    fail(
        "the elements of the group '{}' share one model, so they need the same config and "
        "properties",
        group_);
  }
  is_awaited_.push_back(true);
  return static_cast<int>(is_awaited_.size()) - 1;
}

void SharedModel::excuse(int member) {
  const std::lock_guard lock(mutex_);
  is_awaited_[member] = false;
  changed_.notify_all();
}

void SharedModel::replace(const ModelSettings& settings) {
  const std::lock_guard lock(mutex_);
  const Status loaded = attempt([&] { load(settings); });
  if (!pipeline_) load(ModelSettings(settings_));
  check(loaded);
}

void SharedModel::run(vision::Picture& picture, std::chrono::microseconds patience) {
  std::unique_lock lock(mutex_);
  Request request = {&picture};
  requests_.push_back(&request);
  is_awaited_[picture.source] = true;
  changed_.wait_for(lock, patience, [&] {
    return request.outcome ||
           std::ssize(requests_) >= std::count(is_awaited_.begin(), is_awaited_.end(), true);
  });
  if (!request.outcome) run_batch();
  check(*request.outcome);
}

// Those who have missed it are not awaited for the next.
void SharedModel::run_batch() {
  std::vector<vision::Picture> pictures;
  const Status outcome = attempt([&] {
    for (const Request* request : requests_) pictures.push_back(std::move(*request->picture));
    if (!pipeline_) fail("its model could not be loaded again");
    check(pipeline_->run(pictures));
  });
  is_awaited_.assign(is_awaited_.size(), false);
  for (size_t i = 0; i < requests_.size(); ++i) {
    if (outcome) *requests_[i]->picture = std::move(pictures[i]);
    is_awaited_[requests_[i]->picture->source] = true;
    requests_[i]->outcome = outcome;
  }
  requests_.clear();
  changed_.notify_all();
}

SharedModel::Facts SharedModel::facts() const {
  const std::lock_guard lock(mutex_);
  return facts_;
}

std::vector<std::string> SharedModel::take_warnings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warnings_, {});
}

}  // namespace tare::gstreamer
