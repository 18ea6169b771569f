#include "plan/lower/fetch_rows.h"

#include "graph/ops/gather.h"
#include "plan/lower/choice.h"
#include "plan/lower/strides.h"

namespace tare::plan {
namespace {

constexpr double kRowSeconds = 1.5e-6;  // a system call that reads from the page cache

OpPtr plain_gather() { return make_op<ops::Gather>({.checked = true}); }

}  // namespace

Shape FetchRows::signature() const { return {}; }

std::vector<TensorType> FetchRows::infer(std::span<const TensorType> inputs,
                                         Requirements& require) const {
  return plain_gather()->infer(inputs, require);
}

void FetchRows::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                          SymbolValues symbols) const {
  plain_gather()->reference(inputs, outputs, symbols);
}

std::optional<Tile> FetchRows::tile(std::span<const Shape> inputs, const Shape& output,
                                    const Box& window) const {
  std::optional<Tile> tile = plain_gather()->tile(inputs, output, window);
  if (!tile || tile->inputs[0] != whole(inputs[0])) return std::nullopt;
  tile->op = shared_from_this();
  return tile;
}

Needs fetch_rows_needs(const Graph& graph, const Node& node) {
  const auto dense = [&](ValueId value, DataType type) {
    return Need{.order = row_major(graph[value].rank()), .type = type, .dense = true};
  };
  return {.inputs = {{}, dense(node.inputs[1], DataType::kInt64)},
          .outputs = {dense(node.outputs[0], graph[node.inputs[0]].type)}};
}

Tactic fetch_rows_tactic(const Problem& problem, const Target& target) {
  const auto rows = static_cast<double>(element_count(problem.inputs[1].shape).at_usual());
  const auto bytes = static_cast<double>(bytes_of(problem.outputs[0]));
  return {.name = "fetch/rows",
          .seconds = rows * kRowSeconds + bytes / target.fetch_bandwidth,
          .weights = {weights_in_file(problem.inputs[0].constant)},
          .call = [] { return FetchCall{}; }};
}

}  // namespace tare::plan
