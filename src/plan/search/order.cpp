#include "plan/search/order.h"

#include <algorithm>
#include <numeric>

#include "graph/tiling.h"
#include "plan/cut/region.h"
#include "plan/lower/formats.h"
#include "plan/memory/placement.h"

namespace tare::plan {
namespace {

// The most bytes that are alive at once, with a view as a part of its input and nothing in place.
int64_t peak_in_order(const Graph& graph, const std::vector<int>& order) {
  std::vector<Block> blocks;
  std::vector<int> block_of(graph.values.size(), -1);
  for (int time = 0; time < order.size(); ++time) {
    const Node& node = graph.nodes[order[time]];
    for (const ValueId read : reads_of(node)) {
      if (block_of[read] >= 0) blocks[block_of[read]].last = time;
    }
    for (const ValueId output : node.outputs) {
      block_of[output] =
          node.op->is_view() ? block_of[node.inputs[0]] : static_cast<int>(blocks.size());
      if (!node.op->is_view()) blocks.push_back({time, time, bytes_of(graph[output])});
    }
  }
  for (const Graph::Port& port : graph.outputs) {
    if (block_of[port.value] >= 0) blocks[block_of[port.value]].bytes = 0;
  }
  const std::vector<int64_t> live = live_bytes(blocks, static_cast<int>(order.size()));
  return *std::max_element(live.begin(), live.end());
}

// Sethi and Ullman's order, with the graph taken as if it were a tree.
class BranchOrder {
 public:
  explicit BranchOrder(const Graph& graph)
      : graph_(graph),
        flow_(graph),
        needs_(graph.nodes.size()),
        branches_(graph.nodes.size()),
        placed_(graph.nodes.size()) {}

  // Nothing moves past a node that does not tile, as that may depend on its place.
  std::vector<int> find() && {
    int begin = 0;
    for (int index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (node.outputs.size() == 1 &&
          tile_node(graph_, node, whole(graph_[node.outputs[0]].shape))) {
        weigh(index, begin);
        continue;
      }
      place_run(std::exchange(begin, index + 1), index);
      order_.push_back(index);
    }
    place_run(begin, static_cast<int>(graph_.nodes.size()));
    return std::move(order_);
  }

 private:
  int64_t left_by(int index) const { return bytes_of(graph_[graph_.nodes[index].outputs[0]]); }

  void weigh(int index, int begin) {
    std::vector<int>& branches = branches_[index];
    for (const ValueId read : reads_of(graph_.nodes[index])) {
      if (flow_.writers[read] >= begin) branches.push_back(flow_.writers[read]);
    }
    std::sort(branches.begin(), branches.end(), [&](int a, int b) {
      return std::pair(left_by(a) - needs_[a], a) < std::pair(left_by(b) - needs_[b], b);
    });
    branches.erase(std::unique(branches.begin(), branches.end()), branches.end());
    int64_t held = 0;
    for (const int branch : branches) {
      needs_[index] = std::max(needs_[index], held + needs_[branch]);
      held += left_by(branch);
    }
    needs_[index] = std::max(needs_[index], held + left_by(index));
  }

  void place_run(int begin, int end) {
    for (int root = begin; root < end; ++root) {
      const int reader = flow_.last_readers[graph_.nodes[root].outputs[0]];
      if (placed_[root] || (reader > root && reader < end)) continue;
      std::vector<std::pair<int, size_t>> path = {{root, 0}};  // a node, and its next branch
      while (!path.empty()) {
        auto& [index, next] = path.back();
        if (next < branches_[index].size()) {
          const int branch = branches_[index][next++];
          if (!placed_[branch]) path.emplace_back(branch, 0);
          continue;
        }
        placed_[index] = true;
        order_.push_back(index);
        path.pop_back();
      }
    }
  }

  const Graph& graph_;
  const Flow flow_;
  std::vector<int64_t> needs_;              // by node: bytes, while it and its branches run
  std::vector<std::vector<int>> branches_;  // by node: the writers of what it reads, in their order
  std::vector<bool> placed_;
  std::vector<int> order_;
};

}  // namespace

std::optional<Graph> reorder(const Graph& graph) {
  if (graph.nodes.empty()) return std::nullopt;
  std::vector<int> own(graph.nodes.size());
  std::iota(own.begin(), own.end(), 0);
  const std::vector<int> order = BranchOrder(graph).find();
  if (peak_in_order(graph, order) * 10 >= peak_in_order(graph, own) * 9) return std::nullopt;
  Graph result = graph;
  for (size_t i = 0; i < order.size(); ++i) result.nodes[i] = graph.nodes[order[i]];
  return result;
}

}  // namespace tare::plan
