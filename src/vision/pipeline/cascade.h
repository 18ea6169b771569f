// Models that examine the same pictures in turn, in one arena and under one budget.
#pragma once

#include <deque>

#include "vision/pipeline/engines.h"
#include "vision/pipeline/model.h"

namespace tare::vision {

// Fails on what can be seen to be wrong without the model, such as a UFF file.
void check_runnable(const InferConfig& config);

class Cascade {
 public:
  // What `host` leaves open is taken from the configs, whose budgets then add up.
  Cascade(std::vector<InferConfig> configs, Host host, const Warn& warn);

  void run(std::span<Picture> pictures);
  // The picture's regions, and from those of the frame before whatever models had found that skip
  // this one for their `interval`. Drawn without that, boxes would flicker.
  Regions with_skipped(Picture picture, const Regions& before) const;

  const std::deque<Model>& models() const { return models_; }
  const Ledger& ledger() const { return ledger_; }

 private:
  std::vector<Engine> load(EngineRequest& request, EngineReply& reply);
  void add_to_ledger(const Ledger::Line& line);

  std::shared_ptr<std::byte> arena_;
  std::deque<Model> models_;
  Ledger ledger_;
};

}  // namespace tare::vision
