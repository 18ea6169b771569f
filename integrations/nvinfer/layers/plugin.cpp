// Plugins at build time: asking one for its outputs, agreeing on types, and taking its state.
#include <algorithm>
#include <array>

#include "nvinfer/layers/layers.h"
#include "nvinfer/running/plugins.h"

namespace nvinfer1::detail::layers {
namespace {

// An extent is a tensor of one integer, which tare folds into its own expressions.
struct Extent final : IDimensionExpr {
  Extent(Tensor value, int64_t fixed) : value(std::move(value)), fixed(fixed) {}
  static const Extent& of(const IDimensionExpr& extent) {
    return static_cast<const Extent&>(extent);
  }
  bool isConstant() const noexcept override { return fixed != kVaries; }
  int64_t constant_value() const noexcept override { return fixed; }

  static constexpr int64_t kVaries = INT32_MIN;
  Tensor value;
  int64_t fixed;
};

// Plugins do not expect exceptions, so errors wait in the network.
class Extents final : public IExprBuilder {
 public:
  explicit Extents(const Site& site) : site_(site) {}

  const IDimensionExpr* constant(int64_t value) override {
    return &all_.emplace_back(site_.integers({value}), value);
  }

  const IDimensionExpr* operation(DimensionOperation operation, const IDimensionExpr& first,
                                  const IDimensionExpr& second) override {
    constexpr std::array kNames = {"Add",   "Mul",  "Max", "Min", "Sub",
                                   "Equal", "Less", "Div", "Div"};
    const Extent& a = Extent::of(first);
    const Extent& b = Extent::of(second);
    if (a.isConstant() && b.isConstant() && b.fixed > 0)
      return constant(folded(operation, a.fixed, b.fixed));
    const Tensor left = operation == DimensionOperation::kCEIL_DIV
                            ? a.value + b.value - site_.integers({1})
                            : a.value;
    const Tensor result = tare::layer(kNames.at(number(operation)), {left, b.value});
    return &all_.emplace_back(tare::layer("CastLike", {result, a.value}), Extent::kVaries);
  }

  DimsExprs of(const Tensor& x) {
    const Dims dims = from_tare(x.dims());
    DimsExprs extents = {dims.nbDims, {}};
    for (int axis = 0; axis < dims.nbDims; ++axis) {
      extents.d[axis] = dims.d[axis] >= 0
                            ? constant(dims.d[axis])
                            : &all_.emplace_back(site_.extents(x, axis, axis + 1), Extent::kVaries);
    }
    return extents;
  }

  Tensor shape_of(const DimsExprs& extents) const {
    Tensors parts = {site_.integers({})};
    for (int axis = 0; axis < std::min<int>(extents.nbDims, Dims::MAX_DIMS); ++axis) {
      if (extents.d[axis] == nullptr)
        fail("its getOutputDimensions() left dimension {} null", axis);
      parts.push_back(Extent::of(*extents.d[axis]).value);
    }
    return site_.op("Concat", parts, {{"axis", 0}});
  }

 private:
  static int64_t folded(DimensionOperation operation, int64_t a, int64_t b) {
    const std::array<int64_t, 9> results = {a + b,  a * b, std::max(a, b), std::min(a, b), a - b,
                                            a == b, a < b, a / b,          (a + b - 1) / b};
    return results.at(number(operation));
  }

  const Site& site_;
  std::deque<Extent> all_;
};

class Negotiation {
 public:
  explicit Negotiation(const Site& site)
      : site_(site),
        plugin_(site.as<IPluginV2Layer>().getPlugin()),
        kind_(plugin_.getKind()),
        input_count_(static_cast<int32_t>(site.inputs.size())),
        output_count_(static_cast<int32_t>(site.state.outputs.size())) {
    for (const Tensor& input : site.inputs) inputs_.push_back(site.for_each_image(input));
    for (const Tensor& input : inputs_) add_tensor(input);
    for (int32_t i = 0; i < output_count_; ++i) {
      options_.outputs.push_back({.shape = is_dynamic() ? dynamic_shape(i) : batched_shape(i)});
      add_tensor(site.op("ConstantOfShape", {options_.outputs.back().shape}));
    }
  }

  Tensors finish() {
    if (!agrees_on(DataType::kFLOAT) && !agrees_on(DataType::kHALF)) {
      fail(tare::ErrorCode::kUnsupported,
           "the plugin takes neither kFLOAT nor kHALF in the format kLINEAR, which is all that "
           "tare gives");
    }
    for (int32_t i = 0; i < input_count_; ++i)
      inputs_[i] = site_.cast(inputs_[i], to_tare(tensors_[i].desc.type));
    for (int32_t i = 0; i < output_count_; ++i)
      options_.outputs[i].type = to_tare(tensors_[input_count_ + i].desc.type);
    if (site_.translation.purpose == Translation::Purpose::kBuild) {
      options_.scratch_bytes = static_cast<int64_t>(configure());
      options_.state.resize(plugin_.getSerializationSize());
      plugin_.serialize(options_.state.data());
    }
    site_.translation.network.name_next(site_.state.name);
    Tensors outputs =
        tare::custom_layer(custom_type(plugin_.getPluginType(), plugin_.getPluginVersion(),
                                       plugin_.getPluginNamespace()),
                           inputs_, options_);
    // A half that was only the plugin's wish should not become the type of an output.
    for (Tensor& output : outputs) {
      if (output.type() == tare::DataType::kFloat16 && site_.x().type() != output.type())
        output = site_.cast(output, tare::DataType::kFloat32);
    }
    return outputs;
  }

 private:
  bool is_dynamic() const { return kind_ == PluginKind::kDynamicExt; }
  template <class Plugin>
  Plugin& as() const {
    return static_cast<Plugin&>(plugin_);
  }
  template <class Part>
  auto each(Part part) const {
    std::vector<decltype(part(tensors_[0]))> parts;
    for (const DynamicPluginTensorDesc& tensor : tensors_) parts.push_back(part(tensor));
    return parts;
  }
  AsCompiled<Dims> all_dims() const {
    return {plugin_, each([](const auto& tensor) { return tensor.desc.dims; })};
  }
  std::vector<DataType> all_types() const {
    return each([](const auto& tensor) { return tensor.desc.type; });
  }
  std::vector<PluginTensorDesc> described() const {
    return each([](const auto& tensor) { return tensor.desc; });
  }

  void add_tensor(const Tensor& x) {
    const tare::Dims dims = x.dims();
    const tare::ShapeRange range = x.range();
    if (is_dynamic())
      return tensors_.push_back({describe(x.type(), dims), from_tare(range.min),
                                 from_tare(range.max), from_tare(range.usual)});
    if (dims.empty() || std::count(dims.begin() + 1, dims.end(), -1) > 0) {
      fail("only an IPluginV2DynamicExt can take a tensor of {}", text(dims));
    }
    tensors_.push_back({describe(x.type(), std::span(dims).subspan(1))});
  }

  Tensor batched_shape(int32_t output) const {
    const Dims dims = plugin_.getWideOutputDimensions(output, all_dims().from(0), input_count_);
    return site_.op("Concat", {site_.extents(inputs_[0], 0, 1), site_.integers(to_tare(dims))},
                    {{"axis", 0}});
  }

  Tensor dynamic_shape(int32_t output) const {
    Extents extents(site_);
    std::vector<DimsExprs> given;
    for (const Tensor& input : inputs_) given.push_back(extents.of(input));
    return extents.shape_of(
        as<IPluginV2DynamicExt>().getOutputDimensions(output, given.data(), input_count_, extents));
  }

  // Whether the plugin accepts `real` for all inputs that are floats.
  bool agrees_on(DataType real) {
    real_ = real;
    for (int32_t i = 0; i < input_count_; ++i) {
      DataType& type = tensors_[i].desc.type;
      if (type == DataType::kFLOAT || type == DataType::kHALF) type = real;
    }
    for (int32_t i = 0; i < output_count_; ++i) {
      tensors_[input_count_ + i].desc.type =
          kind_ == PluginKind::kV2
              ? real
              : as<IPluginV2Ext>().getOutputDataType(i, all_types().data(), input_count_);
    }
    if (kind_ < PluginKind::kIOExt) return plugin_.supportsFormat(real, TensorFormat::kLINEAR);
    const AsCompiled all(plugin_, described());
    for (int32_t i = 0; i < input_count_ + output_count_; ++i) {
      const bool agrees = is_dynamic() ? as<IPluginV2DynamicExt>().supportsFormatCombination(
                                             i, all.from(0), input_count_, output_count_)
                                       : as<IPluginV2IOExt>().supportsFormatCombination(
                                             i, all.from(0), input_count_, output_count_);
      if (!agrees) return false;
    }
    return true;
  }

  // Gives the size of its workspace.
  size_t configure() const {
    const int32_t in = input_count_;
    const int32_t out = output_count_;
    if (is_dynamic()) {
      const AsCompiled ranges(plugin_, tensors_);
      as<IPluginV2DynamicExt>().configurePlugin(ranges.from(0), in, ranges.from(in), out);
      std::vector<PluginTensorDesc> largest = described();
      for (int32_t i = 0; i < in + out; ++i) largest[i].dims = tensors_[i].max;
      const AsCompiled all(plugin_, largest);
      return as<IPluginV2DynamicExt>().getWorkspaceSize(all.from(0), in, all.from(in), out);
    }
    const auto batch = static_cast<int32_t>(inputs_[0].range().max[0]);
    const AsCompiled<Dims> dims = all_dims();
    if (kind_ == PluginKind::kIOExt) {
      const AsCompiled all(plugin_, described());
      as<IPluginV2IOExt>().configurePlugin(all.from(0), in, all.from(in), out);
    } else if (kind_ == PluginKind::kExt) {
      const std::vector<DataType> types = all_types();
      const auto broadcast = std::make_unique<bool[]>(in + out);
      as<IPluginV2Ext>().configurePlugin(dims.from(0), in, dims.from(in), out, types.data(),
                                         &types[in], broadcast.get(), &broadcast[in],
                                         TensorFormat::kLINEAR, batch);
    } else {
      plugin_.configureWithFormat(dims.from(0), in, dims.from(in), out, real_,
                                  TensorFormat::kLINEAR, batch);
    }
    return plugin_.getWorkspaceSize(batch);
  }

  const Site& site_;
  IPluginV2& plugin_;
  PluginKind kind_;
  int32_t input_count_;
  int32_t output_count_;
  Tensors inputs_;
  std::vector<DynamicPluginTensorDesc> tensors_;  // the inputs and then the outputs
  DataType real_ = DataType::kFLOAT;
  tare::CustomOptions options_;
};

}  // namespace

Tensors plugin(const Site& site) {
  if (const IPluginV2& own = site.as<IPluginV2Layer>().getPlugin();
      own.getKind() == PluginKind::kBuiltIn) {
    Tensors inputs;
    for (const Tensor& input : site.inputs) inputs.push_back(site.for_each_image(input));
    return site.ops(own.getPluginType(), own.getNbOutputs(), inputs, attributes_of_built_in(own));
  }
  if (site.lead > 0 && site.as<IPluginV2Layer>().getPlugin().getKind() == PluginKind::kDynamicExt &&
      site.translation.purpose == Translation::Purpose::kBuild) {
    log(site.translation.definition.logger, Severity::kWARNING,
        site.state.name +
            ": an IPluginV2DynamicExt sees the implicit batch as its first dimension");
  }
  return Negotiation(site).finish();
}

}  // namespace nvinfer1::detail::layers
