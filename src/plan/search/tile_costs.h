// What a backend would take for a tile of a node, without lowering a graph to find out.
#pragma once

#include <string>
#include <unordered_map>

#include "plan/cut/part.h"
#include "plan/lower/choice.h"
#include "plan/lower/formats.h"

namespace tare::plan {

class TileCosts {
 public:
  struct Cost {
    double seconds = 0;
    int64_t scratch_bytes = 0;
  };

  TileCosts(Backend& backend, TacticRules rules);

  const TacticRules& rules() const { return rules_; }
  // With every tensor laid out as the node would like it. Equal tiles are asked about once.
  Cost of(const Graph& graph, const Formats& formats, int node, const Part::Task& task);
  double copy_seconds(int64_t bytes) const {
    return copy_start_ + copy_rate_ * static_cast<double>(bytes);
  }

 private:
  Cost ask(const Problem& problem);

  Backend& backend_;
  TacticRules rules_;
  double copy_start_ = 0;
  double copy_rate_ = 0;
  std::unordered_map<std::string, Cost> known_;
};

}  // namespace tare::plan
