#include "tare/onnx_model.h"

#include <algorithm>
#include <set>

#include "builder/network.h"
#include "import/onnx/control.h"
#include "import/onnx/import.h"
#include "import/onnx/order.h"

namespace tare {
namespace {

std::optional<DataType> known_type(int64_t onnx_type) {
  const Result<DataType> type = guarded([&] { return from_onnx_type(onnx_type); });
  return type ? std::optional(*type) : std::nullopt;
}

OnnxModel::Value listed_port(const onnx::Port& port) {
  OnnxModel::Value value{port.name, known_type(port.type)};
  if (!port.shape) return value;
  Dims& dims = value.dims.emplace();
  for (const onnx::Axis& axis : *port.shape) {
    dims.push_back(std::max<int64_t>(axis.extent, -1));
    value.axes.push_back(axis.name);
  }
  return value;
}

OnnxModel::Node listed_node(const onnx::Node& node, const onnx::Model& model) {
  const std::string key = key_of(node);
  OnnxModel::Node listed{
      node.name, node.type, node.domain,
      holds_graphs(node) || lower::find_operator(key) != nullptr || model.functions.contains(key)};
  for (const std::string_view name : reads_of(node)) listed.inputs.emplace_back(name);
  listed.outputs = node.outputs;
  for (const onnx::Attribute& one : node.attributes) {
    if (one.tensor || one.graph || one.texts.size() > 1) {
      listed.has_other_attributes = true;
    } else if (!one.texts.empty()) {
      listed.attributes[one.name] = one.texts[0];
    } else if (!one.reals.empty()) {
      listed.attributes[one.name] = one.reals;
    } else {
      listed.attributes[one.name] = one.integers;
    }
  }
  return listed;
}

}  // namespace

struct OnnxModel::Impl {
  explicit Impl(std::shared_ptr<const File> opened) : file(std::move(opened)) {
    WireFile wire(file);
    model = onnx::Model::parse(wire);
    std::set<std::string_view> weights;
    for (const TensorProto& tensor : model.graph.initializers) {
      weights.insert(tensor.name);
      initializers.push_back({tensor.name, known_type(tensor.type), tensor.dims});
    }
    for (const onnx::Port& port : model.graph.inputs) {
      if (!weights.contains(port.name)) inputs.push_back(listed_port(port));
    }
    for (const onnx::Port& port : model.graph.outputs) outputs.push_back(listed_port(port));
    for (const onnx::Node& node : model.graph.nodes) nodes.push_back(listed_node(node, model));
  }

  std::shared_ptr<const File> file;
  onnx::Model model;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::vector<Value> initializers;
  std::vector<Node> nodes;
};

Result<OnnxModel> OnnxModel::open(const std::string& path) {
  return guarded([&] {
    const auto file = std::make_shared<const File>(path);
    std::string head(std::min<int64_t>(file->size(), 4096), '\0');
    file->read(0, std::as_writable_bytes(std::span(head)));
    if (!onnx::starts_like_model(head)) {
      unwrap(Network::import(path));  // which says what the file is
      fail("{} is not an ONNX model", path);
    }
    return at_place(path, [&] { return OnnxModel(std::make_shared<const Impl>(file)); });
  });
}

int OnnxModel::opset() const { return impl_->model.opset; }
const std::vector<OnnxModel::Value>& OnnxModel::inputs() const { return impl_->inputs; }
const std::vector<OnnxModel::Value>& OnnxModel::outputs() const { return impl_->outputs; }
const std::vector<OnnxModel::Value>& OnnxModel::initializers() const { return impl_->initializers; }
const std::vector<OnnxModel::Node>& OnnxModel::nodes() const { return impl_->nodes; }

struct OnnxImport::Impl {
  std::shared_ptr<const OnnxModel::Impl> listed;
  Network network;
  ImportOptions options = {};
  std::unique_ptr<onnx::NodeSource> source = {};
};

Result<OnnxImport> OnnxImport::begin(const OnnxModel& model, Network& network,
                                     std::function<void(std::string_view)> on_warning) {
  return guarded([&] {
    auto impl = std::make_shared<Impl>(Impl{model.impl_, network});
    lower::Composer& composer = Network::Impl::of(network).composer;
    composer.on_warning = std::move(on_warning);
    impl->source = onnx::open_model(model.impl_->file, impl->options, composer);
    impl->source->add_metadata();
    return OnnxImport(std::move(impl));
  });
}

Tensor OnnxImport::initializer(size_t index) const {
  return Network::Impl::of(impl_->network)
      .attempt("an initializer", 1, {}, [&](const lower::Exprs&) {
        return lower::Exprs{
            impl_->source->add_initializer(impl_->listed->model.graph.initializers.at(index))};
      })[0];
}

std::vector<Tensor> OnnxImport::node(size_t index, const std::vector<Tensor>& inputs) const {
  const OnnxModel::Impl& listed = *impl_->listed;
  if (index >= listed.nodes.size()) return {};
  Network::Impl& network = Network::Impl::of(impl_->network);
  onnx::Node node = listed.model.graph.nodes[index];
  const std::vector<std::string>& names = listed.nodes[index].inputs;
  const auto add = [&](const lower::Exprs& given) {
    if (given.size() != names.size())
      fail("it takes {} inputs, not {}", names.size(), given.size());
    node.name = network.composer.layer;
    lower::Named reads;
    for (size_t i = 0; i < given.size(); ++i) {
      // Two inputs that were one tensor in the model may now be two.
      if (i < node.inputs.size()) node.inputs[i] = given[i] ? fmt::format("input {}", i) : "";
      reads[i < node.inputs.size() ? node.inputs[i] : names[i]] = given[i];
    }
    return impl_->source->add_alone(node, reads);
  };
  return network.own_layer(node.type, static_cast<int>(node.outputs.size()), inputs, add);
}

}  // namespace tare
