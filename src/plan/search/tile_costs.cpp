#include "plan/search/tile_costs.h"

#include "plan/lower/key.h"

namespace tare::plan {
namespace {

// A slice of a constant. A tactic may sample it, but mostly only its extents matter here.
class Excerpt final : public Constant {
 public:
  Excerpt(ConstantPtr source, Box window)
      : Constant(source->type(), dims_at_max(shape_of(window))),
        source_(std::move(source)),
        window_(std::move(window)) {}

  Array read(const Box& window) const override {
    Box within = window;
    for (size_t axis = 0; axis < within.size(); ++axis) {
      const int64_t origin = window_[axis].begin.at_max();
      within[axis] = {window[axis].begin + origin, window[axis].end + origin};
    }
    return source_->read(within);
  }

 private:
  ConstantPtr source_;
  Box window_;
};

std::string key_of(const Graph& graph, const Node& node, const Part::Task& task) {
  Key key(*task.tile.op, task.tile.epilogue, node.arithmetic);
  for (const Dim& attribute : task.tile.op->signature()) key.add(attribute.at_usual());
  const auto add = [&](ValueId id, const Box& window) {
    key.add(2 * static_cast<int>(graph[id].type) + (graph[id].constant ? 1 : 0));
    for (const Range& range : window) key.add(range.end.at_usual() - range.begin.at_usual());
  };
  for (size_t i = 0; i < node.inputs.size(); ++i) add(node.inputs[i], task.tile.inputs[i]);
  for (size_t i = 0; i < task.tile.operands.size(); ++i)
    add(node.operands[i], task.tile.operands[i]);
  add(node.outputs[0], task.window);
  return std::move(key.bytes);
}

Strided as_wished(const Value& value, const Box& window, const Need& need,
                  const std::vector<int>& natural_order) {
  Strided tensor{{value.type, shape_of(window)}, {}, kWidestAlignment};
  if (value.constant) {
    tensor.strides = dense_strides(tensor.shape);
    tensor.constant = std::make_shared<Excerpt>(value.constant, window);
    return tensor;
  }
  tensor.type = need.type.value_or(value.type);
  const Format format{need.order.empty() ? natural_order : need.order, need.alignment};
  tensor.strides = lay_out(tensor, format).strides;
  return tensor;
}

Problem copy_of(int64_t elements) {
  const Strided row{{DataType::kFloat32, {elements}}, {1}, kWidestAlignment};
  return copy_problem(row, row);
}

}  // namespace

TileCosts::TileCosts(Backend& backend, TacticRules rules)
    : backend_(backend), rules_(std::move(rules)) {
  constexpr int64_t kMany = 1 << 22;
  copy_start_ = ask(copy_of(64)).seconds;
  copy_rate_ = (ask(copy_of(kMany)).seconds - copy_start_) / (kMany * sizeof(float));
}

TileCosts::Cost TileCosts::ask(const Problem& problem) {
  const Tactic tactic = choose_tactic(problem, backend_.tactics(problem), rules_).tactic;
  return {tactic.seconds, tactic.scratch_bytes};
}

TileCosts::Cost TileCosts::of(const Graph& graph, const Formats& formats, int index,
                              const Part::Task& task) {
  const Node& node = graph.nodes[index];
  std::string key = key_of(graph, node, task);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;

  const Needs& needs = formats.needs(index);
  const auto tensor = [&](ValueId id, const Box& window, const Need& need) {
    return as_wished(graph[id], window, need, formats.natural_order(id));
  };
  Problem problem{
      .op = task.tile.op, .epilogue = task.tile.epilogue, .arithmetic = node.arithmetic};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    problem.inputs.push_back(tensor(node.inputs[i], task.tile.inputs[i], needs.inputs[i]));
  }
  for (size_t i = 0; i < task.tile.operands.size(); ++i) {
    problem.operands.push_back(
        as_operand(tensor(node.operands[i], task.tile.operands[i], needs.operands[i])));
  }
  problem.outputs.push_back(tensor(node.outputs[0], task.window, needs.outputs[0]));
  return known_[std::move(key)] = ask(problem);
}

}  // namespace tare::plan
