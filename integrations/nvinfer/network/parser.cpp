// The ONNX parser.
#include <algorithm>
#include <filesystem>

#include "NvOnnxParser.h"
#include "nvinfer/network/parsed.h"

namespace nvonnxparser {
namespace {

using namespace nvinfer1::detail;
using nvinfer1::ITensor;

struct ParserError final : IParserError {
  ParserError(tare::Error error, int32_t at) : error(std::move(error)), at(at) {}
  ErrorCode code() const override {
    return error.code == tare::ErrorCode::kUnsupported ? ErrorCode::kUNSUPPORTED_NODE
                                                       : ErrorCode::kINVALID_GRAPH;
  }
  const char* desc() const override { return error.message.c_str(); }
  int32_t node() const override { return at; }

  tare::Error error;
  int32_t at;
};

// One model on its way into an empty network.
class Reading {
 public:
  Reading(Definition& network, const std::string& path)
      : network_(network), model_(unwrap(tare::OnnxModel::open(path))) {
    for (const auto& initializer : model_.initializers())
      initializers_.emplace(initializer.name, initializers_.size());
  }

  void run(int32_t& node_at_fault) {
    refuse_unknown(node_at_fault);
    network_.model = model_;
    for (const tare::OnnxModel::Value& input : model_.inputs()) add_input(input);
    for (size_t i = 0; i < model_.nodes().size(); ++i) {
      node_at_fault = static_cast<int32_t>(i);
      at_place(fmt::format("{} '{}'", model_.nodes()[i].type, model_.nodes()[i].name),
               [&] { add_layer(i); });
    }
    node_at_fault = -1;
    for (const tare::OnnxModel::Value& output : model_.outputs()) {
      TensorState& tensor = *find(output.name);
      if (output.type) tensor.type = port_type(*output.type);
      network_.markOutput(tensor);
    }
    if (network_.outputs.empty()) fail("the model has no outputs");
    check_shapes();
  }

 private:
  void refuse_unknown(int32_t& first) const {
    std::set<std::string> unknown;
    for (const ModelNode& node : model_.nodes()) {
      if (node.is_supported || creator_of(node) != nullptr) continue;
      if (unknown.empty()) first = static_cast<int32_t>(&node - model_.nodes().data());
      unknown.insert(node.domain.empty() ? node.type : node.domain + "." + node.type);
    }
    if (unknown.empty()) return;
    fail(tare::ErrorCode::kUnsupported,
         "these operators are not supported, and the registry has no plugin for them: {}",
         fmt::join(unknown, ", "));
  }

  nvinfer1::DataType port_type(tare::DataType type) const {
    const nvinfer1::DataType nearest = nearest_to(type);
    return nearest == nvinfer1::DataType::kINT64 && network_.major_version < 10
               ? nvinfer1::DataType::kINT32
               : nearest;
  }

  void add_input(const tare::OnnxModel::Value& input) {
    if (!input.type || !input.dims)
      fail(tare::ErrorCode::kUnsupported,
           "input '{}' must be a tensor with a rank, of a type that tare has", input.name);
    TensorState& tensor = TensorState::of(
        *network_.addInput(input.name.c_str(), port_type(*input.type), from_tare(*input.dims)));
    tensor.model_type = input.type;
    std::copy(input.axes.begin(), input.axes.end(), tensor.axes.begin());
    tensors_[input.name] = &tensor;
  }

  TensorState* find(const std::string& name) {
    if (const auto known = tensors_.find(name); known != tensors_.end()) return known->second;
    const auto stored = initializers_.find(name);
    if (stored == initializers_.end())
      fail("no input, initializer or earlier node gives '{}'", name);
    import_.initializer(stored->second);
    unwrap(trial_.status());
    network_.addConstant(from_tare(model_.initializers()[stored->second].dims.value()), kNoWeights);
    LayerState& layer = network_.layers.back();
    layer.origin = {.index = stored->second, .is_initializer = true, .is_described = true};
    layer.name = layer.outputs[0]->name = name;
    return tensors_[name] = layer.outputs[0];
  }

  void add_layer(size_t index) {
    const ModelNode& node = model_.nodes()[index];
    std::vector<ITensor*> inputs;
    for (const std::string& name : node.inputs)
      inputs.push_back(name.empty() ? nullptr : find(name));
    LayerState& layer = node.is_supported ? add_node(network_, index, inputs)
                                          : add_plugin_node(network_, node, inputs);
    if (!node.name.empty()) layer.name = node.name;
    layer.metadata = fmt::format("[ONNX Layer: {}]", node.name);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      layer.outputs[i]->name = node.outputs[i];
      tensors_[node.outputs[i]] = layer.outputs[i];
    }
  }

  // Where ranges had to be guessed, most faults are left for the build to find with the true ones.
  void check_shapes() {
    const auto error = failure_of([&] {
      for (const TensorState* output : network_.outputs) network_.sketch(*output);
    });
    if (!error) return;
    for (const TensorState* input : network_.inputs) {
      const bool is_open = std::count(input->dims.d, input->dims.d + input->dims.nbDims, -1) > 0;
      if (input->isShapeTensor() || (is_open && error->code != tare::ErrorCode::kUnsupported))
        return;
    }
    throw Refusal(*error);
  }

  Definition& network_;
  const tare::OnnxModel model_;
  tare::Network trial_;  // for finding out whether the weights are there
  const tare::OnnxImport import_ = unwrap(tare::OnnxImport::begin(model_, trial_));
  std::multimap<std::string, size_t> initializers_;
  std::map<std::string, TensorState*> tensors_;
};

class Parser final : public IParser {
 public:
  Parser(Definition& network, nvinfer1::ILogger& logger) : network_(network), logger_(logger) {}

  bool parseFromFile(const char* path, int32_t /*verbosity*/) override {
    return recorded([&] {
      read(std::string(text_of(path)));
      if (network_.name == "network") network_.name = std::filesystem::path(text_of(path)).stem();
    });
  }

  bool parse(const void* data, size_t size, const char* path) override {
    return recorded([&] {
      if (data == nullptr) fail("parse was given null");
      const tare::TemporaryFile copy = temporary_file({static_cast<const char*>(data), size});
      auto error = failure_of([&] { read(copy.path()); });
      if (!error) return;
      if (!text_of(path).empty()) return read(path);  // its weights lie beside that
      throw Refusal(without_path(*error, copy.path(), "the model"));
    });
  }

  int32_t getNbErrors() const override { return static_cast<int32_t>(errors_.size()); }
  const IParserError* getError(int32_t index) const override {
    return index >= 0 && index < getNbErrors() ? &errors_[index] : nullptr;
  }
  void clearErrors() override { errors_.clear(); }

 private:
  template <class Body>
  bool recorded(Body body) {
    node_at_fault_ = -1;
    const auto error = failure_of(body);
    if (error) log(logger_, Severity::kERROR, errors_.emplace_back(*error, node_at_fault_).desc());
    return !error;
  }

  // The network is left empty if it fails.
  void read(const std::string& path) {
    if (!network_.layers.empty() || !network_.inputs.empty()) {
      fail(tare::ErrorCode::kUnsupported, "a model can be parsed only into an empty network");
    }
    // Programs for TensorRT 10 make the network with no flags.
    const bool was_implicit = std::exchange(network_.implicit_batch, false);
    const auto error = failure_of([&] { Reading(network_, path).run(node_at_fault_); });
    if (!error) return;
    network_.clear();
    network_.implicit_batch = was_implicit;
    throw Refusal(*error);
  }

  Definition& network_;
  nvinfer1::ILogger& logger_;
  std::deque<ParserError> errors_;
  int32_t node_at_fault_ = -1;
};

}  // namespace

IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) noexcept {
  return new Parser(Definition::of(network), logger);
}

}  // namespace nvonnxparser
