#include "passes/bodies.h"

#include <algorithm>

#include "graph/ops/control.h"
#include "passes/each.h"

namespace tare {

void run_passes_on_bodies(Graph& graph, const PassOptions& options,
                          const std::function<void(Graph&)>& finish) {
  const auto rewritten = [&](Graph body, std::span<const ValueId> inputs,
                             std::span<const ValueId> outputs) {
    PassOptions own = options;
    own.quantise = {};
    own.io_types.clear();
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      own.io_types[body.inputs[i].name] = graph[inputs[i]].type;
    }
    for (size_t i = 0; i < body.outputs.size(); ++i) {
      own.io_types[body.outputs[i].name] = graph[outputs[i]].type;
    }
    std::erase_if(own.keep_fp32, [&](const std::string& pattern) {
      return std::none_of(body.nodes.begin(), body.nodes.end(), [&](const Node& node) {
        return passes::keeps_fp32(node, {.keep_fp32 = {pattern}});
      });
    });
    run_passes(body, own);
    run_passes_on_bodies(body, own, finish);
    finish(body);
    return std::make_shared<const Graph>(std::move(body));
  };

  for (Node& node : graph.nodes) {
    if (const auto* op = node.op->as<ops::Loop>()) {
      ops::LoopAttributes loop = op->attributes();
      std::vector<ValueId> inputs = node.inputs;
      std::copy_n(node.outputs.begin(), loop.carried, inputs.begin());
      loop.body = rewritten(*loop.body, inputs, node.outputs);
      node.op = make_op<ops::Loop>(std::move(loop));
    } else if (const auto* op = node.op->as<ops::Branch>()) {
      ops::BranchAttributes branch = op->attributes();
      std::span<const ValueId> inputs = node.inputs;
      for (ops::Body& arm : branch.arms) {
        arm = rewritten(*arm, inputs, node.outputs);
        inputs = inputs.subspan(arm->inputs.size());
      }
      node.op = make_op<ops::Branch>(std::move(branch));
    }
  }
}

}  // namespace tare
