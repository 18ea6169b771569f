// Two passes. Backwards, the graph's outputs and each Concat offer their inputs the places where
// they are wanted. Forwards, each step takes its offer or a buffer of its own, and copies make up
// for offers that were declined and needs that were not met.
#include <algorithm>

#include "base/failure.h"
#include "graph/ops/control.h"
#include "plan/lower/bodies.h"
#include "plan/lower/formats.h"

namespace tare::plan {
namespace {

// A place where a value must end up: a graph's output, or a part of a Concat's.
struct Slot {
  ValueId value;
  Place place;
  bool filled = false;
  bool is_update = false;  // what lies there until then is an input
};

// A slot, as a value sees it from which the slot's value is only views away.
struct Offer {
  int slot = -1;
  Place place = {};

  explicit operator bool() const { return slot >= 0; }
};

class Lowering {
 public:
  Lowering(const Graph& graph, const Binding& binding, Emitter& emitter)
      : graph_(graph),
        binding_(binding),
        emitter_(emitter),
        formats_(graph, emitter.backend()),
        measures_(graph),
        writers_(graph.values.size(), -1),
        places_(graph.values.size()),
        offers_(graph.values.size()),
        copies_(graph.values.size()),
        first_slots_(graph.nodes.size()) {}

  void run() && {
    const int count = static_cast<int>(graph_.nodes.size());
    for (node_ = 0; node_ < count; ++node_) {
      for (ValueId output : node().outputs) writers_[output] = node_;
    }
    bind_ports();
    for (node_ = count - 1; node_ >= 0; --node_) make_offers();
    for (node_ = 0; node_ < count; ++node_) {
      if (!binding_.is_body) emitter_.node = node_;
      at_place(node_name(), [&] { lower_node(); });
    }
    node_ = count - 1;
    fill_outputs();
  }

 private:
  const Node& node() const { return graph_.nodes[node_]; }
  std::string node_name() const {
    return node().sources.empty() ? std::string(node().op->name()) : node().sources.front();
  }
  std::string name_of(ValueId value) const {
    return graph_[value].name.empty() && node_ >= 0 ? node_name() : graph_[value].name;
  }

  // Updates come first, so that they have the first claim on their values.
  void bind_ports() {
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      places_[graph_.inputs[i].value] = binding_.inputs[i];
    }
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      slots_.push_back({graph_.outputs[i].value, binding_.outputs[i]});
    }
    for (const Update& update : binding_.updates) {
      Slot& slot = slots_[update.output];
      slot.is_update = true;
      if (can_update_in_place(graph_, update)) offer(slot.value, {update.output, slot.place});
    }
    for (int i = 0; i < slots_.size(); ++i) {
      if (!slots_[i].is_update) offer(slots_[i].value, {i, slots_[i].place});
    }
  }

  // One update may be another's old value, as when a loop swaps two.
  void fill_outputs() {
    const std::span outputs = std::span(slots_).first(graph_.outputs.size());
    for (Slot& slot : outputs) {
      if (!slot.is_update) fill(slot, {});
    }
    for (Slot& slot : outputs) {
      const Held value = held(slot.value);
      const auto overwrites = [&](const Slot& other) {
        return other.is_update && other.place.buffer == value.place.buffer;
      };
      if (slot.filled || value.constant || value.place == slot.place ||
          std::none_of(outputs.begin(), outputs.end(), overwrites)) {
        continue;
      }
      const Held aside = emitter_.allocate(value, {row_major(value.rank())}, value.name);
      emitter_.copy(value, aside, {});
      places_[slot.value] = aside.place;
    }
    for (Slot& slot : outputs) fill(slot, {});
  }

  // Backwards.

  // A value cannot be written to a place that depends on what is measured only later.
  void offer(ValueId value, Offer offer) {
    const Layout& layout = offer.place.layout;
    const int known = std::max(measures_.latest(layout.strides), measures_.latest({layout.offset}));
    if (!offers_[value] && known <= writers_[value]) offers_[value] = std::move(offer);
  }

  void add_slot(ValueId value, const Place& place) {
    offer(value, {static_cast<int>(slots_.size()), place});
    slots_.push_back({value, place});
  }

  void make_offers() {
    if (is_concat(node())) return place_concat();
    if (!node().op->is_view()) return;
    const ValueId input = node().inputs[0];
    const ValueId output = node().outputs[0];
    const Offer& seen = offers_[output];
    if (!seen || offers_[input]) return;
    const std::optional<Layout> layout =
        invert_view(*node().op, graph_[input].shape, graph_[output].shape, seen.place.layout);
    if (layout) offer(input, {seen.slot, {seen.place.buffer, *layout}});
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
    // A cache that is appended to must not be copied whole, whatever its readers would like.
    if (offer && slots_[offer.slot].is_update && is_concat(graph_.nodes[writers_[value]])) {
      return offer.place;
    }
    if (offer && formats_.prefers(value, offer.place.layout, own)) return offer.place;
    return emitter_.allocate(graph_[value], own, name_of(value)).place;
  }

  // Forwards.

  void lower_node() {
    if (node().op->is_view()) return lower_view();
    if (node().op->as<ops::Measure>() != nullptr) return lower_measure();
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
    emitter_.copy(held(slot.value), {graph_[slot.value], slot.place}, sources);
  }

  // Takes note that a value has been computed. If it declined its offer it is copied there at once,
  // so that it need not linger, unless that would bring the offered buffer to life early.
  void finish(ValueId value) {
    const Offer& offer = offers_[value];
    if (!offer) return;
    if (places_[value] != offer.place) {
      if (emitter_.is_unborn(offer.place.buffer)) return;
      emitter_.copy(held(value), {graph_[value], offer.place}, node().sources);
    }
    slots_[offer.slot].filled = true;
  }

  void lower_measure() {
    const Held size = read(node().inputs[0], formats_.needs(node_).inputs[0]);
    emitter_.control({.kind = ControlCall::Kind::kMeasure,
                      .symbol = node().op->as<ops::Measure>()->symbol,
                      .requirements = measures_.requirements_at(node_)},
                     &size, "size of " + node_name(), "measure");
    places_[node().outputs[0]] = emitter_.place_of(held(node().inputs[0]));
  }

  void lower_view() {
    const ValueId input = node().inputs[0];
    const ValueId output = node().outputs[0];
    const Value& from = graph_[input];
    // A view of a constant depends on the shapes, or it would have been folded.
    places_[input] = emitter_.place_of(held(input));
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
    if (!inverse())
      places_[output] = emitter_.allocate(to, {row_major(to.rank())}, name_of(output)).place;
    const Layout layout = inverse().value_or(Layout{dense_strides(graph_[input].shape)});
    emitter_.copy(held(input), {graph_[input], {places_[output].buffer, layout}}, node().sources);
    finish(output);
  }

  // A buffer for `tensor` as `need` would have it.
  Held allocate_for(const Need& need, const Held& tensor) {
    const std::vector<int> order =
        need.order.empty() ? order_of(tensor.shape, tensor.place.layout, row_major(tensor.rank()))
                           : need.order;
    return emitter_.allocate({need.type.value_or(tensor.type), tensor.shape},
                             {order, need.alignment}, tensor.name);
  }

  Held read(ValueId id, const Need& need) {
    Held value = held(id);
    // Tactics take a constant in any type, but a body has been made for one.
    const bool is_exempt = !node().op->is_control() || need.type == value.type;
    if (value.constant ? is_exempt : meets(need, value, value.place.layout)) return value;
    value.place = emitter_.place_of(value);
    for (const Held& other : copies_[id]) {
      const bool same_type = other.type == need.type.value_or(value.type);
      if (same_type && meets(need, other, other.place.layout)) return other;
    }
    copies_[id].push_back(allocate_for(need, value));
    emitter_.copy(value, copies_[id].back(), node().sources);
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
    if (node().op->is_control()) {
      const auto first_write = tensors.begin() + problem.output_view();
      lower_lists(node(), node_name(), {tensors.begin(), first_write}, {first_write, tensors.end()},
                  emitter_);
    } else {
      emitter_.emit(problem, tensors, node_name(), node().sources);
    }
    for (int i = 0; i < node().outputs.size(); ++i) {
      const ValueId output = node().outputs[i];
      const Held& written = tensors[problem.output_view(i)];
      if (written.place != places_[output]) emitter_.copy(written, held(output), node().sources);
      finish(output);
    }
  }

  const Graph& graph_;
  const Binding& binding_;
  Emitter& emitter_;
  const Formats formats_;
  const Measures measures_;
  int node_ = -1;  // the one being lowered

  std::vector<int> writers_;               // by value: the node, or -1
  std::vector<Slot> slots_;                // the graph's outputs first
  std::vector<Place> places_;              // by value
  std::vector<Offer> offers_;              // by value
  std::vector<std::vector<Held>> copies_;  // by value, in other layouts or types
  std::vector<int> first_slots_;           // by Concat
};

}  // namespace

void lower_graph(const Graph& graph, const Binding& binding, Emitter& emitter) {
  Lowering(graph, binding, emitter).run();
}

}  // namespace tare::plan
