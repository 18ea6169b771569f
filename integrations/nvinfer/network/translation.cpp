#include "nvinfer/network/translation.h"

#include <algorithm>
#include <array>

#include "nvinfer/layers/layers.h"
#include "tare/composing.h"

namespace nvinfer1::detail {
namespace {

tare::ShapeRange with_batch(const tare::ShapeRange& range, int64_t most) {
  return {joined({1}, range.min), joined({most}, range.max)};
}

// Its inputs are inside a loop or a conditional.
bool ends_construct(const LayerState& layer) {
  return layer.construct != nullptr &&
         (layer.type == LayerType::kLOOP_OUTPUT || layer.type == LayerType::kCONDITIONAL_OUTPUT);
}

// Floats that are asked to be int8 or of another width stay as they are: that is a matter of
// precision.
Tensor as_asked(const Site& site, int32_t index, Tensor value) {
  const LayerState& layer = site.state;
  const auto convert = [&](DataType asked, bool changes_width) {
    const tare::DataType type = to_tare(asked);
    const bool stays =
        is_float(value.type()) && (asked == DataType::kINT8 || (is_float(type) && !changes_width));
    if (!stays) value = site.cast(value, type);
  };
  if (const auto asked = layer.output_types.find(index); asked != layer.output_types.end())
    convert(asked->second, layer.type == LayerType::kIDENTITY || layer.type == LayerType::kCAST);
  if (const auto& type = layer.outputs[index]->type; type && !layer.origin) convert(*type, true);
  return value;
}

}  // namespace

Kind kind_of(LayerType type) {
  using namespace layers;
  switch (type) {
    case LayerType::kCONVOLUTION: return {"Convolution", convolution};
    case LayerType::kFULLY_CONNECTED: return {"Fully Connected", fully_connected};
    case LayerType::kACTIVATION: return {"Activation", activation};
    case LayerType::kPOOLING: return {"Pooling", pooling};
    case LayerType::kLRN: return {"LRN", lrn};
    case LayerType::kSCALE: return {"Scale", scale};
    case LayerType::kSOFTMAX: return {"Softmax", layers::softmax};
    case LayerType::kDECONVOLUTION: return {"Deconvolution", deconvolution};
    case LayerType::kCONCATENATION: return {"Concatenation", concatenation};
    case LayerType::kELEMENTWISE: return {"ElementWise", elementwise};
    case LayerType::kUNARY: return {"Unary", unary};
    case LayerType::kPADDING: return {"Padding", padding};
    case LayerType::kSHUFFLE: return {"Shuffle", shuffle};
    case LayerType::kREDUCE: return {"Reduce", reduce};
    case LayerType::kTOPK: return {"TopK", top_k};
    case LayerType::kGATHER: return {"Gather", gather};
    case LayerType::kMATRIX_MULTIPLY: return {"Matrix Multiply", matrix_multiply};
    case LayerType::kCONSTANT: return {"Constant", constant};
    case LayerType::kIDENTITY: return {"Identity", identity};
    case LayerType::kPLUGIN_V2: return {"PluginV2", plugin};
    case LayerType::kSLICE: return {"Slice", layers::slice};
    case LayerType::kSHAPE: return {"Shape", shape};
    case LayerType::kPARAMETRIC_RELU: return {"Parametric ReLU", parametric_relu};
    case LayerType::kRESIZE: return {"Resize", layers::resize};
    case LayerType::kSELECT: return {"Select", layers::select};
    case LayerType::kONE_HOT: return {"OneHot", one_hot};
    case LayerType::kGRID_SAMPLE: return {"GridSample", grid_sample};
    case LayerType::kNORMALIZATION: return {"Normalization", normalization};
    case LayerType::kCAST: return {"Cast", cast};
    case LayerType::kSCATTER: return {"Scatter", scatter};
    case LayerType::kFILL: return {"Fill", layers::fill};
    case LayerType::kEINSUM: return {"Einsum", einsum};
    case LayerType::kNMS: return {"NMS", nms};
    case LayerType::kNON_ZERO: return {"NonZero", non_zero};
    case LayerType::kREVERSE_SEQUENCE: return {"ReverseSequence", reverse_sequence};
    case LayerType::kQUANTIZE: return {"Quantize", quantize};
    case LayerType::kDEQUANTIZE: return {"Dequantize", dequantize};
    case LayerType::kRNN_V2: return {"RNNv2", recurrent};
    case LayerType::kRECURRENCE: return {"Recurrence", loop_input};
    case LayerType::kITERATOR: return {"Iterator", loop_input};
    case LayerType::kTRIP_LIMIT: return {"TripLimit", nullptr};
    case LayerType::kLOOP_OUTPUT: return {"LoopOutput", loop_output};
    case LayerType::kCONDITION: return {"Condition", nullptr};
    case LayerType::kCONDITIONAL_INPUT: return {"ConditionalInput", identity};
    case LayerType::kCONDITIONAL_OUTPUT: return {"ConditionalOutput", conditional_output};
    default: return {"Node", nullptr};
  }
}

Translation::Translation(const Definition& definition, const Ranges& ranges, int64_t max_batch,
                         Purpose purpose)
    : definition(definition),
      purpose(purpose),
      network(definition.name + std::string(definition.implicit_batch ? kImplicitBatchMark : "")) {
  if (definition.model) {
    const auto warn = [&logger = definition.logger, purpose](std::string_view message) {
      if (purpose == Purpose::kBuild) log(logger, Severity::kWARNING, message);
    };
    import_ = unwrap(tare::OnnxImport::begin(*definition.model, network, warn));
  }
  add_inputs(ranges, max_batch);
  unwrap(network.status());
}

void Translation::add_inputs(const Ranges& ranges, int64_t max_batch) {
  const auto is_scaled = [](const TensorState* input) {
    return input->type == DataType::kINT8 && input->range;
  };
  std::vector<tare::NamedInput> named;
  for (const TensorState* input : definition.inputs) {
    tare::NamedInput& one = named.emplace_back(tare::NamedInput{
        input->name, to_tare(input->getType()), ranges.at(input->name), input->axes});
    if (const auto values = ranges.find(values_key(input->name)); values != ranges.end()) {
      one.values = values->second;
    } else if (input->model_type && !is_scaled(input)) {
      one.type = *input->model_type;  // BuildOptions::io_types converts it
    }
    if (!definition.implicit_batch) continue;
    one.range = with_batch(one.range, max_batch);
    one.axes.insert(one.axes.begin(), "batch");
  }
  const Tensors values = tare::add_inputs(network, named);
  unwrap(network.status());
  for (size_t i = 0; i < values.size(); ++i) {
    const TensorState* input = definition.inputs[i];
    const LayerState reader{input->owner, nullptr, LayerType::kIDENTITY, -1, input->name};
    const Site site{*this, reader, {}, 0};
    Tensor value = values[i];
    if (is_scaled(input))
      value = site.op("Mul", {site.cast(value, tare::DataType::kFloat32),
                              site.scalar(input->magnitude() / 127)});
    values_[input] = site.cast(value, input->model_type.value_or(value.type()));
    if (definition.implicit_batch && !batch) batch = site.extents(value, 0, 1);
  }
}

void Translation::reach(std::span<const TensorState* const> tensors) {
  std::map<int, const LayerState*> needed;
  std::vector<const TensorState*> open(tensors.begin(), tensors.end());
  while (!open.empty()) {
    const TensorState* tensor = open.back();
    open.pop_back();
    if (tensor == nullptr || values_.contains(tensor)) continue;
    if (&tensor->owner != &definition) fail("'{}' belongs to another network", tensor->name);
    const LayerState* layer = tensor->producer;
    if (!needed.emplace(layer->index, layer).second || layer->construct != nullptr) continue;
    open.insert(open.end(), layer->inputs.begin(), layer->inputs.end());
  }
  for (const auto& [index, layer] : needed) {
    if (!values_.contains(layer->outputs[0])) translate(*layer);
  }
}

Tensor Translation::value_of(const TensorState& tensor) {
  reach(std::array{&tensor});
  return values_.at(&tensor);
}

void Translation::translate(const LayerState& layer) {
  if (!begun_.insert(&layer).second) fail("'{}' depends on its own output", layer.name);
  Site site{*this, layer, {}, definition.implicit_batch ? 1 : 0};
  // After setInput(), a layer may read one that was added later.
  for (const TensorState* input : layer.inputs) {
    if (ends_construct(layer)) break;
    site.inputs.push_back(input != nullptr ? value_of(*input) : Tensor());
    if (layer.type == LayerType::kRECURRENCE) break;
  }
  at_place(fmt::format("layer '{}'", layer.name), [&] {
    const Tensors results = results_of(site);
    site.check();
    for (int32_t i = 0; i < std::ssize(layer.outputs); ++i) {
      const Tensor value = as_asked(site, i, results.at(i));
      tare::name_result(value, layer.outputs[i]->name);
      values_[layer.outputs[i]] = value;
    }
  });
}

Tensors Translation::results_of(const Site& site) {
  const std::optional<LayerState::Origin>& origin = site.state.origin;
  if (!origin || (origin->is_edited && origin->is_described))
    return kind_of(site.state.type).translate(site);
  if (origin->is_edited) {
    fail(tare::ErrorCode::kUnsupported,
         "the settings of this node of the model cannot be changed; add a layer, and give its "
         "output to this one's readers with setInput()");
  }
  if (origin->is_initializer) return {import_.value().initializer(origin->index)};
  network.name_next(site.state.name);
  return import_.value().node(origin->index, site.inputs);
}

Tensors Translation::within(const Layers& inner, const Values& bound,
                            std::span<const TensorState* const> wanted) {
  const Values values = values_;
  const Layers begun = begun_;
  for (const LayerState* layer : inner) {
    begun_.erase(layer);
    for (const TensorState* output : layer->outputs) values_.erase(output);
  }
  for (const auto& [tensor, value] : bound) values_[tensor] = value;
  Tensors results;
  const auto error = failure_of([&] {
    reach(wanted);
    for (const TensorState* tensor : wanted) results.push_back(values_.at(tensor));
  });
  values_ = values;
  begun_ = begun;
  if (error) throw Refusal(*error);
  return results;
}

void Translation::forget(const LayerState& layer) {
  if (begun_.erase(&layer) == 0) return;
  const auto drop = [&](const LayerState& one) {
    for (const TensorState* output : one.outputs) values_.erase(output);
  };
  const auto is_stale = [&](const TensorState* input) { return input && !values_.contains(input); };
  drop(layer);
  // One sweep is enough unless a layer reads a later one.
  for (bool again = true; std::exchange(again, false);) {
    for (const LayerState& other : definition.layers) {
      if (!begun_.contains(&other) ||
          std::none_of(other.inputs.begin(), other.inputs.end(), is_stale))
        continue;
      begun_.erase(&other);
      drop(other);
      again = true;
    }
  }
}

// tare's message starts with the operator and the layer's name, which ours has already.
void Site::check() const {
  const tare::Status status = translation.network.status();
  if (status) return;
  const auto& [code, message] = status.error();
  const std::string place = fmt::format(" '{}': ", state.name);
  const size_t at = message.find(place);
  fail(code, "{}", at == std::string::npos ? message : message.substr(at + place.size()));
}

Tensors Site::ops(const std::string& type, int count, const Tensors& operands,
                  const tare::Attributes& attributes) const {
  translation.network.name_next(state.name);
  Tensors results = tare::layer_outputs(type, count, operands, attributes);
  check();
  return results;
}

Tensor Site::op(const std::string& type, const Tensors& operands,
                const tare::Attributes& attributes) const {
  return ops(type, 1, operands, attributes)[0];
}

Tensor Site::weights(const Weights& given, const tare::Dims& dims, std::string_view what) const {
  if (std::any_of(dims.begin(), dims.end(), [](int64_t extent) { return extent < 0; })) {
    fail("its {} cannot have the extents {}: they must be fixed", what, text(dims));
  }
  if (given.count != element_count(dims)) {
    fail("its {} has {} values, but {} needs {}", what, given.count, text(dims),
         element_count(dims));
  }
  if (given.values == nullptr && given.count > 0) fail("the values of its {} are null", what);
  const tare::DataType type = to_tare(given.type);
  const auto bytes = static_cast<size_t>(given.count * size_of(type));
  return translation.network.borrow(dims, type,
                                    {static_cast<const std::byte*>(given.values), bytes});
}

Tensor Site::cast(const Tensor& x, tare::DataType type) const {
  // In the order of tare::DataType.
  constexpr std::array kOnnxTypes = {1, 10, 7, 6, 3, 2, 9, 16, 5, 17, 22, 21, 0, 11, 4, 12, 13};
  return x.type() == type ? x : op("Cast", {x}, {{"to", entry(kOnnxTypes, type)}});
}

Tensor Site::reshape(const Tensor& x, const tare::Dims& dims) const {
  return op("Reshape", {x}, {{"shape", dims}});
}

Tensor Site::reshape(const Tensor& x, const Tensors& extents) const {
  return op("Reshape", {x, op("Concat", extents, {{"axis", 0}})});
}

Tensor Site::extents(const Tensor& x, int begin, int end) const {
  return op("Shape", {x}, {{"start", begin}, {"end", end}});
}

Tensor Site::for_each_image(const Tensor& x) const {
  if (lead == 0 || x.dims()[0] != 1 || !translation.batch) return x;
  return op("Expand",
            {x, op("Concat", {translation.batch, extents(x, 1, rank_of(x))}, {{"axis", 0}})});
}

int Site::axis(int given, const Tensor& x) const {
  const int rank = rank_of(x) - lead;
  if (given == kUsualAxis) given = std::max(rank - 3, 0);
  if (given < 0 || given >= rank) fail("there is no axis {} in its input {}", given, shown(x));
  return given + lead;
}

tare::Dims Site::axes(uint32_t mask, const Tensor& x) const {
  if (mask == 0) fail("its mask of axes is 0; bit i stands for axis i");
  tare::Dims all;
  for (int bit = 0; mask != 0; ++bit, mask >>= 1U) {
    if ((mask & 1U) != 0) all.push_back(axis(bit, x));
  }
  return all;
}

int Site::single_axis(uint32_t mask, const Tensor& x) const {
  const tare::Dims all = axes(mask, x);
  if (all.size() != 1) fail("its axes are {}, which must be a mask with one bit, 1 << axis", mask);
  return static_cast<int>(all[0]);
}

std::string Site::shown(const Tensor& x) const {
  const tare::Dims dims = x.dims();
  return text(std::span(dims).subspan(lead));
}

}  // namespace nvinfer1::detail
