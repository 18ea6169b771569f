// The model of one tareinfer, or of several in a group. Each brings frames on its own thread, and
// those that come together run as one batch.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "gstreamer/support.h"

namespace tare::gstreamer {

struct ModelSettings {
  std::string path;
  vision::Overrides overrides;
  bool exclusive = false;

  friend bool operator==(const ModelSettings&, const ModelSettings&) = default;
};

class SharedModel {
 public:
  struct Facts {
    std::string ledger;
    int id = 0;
    bool is_primary_detector = false;
    bool takes_device_frames = false;
  };

  // With no name, a new one. A group lasts as long as it has members.
  static std::shared_ptr<SharedModel> of_group(const std::string& name);

  // Loads the model, if this is the first member. Gives the member's number.
  int join(const ModelSettings& settings);
  void excuse(int member);  // batches do not wait for it, until it brings another frame

  // For all the members. If the new model cannot be had, this fails and the old one goes on.
  void replace(const ModelSettings& settings);

  // Waits up to `patience` for the other members' frames. picture.source is the member.
  void run(vision::Picture& picture, std::chrono::microseconds patience);

  Facts facts() const;
  std::vector<std::string> take_warnings();

 private:
  struct Request {
    vision::Picture* picture;
    std::optional<Status> outcome;
  };

  void load(const ModelSettings& settings);
  void run_batch();

  std::string group_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  ModelSettings settings_;
  std::optional<vision::Pipeline> pipeline_;
  Facts facts_;
  std::vector<bool> is_awaited_;  // by member
  std::vector<Request*> requests_;
  std::vector<std::string> warnings_;
};

}  // namespace tare::gstreamer
