#include "quantise/sites.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/ops/concat.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduce.h"
#include "graph/ops/resize.h"
#include "passes/quantised/steps.h"

namespace tare::quantise {
namespace {

// A first layer gains little, and its input would have to be quantised in a step of its own.
constexpr int64_t kMostStemChannels = 4;

bool hands_on(const Node& node) { return passes::only_picks(node) && node.epilogue.empty(); }

bool averages(const Node& node) {
  const auto* reduce = node.op->as<ops::Reduce>();
  const auto* resize = node.op->as<ops::Resize>();
  return node.op->as<ops::Pool>() != nullptr ||
         (reduce != nullptr && reduce->kind == ops::Reduce::Kind::kMean) ||
         (resize != nullptr && resize->mode != ops::Resize::Mode::kCubic);
}

class SiteFinder {
 public:
  SiteFinder(const Graph& graph, const Policy& policy)
      : graph_(graph),
        policy_(policy),
        producers_(graph.values.size()),
        readers_(graph.values.size()),
        is_port_(graph.values.size()),
        is_quantised_(graph.values.size()),
        parents_(graph.values.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const Node& node = graph.nodes[i];
      for (const ValueId id : node.outputs) producers_[id] = &node;
      for (const ValueId id : passes::values_read(node)) readers_[id].push_back(i);
      if (!hands_on(node)) continue;
      for (const ValueId id : node.inputs) parents_[root(id)] = root(node.outputs[0]);
    }
    for (const auto* ports : {&graph.inputs, &graph.outputs}) {
      for (const Graph::Port& port : *ports) is_port_[port.value] = true;
    }
  }

  std::vector<Site> find() {
    std::map<ValueId, std::vector<ValueId>> families;
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) families[root(id)].push_back(id);
    for (const auto& [first, members] : families) {
      if (is_shareable(members)) {
        add_site(members, true);
        continue;
      }
      for (const ValueId id : members) {
        if (!products_of({id}).empty()) add_site({id}, false);
      }
    }
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (lies_between_layers(id)) add_site({id}, true);
    }
    double total = 0;
    for (const Site& site : sites_) total += site.share;
    for (Site& site : sites_) site.share /= std::max(total, 1.0);
    return std::move(sites_);
  }

 private:
  ValueId root(ValueId id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }

  // Whether it is a product that can and should take bytes.
  bool multiplies(const Node& node) const {
    const auto* conv = node.op->as<ops::Conv>();
    if (conv == nullptr && node.op->as<ops::MatMul>() == nullptr) return false;
    const Value& x = graph_[node.inputs[0]];
    const Value& w = graph_[node.inputs[1]];
    const bool has_floats = wide(w.type) == DataType::kFloat32 && size_of(w.type) > 1;
    if (x.constant || !is_float(x.type) || !w.constant || element_count(w.shape) == 0 ||
        (!has_floats && w.type != policy_.type) || policy_.keeps(node))
      return false;
    return conv == nullptr || (x.shape[1].at_max() > kMostStemChannels &&
                               (conv->groups == 1 || !is_float(policy_.type)));
  }

  std::vector<size_t> products_of(const std::vector<ValueId>& values) const {
    std::vector<size_t> products;
    for (const ValueId id : values) {
      for (const size_t i : readers_[id]) {
        if (multiplies(graph_.nodes[i]) && graph_.nodes[i].inputs[0] == id) products.push_back(i);
      }
    }
    return products;
  }

  bool only_adds(const Node& reader, ValueId id) const {
    return !policy_.keeps(reader) &&
           (averages(reader) || std::count(reader.inputs.begin(), reader.inputs.end(), id) == 0);
  }

  // Feature maps are shared; the running sums of a transformer need more than eight bits.
  bool is_shareable(const std::vector<ValueId>& members) const {
    bool is_convolved = false;
    bool has_other_readers = false;
    for (const ValueId id : members) {
      if (is_port_[id] || producers_[id] == nullptr || producers_[id]->outputs.size() != 1 ||
          policy_.keeps(*producers_[id]))
        return false;
      for (const size_t i : readers_[id]) {
        const Node& reader = graph_.nodes[i];
        const bool is_product = multiplies(reader) && reader.inputs[0] == id;
        if (!is_product && !hands_on(reader) && !only_adds(reader, id)) return false;
        is_convolved = is_convolved || (is_product && reader.op->as<ops::Conv>() != nullptr);
        has_other_readers = has_other_readers || (!is_product && !reader.op->is_view()) ||
                            std::count(reader.operands.begin(), reader.operands.end(), id) > 0;
      }
    }
    return is_convolved && has_other_readers && !is_float(policy_.type);
  }

  // A convolution's result that no product reads, but that goes into one's input, as a shortcut
  // does.
  bool lies_between_layers(ValueId id) const {
    const Node* maker = producers_[id];
    if (is_quantised_[id] || is_port_[id] || maker == nullptr ||
        maker->op->as<ops::Conv>() == nullptr || !multiplies(*maker) ||
        !is_float(graph_[id].type) || is_float(policy_.type))
      return false;
    bool leads_on = false;
    for (const size_t i : readers_[id]) {
      const Node& reader = graph_.nodes[i];
      if (!only_adds(reader, id) || hands_on(reader)) return false;
      const ValueId result = reader.outputs[0];
      leads_on = leads_on || (is_quantised_[result] && graph_[result].shape == graph_[id].shape);
    }
    return leads_on;
  }

  bool is_not_negative(const Formula& formula, int i) const {
    const Term& term = formula.terms[i];
    if (term.fn == Fn::kConstant) return term.real >= 0 && is_float(term.type);
    if (term.fn == Fn::kMax)
      return is_not_negative(formula, term.a) || is_not_negative(formula, term.b);
    if (term.fn == Fn::kMin)
      return is_not_negative(formula, term.a) && is_not_negative(formula, term.b);
    return term.fn == Fn::kSigmoid || term.fn == Fn::kAbs || term.fn == Fn::kExp;
  }

  bool is_not_negative(ValueId id, int depth) const {
    constexpr int kDeepest = 6;
    const Node* node = producers_[id];
    if (node == nullptr || depth == kDeepest) return false;
    if (!node->epilogue.empty()) return is_not_negative(node->epilogue, node->epilogue.last());
    return (hands_on(*node) || averages(*node)) &&
           std::all_of(node->inputs.begin(), node->inputs.end(),
                       [&](ValueId input) { return is_not_negative(input, depth + 1); });
  }

  // Through maxima at most, which a channel's factor passes through.
  bool reaches_only_products(const Site& site, const std::vector<ValueId>& members) const {
    for (const ValueId id : members) {
      for (const size_t i : readers_[id]) {
        const Node& reader = graph_.nodes[i];
        const bool passes =
            multiplies(reader) || (hands_on(reader) && reader.op->as<ops::Pool>() != nullptr);
        if (!passes || std::count(reader.operands.begin(), reader.operands.end(), id) > 0)
          return false;
      }
    }
    return site.values.size() == 1;
  }

  // Each product must have weights of its own, in floats, with the channels on one axis.
  int channel_axis(const Site& site, const std::vector<ValueId>& members) const {
    if (is_float(policy_.type) || (site.is_shared && !reaches_only_products(site, members)))
      return -1;
    std::set<int> axes;
    for (const size_t i : site.products) {
      const Node& node = graph_.nodes[i];
      const Value& w = graph_[node.inputs[1]];
      const auto* conv = node.op->as<ops::Conv>();
      const bool is_plain =
          conv == nullptr ? w.rank() == 2
                          : !conv->transposed && (conv->groups == 1 ||
                                                  (w.shape[0] == conv->groups && w.shape[1] == 1));
      if (!is_plain || size_of(w.type) == 1 || readers_[node.inputs[1]].size() > 1) return -1;
      axes.insert(conv != nullptr ? 1 : w.rank() - 1);
    }
    return axes.size() == 1 && graph_[site.values[0]].shape[*axes.begin()].is_constant()
               ? *axes.begin()
               : -1;
  }

  void name(Site& site, const std::vector<ValueId>& members) {
    std::vector<ValueId> named = site.values;
    named.insert(named.end(), members.begin(), members.end());
    for (const Node* view = producers_[named[0]]; view != nullptr && view->op->is_view();
         view = producers_[view->inputs[0]]) {
      named.push_back(view->inputs[0]);
    }
    for (const ValueId id : named) {
      if (!graph_[id].name.empty()) site.aliases.push_back(graph_[id].name);
    }
    const auto is_free = [&](const std::string& alias) { return !names_.contains(alias); };
    if (const auto free = std::find_if(site.aliases.begin(), site.aliases.end(), is_free);
        free != site.aliases.end()) {
      site.name = *free;
    } else {
      const Node* maker = producers_[site.values[0]];
      const std::string base =
          maker == nullptr || maker->sources.empty() ? "tensor" : maker->sources[0];
      for (int number = 0; site.name.empty() || !is_free(site.name); ++number)
        site.name = base + ":" + std::to_string(number);
    }
    names_.insert(site.name);
  }

  void add_site(const std::vector<ValueId>& members, bool is_shared) {
    // A byte that is not moved saves about as much time as this much arithmetic.
    constexpr double kFlopsPerElement = 200;
    Site site{.is_shared = is_shared,
              .products = products_of(members),
              .is_unsigned = true,
              .takes_zero = !is_float(policy_.type)};
    for (const ValueId id : members) {
      is_quantised_[id] = true;
      if (is_shared && hands_on(*producers_[id])) continue;
      site.values.push_back(id);
      site.is_unsigned = site.is_unsigned && is_not_negative(id, 0);
      site.share +=
          kFlopsPerElement * static_cast<double>(element_count(graph_[id].shape).at_usual());
    }
    for (const size_t i : site.products) {
      const Node& node = graph_.nodes[i];
      site.share += node.op->flops(graph_.shapes_of(node.inputs), graph_[node.outputs[0]].shape);
      const auto* conv = node.op->as<ops::Conv>();
      if (conv == nullptr) continue;
      const auto pads = [](const ops::Sliding& axis) {
        return max(axis.pad_begin, axis.pad_end).highest() > 0;
      };
      if (conv->transposed ||
          (!policy_.fills_padding && std::any_of(conv->axes.begin(), conv->axes.end(), pads)))
        site.takes_zero = false;
    }
    site.channel_axis = channel_axis(site, members);
    name(site, members);
    sites_.push_back(std::move(site));
  }

  const Graph& graph_;
  const Policy& policy_;
  std::vector<const Node*> producers_;
  std::vector<std::vector<size_t>> readers_;
  std::vector<bool> is_port_;
  std::vector<bool> is_quantised_;
  std::vector<ValueId> parents_;  // a forest of values that hand their elements on to each other
  std::set<std::string> names_;
  std::vector<Site> sites_;
};

}  // namespace

std::vector<Site> find_sites(const Graph& graph, const Policy& policy) {
  return SiteFinder(graph, policy).find();
}

// Where several tensors share a scale, it covers them all. An alias that is another site's name is
// that site's.
SiteRanges given_ranges(const std::vector<Site>& sites, const TensorRanges& ranges) {
  std::set<std::string> names;
  for (const Site& site : sites) names.insert(site.name);
  SiteRanges all;
  for (const Site& site : sites) {
    std::optional<TensorRange>& range = all.emplace_back();
    if (const auto own = ranges.find(site.name); own != ranges.end()) range = own->second;
    for (const std::string& alias : site.aliases) {
      const auto found = ranges.find(alias);
      if (found == ranges.end() || names.contains(alias)) continue;
      if (!range) range = TensorRange();
      range->low = std::min(range->low, found->second.low);
      range->high = std::max(range->high, found->second.high);
    }
  }
  return all;
}

}  // namespace tare::quantise
