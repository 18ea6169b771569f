#include "nvinfer/translation.h"

#include <algorithm>
#include <array>

#include "nvinfer/layers.h"

namespace nvinfer1::detail {
namespace {

tare::ShapeRange with_batch(const tare::ShapeRange& range, int64_t most) {
  return {joined({1}, range.min), joined({most}, range.max)};
}

}  // namespace

Kind kind_of(LayerType type) {
  using namespace layers;
  static constexpr std::array<Kind, 29> kKinds = {{
      {"Convolution", convolution, true},
      {"Fully Connected", fully_connected, true},
      {"Activation", activation, true},
      {"Pooling", pooling, true},
      {"LRN", lrn, true},
      {"Scale", scale, true},
      {"Softmax", layers::softmax, true},
      {"Deconvolution", deconvolution, true},
      {"Concatenation", concatenation, false},
      {"ElementWise", elementwise, true},
      {"Unary", unary, true},
      {"Padding", padding, false},
      {"Shuffle", shuffle, false},
      {"Reduce", reduce, true},
      {"TopK", top_k, true},
      {"Gather", gather, false},
      {"Matrix Multiply", matrix_multiply, true},
      {"Constant", constant, false},
      {"Identity", identity, false},
      {"PluginV2", plugin, false},
      {"Slice", layers::slice, false},
      {"Shape", shape, false},
      {"Parametric ReLU", parametric_relu, true},
      {"Resize", layers::resize, false},
      {"Select", layers::select, false},
      {"OneHot", one_hot, false},
      {"GridSample", grid_sample, true},
      {"Normalization", normalization, true},
      {"Cast", cast, false},
  }};
  return entry(kKinds, type);
}

Translation::Translation(const Definition& definition, const Ranges& ranges, int64_t max_batch,
                         Purpose purpose)
    : definition(definition),
      purpose(purpose),
      network(definition.name + std::string(definition.implicit_batch ? kImplicitBatchMark : "")) {
  if (!definition.model.empty()) import_model(ranges);
  for (const TensorState* input : definition.inputs) {
    varying_.insert(input);
    if (!input->parsed_name.empty()) continue;
    const tare::ShapeRange& range = ranges.at(input->name);
    const Tensor value = network.dynamic_input(
        input->name, definition.implicit_batch ? with_batch(range, max_batch) : range,
        to_tare(input->type.value_or(DataType::kFLOAT)));
    values_[input] = value;
    if (definition.implicit_batch && !batch) batch = tare::layer("Shape", {value}, {{"end", 1}});
  }
  unwrap(network.status());
}

void Translation::import_model(const Ranges& ranges) {
  tare::ImportOptions options;
  for (const TensorState* input : definition.inputs) {
    if (!input->parsed_name.empty()) options.shapes[input->parsed_name] = ranges.at(input->name);
  }
  if (purpose == Purpose::kBuild) {
    options.on_warning = [&](std::string_view text) {
      log(definition.logger, Severity::kWARNING, text);
    };
  }
  network = unwrap(tare::Network::import(definition.model, options));
  const auto take = [&](const std::vector<TensorState*>& tensors, const std::string& name,
                        const Tensor& value) {
    for (const TensorState* tensor : tensors) {
      if (tensor->parsed_name != name) continue;
      values_[tensor] = value;
      varying_.insert(tensor);
    }
  };
  for (const auto& [name, value] : network.inputs()) take(definition.inputs, name, value);
  for (const auto& [name, value] : network.outputs()) {
    take(definition.model_outputs, name, value);
    network.remove_output(name);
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
    if (layer == nullptr) fail("the model no longer has '{}'; parse it again", tensor->name);
    if (!needed.emplace(layer->index, layer).second) continue;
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
  bool varies = layer.type == LayerType::kPLUGIN_V2;
  // After setInput(), a layer may read one that was added later.
  for (const TensorState* input : layer.inputs) {
    site.inputs.push_back(input != nullptr ? value_of(*input) : Tensor());
    varies = varies || (varying_.contains(input) && layer.type != LayerType::kSHAPE);
  }
  at_place(fmt::format("layer '{}'", layer.name), [&] {
    const Tensors results = kind_of(layer.type).translate(site);
    site.check();
    for (size_t i = 0; i < layer.outputs.size(); ++i) {
      const TensorState* output = layer.outputs[i];
      const tare::DataType type = output->type ? to_tare(*output->type) : results.at(i).type();
      // Between layers, int8 asks for calibrated activations, which tare leaves as they are.
      const bool stays = type == tare::DataType::kInt8 && is_float(results[i].type());
      values_[output] = stays ? results[i] : site.cast(results[i], type);
      if (varies) varying_.insert(output);
    }
  });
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

bool Translation::computes(const LayerState& layer) const {
  return kind_of(layer.type).calculates && varying_.contains(layer.outputs[0]);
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
  constexpr std::array kOnnxTypes = {1, 10, 7, 6, 3, 2, 9};  // in the order of tare::DataType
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
