#include "plan/lower/formats.h"

#include <algorithm>

#include "graph/ops/concat.h"
#include "graph/ops/transpose.h"
#include "plan/lower/bodies.h"

namespace tare::plan {
namespace {

// Views and Concats looked through. A limit keeps long chains of them from costing quadratic time.
constexpr int kDepth = 6;
// Costs are in bytes copied. A kernel that is denied a mere wish is taken to lose part of a copy.
constexpr double kDeniedWish = 0.4;

const Need kNoNeed;

void add_once(std::vector<Format>& formats, Format format) {
  if (std::find(formats.begin(), formats.end(), format) != formats.end()) return;
  formats.push_back(std::move(format));
}

void add_wish(std::vector<Format>& formats, const Need& need, int rank) {
  if (need.order.empty() && need.alignment == 1) return;
  add_once(formats, {need.order.empty() ? row_major(rank) : need.order, need.alignment});
}

double miss(const Need& need, const Value& value, const Layout& layout) {
  if (!meets(need, value, layout)) return 1;
  return grants_order(need, value.shape, layout) ? 0 : kDeniedWish;
}

}  // namespace

bool is_concat(const Node& node) { return node.op->as<ops::Concat>() != nullptr; }

std::vector<ValueId> reads_of(const Node& node) {
  std::vector<ValueId> reads = node.inputs;
  reads.insert(reads.end(), node.operands.begin(), node.operands.end());
  return reads;
}

std::vector<Layout> concat_parts(const Graph& graph, const Node& concat, const Layout& layout) {
  const int axis = concat.op->as<ops::Concat>()->axis;
  std::vector<Layout> parts;
  Layout part = layout;
  for (ValueId input : concat.inputs) {
    parts.push_back(part);
    part.offset += graph[input].shape[axis] * layout.strides[axis];
  }
  return parts;
}

Formats::Formats(const Graph& graph, const Backend& backend)
    : graph_(graph),
      needs_(graph.nodes.size()),
      writer_(graph.values.size(), -1),
      writer_needs_(graph.values.size(), &kNoNeed),
      readers_(graph.values.size()),
      natural_(graph.values.size()) {
  for (const Graph::Port& input : graph.inputs) {
    natural_[input.value] = row_major(graph[input.value].rank());
  }
  for (int index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (is_step(node)) {
      note_step(index, backend);
    } else {
      for (ValueId input : node.inputs) readers_[input].push_back({index, nullptr});
    }
    for (ValueId output : node.outputs) {
      writer_[output] = index;
      const std::vector<int>& wish = writer_needs_[output]->order;
      natural_[output] = wish.empty() ? inherited_order(node, graph[output]) : wish;
    }
  }
}

void Formats::note_step(int index, const Backend& backend) {
  const Node& node = graph_.nodes[index];
  Needs& needs = needs_[index] =
      node.op->is_control() ? control_needs(node) : backend.needs(graph_, node);
  needs.inputs.resize(node.inputs.size());
  needs.operands.resize(node.operands.size());
  needs.outputs.resize(node.outputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    readers_[node.inputs[i]].push_back({index, &needs.inputs[i]});
  }
  for (size_t i = 0; i < node.operands.size(); ++i) {
    readers_[node.operands[i]].push_back({index, &needs.operands[i]});
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    writer_needs_[node.outputs[i]] = &needs.outputs[i];
  }
}

std::vector<int> Formats::inherited_order(const Node& node, const Value& output) const {
  std::vector<int> order = row_major(output.rank());
  int64_t largest = 0;
  for (ValueId read : reads_of(node)) {
    const Value& value = graph_[read];
    const bool comparable = value.rank() == output.rank() || node.op->is_view();
    if (value.constant || !comparable || bytes_of(value) <= largest) continue;
    largest = bytes_of(value);
    order = natural_[read];
  }
  if (!node.op->is_view() || largest == 0) return order;
  const Value& input = graph_[node.inputs[0]];
  const std::optional<Layout> seen = node.op->view(input.shape, lay_out(input, {order}));
  return seen ? order_of(output.shape, *seen,
                         input.rank() == output.rank() ? order : row_major(output.rank()))
              : row_major(output.rank());
}

const Need& Formats::writer_need(ValueId value) const { return *writer_needs_[value]; }

void Formats::collect_read(ValueId value, int depth, std::vector<Format>& formats) const {
  const int rank = graph_[value].rank();
  for (const Reader& reader : readers_[value]) {
    const Node& node = graph_.nodes[reader.node];
    if (reader.need != nullptr) add_wish(formats, *reader.need, rank);
    if (!node.op->is_view() || depth == 0) continue;
    std::vector<Format> beyond;
    collect_read(node.outputs[0], depth - 1, beyond);
    for (Format& format : beyond) {
      if (const auto* transpose = node.op->as<ops::Transpose>()) {
        for (int& axis : format.order) axis = transpose->order[axis];
      } else if (format.order.size() != rank) {
        add_once(formats, {channels_last(rank), format.alignment});
        format.order = row_major(rank);
      }
      add_once(formats, std::move(format));
    }
  }
}

void Formats::collect_written(ValueId value, int depth, std::vector<Format>& formats) const {
  add_wish(formats, writer_need(value), graph_[value].rank());
  if (writer_[value] < 0 || depth == 0 || !is_concat(graph_.nodes[writer_[value]])) return;
  for (ValueId part : graph_.nodes[writer_[value]].inputs)
    collect_written(part, depth - 1, formats);
}

double Formats::read_cost(ValueId id, const Layout& layout, int depth) const {
  const Value& value = graph_[id];
  const auto bytes = static_cast<double>(bytes_of(value));
  double worst = 0;  // readers share a copy
  double beyond = 0;
  for (const Reader& reader : readers_[id]) {
    const Node& node = graph_.nodes[reader.node];
    if (reader.need != nullptr) worst = std::max(worst, miss(*reader.need, value, layout));
    if (!node.op->is_view() || depth == 0) continue;
    const std::optional<Layout> seen = node.op->view(value.shape, layout);
    beyond += seen ? read_cost(node.outputs[0], *seen, depth - 1) : bytes;
  }
  return worst * bytes + beyond;
}

double Formats::write_cost(ValueId id, const Layout& layout, int depth) const {
  if (writer_[id] < 0 || depth == 0 || !is_concat(graph_.nodes[writer_[id]])) {
    return miss(writer_need(id), graph_[id], layout) * static_cast<double>(bytes_of(graph_[id]));
  }
  const Node& concat = graph_.nodes[writer_[id]];
  const std::vector<Layout> parts = concat_parts(graph_, concat, layout);
  double total = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    total += write_cost(concat.inputs[i], parts[i], depth - 1);
  }
  return total;
}

double Formats::cost(ValueId value, const Layout& layout) const {
  return write_cost(value, layout, 2) + read_cost(value, layout, kDepth);
}

Format Formats::best(ValueId id, const std::vector<int>& order) const {
  const Value& value = graph_[id];
  std::vector<Format> formats = {{order}};
  if (cost(id, lay_out(value, formats[0])) == 0) return formats[0];

  collect_written(id, 2, formats);
  collect_read(id, kDepth, formats);
  add_once(formats, {row_major(value.rank())});
  int widest = 1;
  for (const Format& format : formats) widest = std::max(widest, format.alignment);
  for (size_t i = 0, n = formats.size(); i < n; ++i) add_once(formats, {formats[i].order, widest});

  std::vector<double> costs;
  for (const Format& format : formats) costs.push_back(cost(id, lay_out(value, format)));
  return formats[std::min_element(costs.begin(), costs.end()) - costs.begin()];
}

bool Formats::prefers(ValueId id, const Layout& offered, const Format& own) const {
  const Value& value = graph_[id];
  if (!meets(writer_need(id), value, offered)) return false;
  const double with_copy = cost(id, lay_out(value, own)) + static_cast<double>(bytes_of(value));
  return cost(id, offered) <= with_copy;
}

}  // namespace tare::plan
