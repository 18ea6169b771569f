// Choosing among a step's tactics, and storing the weights that the chosen ones read.
#pragma once

#include <limits>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "plan/lower/backend.h"
#include "plan/lower/plan.h"

namespace tare::plan {

struct TacticRules {
  std::vector<std::string> patterns = {};  // BuildOptions::tactics
  bool may_expand_weights = false;
  // A tactic that wants more scratch is taken only if all do.
  int64_t scratch_limit = std::numeric_limits<int64_t>::max();
  // A tactic that would store weights a second time is taken only if all would.
  bool shares_weights = false;
};

// Input 0, dense, in Space::kStreamed from the start.
PackedWeight weights_in_file(const ConstantPtr& constant);

// One buffer for each constant and layout, however many steps read it.
class WeightStore {
 public:
  explicit WeightStore(Plan& plan) : plan_(plan) {}

  int dense(const ConstantPtr& constant, const std::string& name);
  int packed(const ConstantPtr& constant, const PackedWeight& weight, const std::string& name);
  // Bytes by which the tactic would store again, in another layout, what is stored already.
  int64_t repeated_bytes(const Problem& problem, const Tactic& tactic) const;

 private:
  Plan& plan_;
  std::map<ConstantPtr, std::map<std::string, int>> buffers_;
};

struct Choice {
  Tactic tactic;
  std::vector<Step::Rival> rivals;  // the best few
  bool could_expand = false;        // a faster one was left out because it enlarges weights
};

// The fastest tactic that the rules allow, or a smaller one that is nearly as fast.
Choice choose_tactic(const Problem& problem, std::vector<Tactic> tactics, const TacticRules& rules,
                     const WeightStore* stored = nullptr);

// Chooses once for equal problems, such as a layer's stripes.
class Chooser {
 public:
  Chooser(Backend& backend, const TacticRules& rules, const WeightStore& stored)
      : backend_(backend), rules_(rules), stored_(stored) {}

  const Choice& choose(const Problem& problem);

 private:
  Backend& backend_;
  const TacticRules& rules_;
  const WeightStore& stored_;
  std::unordered_map<std::string, Choice> known_;
};

// Of all the constants that a step would read, as `tactic` stores them.
int64_t weight_bytes(const Problem& problem, const Tactic& tactic);

}  // namespace tare::plan
