// Two passes. Backwards, the graph's outputs and each Concat offer their inputs the places where
// they are wanted. Forwards, each step takes its offer or a buffer of its own, and copies make up
// for offers that were declined and needs that were not met.
#include "plan/lower/lower.h"

#include <algorithm>

#include "base/failure.h"
#include "plan/lower/formats.h"

namespace tare::plan {
namespace {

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

// A place where a value must end up: a graph's output, or a part of a Concat's.
struct Slot {
  ValueId value;
  Place place;
  bool filled = false;
};

// A slot, as a value sees it from which the slot's value is only views away.
struct Offer {
  int slot = -1;
  Place place = {};

  explicit operator bool() const { return slot >= 0; }
};

Strided strided(const Held& held, const Need& need) {
  const Layout& layout = held.place.layout;
  Shape strides =
      held.constant ? dense_strides(held.shape) : tidy_strides(need, held, layout.strides);
  return {held, std::move(strides), alignment_of(held, layout), held.constant};
}

class Lowering {
 public:
  Lowering(const Graph& graph, Backend& backend, const TacticRules& rules, const Program& header)
      : graph_(graph),
        formats_(graph, backend),
        plan_{.program = header},
        weights_(plan_),
        chooser_(backend, rules, weights_),
        places_(graph.values.size()),
        offers_(graph.values.size()),
        copies_(graph.values.size()),
        first_slots_(graph.nodes.size()) {}

  Plan run() && {
    declare_ports();
    const int count = static_cast<int>(graph_.nodes.size());
    for (node_ = count - 1; node_ >= 0; --node_) make_offers();
    for (node_ = 0; node_ < count; ++node_) at_place(node_name(), [&] { lower_node(); });
    node_ = count - 1;
    for (size_t port = 0; port < graph_.outputs.size(); ++port) fill(slots_[port], {});
    return std::move(plan_);
  }

 private:
  const Node& node() const { return graph_.nodes[node_]; }
  std::string node_name() const {
    return node().sources.empty() ? std::string(node().op->name()) : node().sources.front();
  }
  std::string name_of(ValueId value) const {
    return graph_[value].name.empty() && node_ >= 0 ? node_name() : graph_[value].name;
  }

  Place add_port(const Graph::Port& port, Space space, std::vector<Program::Port>& ports) {
    const Value& value = graph_[port.value];
    const auto number = static_cast<int64_t>(ports.size());
    ports.push_back({port.name, value.type, value.shape, port.count, port.counted_axis});
    return {plan_.add_buffer({port.name, space, number, bytes_of(value)}),
            {dense_strides(value.shape)}};
  }

  void declare_ports() {
    Program& program = plan_.program;
    program.name = graph_.name;
    program.symbols = graph_.symbols;
    program.requirements = graph_.requirements;
    for (const Graph::Port& port : graph_.inputs) {
      places_[port.value] = add_port(port, Space::kInput, program.inputs);
    }
    for (const Graph::Port& port : graph_.outputs) {
      add_slot(port.value, add_port(port, Space::kOutput, program.outputs));
    }
  }

  Held allocate(const TensorType& tensor, const Format& format, std::string name) {
    const int buffer = plan_.add_buffer({.name = name, .bytes = bytes_of(tensor, format)});
    return {tensor, {buffer, lay_out(tensor, format)}, nullptr, std::move(name)};
  }

  // Backwards.

  void add_slot(ValueId value, const Place& place) {
    if (!offers_[value]) offers_[value] = {static_cast<int>(slots_.size()), place};
    slots_.push_back({value, place});
  }

  void make_offers() {
    if (is_concat(node())) return place_concat();
    if (!node().op->is_view()) return;
    const ValueId input = node().inputs[0];
    const ValueId output = node().outputs[0];
    const Offer& offer = offers_[output];
    if (!offer || offers_[input]) return;
    const std::optional<Layout> layout =
        invert_view(*node().op, graph_[input].shape, graph_[output].shape, offer.place.layout);
    if (layout) offers_[input] = {offer.slot, {offer.place.buffer, *layout}};
  }

  // In a densely connected network each Concat is the start of a later one.
  bool lies_in_later_concat() const {
    const Offer& first = offers_[node().inputs[0]];
    if (!first) return false;
    const std::vector<Layout> parts = concat_parts(graph_, node(), first.place.layout);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (offers_[node().inputs[i]].place != Place{first.place.buffer, parts[i]}) return false;
    }
    return true;
  }

  void place_concat() {
    const ValueId output = node().outputs[0];
    Place& place = places_[output];
    first_slots_[node_] = static_cast<int>(slots_.size());
    if (lies_in_later_concat()) {
      place = offers_[node().inputs[0]].place;
    } else {
      place = settle(output, formats_.natural_order(output));
    }
    const std::vector<Layout> parts = concat_parts(graph_, node(), place.layout);
    for (size_t i = 0; i < parts.size(); ++i) add_slot(node().inputs[i], {place.buffer, parts[i]});
  }

  // The place that a value is offered, or else a buffer of its own.
  Place settle(ValueId value, const std::vector<int>& order) {
    const Format own = formats_.best(value, order);
    const Offer& offer = offers_[value];
    if (offer && formats_.prefers(value, offer.place.layout, own)) return offer.place;
    return allocate(graph_[value], own, name_of(value)).place;
  }

  // Forwards.

  void lower_node() {
    if (node().op->is_view()) return lower_view();
    if (!is_concat(node())) return lower_step();
    for (size_t i = 0; i < node().inputs.size(); ++i) {
      fill(slots_[first_slots_[node_] + i], node().sources);
    }
    finish(node().outputs[0]);
  }

  Held held(ValueId id) const {
    const Value& value = graph_[id];
    return {value, places_[id], value.constant, name_of(id)};
  }

  void fill(Slot& slot, const std::vector<std::string>& sources) {
    if (slot.filled) return;
    slot.filled = true;
    const Offer& offer = offers_[slot.value];
    if (offer && offer.place == slot.place) {  // two slots may be one place
      if (&slots_[offer.slot] != &slot && slots_[offer.slot].filled) return;
      slots_[offer.slot].filled = true;
    }
    copy(held(slot.value), {graph_[slot.value], slot.place}, sources);
  }

  // Takes note that a value has been computed. If it declined its offer it is copied there at once,
  // so that it need not linger, unless that would bring the offered buffer to life early.
  void finish(ValueId value) {
    const Offer& offer = offers_[value];
    if (!offer) return;
    const int buffer = offer.place.buffer;
    if (places_[value] != offer.place) {
      if (plan_.program.buffers[buffer].space == Space::kArena && !is_born(buffer)) return;
      copy(held(value), {graph_[value], offer.place}, node().sources);
    }
    slots_[offer.slot].filled = true;
  }

  bool is_born(int buffer) const { return buffer < born_.size() && born_[buffer]; }

  void lower_view() {
    const ValueId input = node().inputs[0];
    const ValueId output = node().outputs[0];
    const Value& from = graph_[input];
    if (from.constant) {  // the view depends on the shapes, or it would have been folded
      places_[input] = {weights_.dense(from.constant, name_of(input)), {dense_strides(from.shape)}};
    }
    if (const std::optional<Layout> seen = node().op->view(from.shape, places_[input].layout)) {
      places_[output] = {places_[input].buffer, *seen};
      return;
    }
    const Offer& offer = offers_[output];
    if (offer && slots_[offer.slot].filled) {
      places_[output] = offer.place;
      return;
    }
    copy_through_view(input, output);
  }

  // Strides cannot express the view. One copy serves both it and those who read it, if possible.
  void copy_through_view(ValueId input, ValueId output) {
    const Value& to = graph_[output];
    const auto inverse = [&] {
      return invert_view(*node().op, graph_[input].shape, to.shape, places_[output].layout);
    };
    places_[output] = settle(output, row_major(to.rank()));
    if (!inverse()) places_[output] = allocate(to, {row_major(to.rank())}, name_of(output)).place;
    const Layout layout = inverse().value_or(Layout{dense_strides(graph_[input].shape)});
    copy(held(input), {graph_[input], {places_[output].buffer, layout}}, node().sources);
    finish(output);
  }

  // A buffer for `tensor` as `need` would have it.
  Held allocate_for(const Need& need, const Held& tensor) {
    const std::vector<int> order =
        need.order.empty() ? order_of(tensor.shape, tensor.place.layout, row_major(tensor.rank()))
                           : need.order;
    return allocate({need.type.value_or(tensor.type), tensor.shape}, {order, need.alignment},
                    tensor.name);
  }

  Held read(ValueId id, const Need& need) {
    Held value = held(id);
    if (value.constant || meets(need, value, value.place.layout)) return value;
    for (const Held& other : copies_[id]) {
      const bool same_type = other.type == need.type.value_or(value.type);
      if (same_type && meets(need, other, other.place.layout)) return other;
    }
    copies_[id].push_back(allocate_for(need, value));
    copy(value, copies_[id].back(), node().sources);
    return copies_[id].back();
  }

  // With no wish, an output is ordered like the largest tensor of its rank that the step reads.
  std::vector<int> order_for(ValueId output, const std::vector<Held>& reads) const {
    std::vector<int> order = formats_.natural_order(output);
    if (!formats_.writer_need(output).order.empty()) return order;
    const Held* largest = nullptr;
    for (const Held& read : reads) {
      if (read.constant || read.rank() != order.size()) continue;
      if (largest == nullptr || bytes_of(read) > bytes_of(*largest)) largest = &read;
    }
    return largest != nullptr ? order_of(largest->shape, largest->place.layout, order) : order;
  }

  void lower_step() {
    const Needs& needs = formats_.needs(node_);
    Problem problem{.op = node().op, .epilogue = node().epilogue, .arithmetic = node().arithmetic};
    std::vector<Held> tensors;
    for (size_t i = 0; i < node().inputs.size(); ++i) {
      tensors.push_back(read(node().inputs[i], needs.inputs[i]));
      problem.inputs.push_back(strided(tensors.back(), needs.inputs[i]));
    }
    for (size_t i = 0; i < node().operands.size(); ++i) {
      tensors.push_back(read(node().operands[i], needs.operands[i]));
      problem.operands.push_back(as_operand(strided(tensors.back(), needs.operands[i])));
    }
    for (ValueId output : node().outputs) {
      places_[output] = settle(output, order_for(output, tensors));
    }
    for (size_t i = 0; i < node().outputs.size(); ++i) {
      const Held value = held(node().outputs[i]);
      const bool direct = meets(needs.outputs[i], value, value.place.layout);
      tensors.push_back(direct ? value : allocate_for(needs.outputs[i], value));
      problem.outputs.push_back(strided(tensors.back(), needs.outputs[i]));
    }
    emit(problem, tensors, node_name(), node().sources);
    for (int i = 0; i < node().outputs.size(); ++i) {
      const ValueId output = node().outputs[i];
      const Held& written = tensors[problem.output_view(i)];
      if (written.place != places_[output]) copy(written, held(output), node().sources);
      finish(output);
    }
  }

  void copy(const Held& from, const Held& to, const std::vector<std::string>& sources) {
    emit(copy_problem(strided(from, {}), strided(to, {})), {from, to}, "copy of " + from.name,
         sources);
  }

  View view_of(const Problem& problem, const Tactic& tactic, int index, const Held& tensor) {
    for (const PackedWeight& weight : tactic.weights) {
      if (weight.view != index) continue;
      return flat_view(weights_.packed(tensor.constant, weight, tensor.name), weight.bytes, false);
    }
    const Place& place = tensor.place;
    return {.buffer = tensor.constant ? weights_.dense(tensor.constant, tensor.name) : place.buffer,
            .offset = is_empty(tensor.shape) ? 0 : place.layout.offset * size_of(tensor.type),
            .type = tensor.type,
            .shape = tensor.shape,
            .strides = problem.view(index).strides,
            .written = index >= problem.output_view()};
  }

  void emit(const Problem& problem, const std::vector<Held>& tensors, std::string name,
            const std::vector<std::string>& sources) {
    if (std::all_of(problem.outputs.begin(), problem.outputs.end(),
                    [](const Strided& output) { return is_empty(output.shape); })) {
      return;
    }
    const auto& [tactic, rivals, could_expand] = chooser_.choose(problem);
    Step step{.name = std::move(name),
              .sources = sources,
              .tactic = tactic.name,
              .has_scratch = tactic.scratch_bytes > 0,
              .seconds = static_cast<float>(tactic.seconds),
              .flops = problem.flops(),
              .rivals = rivals};
    for (int i = 0; i < tensors.size(); ++i) {
      step.views.push_back(view_of(problem, tactic, i, tensors[i]));
    }
    if (step.has_scratch) {
      const int64_t bytes = tactic.scratch_bytes;
      const int buffer = plan_.add_buffer({.name = "scratch of " + step.name, .bytes = bytes});
      step.views.push_back(flat_view(buffer, bytes, true));
    }
    born_.resize(plan_.program.buffers.size());
    for (const View& view : step.views) born_[view.buffer] = true;
    plan_.program.steps.push_back(std::move(step));
    plan_.origins.push_back({node_, tactic.call, tactic.may_overwrite, could_expand});
  }

  const Graph& graph_;
  const Formats formats_;
  Plan plan_;
  WeightStore weights_;
  Chooser chooser_;
  int node_ = -1;  // the one being lowered

  std::vector<Slot> slots_;                // the graph's outputs first
  std::vector<Place> places_;              // by value
  std::vector<Offer> offers_;              // by value
  std::vector<std::vector<Held>> copies_;  // by value, in other layouts or types
  std::vector<int> first_slots_;           // by Concat
  std::vector<bool> born_;                 // by buffer: whether a step has used it
};

}  // namespace

Plan lower(const Graph& graph, Backend& backend, const TacticRules& rules, const Program& header) {
  return Lowering(graph, backend, rules, header).run();
}

}  // namespace tare::plan
