// Adding steps and buffers to a plan. A graph and all the bodies inside it share one emitter.
#pragma once

#include "plan/lower/choice.h"
#include "plan/lower/strides.h"

namespace tare::plan {

struct Place {
  int buffer = -1;
  Layout layout = {};

  friend bool operator==(const Place& a, const Place& b) {
    return a.buffer == b.buffer && a.layout.offset == b.layout.offset &&
           a.layout.strides == b.layout.strides;
  }
};

// A tensor in its place, or a constant, which gets one when a tactic has been chosen.
struct Held : TensorType {
  Place place;
  ConstantPtr constant = nullptr;
  std::string name = {};
};

Strided strided(const Held& held, const Need& need);

class Emitter {
 public:
  Emitter(Plan& plan, Backend& backend, const TacticRules& rules)
      : plan_(plan),
        backend_(backend),
        rules_(rules),
        weights_(plan),
        chooser_(backend, rules_, weights_) {}

  // Of the steps that follow: the outermost graph's node, and how often they usually run.
  int node = -1;
  double repeats = 1;

  const Backend& backend() const { return backend_; }

  // The steps that follow read the weights as those so far have stored them, however slow that is.
  void share_weights() { rules_.shares_weights = true; }

  Held allocate(const TensorType& tensor, const Format& format, std::string name);
  // Where it lies, which for a constant is dense among the weights.
  Place place_of(const Held& tensor);
  // Whether using the buffer now would bring it to life.
  bool is_unborn(int buffer) const;

  void emit(const Problem& problem, const std::vector<Held>& tensors, std::string name,
            const std::vector<std::string>& sources);
  // Nothing, if it is there already.
  void copy(const Held& from, const Held& to, const std::vector<std::string>& sources);
  // `integer` is what it reads, if anything.
  void control(ControlCall call, const Held* integer, std::string name, std::string tactic);

 private:
  View view_of(const Problem& problem, const Tactic& tactic, int index, const Held& tensor);
  void append(Step step, Plan::Origin origin);

  Plan& plan_;
  const Backend& backend_;
  TacticRules rules_;
  WeightStore weights_;
  Chooser chooser_;
  std::vector<bool> born_;  // by buffer: whether a step has used it
};

}  // namespace tare::plan
