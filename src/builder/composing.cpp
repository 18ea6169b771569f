#include "tare/composing.h"

#include <algorithm>

#include "builder/network.h"
#include "builder/quantising.h"
#include "builder/targets.h"
#include "import/onnx/control.h"
#include "tare/tensorrt_marks.h"

namespace tare {
namespace {

using Subgraphs = std::map<std::string, const Subgraph*>;  // by ONNX's attribute

lower::Exprs call_subgraph(Network::Impl& network, const Subgraph& graph,
                           const lower::Exprs& inputs) {
  const std::string layer = network.composer.layer;
  const Result<std::vector<Tensor>> results = graph(network.attempt(
      layer, static_cast<int>(inputs.size()), {}, [&](const lower::Exprs&) { return inputs; }));
  network.composer.layer = layer;
  // The layer that holds the graph reports its error.
  const std::optional<Error> inner = std::exchange(network.error, {});
  lower::Exprs outputs;
  for (const Tensor& result : unwrap(results)) outputs.push_back(Network::Impl::value_of(result));
  if (inner) throw Failure(*inner);
  return outputs;
}

std::vector<Tensor> control_layer(Network::Impl& network, const std::string& type, int count,
                                  const std::vector<Tensor>& inputs, const Subgraphs& graphs) {
  onnx::Node node{.type = type};
  std::map<const onnx::Body*, const Subgraph*> by_body;
  for (const auto& [name, graph] : graphs) {
    node.attributes.push_back({.name = name, .graph = std::make_shared<onnx::Body>()});
    by_body[node.attributes.back().graph.get()] = graph;
  }
  return network.own_layer(type, count, inputs, [&](const lower::Exprs& given) {
    const lower::Layer layer{.composer = network.composer, .type = type, .inputs = given};
    lower::Exprs outputs =
        lower_control(node, layer, {}, [&](const onnx::Body& body, const lower::Exprs& values) {
          return call_subgraph(network, *by_body.at(&body), values);
        });
    if (std::ssize(outputs) != count) fail("it gives {} tensors, not {}", outputs.size(), count);
    return outputs;
  });
}

}  // namespace

std::vector<Tensor> add_inputs(Network& network, const std::vector<NamedInput>& inputs) {
  Network::Impl& impl = Network::Impl::of(network);
  return impl.attempt("its inputs", static_cast<int>(inputs.size()), {}, [&](const lower::Exprs&) {
    std::vector<lower::DeclaredInput> declared;
    ImportOptions options;
    for (const NamedInput& input : inputs) {
      const std::string key = input.name + std::string(input.values ? kValuesMark : "");
      if (input.name.empty() ||
          !options.shapes.emplace(key, input.values.value_or(input.range)).second)
        fail("each needs a name of its own, which '{}' is not", input.name);
      std::vector<lower::DeclaredInput::Axis> axes(input.range.min.size());
      for (size_t i = 0; i < std::min(axes.size(), input.axes.size()); ++i)
        axes[i].name = input.axes[i];
      declared.push_back({input.name, input.type, axes});
    }
    return lower::add_inputs(impl.composer, declared, options);
  });
}

void name_result(const Tensor& tensor, const std::string& name) {
  if (!tensor) return;
  Network::Impl::of(tensor)->attempt(name, 0, {tensor}, [&](const lower::Exprs& given) {
    if (!given[0] || !given[0].needs_node()) return lower::Exprs();
    lower::Composer& composer = given[0].composer();
    const ValueId id = given[0].id();
    if (std::string& own = composer.graph[id].name; own.empty() || own == composer.layer)
      own = name;
    return lower::Exprs();
  });
}

bool computes(const Network& network, const std::string& layer) {
  const auto& nodes = Network::Impl::of(network).composer.graph.nodes;
  return std::any_of(nodes.begin(), nodes.end(), [&](const Node& node) {
    return std::count(node.sources.begin(), node.sources.end(), layer) > 0;
  });
}

void note_profiles(Network& network,
                   const std::vector<std::map<std::string, ShapeRange>>& profiles) {
  Network::Impl& impl = Network::Impl::of(network);
  const std::vector<std::pair<std::string, Tensor>> inputs = network.inputs();
  impl.attempt("its profiles", 0, {}, [&](const lower::Exprs&) {
    for (size_t number = 0; number < profiles.size(); ++number) {
      std::string extents;
      for (const auto& [name, tensor] : inputs) {
        const std::string behind(shape_tensor_behind(name));
        const auto found = profiles[number].find(behind.empty() ? name : behind);
        const ShapeRange range =
            found != profiles[number].end() ? lower::checked(found->second) : tensor.range();
        for (Dims dims : {range.min, range.usual, range.max}) {
          dims.resize(tensor.dims().size());  // a shape tensor's end in 0
          for (const int64_t extent : dims) extents += fmt::format("{} ", extent);
        }
      }
      impl.composer.graph.metadata.emplace_back(fmt::format("{}{}", kProfileKey, number), extents);
    }
    return lower::Exprs();
  });
}

std::vector<Tensor> if_layer(Network& network, int count, const Tensor& condition,
                             const Subgraph& then_branch, const Subgraph& else_branch) {
  return control_layer(Network::Impl::of(network), "If", count, {condition},
                       {{"then_branch", &then_branch}, {"else_branch", &else_branch}});
}

std::vector<Tensor> loop_layer(Network& network, int count, const std::vector<Tensor>& inputs,
                               const Subgraph& body) {
  return control_layer(Network::Impl::of(network), "Loop", count, inputs, {{"body", &body}});
}

Result<Capabilities> capabilities_of(const std::string& target, int device) {
  return guarded([&] {
    const Target found = find_target(target, device);
    const int sm = found.device == Device::kCuda ? found.gpu.sm : 0;
    return Capabilities{found.device, sm >= 80, sm >= 53 && sm != 61,
                        is_quick_in(DataType::kInt8, found)};
  });
}

}  // namespace tare
