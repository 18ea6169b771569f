#include "plan/search/skips.h"

#include <algorithm>
#include <map>
#include <set>

#include "plan/cut/region.h"
#include "plan/lower/formats.h"

namespace tare::plan {
namespace {

constexpr int kLongWait = 5;       // nodes; a residual block is shorter
constexpr int kLargestCone = 8;    // nodes that may run again for one skip
constexpr int64_t kSmallest = 32;  // skips below this fraction of the largest value are ignored
constexpr int64_t kTiny = 1024;    // a value is, beside one of this many times its size

struct Skip {
  ValueId value;
  int reader;  // the node that ends the wait
  int64_t bytes;
};

// In the order of their readers, and each value at most once.
std::vector<Skip> find_skips(const Graph& graph, std::vector<int> touched) {
  int64_t largest = 0;
  for (const Node& node : graph.nodes) {
    for (ValueId output : node.outputs) largest = std::max(largest, bytes_of(graph[output]));
  }
  // Nodes that compute next to nothing, such as a norm's statistics, make no wait longer.
  std::vector<int> clock = {0};
  for (const Node& node : graph.nodes) {
    const bool counts = !node.outputs.empty() && bytes_of(graph[node.outputs[0]]) * kTiny > largest;
    clock.push_back(clock.back() + (counts ? 1 : 0));
  }
  for (const Graph::Port& output : graph.outputs) touched[output.value] = -1;
  std::vector<Skip> skips;
  for (int index = 0; index < graph.nodes.size(); ++index) {
    for (ValueId read : reads_of(graph.nodes[index])) {
      if (touched[read] < 0) continue;
      const int64_t bytes = bytes_of(graph[read]);
      const bool is_skip =
          clock[index] - clock[touched[read]] > kLongWait && bytes * kSmallest > largest;
      if (is_skip) skips.push_back({read, index, bytes});
      touched[read] = is_skip ? -1 : index;
    }
  }
  return skips;
}

// The fewest nodes that give the skip again from values of little more than half its size.
std::set<int> find_cone(const Graph& graph, const Skip& skip, const std::vector<int>& writers,
                        const std::vector<int>& last_readers) {
  std::set<int> cone;
  std::map<int, ValueId> kept = {{writers[skip.value], skip.value}};  // by writer
  while (cone.size() < kLargestCone) {
    const int index = kept.rbegin()->first;
    if (graph.nodes[index].op->is_control()) break;
    kept.erase(index);
    cone.insert(index);
    for (ValueId read : reads_of(graph.nodes[index])) {
      const bool is_tiny = bytes_of(graph[read]) * kTiny < skip.bytes;
      if (writers[read] < 0 || last_readers[read] >= skip.reader || is_tiny) continue;
      kept[writers[read]] = read;
    }
    int64_t bytes = 0;
    for (const auto& [writer, value] : kept) bytes += bytes_of(graph[value]);
    if (bytes <= skip.bytes / 2 + skip.bytes / 16) return cone;
  }
  return {};
}

using Renaming = std::map<ValueId, ValueId>;

Node renamed(Node node, const Renaming& renaming) {
  for (std::vector<ValueId>* reads : {&node.inputs, &node.operands}) {
    for (ValueId& read : *reads) {
      if (const auto found = renaming.find(read); found != renaming.end()) read = found->second;
    }
  }
  return node;
}

// Appends the cone's nodes again, and returns the new `value`.
ValueId append_cone(const Graph& from, const std::set<int>& cone, ValueId value, Graph& to) {
  Renaming again;
  for (int index : cone) {
    Node node = renamed(from.nodes[index], again);
    for (ValueId& output : node.outputs) {
      to.values.push_back(from[output]);
      const auto twin = static_cast<ValueId>(to.values.size()) - 1;
      again[output] = twin;
      output = twin;
    }
    to.nodes.push_back(std::move(node));
  }
  return again.at(value);
}

// In a dense block each Concat has all that the one before has, and more. Whole, they share one
// buffer, which the block's input would bring to life early. In stripes they are copies, and fewer
// if each takes the one before as it is. Gives the number of blocks.
int nest_dense_blocks(Graph& graph) {
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  std::map<ValueId, std::pair<Node, Node*>>
      latest;  // by first input: as it was, and its block's first
  std::set<const Node*> heads;
  for (Node& node : nodes) {
    if (!is_concat(node)) continue;
    const Node original = node;
    const auto [entry, is_first] = latest.try_emplace(node.inputs[0], original, &node);
    const auto& [before, head] = entry->second;
    const auto shared = std::ssize(before.inputs);
    if (is_first || shared >= std::ssize(node.inputs) ||
        before.op->signature() != node.op->signature() ||
        !std::equal(before.inputs.begin(), before.inputs.end(), node.inputs.begin())) {
      continue;
    }
    node.inputs.erase(node.inputs.begin() + 1, node.inputs.begin() + shared);
    node.inputs[0] = before.outputs[0];
    heads.insert(head);
    entry->second.first = original;
  }
  for (Node& node : nodes) {
    if (heads.contains(&node) && !graph[node.inputs[0]].constant) {
      node.inputs[0] = append_copy(graph, node.inputs[0], node.sources);
    }
    graph.nodes.push_back(std::move(node));
  }
  return static_cast<int>(heads.size());
}

// Drops the nodes that nothing reads any more.
void drop_dead_nodes(Graph& graph) {
  std::vector<bool> read(graph.values.size());
  for (const Graph::Port& output : graph.outputs) read[output.value] = true;
  std::vector<Node> alive;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool is_read =
        std::any_of(node->outputs.begin(), node->outputs.end(), [&](int v) { return read[v]; });
    if (!is_read && !node->op->is_control()) continue;
    for (ValueId value : reads_of(*node)) read[value] = true;
    alive.push_back(std::move(*node));
  }
  std::reverse(alive.begin(), alive.end());
  graph.nodes = std::move(alive);
}

}  // namespace

TreatedSkips treat_skips(Graph graph, const SkipTreatment& treatment) {
  const int blocks = treatment.detached > 0 ? nest_dense_blocks(graph) : 0;
  const auto [writers, last] = Flow(graph);
  const std::vector<Skip> skips = find_skips(graph, writers);
  std::set<int64_t, std::greater<>> sizes;
  for (const Skip& skip : skips) sizes.insert(skip.bytes);

  TreatedSkips result{.graph = graph, .detached = blocks};
  Graph& to = result.graph;
  to.nodes.clear();
  Renaming renaming;
  auto skip = skips.begin();
  for (int index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (; skip != skips.end() && skip->reader == index; ++skip) {
      const auto rank = std::distance(sizes.begin(), sizes.find(skip->bytes));
      const std::set<int> cone =
          rank < treatment.recomputed ? find_cone(graph, *skip, writers, last) : std::set<int>{};
      if (!cone.empty()) {
        renaming[skip->value] = append_cone(graph, cone, skip->value, to);
        ++result.recomputed;
      } else if (rank < treatment.detached && is_concat(node)) {
        renaming[skip->value] = append_copy(to, skip->value, node.sources);
        ++result.detached;
      }
    }
    to.nodes.push_back(renamed(node, renaming));
  }
  drop_dead_nodes(to);
  return result;
}

}  // namespace tare::plan
