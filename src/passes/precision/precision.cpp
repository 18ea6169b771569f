// A float's type says only how it is stored, so this changes types and hardly any nodes.
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "base/failure.h"
#include "graph/evaluate.h"
#include "graph/ops/block_matmul.h"
#include "graph/ops/concat.h"
#include "graph/ops/conv.h"
#include "graph/ops/custom.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/slice.h"
#include "passes/each.h"
#include "passes/precision/hazards.h"
#include "passes/precision/ports.h"
#include "passes/weights.h"

namespace tare::passes {
namespace {

constexpr DataType kFull = DataType::kFloat32;
constexpr DataType kHalf = DataType::kFloat16;
constexpr int64_t kLargeConstant = 1 << 16;  // elements; biases and the like are well below

bool fits_half(float x) { return !std::isfinite(x) || std::abs(x) <= 65504; }
bool moves_only(const Node& node) {
  return node.op->is_view() || node.op->as<ops::Concat>() != nullptr;
}

bool matches(const Node& node, const std::string& pattern) {
  return std::any_of(node.sources.begin(), node.sources.end(), [&](const std::string& source) {
    return source == pattern || fnmatch(pattern.c_str(), source.c_str(), 0) == 0;
  });
}

// Whether a precision decides how it is stored. Quantised values and float64 stay as they are.
bool follows_precision(DataType type) { return wide(type) == kFull && size_of(type) > 1; }

bool has_weights(const Node& node) {
  return node.op->as<ops::Conv>() != nullptr || node.op->as<ops::MatMul>() != nullptr;
}

class Precision {
 public:
  Precision(Graph& graph, const PassOptions& options)
      : graph_(graph),
        options_(options),
        family_(graph.values.size()),
        given_(graph.values.size()),
        wanted_(graph.values.size()) {
    std::iota(family_.begin(), family_.end(), 0);
  }

  void run() {
    std::vector<DataType> output_types;
    for (const Graph::Port& port : graph_.outputs)
      output_types.push_back(port_type(graph_, port, options_));
    for (const Graph::Port& port : graph_.inputs) {
      graph_[port.value].type = port_type(graph_, port, options_);
      given_[port.value] = true;
    }
    if (is_half()) hazards_ = find_hazards(graph_, *options_.precision);
    for (const Node& node : graph_.nodes) join_family(node);
    for (const Node& node : graph_.nodes) ask_for_fp32(node);
    for (size_t i = 0; i < output_types.size(); ++i) {
      // A narrow output is rounded last of all, if other layers need the value whole.
      const ValueId family = root(graph_.outputs[i].value);
      if (output_types[i] == kFull) reasons_.erase(family);
      if (!reasons_.contains(family)) wanted_[family] = output_types[i];
    }
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (size_t i = 0; i < nodes.size(); ++i)
      retype(std::move(nodes[i]), is_half() ? hazards_.products[i] : "");
    for (size_t i = 0; i < output_types.size(); ++i) {
      Graph::Port& port = graph_.outputs[i];
      port.value = as_type(port.value, output_types[i], {port.name});
    }
  }

 private:
  ValueId root(ValueId id) {
    while (family_[id] != id) id = family_[id] = family_[family_[id]];
    return id;
  }

  bool is_given(ValueId id) const { return given_[id] || graph_[id].constant; }
  bool is_half() const { return size_of(options_.precision.value_or(kFull)) == 2; }
  // What a model has in the asked precision itself, it has been found to bear.
  std::string_view hazard_of(ValueId id) const {
    const bool narrows =
        is_half() && follows_precision(graph_[id].type) && graph_[id].type != options_.precision;
    return narrows ? hazards_.values[id] : "";
  }
  bool is_kept(const Node& node) const { return keeps_fp32(node, options_); }

  bool is_next_state(ValueId id) const {
    return std::any_of(graph_.outputs.begin(), graph_.outputs.end(), [&](const Graph::Port& port) {
      return port.value == id && is_state(graph_, port.name);
    });
  }

  // Values that share memory share a type. That of an input or a constant is given.
  void join_family(const Node& node) {
    if (!moves_only(node)) return;
    for (const ValueId id : node.inputs) {
      if (node.op->is_view() && (node.op->as<ops::Slice>() != nullptr || parts_.contains(id))) {
        parts_.insert(node.outputs[0]);
      }
      // A part that is appended to a cache is copied there, and the rest keeps its own type.
      if (!node.op->is_view() && parts_.contains(id) && is_next_state(node.outputs[0])) continue;
      if (!is_given(id)) {
        family_[root(id)] = root(node.outputs[0]);
      } else if (node.op->is_view()) {
        given_[node.outputs[0]] = true;
      }
    }
  }

  void ask_for_fp32(const Node& node) {
    const auto ask = [&](ValueId id) { wanted_[root(id)] = kFull; };
    if (is_kept(node)) std::for_each(node.outputs.begin(), node.outputs.end(), ask);
    for (const ValueId id : node.outputs) {
      if (hazard_of(id).empty()) continue;
      ask(id);
      reasons_.emplace(root(id), hazard_of(id));
    }
    if (node.op->as<ops::Custom>() == nullptr) return;
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        if (graph_[id].type == kFull) ask(id);
      }
    }
  }

  void report(const Node& node, std::string_view product_hazard) {
    if (!is_half() || moves_only(node) || node.sources.empty() || node.outputs.empty()) return;
    const ValueId id = node.outputs[0];
    const auto found = reasons_.find(root(id));
    std::string_view reason =
        found != reasons_.end() && graph_[id].type == kFull ? found->second : "";
    if (!product_hazard.empty() && graph_[node.inputs[1]].type == kFull) reason = product_hazard;
    if (is_kept(node)) reason = "--keep-fp32 names it";
    if (!reason.empty()) graph_.kept.push_back({node.sources[0], std::string(reason)});
  }

  void retype(Node node, std::string_view product_hazard) {
    for (const ValueId id : node.outputs) {
      DataType& type = graph_[id].type;
      if (!follows_precision(type)) continue;
      type = node.op->is_view() ? graph_[node.inputs[0]].type
                                : wanted_[root(id)].value_or(options_.precision.value_or(type));
    }
    for (size_t i = 0; i < node.inputs.size() && !node.op->is_view(); ++i) {
      ValueId& id = node.inputs[i];
      if (moves_only(node)) {
        id = as_type(id, graph_[node.outputs[0]].type, node.sources);
      } else if (graph_[id].constant) {
        id = as_type(id, type_of_input(node, i, !product_hazard.empty()), {});
      }
    }
    for (ValueId& id : node.operands) {
      if (graph_[id].constant) id = as_type(id, type_of_operand(node, id), {});
    }
    report(node, product_hazard);
    graph_.nodes.push_back(std::move(node));
  }

  // Weights are never widened unless their layer is kept in float32.
  DataType type_of_input(const Node& node, size_t input, bool is_hazard) {
    const ValueId id = node.inputs[input];
    const DataType own = graph_[id].type;
    if (const auto* custom = node.op->as<ops::Custom>()) return custom->input_types[input];
    if (!follows_precision(own) || (node.op->as<ops::BlockMatMul>() != nullptr && input > 0))
      return own;
    if (is_kept(node) || (is_hazard && own != options_.precision)) return kFull;
    if (has_weights(node) && is_half()) return *options_.precision;
    const bool is_table =
        node.op->as<ops::Gather>() != nullptr && is_large(id) && hazard_of(id).empty();
    if (options_.weight_type == kHalf && (has_weights(node) ? input == 1 : is_table) && fits(id))
      return kHalf;
    return has_weights(node) ? own : type_of_operand(node, id);
  }

  DataType type_of_operand(const Node& node, ValueId id) {
    const DataType own = graph_[id].type;
    if (!follows_precision(own)) return own;
    if (!is_large(id) || is_kept(node)) return kFull;
    return own == kFull && is_half() && hazard_of(id).empty() ? *options_.precision : own;
  }

  bool is_large(ValueId id) const {
    return element_count(graph_[id].shape).constant() >= kLargeConstant;
  }
  bool fits(ValueId id) {
    const auto [entry, is_new] = fits_.try_emplace(id);
    if (is_new) entry->second = all_elements(*graph_[id].constant, fits_half);
    return entry->second;
  }

  // The value in another type, which is made once.
  ValueId as_type(ValueId id, DataType type, const std::vector<std::string>& sources) {
    if (graph_[id].type == type) return id;
    const auto [entry, is_new] = twins_.try_emplace({id, type});
    if (!is_new) return entry->second;
    const ValueId twin = entry->second = add_twin(graph_, id, type);
    Node cast = cast_node(graph_, id, twin, sources);
    if (graph_[id].constant) {
      graph_[twin].constant = computed(cast.epilogue, {graph_[id].constant}, type);
    } else {
      graph_.nodes.push_back(std::move(cast));
    }
    return twin;
  }

  Graph& graph_;
  const PassOptions& options_;
  std::vector<ValueId> family_;  // a forest
  std::vector<bool> given_;
  std::set<ValueId> parts_;                      // slices, and views of them
  std::vector<std::optional<DataType>> wanted_;  // by a family's root
  Hazards hazards_;
  std::map<ValueId, std::string_view> reasons_;  // by a family's root
  std::map<ValueId, bool> fits_;
  std::map<std::pair<ValueId, DataType>, ValueId> twins_;
};

}  // namespace

void check_options(const Graph& graph, const PassOptions& options) {
  constexpr ErrorCode kCode = ErrorCode::kInvalidArgument;
  if (!is_float(options.precision.value_or(kFull))) {
    fail(kCode,
         "the precision must be fp32 or fp16, not {}; for smaller weights, use --weight-type",
         name_of(options.precision.value_or(kFull)));
  }
  if (const DataType type = options.weight_type.value_or(kHalf);
      type != kHalf && type != DataType::kInt8 && type != DataType::kInt4) {
    fail(kCode, "the weight type must be fp16, int8 or int4, not {}", name_of(type));
  }
  for (const std::string& pattern : options.keep_fp32) {
    const auto is_named = [&](const Node& node) { return matches(node, pattern); };
    if (std::any_of(graph.nodes.begin(), graph.nodes.end(), is_named)) continue;
    fail(kCode,
         "--keep-fp32 '{}' matches no layer; `tare explain` lists their names, and * stands for "
         "any text",
         pattern);
  }
  std::map<std::string, DataType> unknown = options.io_types;
  std::string names;
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Graph::Port& port : *ports) {
      unknown.erase(port.name);
      names += fmt::format("{}'{}'", names.empty() ? "" : ", ", port.name);
    }
  }
  if (!unknown.empty()) {
    fail(kCode, "--io-type names '{}', but the inputs and outputs are {}", unknown.begin()->first,
         names);
  }
}

bool keeps_fp32(const Node& node, const PassOptions& options) {
  return std::any_of(options.keep_fp32.begin(), options.keep_fp32.end(),
                     [&](const std::string& pattern) { return matches(node, pattern); });
}

void set_precision(Graph& graph, const PassOptions& options) {
  Precision(graph, options).run();
  remove_dead_code(graph);
}

}  // namespace tare::passes
