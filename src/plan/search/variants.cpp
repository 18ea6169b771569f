#include "plan/search/variants.h"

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
  if (graph.nodes.empty() || graph.inputs.empty()) return {};
  const Shape& input = graph[graph.inputs[0].value].shape;
  const Shape& output = graph[graph.nodes.back().outputs[0]].shape;
  if (input.empty() || output.empty() || input[0] != output[0]) return {};
  const int64_t all = input[0].at_max();
  std::vector<int64_t> batches;
  for (int64_t batch = all; batch > 1;) {
    batch = ceil_div(batch, 2);
    if (ceil_div(all, batch) * std::ssize(graph.nodes) <= kMostSplitNodes) batches.push_back(batch);
  }
  if (batches.size() > kMostBatches) batches.erase(batches.begin(), batches.end() - kMostBatches);
  return batches;
}

}  // namespace

int64_t Variant::batch_parts() const {
  return batch == 0 ? 1 : part_count(skips->graph, whole_graph(skips->graph, batch));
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
    for (const Region& region : regions) {
      repeated.push_back(
          {region.begin + part * length, region.end + part * length, region.axis, region.step});
    }
  }
  return cut_regions(cut_regions(skips->graph, {&all, 1}), repeated);
}

std::vector<Variant> find_variants(const Graph& graph) {
  const std::vector<int64_t> batches = smaller_batches(graph);
  std::vector<Variant> variants;
  for (const SkipTreatment& treatment : kTreatments) {
    const auto skips = std::make_shared<const TreatedSkips>(treat_skips(graph, treatment));
    if (!variants.empty() && skips->recomputed == variants.back().skips->recomputed &&
        skips->detached == variants.back().skips->detached) {
      continue;
    }
    variants.push_back({skips});
    for (int64_t batch : batches) variants.push_back({skips, batch});
  }
  return variants;
}

}  // namespace tare::plan
