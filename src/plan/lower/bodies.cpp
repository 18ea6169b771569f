#include "plan/lower/bodies.h"

#include <algorithm>
#include <set>

#include "graph/ops/control.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/scatter.h"
#include "plan/lower/formats.h"

namespace tare::plan {
namespace {

// Whether `writer`, which reads `input`, is done with each element before it writes `output`'s.
bool reads_before_writing(const Graph& graph, const Node& writer, ValueId input, ValueId output) {
  if (writer.op->as<ops::Elementwise>() != nullptr)
    return graph[input].shape == graph[output].shape;
  if (writer.op->as<ops::Scatter>() != nullptr) {
    return writer.inputs[1] != input && writer.inputs[2] != input && writer.inputs[0] == input;
  }
  const auto* loop = writer.op->as<ops::Loop>();
  if (loop == nullptr || std::count(writer.inputs.begin(), writer.inputs.end(), input) > 1) {
    return false;
  }
  for (int k = 0; k < loop->carried; ++k) {
    if (writer.inputs[k] == input) return writer.outputs[k] == output;
  }
  return false;
}

void add_port_types(const Graph& body, const std::vector<Graph::Port>& ports,
                    std::vector<Need>& needs) {
  for (const Graph::Port& port : ports) needs.push_back({.type = body[port.value].type});
}

// What one turn or one arm is, between its two control steps.
void lower_list(const Graph& body, const Binding& binding, ControlCall begin, const Held* goes_on,
                const std::string& name, std::string_view kind, Emitter& emitter) {
  const double outer = emitter.repeats;
  const int64_t usual = begin.times.at_usual();
  // A loop with no bound has no usual number of turns.
  emitter.repeats *= usual >= INT32_MAX ? 1 : static_cast<double>(usual);
  begin.requirements = Measures(body).requirements_at(-1);
  emitter.control(std::move(begin), goes_on, name, std::string(kind));
  lower_graph(body, binding, emitter);
  emitter.control({.kind = ControlCall::Kind::kEnd}, nullptr, "end of " + name, "end");
  emitter.repeats = outer;
}

void lower_loop(const ops::Loop& loop, const Node& node, const std::string& name,
                const std::vector<Held>& reads, const std::vector<Held>& writes, Emitter& emitter) {
  Binding binding{.is_body = true};
  for (int k = 0; k < loop.carried; ++k) {
    emitter.copy(reads[k], writes[k], node.sources);
    binding.inputs.push_back(writes[k].place);
    binding.outputs.push_back(writes[k].place);
    binding.updates.push_back({k, k});
  }
  for (const Held& read : std::span(reads).subspan(loop.carried)) {
    binding.inputs.push_back(emitter.place_of(read));
  }
  for (size_t k = 0; k < loop.rows.size(); ++k) {
    Place row = writes[loop.carried + k].place;
    Shape& strides = row.layout.strides;
    row.layout.offset += loop.rows[k] * strides[0];
    strides.erase(strides.begin());
    binding.outputs.push_back(std::move(row));
  }
  lower_list(*loop.body, binding, {.symbol = loop.turn, .times = loop.turns},
             loop.stops ? writes.data() : nullptr, name + " (loop)", "loop", emitter);
}

void lower_branch(const ops::Branch& branch, const std::string& name,
                  const std::vector<Held>& reads, const std::vector<Held>& writes,
                  Emitter& emitter) {
  auto read = reads.begin();
  for (const int arm : {0, 1}) {
    const Graph& body = *branch.arms[arm];
    Binding binding{.is_body = true};
    while (binding.inputs.size() < body.inputs.size()) {
      binding.inputs.push_back(emitter.place_of(*read++));
    }
    for (const Held& write : writes) binding.outputs.push_back(write.place);
    lower_list(body, binding, {.times = arm == 0 ? branch.condition : 1 - branch.condition},
               nullptr, name + (arm == 0 ? " (then)" : " (else)"), "branch", emitter);
  }
}

}  // namespace

bool can_update_in_place(const Graph& graph, const Update& update) {
  const ValueId input = graph.inputs[update.input].value;
  const ValueId output = graph.outputs[update.output].value;
  std::set<ValueId> aliases = {input};
  bool is_written = false;
  for (const Node& node : graph.nodes) {
    if (std::count(node.outputs.begin(), node.outputs.end(), output) > 0) {
      if (is_concat(node) && node.inputs[0] == input) return true;  // it only appends
      if (!is_step(node)) return false;
      for (const ValueId read : reads_of(node)) {
        if (!aliases.contains(read)) continue;
        if (read != input || !reads_before_writing(graph, node, input, output)) return false;
      }
      is_written = true;
      continue;
    }
    for (const ValueId read : reads_of(node)) {
      if (!aliases.contains(read)) continue;
      if (is_written) return false;
      if (node.op->is_view()) aliases.insert(node.outputs[0]);
    }
  }
  const auto is_alias = [&](const Graph::Port& port) { return aliases.contains(port.value); };
  return is_written && std::none_of(graph.outputs.begin(), graph.outputs.end(), is_alias);
}

Measures::Measures(const Graph& graph) : graph_(graph) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (const auto* op = graph.nodes[index].op->as<ops::Measure>()) nodes_[op->symbol] = index;
  }
}

int Measures::latest(const Shape& dims) const {
  int node = -1;
  if (nodes_.empty()) return node;
  for (const Dim& dim : dims) {
    for (const int symbol : dim.symbols()) {
      if (nodes_.contains(symbol)) node = std::max(node, nodes_.at(symbol));
    }
  }
  return node;
}

std::vector<Requirement> Measures::requirements_at(int node) const {
  std::vector<Requirement> due;
  for (const Requirement& one : graph_.requirements) {
    if (latest({one.a, one.b}) == node) due.push_back(one);
  }
  return due;
}

Needs control_needs(const Node& node) {
  Needs needs;
  if (const auto* loop = node.op->as<ops::Loop>()) {
    add_port_types(*loop->body, loop->body->inputs, needs.inputs);
    add_port_types(*loop->body, loop->body->outputs, needs.outputs);
  } else if (const auto* branch = node.op->as<ops::Branch>()) {
    for (const ops::Body& arm : branch->arms) add_port_types(*arm, arm->inputs, needs.inputs);
    add_port_types(*branch->arms[0], branch->arms[0]->outputs, needs.outputs);
  } else {
    needs.inputs = {{.type = DataType::kInt64}};
  }
  return needs;
}

void lower_lists(const Node& node, const std::string& name, const std::vector<Held>& reads,
                 const std::vector<Held>& writes, Emitter& emitter) {
  if (const auto* loop = node.op->as<ops::Loop>()) {
    return lower_loop(*loop, node, name, reads, writes, emitter);
  }
  lower_branch(*node.op->as<ops::Branch>(), name, reads, writes, emitter);
}

}  // namespace tare::plan
