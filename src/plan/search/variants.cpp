#include "plan/search/variants.h"

#include "plan/cut/cutter.h"
#include "plan/search/decompose.h"
#include "plan/search/order.h"

namespace tare::plan {
namespace {

constexpr int kAll = 1 << 30;
constexpr SkipTreatment kTreatments[] = {{0, 0},    {0, 1},    {0, kAll},
                                         {1, kAll}, {2, kAll}, {3, kAll}};
// Steps take memory too, and time to plan.
constexpr int64_t kMostSplitNodes = 8192;
constexpr size_t kMostBatches = 5;

Region whole_graph(const Graph& graph, int64_t batch) {
  return {0, static_cast<int>(graph.nodes.size()), 0, batch};
}

// Halves, quarters and so on; of very many, the smallest.
std::vector<int64_t> smaller_batches(const Graph& graph) {
  if (graph.nodes.empty() || graph.inputs.empty() || graph.nodes.back().outputs.empty()) return {};
  if (!graph.states.empty()) return {};
  const Shape& input = graph[graph.inputs[0].value].shape;
  const Shape& output = graph[graph.nodes.back().outputs[0]].shape;
  if (input.empty() || output.empty() || input[0] != output[0]) return {};
  const int64_t all = input[0].at_max();
  int64_t nodes = 0;  // with a slice for each thing that they read
  for (const Node& node : graph.nodes) nodes += std::max<int64_t>(std::ssize(node.inputs) - 2, 1);
  std::vector<int64_t> batches;
  for (int64_t batch = all; batch > 1;) {
    batch = ceil_div(batch, 2);
    if (ceil_div(all, batch) * nodes <= kMostSplitNodes) batches.push_back(batch);
  }
  if (batches.size() > kMostBatches) batches.erase(batches.begin(), batches.end() - kMostBatches);
  return batches;
}

// One for each treatment of the skips that makes a difference, and each batch.
void add_variants(const Graph& graph, const std::vector<int64_t>& batches, Variant variant,
                  std::vector<Variant>& variants) {
  for (const SkipTreatment& treatment : kTreatments) {
    const auto skips = std::make_shared<const TreatedSkips>(treat_skips(graph, treatment));
    if (variant.skips && skips->recomputed == variant.skips->recomputed &&
        skips->detached == variant.skips->detached) {
      continue;
    }
    variant.skips = skips;
    variants.push_back(variant);
    for (const int64_t batch : batches) variants.emplace_back(variant).batch = batch;
  }
}

}  // namespace

int64_t Variant::batch_parts() const {
  return batch == 0 ? 1 : Grid(skips->graph, whole_graph(skips->graph, batch)).parts();
}

std::optional<Graph> Variant::unit() const {
  if (batch == 0) return skips->graph;
  return first_part(skips->graph, whole_graph(skips->graph, batch));
}

Graph Variant::cut(std::span<const Region> regions) const {
  if (batch == 0) return cut_regions(skips->graph, regions);
  const Region all = whole_graph(skips->graph, batch);
  const auto length = static_cast<int>(unit().value().nodes.size());
  std::vector<Region> repeated;
  for (int part = 0; part < batch_parts(); ++part) {
    for (Region region : regions) {
      region.begin += part * length;
      region.end += part * length;
      repeated.push_back(region);
    }
  }
  return cut_regions(cut_regions(skips->graph, {&all, 1}), repeated);
}

std::vector<Variant> find_variants(const Graph& graph, bool may_fetch_rows) {
  std::vector<Variant> variants;
  const std::optional<Graph> reordered = reorder(graph);
  if (reordered) variants.push_back({std::make_shared<const TreatedSkips>(TreatedSkips{graph})});
  const Graph& ordered = reordered ? *reordered : graph;
  Variant variant{.is_reordered = reordered.has_value()};
  std::vector<int64_t> batches = smaller_batches(ordered);
  add_variants(ordered, batches, variant, variants);
  if (const std::optional<Graph> decomposed = decompose(ordered, may_fetch_rows)) {
    // It is for when splitting the batch is not enough.
    if (batches.size() > 1) batches = {batches.back()};
    variant.is_decomposed = true;
    add_variants(*decomposed, batches, variant, variants);
  }
  return variants;
}

}  // namespace tare::plan
