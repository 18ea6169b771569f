// A whole graph's places: the engine's inputs, outputs and state.
#include <algorithm>

#include "base/failure.h"
#include "plan/lower/assumption.h"
#include "plan/lower/bodies.h"
#include "plan/lower/lower.h"

namespace tare::plan {
namespace {

int port_named(const std::vector<Graph::Port>& ports, const std::string& name) {
  const auto found = std::find_if(ports.begin(), ports.end(),
                                  [&](const Graph::Port& port) { return port.name == name; });
  if (found == ports.end()) fail("the state '{}' is no longer an input or output", name);
  return static_cast<int>(found - ports.begin());
}

// It is laid out at its greatest extents, so that nothing moves when they change.
void add_state(const Graph& graph, const Graph::State& state, Plan& plan, Binding& binding) {
  const Update update{port_named(graph.inputs, state.input),
                      port_named(graph.outputs, state.output)};
  TensorType room = graph[graph.inputs[update.input].value];
  const Value& next = graph[graph.outputs[update.output].value];
  ensure(room.type == next.type, "a state keeps its type");
  for (int axis = 0; axis < room.rank(); ++axis) {
    room.shape[axis] = std::max(room.shape[axis].at_max(), next.shape[axis].at_max());
  }
  Program& program = plan.program;
  const int64_t offset = round_up(program.state_bytes, buffer_alignment(program.target));
  program.state_bytes = checked_add(offset, bytes_of(room));
  binding.inputs[update.input] = binding.outputs[update.output] = {
      plan.add_buffer({state.input, Space::kState, offset, bytes_of(room)}),
      {dense_strides(room.shape)}};
  binding.updates.push_back(update);
}

// Those that are not state.
std::vector<Program::Port> add_ports(const Graph& graph, const std::vector<Graph::Port>& all,
                                     Space space, Plan& plan, std::vector<Place>& places) {
  std::vector<Program::Port> ports;
  std::vector<int> numbers(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    if (places[i].buffer >= 0) continue;
    const Value& value = graph[all[i].value];
    numbers[i] = static_cast<int>(ports.size());
    ports.push_back({all[i].name, value.type, value.shape, all[i].count, all[i].counted_axis});
    places[i] = {plan.add_buffer({all[i].name, space, numbers[i], bytes_of(value)}),
                 {dense_strides(value.shape)}};
  }
  for (Program::Port& port : ports) {
    if (port.count >= 0) port.count = numbers[port.count];
  }
  return ports;
}

// The number of a decoder's new tokens, if it may be one or more.
std::optional<Dim> new_tokens(const Graph& graph) {
  for (const Graph::Port& port : graph.inputs) {
    if (!graph.decoding.is_decoder() || port.name != graph.decoding.tokens) continue;
    const Dim& count = graph[port.value].shape[1];
    if (count.lowest() == 1 && !count.is_constant()) return count;
  }
  return std::nullopt;
}

// A GPU's kernels are compiled for their tiles, so one token and a prompt each get a list. That of
// one token runs far more often, and has the choice of the weights' layout.
void lower_twice(const Graph& graph, const Dim& count, const Binding& binding, Emitter& emitter) {
  const auto add_list = [&](const Graph& list, const std::string& name, const Dim& times) {
    emitter.node = 0;
    emitter.control({.times = times}, nullptr, name, "branch");
    lower_graph(list, binding, emitter);
    emitter.control({.kind = ControlCall::Kind::kEnd}, nullptr, "end of " + name, "end");
  };
  add_list(assuming(graph, count.symbols()[0], 1), "next token", max(2 - count, Dim(0)));
  emitter.share_weights();
  add_list(graph, "prompt", min(count - 1, Dim(1)));
}

}  // namespace

Plan lower(const Graph& graph, Backend& backend, const TacticRules& rules, const Program& header) {
  Plan plan{.program = header};
  Program& program = plan.program;
  program.name = graph.name;
  program.metadata = graph.metadata;
  program.symbols = graph.symbols;
  program.requirements = Measures(graph).requirements_at(-1);
  program.state_lengths = graph.state_lengths;
  program.decoding = graph.decoding;

  Binding binding{std::vector<Place>(graph.inputs.size()),
                  std::vector<Place>(graph.outputs.size())};
  for (const Graph::State& state : graph.states) add_state(graph, state, plan, binding);
  program.inputs = add_ports(graph, graph.inputs, Space::kInput, plan, binding.inputs);
  program.outputs = add_ports(graph, graph.outputs, Space::kOutput, plan, binding.outputs);

  Emitter emitter(plan, backend, rules);
  const std::optional<Dim> count = new_tokens(graph);
  if (count && header.target.device == Device::kCuda) {
    lower_twice(graph, *count, binding, emitter);
  } else {
    lower_graph(graph, binding, emitter);
  }
  return plan;
}

}  // namespace tare::plan
