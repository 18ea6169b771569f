#include "nvinfer/network/parsed.h"

#include <algorithm>

#include "nvinfer/running/plugins.h"

namespace nvinfer1::detail {
namespace {

// Its place among words that have a space between them, or -1.
int place_among(std::string_view words, std::string_view word) {
  const std::string all = fmt::format(" {} ", words);
  const size_t at = all.find(fmt::format(" {} ", word));
  return at == std::string::npos ? -1
                                 : static_cast<int>(std::count(all.data(), all.data() + at, ' '));
}

template <class T>
T attribute_of(const ModelNode& node, const std::string& name, T otherwise = {}) {
  const auto found = node.attributes.find(name);
  const T* value = found != node.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
  return value != nullptr ? *value : otherwise;
}

class NodeLayer {
 public:
  NodeLayer(Definition& network, const ModelNode& node, const std::vector<ITensor*>& inputs)
      : network_(network), node_(node), inputs_(inputs) {}

  // Gives whether the layer's settings say all that the node does.
  bool add_described() {
    if (is("Conv")) return convolution(*make<IConvolutionLayer>(LayerType::kCONVOLUTION), false);
    if (is("ConvTranspose"))
      return convolution(*make<IDeconvolutionLayer>(LayerType::kDECONVOLUTION), true);
    if (is("MaxPool AveragePool")) return pooling();
    // These lists are in the order of their enumerations.
    if (is("Relu Sigmoid Tanh LeakyRelu Elu Selu Softsign Softplus Clip HardSigmoid ScaledTanh "
           "ThresholdedRelu Gelu"))
      return activation();
    if (is("Add Mul Max Min Sub Div Pow - And Or Xor Equal Greater Less")) {
      make<IElementWiseLayer>(LayerType::kELEMENTWISE)
          ->setOperation(choice<ElementWiseOperation>());
      return inputs_.size() == 2;
    }
    if (is("Exp Log Sqrt Reciprocal Abs Neg Sin Cos Tan Sinh Cosh Asin Acos Atan Asinh Acosh Atanh "
           "Ceil Floor Erf Not Sign Round IsInf IsNaN")) {
      make<IUnaryLayer>(LayerType::kUNARY)->setOperation(choice<UnaryOperation>());
      return node_.attributes.empty();
    }
    if (is("ReduceSum ReduceProd ReduceMax ReduceMin ReduceMean")) {
      auto* layer = make<IReduceLayer>(LayerType::kREDUCE);
      layer->setOperation(choice<ReduceOperation>());
      layer->setKeepDimensions(integer("keepdims", 1) != 0);
      return false;
    }
    if (is("Concat")) {
      make<IConcatenationLayer>(LayerType::kCONCATENATION)->setAxis(integer("axis", 0));
      return true;
    }
    add_plain();
    return false;
  }

 private:
  bool is(std::string_view types) { return (place_ = place_among(types, node_.type)) >= 0; }
  template <class Enum>
  Enum choice() const {
    return static_cast<Enum>(place_);
  }
  template <class Layer>
  Layer* make(LayerType type) const {
    return add<Layer>(&network_, type, inputs_, static_cast<int>(node_.outputs.size()));
  }
  template <class Layer>
  bool make_if(std::string_view types, LayerType type) {
    return is(types) && make<Layer>(type) != nullptr;
  }

  int32_t integer(const std::string& name, int32_t otherwise) const {
    const auto values = attribute_of<tare::Dims>(node_, name);
    return values.empty() ? otherwise : static_cast<int32_t>(values[0]);
  }
  float real(const std::string& name, float otherwise) const {
    return attribute_of<std::vector<float>>(node_, name, {otherwise})[0];
  }

  void add_plain() {
    const bool is_typed =
        make_if<IShuffleLayer>(
            "Reshape Transpose Flatten Squeeze Unsqueeze DepthToSpace SpaceToDepth",
            LayerType::kSHUFFLE) ||
        make_if<IMatrixMultiplyLayer>("MatMul Gemm", LayerType::kMATRIX_MULTIPLY) ||
        make_if<ISliceLayer>("Slice Split Pad Expand Tile", LayerType::kSLICE) ||
        make_if<IScaleLayer>("BatchNormalization", LayerType::kSCALE) ||
        make_if<INormalizationLayer>("LayerNormalization InstanceNormalization GroupNormalization",
                                     LayerType::kNORMALIZATION) ||
        make_if<ISoftMaxLayer>("Softmax LogSoftmax", LayerType::kSOFTMAX) ||
        make_if<IReduceLayer>("GlobalAveragePool GlobalMaxPool ReduceL1 ReduceL2",
                              LayerType::kREDUCE) ||
        make_if<IResizeLayer>("Resize Upsample", LayerType::kRESIZE) ||
        make_if<IGatherLayer>("Gather GatherElements GatherND", LayerType::kGATHER) ||
        make_if<IScatterLayer>("ScatterElements ScatterND", LayerType::kSCATTER) ||
        make_if<ITopKLayer>("TopK ArgMax ArgMin", LayerType::kTOPK) ||
        make_if<IFillLayer>("Range ConstantOfShape", LayerType::kFILL) ||
        make_if<IQuantizeLayer>("QuantizeLinear DynamicQuantizeLinear", LayerType::kQUANTIZE) ||
        make_if<IDequantizeLayer>("DequantizeLinear", LayerType::kDEQUANTIZE) ||
        make_if<IShapeLayer>("Shape Size", LayerType::kSHAPE) ||
        make_if<IIdentityLayer>("Identity Dropout", LayerType::kIDENTITY) ||
        make_if<IConstantLayer>("Constant", LayerType::kCONSTANT) ||
        make_if<ICastLayer>("Cast", LayerType::kCAST) ||
        make_if<ISelectLayer>("Where", LayerType::kSELECT) ||
        make_if<IParametricReLULayer>("PRelu", LayerType::kPARAMETRIC_RELU) ||
        make_if<ILRNLayer>("LRN", LayerType::kLRN) ||
        make_if<IEinsumLayer>("Einsum", LayerType::kEINSUM) ||
        make_if<IOneHotLayer>("OneHot", LayerType::kONE_HOT) ||
        make_if<IGridSampleLayer>("GridSample", LayerType::kGRID_SAMPLE) ||
        make_if<INonZeroLayer>("NonZero", LayerType::kNON_ZERO) ||
        make_if<INMSLayer>("NonMaxSuppression", LayerType::kNMS);
    if (!is_typed) make<ILayer>(LayerType::kPLUGIN);
  }

  void set_window(WindowLayer& layer, size_t count) const {
    tare::Dims pads = attribute_of<tare::Dims>(node_, "pads");
    pads.resize(2 * count);
    layer.setStrideNd(from_tare(attribute_of(node_, "strides", tare::Dims(count, 1))));
    layer.setPrePadding(from_tare(std::span(pads).first(count)));
    layer.setPostPadding(from_tare(std::span(pads).last(count)));
    const auto rule = attribute_of<std::string>(node_, "auto_pad");
    if (integer("ceil_mode", 0) != 0) layer.setPaddingMode(PaddingMode::kCAFFE_ROUND_UP);
    if (rule == "SAME_UPPER") layer.setPaddingMode(PaddingMode::kSAME_UPPER);
    if (rule == "SAME_LOWER") layer.setPaddingMode(PaddingMode::kSAME_LOWER);
  }

  bool convolution(KernelLayer& layer, bool transposed) const {
    const LayerState* kernel = inputs_.size() > 1 && inputs_[1] != nullptr
                                   ? TensorState::of(*inputs_[1]).producer
                                   : nullptr;
    if (kernel == nullptr || !kernel->origin || !kernel->origin->is_initializer) return false;
    const tare::Dims dims =
        network_.model.value().initializers()[kernel->origin->index].dims.value();
    if (dims.size() < 3) return false;
    layer.setNbGroups(integer("group", 1));
    layer.setNbOutputMaps(
        static_cast<int32_t>(transposed ? dims[1] * layer.getNbGroups() : dims[0]));
    layer.setKernelSizeNd(from_tare(std::span(dims).subspan(2)));
    layer.setDilationNd(
        from_tare(attribute_of(node_, "dilations", tare::Dims(dims.size() - 2, 1))));
    set_window(layer, dims.size() - 2);
    return !node_.attributes.contains("output_padding") &&
           !node_.attributes.contains("output_shape");
  }

  bool pooling() const {
    auto* layer = make<IPoolingLayer>(LayerType::kPOOLING);
    const auto size = attribute_of<tare::Dims>(node_, "kernel_shape");
    layer->setPoolingType(choice<PoolingType>());
    layer->setWindowSizeNd(from_tare(size));
    layer->setAverageCountExcludesPadding(integer("count_include_pad", 0) == 0);
    set_window(*layer, size.size());
    const tare::Dims ones(size.size(), 1);
    return node_.outputs.size() == 1 && attribute_of(node_, "dilations", ones) == ones;
  }

  bool activation() const {
    auto* layer = make<IActivationLayer>(LayerType::kACTIVATION);
    const bool is_tanh = attribute_of<std::string>(node_, "approximate") == "tanh";
    layer->setActivationType(is_tanh ? ActivationType::kGELU_TANH : choice<ActivationType>());
    const auto [alpha, beta] = usual_parameters(layer->getActivationType());
    layer->setAlpha(real("alpha", alpha));
    layer->setBeta(real("beta", real("gamma", beta)));
    return node_.type != "Clip";
  }

  Definition& network_;
  const ModelNode& node_;
  const std::vector<ITensor*>& inputs_;
  int place_ = -1;
};

}  // namespace

LayerState& add_node(Definition& network, size_t index, const std::vector<ITensor*>& inputs) {
  const bool is_described =
      NodeLayer(network, network.model.value().nodes()[index], inputs).add_described();
  network.layers.back().origin = {.index = index, .is_described = is_described};
  return network.layers.back();
}

IPluginCreator* creator_of(const ModelNode& node) {
  return plugin_registry().getPluginCreator(
      node.type.c_str(), attribute_of<std::string>(node, "plugin_version", "1").c_str(),
      attribute_of<std::string>(node, "plugin_namespace").c_str());
}

LayerState& add_plugin_node(Definition& network, const ModelNode& node,
                            const std::vector<ITensor*>& inputs) {
  if (node.has_other_attributes)
    fail(tare::ErrorCode::kUnsupported,
         "a plugin's attributes must be numbers, lists of them or texts");
  std::deque<std::vector<int32_t>> narrow;
  std::vector<PluginField> fields;
  for (const auto& [name, value] : node.attributes) {
    if (name == "plugin_version" || name == "plugin_namespace") continue;
    const auto field = [&, key = name.c_str()](const auto& values, PluginFieldType type) {
      fields.emplace_back(key, values.data(), type, static_cast<int32_t>(values.size()));
    };
    if (const auto* all = std::get_if<tare::Dims>(&value))
      field(narrow.emplace_back(all->begin(), all->end()), PluginFieldType::kINT32);
    if (const auto* all = std::get_if<std::vector<float>>(&value))
      field(*all, PluginFieldType::kFLOAT32);
    if (const auto* all = std::get_if<std::string>(&value)) field(*all, PluginFieldType::kCHAR);
  }
  const PluginFieldCollection given = {static_cast<int32_t>(fields.size()), fields.data()};
  const OwnedPlugin plugin(creator_of(node)->createPlugin(node.name.c_str(), &given));
  if (!plugin) fail("its creator's createPlugin() gave null");
  const IPluginV2Layer* layer =
      network.addPluginV2(inputs.data(), static_cast<int32_t>(inputs.size()), *plugin);
  if (layer == nullptr || layer->getNbOutputs() < std::ssize(node.outputs))
    fail("the plugin does not suit the node's inputs and outputs");
  return network.layers.back();
}

bool decides_shape(const LayerState& layer, size_t input) {
  if (layer.origin && !layer.origin->is_initializer) {
    const std::string& type = layer.owner.model.value().nodes()[layer.origin->index].type;
    if (place_among("Range ConstantOfShape", type) >= 0) return true;
    if (type == "Slice") return input > 0;
    if (type == "Resize") return input == 3;
    return input == 1 && place_among("Reshape Expand Tile Pad TopK OneHot Split", type) >= 0;
  }
  switch (layer.type) {
    case LayerType::kSHUFFLE:
    case LayerType::kRESIZE:
    case LayerType::kTOPK: return input == 1;
    case LayerType::kSLICE: return input >= 1 && input <= 3;
    case LayerType::kFILL: return input == 0;
    case LayerType::kONE_HOT: return input == 2;
    default: return false;
  }
}

}  // namespace nvinfer1::detail
