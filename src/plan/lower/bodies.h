// Lowering a graph between given places, as that of a whole engine or as a body inside another.
#pragma once

#include "plan/lower/emitter.h"

namespace tare::plan {

// An output that takes an input's place: state, or what a loop carries.
struct Update {
  int input;  // ports
  int output;
};

struct Binding {
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  std::vector<Update> updates = {};
  bool is_body = false;
};

void lower_graph(const Graph& graph, const Binding& binding, Emitter& emitter);

// Whether the output may be written to the input's place as it is computed. If not, it is copied
// there at the end.
bool can_update_in_place(const Graph& graph, const Update& update);

// When a graph's symbols become known.
class Measures {
 public:
  explicit Measures(const Graph& graph);

  // The last node that measures a symbol of these; -1 if all are known from the start.
  int latest(const Shape& dims) const;
  // Those that can be checked once that node has run.
  std::vector<Requirement> requirements_at(int node) const;

 private:
  const Graph& graph_;
  std::map<int, int> nodes_;  // by symbol
};

// The types in which a control node reads and writes its tensors.
Needs control_needs(const Node& node);
// The steps of a Loop or a Branch.
void lower_lists(const Node& node, const std::string& name, const std::vector<Held>& reads,
                 const std::vector<Held>& writes, Emitter& emitter);

}  // namespace tare::plan
