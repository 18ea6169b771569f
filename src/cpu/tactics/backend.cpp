// The CPU as the planner sees it.
#include "cpu/runtime/layout.h"
#include "cpu/tactics/tactics.h"
#include "graph/ops/attention.h"
#include "graph/ops/block_matmul.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "passes/moments.h"
#include "plan/lower/custom.h"
#include "plan/lower/fetch_rows.h"

namespace tare::cpu {
namespace {

// Windows want float32 or bytes with the channels last. An image of a few floats a pixel is read as
// it comes, and any output can be written in another order: those cost less than a copy would.
Needs window_needs(const Value& x) {
  const bool is_wide = is_float(x.type) && x.shape[1].at_max() >= kFewChannels;
  const Need order{.order = channels_last(x.rank())};
  if (is_byte(x.type))
    return {.inputs = {{.order = order.order, .strict = true}}, .outputs = {order}};
  const Need dense{.order = order.order, .strict = true, .type = DataType::kFloat32};
  return {.inputs = {is_wide ? dense : order}, .outputs = {order}};
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options) : target_(options.target), cpu_(options) {}

  // A group's few channels make short rows. The moments of each channel, and a formula, do not.
  void rewrite(Graph& graph) const override { passes::split_norms(graph, passes::is_group_norm); }

  Needs needs(const Graph& graph, const Node& node) const override {
    const Op& op = *node.op;
    if (op.as<ops::Custom>()) return custom_needs(graph, node);
    if (op.as<plan::FetchRows>()) return plan::fetch_rows_needs(graph, node);
    if (op.as<ops::Conv>() || op.as<ops::Pool>()) return window_needs(graph[node.inputs[0]]);
    if (op.as<ops::MatMul>() || op.as<ops::BlockMatMul>()) {
      const Need rows{.order = row_major(graph[node.outputs[0]].rank())};
      return {.inputs = {rows}, .outputs = {rows}};
    }
    // Heads inside positions, so that joining them afterwards is a view.
    if (op.as<ops::Attention>()) return {.outputs = {{.order = {0, 2, 1, 3}}}};
    return {};
  }

  std::vector<Tactic> tactics(const Problem& problem) override {
    if (problem.op->as<ops::Custom>()) return {custom_tactic(problem, target_)};
    if (problem.op->as<plan::FetchRows>()) return {plan::fetch_rows_tactic(problem, target_)};
    Tactics tactics;
    for (const auto add :
         {add_conv_tactics, add_winograd_tactics, add_matmul_tactics, add_slide_tactics,
          add_block_tactics, add_attention_tactics, add_plain_tactics}) {
      add(cpu_, problem, tactics);
    }
    return tactics;
  }

 private:
  Target target_;
  Cpu cpu_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  return std::make_unique<CpuBackend>(options);
}

}  // namespace tare::cpu
