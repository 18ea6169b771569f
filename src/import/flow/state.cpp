#include "import/flow/state.h"

#include <algorithm>

namespace tare::lower {
namespace {

const Value& port_called(const Graph& graph, const std::vector<Graph::Port>& ports,
                         const std::string& name, std::string_view side) {
  std::string names;
  for (const Graph::Port& port : ports) {
    if (port.name == name) return graph[port.value];
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", port.name);
  }
  fail(ErrorCode::kInvalidArgument, "--state names '{}', but the model's {} are {}", name, side,
       names.empty() ? "none" : names);
}

// An axis grows if its input may be empty, and its output's extent is another.
void match_extents(Composer& composer, const Dim& before, const Dim& after) {
  if (before == after) return;
  const Dim::Parts parts = before.parts();
  if (after.depends_on_data()) {
    fail(ErrorCode::kUnsupported, "the data decides its next extent, {}", after);
  }
  if (parts.kind != Dim::Kind::kSymbol || before.lowest() > 0) {
    if (before.at_max() == after.at_max()) {
      return composer.require_equal(before, after, "a state's extents before and after a run");
    }
    fail("an extent goes from {} to {}. If it grows, give it a range from 0 with --shape", before,
         after);
  }
  for (const StateLength& known : composer.graph.state_lengths) {
    if (known.before == before) {
      return composer.require_equal(known.after, after, "the next lengths of two states");
    }
  }
  composer.graph.state_lengths.push_back({static_cast<int>(parts.value), before, after});
}

}  // namespace

void keep_states(Composer& composer, const std::map<std::string, std::string>& states) {
  Graph& graph = composer.graph;
  for (const auto& [input, output] : states) {
    const TensorType before = port_called(graph, graph.inputs, input, "inputs");
    const TensorType after = port_called(graph, graph.outputs, output, "outputs");
    composer.layer = input;
    at_place(fmt::format("state '{}'", input), [&, &output = output] {
      const auto taken = [&](const Graph::State& other) { return other.output == output; };
      if (std::any_of(graph.states.begin(), graph.states.end(), taken)) {
        fail(ErrorCode::kInvalidArgument, "'{}' is another state's output already", output);
      }
      if (before.type != after.type || before.rank() != after.rank()) {
        fail("it is {} {}, but '{}' is {} {}", name_of(before.type), text(before.shape), output,
             name_of(after.type), text(after.shape));
      }
      for (int axis = 0; axis < before.rank(); ++axis) {
        match_extents(composer, before.shape[axis], after.shape[axis]);
      }
    });
    graph.states.push_back({input, output});
  }
}

}  // namespace tare::lower
