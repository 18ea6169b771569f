#include "cli/commands/stepwise.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "base/failure.h"
#include "base/temporary_path.h"
#include "base/units.h"
#include "builder/budget.h"
#include "cli/common/session.h"
#include "graph/compare.h"
#include "graph/evaluate.h"
#include "graph/ops/concat.h"
#include "graph/ops/control.h"
#include "passes/precision/ports.h"

namespace tare::cli {
namespace {

// The results of an engine's steps. It builds engines that copy some of them to further outputs,
// which leaves the steps themselves their layouts and tactics.
class Taps {
 public:
  Taps(const Graph& graph, std::span<const Array> inputs, Job& job)
      : graph_(graph), inputs_(inputs), job_(job) {}

  // Nodes are asked for in order.
  std::vector<Array> outputs_of(size_t node) {
    const std::vector<ValueId>& ids = graph_.nodes[node].outputs;
    if (!results_.contains(ids[0])) run_from(node);
    std::vector<Array> arrays;
    for (const ValueId id : ids) arrays.push_back(results_.extract(id).mapped());
    return arrays;
  }

 private:
  static constexpr int64_t kMostBytes = 256 * kMiB;
  static constexpr size_t kMostTaps = 1024;

  static std::string port_of(ValueId id) { return fmt::format("tare.check.{}", id); }

  void run_from(size_t first) {
    Graph tapped = graph_;
    std::vector<ValueId> taps;
    int64_t bytes = 0;
    for (const Node& node : std::span(graph_.nodes).subspan(first)) {
      if (bytes >= kMostBytes || taps.size() >= kMostTaps) break;
      if (node.op->is_view()) continue;
      for (const ValueId id : node.outputs) {
        const ValueId copy = passes::add_twin(tapped, id, graph_[id].type);
        tapped.nodes.push_back(passes::cast_node(tapped, id, copy, node.sources));
        tapped.add_output(port_of(id), copy);
        taps.push_back(id);
        bytes += element_count(graph_[id].shape).at_max() * size_of(graph_[id].type);
      }
    }
    const TemporaryPath file;
    job_.replace_graph(std::move(tapped));
    write_plan(file.path(), plan_alone(job_));
    const Engine engine =
        unwrap(Engine::load(file.path(), {.device = job_.options().device, .exclusive = true}));
    Context context = unwrap(engine.create_context());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const std::string& name = graph_.inputs[i].name;
      if (is_state(graph_, name)) continue;
      unwrap(context.set_shape(name, inputs_[i].dims()));
      unwrap(context.write(name, inputs_[i].bytes()));
    }
    unwrap(context.run());
    for (const ValueId id : taps) results_[id] = read_output(context, port_of(id), graph_[id].type);
  }

  const Graph& graph_;
  std::span<const Array> inputs_;
  Job& job_;
  std::map<ValueId, Array> results_;
};

// Float16 inner values become float32, so that results can be seen before they are rounded.
Graph widened(Graph graph) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (is_float(graph[id].type)) graph[id].type = wide(graph[id].type);
    }
  }
  return graph;
}

// The imported model's tensors by name. It is evaluated only as far as has been asked for.
class Original {
 public:
  Original(const Graph& model, std::span<const Array> inputs, const Graph& prepared)
      : model_(widened(model)), state_(model_, inputs) {
    std::map<std::string, int> uses;
    for (const Node& node : prepared.nodes) uses[prepared[node.outputs[0]].name] = 0;
    for (const Node& node : model_.nodes) {
      const auto found = uses.find(model_[node.outputs[0]].name);
      if (found != uses.end()) ++found->second;
    }
    for (const auto& [name, count] : uses) {
      if (count == 1 && !name.empty()) wanted_[name] = {};
    }
  }

  std::optional<Array> take(const std::string& name) {
    const auto found = wanted_.find(name);
    if (found == wanted_.end()) return {};
    while (!found->second) {
      const Node& node = *state_.next();
      const std::vector<Array> outputs = state_.compute(node);
      state_.advance(outputs);
      const auto made = wanted_.find(model_[node.outputs[0]].name);
      if (made != wanted_.end()) made->second = outputs[0];
    }
    return wanted_.extract(found).mapped();
  }

  std::vector<Array> finish() { return state_.finish(); }

 private:
  Graph model_;
  Evaluation state_;
  std::map<std::string, std::optional<Array>> wanted_;
};

double largest_in(const Array& array, bool finite_only) {
  const Array floats = array.converted(DataType::kFloat32);
  float largest = 0;
  for (const float x : floats.as<float>()) {
    if (!finite_only || std::isfinite(x)) largest = std::max(largest, std::abs(x));
  }
  return largest;
}

bool overflows(const Graph& graph, const Node& node, double largest) {
  const auto is_half = [&](ValueId id) { return graph[id].type == DataType::kFloat16; };
  if (is_half(node.outputs[0]) && std::isinf(from_half(to_half(static_cast<float>(largest)))))
    return true;
  const ValueId weights = node.inputs.size() == 2 ? node.inputs[1] : -1;
  return weights >= 0 && is_half(weights) && graph[weights].constant &&
         std::isinf(largest_in(graph[weights].constant->read(), false));
}

}  // namespace

double error_of(const Array& actual, const Array& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.dims() != expected.dims()) return kInfinity;
  const Difference found = difference(actual, expected);
  return is_float(expected.type()) && std::isinf(found.worst) ? kInfinity : found.relative_l2;
}

Stepwise check_steps(Job job, std::span<const Array> inputs, bool on_device) {
  const Graph graph = job.graph();
  const Graph unrounded = widened(graph);
  Original original(job.model(), inputs, graph);
  Evaluation state(graph, inputs);
  Taps taps(graph, inputs, job);
  Stepwise result;
  std::map<ValueId, size_t> step_behind;  // a view shows the result of the step behind it
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    std::vector<Array> outputs =
        evaluate(node.op->as<ops::Concat>() != nullptr ? graph : unrounded, node,
                 state[node.inputs], state[node.operands], state.symbols());
    const double largest = largest_in(outputs[0], true);
    for (size_t k = 0; k < outputs.size(); ++k)
      outputs[k] = outputs[k].converted(graph[node.outputs[k]].type);
    if (!node.op->is_view()) {
      StepCheck step{.name = node.sources.empty() ? graph[node.outputs[0]].name : node.sources[0],
                     .operation = std::string(node.op->name()),
                     .largest = largest,
                     .overflows = overflows(graph, node, largest)};
      // The rows of turns that a loop did not take are anything.
      const auto* loop = node.op->as<ops::Loop>();
      const bool is_defined = loop == nullptr || !loop->stops || loop->rows.empty();
      const std::vector<Array> actual = on_device && is_defined ? taps.outputs_of(i) : outputs;
      for (size_t k = 0; k < actual.size(); ++k)
        step.error = std::max(step.error, error_of(actual[k], outputs[k]));
      outputs = actual;
      step_behind[node.outputs[0]] = result.steps.size();
      result.steps.push_back(std::move(step));
    } else if (step_behind.contains(node.inputs[0])) {
      step_behind[node.outputs[0]] = step_behind[node.inputs[0]];
    }
    const std::optional<Array> truth = original.take(graph[node.outputs[0]].name);
    if (truth && truth->dims() == outputs[0].dims() && step_behind.contains(node.outputs[0])) {
      std::optional<double>& drift = result.steps[step_behind[node.outputs[0]]].drift;
      drift = std::max(drift.value_or(0), error_of(outputs[0], *truth));
    }
    state.advance(outputs);
  }
  result.expected = original.finish();
  result.simulated = state.finish();
  return result;
}

}  // namespace tare::cli
