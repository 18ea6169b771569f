#include "nvinfer/network/definition.h"

#include <algorithm>
#include <array>

#include "nvinfer/network/parsed.h"
#include "nvinfer/network/translation.h"

namespace nvinfer1 {
namespace detail {
namespace {

constexpr int kMostInputs = 1 << 16;  // of one layer

template <class T>
T* item_or_null(const std::vector<T*>& items, int32_t index) {
  return index >= 0 && index < std::ssize(items) ? items[index] : nullptr;
}

bool is_among(const std::vector<TensorState*>& tensors, const TensorState* tensor) {
  return std::find(tensors.begin(), tensors.end(), tensor) != tensors.end();
}

}  // namespace

void with_trial_ranges(const std::function<void(const Guess&)>& body) {
  struct Trial {
    int64_t batch;
    int64_t least;
    int64_t most;
  };
  // Strided networks want multiples of their stride, and position tables are often 512 long.
  constexpr std::array<Trial, 4> kTrials = {{{2, 256, 512}, {2, 16, 32}, {1, 224, 224}, {1, 1, 1}}};
  std::optional<tare::Error> first;
  for (const Trial& trial : kTrials) {
    bool guessed = false;
    const auto error = failure_of([&] {
      body([&](const tare::Dims& declared) {
        tare::ShapeRange range{declared, declared};
        for (size_t axis = 0; axis < declared.size(); ++axis) {
          if (declared[axis] >= 0) continue;
          range.min[axis] = axis == 0 ? 1 : trial.least;
          range.max[axis] = axis == 0 ? trial.batch : trial.most;
          guessed = true;
        }
        return range;
      });
    });
    if (!error) return;
    if (!first) first = error;
    if (!guessed) break;
  }
  throw Refusal(*first);
}

void TensorState::setDimensions(const Dims& given) {
  if (!isNetworkInput()) {
    return log(owner.logger, Severity::kERROR, name + ": only an input's dimensions can be set");
  }
  dims = given;
  owner.changed_input();
}

Dims TensorState::dimensions() const {
  if (isNetworkInput()) return dims;
  return attempt(owner.logger, kUnset, [&] {
    const tare::Dims all = owner.sketch(*this).dims();
    return from_tare(std::span(all).subspan(owner.implicit_batch ? 1 : 0));
  });
}

void TensorState::setType(DataType given) {
  type = given;
  producer != nullptr ? owner.changed(*producer) : owner.changed_input();
}

DataType TensorState::getType() const {
  if (type) return *type;
  return attempt(owner.logger, DataType::kFLOAT,
                 [&] { return type_when(owner.sketch(*this).type()); });
}

DataType TensorState::type_when(tare::DataType computed) const {
  if (type) return *type;
  const DataType nearest = nearest_to(computed);
  if (nearest == DataType::kINT64 && owner.major_version < 10 && producer->origin)
    return DataType::kINT32;
  const bool is_hint = nearest == DataType::kHALF && !producer->output_types.empty() &&
                       producer->type != LayerType::kCAST && !owner.is_strongly_typed();
  return is_hint ? DataType::kFLOAT : nearest;
}

void TensorState::setDimensionName(int32_t axis, const char* given) {
  attempt(owner.logger, [&] {
    if (!isNetworkInput() || axis < 0 || axis >= std::min<int32_t>(dims.nbDims, Dims::MAX_DIMS))
      fail("'{}' is no input with an axis {}, so that cannot be named", name, axis);
    axes[axis] = text_of(given);
    owner.changed_input();
  });
}

const char* TensorState::getDimensionName(int32_t axis) const {
  return axis >= 0 && axis < std::ssize(axes) && !axes[axis].empty() ? axes[axis].c_str() : nullptr;
}

bool TensorState::setDynamicRange(float low, float high) {
  return attempt(owner.logger, [&] {
    if (!std::isfinite(low) || !std::isfinite(high) || low > high)
      fail("the range of '{}' must be finite and in order, not {} to {}", name, low, high);
    range = {low, high};
    if (type == DataType::kINT8) owner.changed_input();
  });
}

void TensorState::resetDynamicRange() {
  range.reset();
  if (type == DataType::kINT8) owner.changed_input();
}

bool TensorState::isShapeTensor() const { return owner.shape_tensors().contains(this); }
bool TensorState::isNetworkInput() const { return is_among(owner.inputs, this); }
bool TensorState::isNetworkOutput() const { return is_among(owner.outputs, this); }

Definition::Definition(ILogger& logger, int major_version, NetworkDefinitionCreationFlags flags,
                       bool implicit_batch)
    : logger(logger), major_version(major_version), flags(flags), implicit_batch(implicit_batch) {}
Definition::~Definition() = default;

ITensor* Definition::addInput(const char* input, DataType type, const Dims& dims) {
  TensorState& tensor = add_tensor(std::string(text_of(input)));
  tensor.type = type;
  tensor.dims = dims;
  inputs.push_back(&tensor);
  changed_input();
  return &tensor;
}

void Definition::markOutput(ITensor& tensor) {
  if (!is_among(outputs, &TensorState::of(tensor))) outputs.push_back(&TensorState::of(tensor));
}

void Definition::unmarkOutput(ITensor& tensor) { std::erase(outputs, &tensor); }
ITensor* Definition::getInput(int32_t index) const { return item_or_null(inputs, index); }
ITensor* Definition::getOutput(int32_t index) const { return item_or_null(outputs, index); }

ILayer* Definition::getLayer(int32_t index) const {
  return index >= 0 && index < getNbLayers() ? layers[index].layer.get() : nullptr;
}

LayerState& Definition::add_layer(std::unique_ptr<ILayer> layer, LayerType type,
                                  std::span<ITensor* const> reads, int output_count) {
  LayerState& state = layers.emplace_back(LayerState{*this, std::move(layer), type, getNbLayers()});
  LayerState::of(*state.layer) = &state;
  state.name = fmt::format("(Unnamed Layer* {}) [{}]", state.index, kind_of(type).name);
  for (ITensor* read : reads) state.inputs.push_back(static_cast<TensorState*>(read));
  for (int i = 0; i < output_count; ++i) {
    const std::string ending = i == 0 ? "" : fmt::format("_{}", i);
    state.outputs.push_back(&add_tensor(fmt::format("{}_output{}", state.name, ending)));
    state.outputs.back()->producer = &state;
  }
  if (!constructs.empty()) sketch_.reset();
  return state;
}

void Definition::clear() {
  sketch_.reset();
  model.reset();
  inputs.clear();
  outputs.clear();
  layers.clear();
  tensors_.clear();
}

std::set<const TensorState*> Definition::shape_tensors() const {
  std::vector<const TensorState*> open;
  for (const LayerState& layer : layers) {
    for (size_t i = 0; i < layer.inputs.size(); ++i) {
      if (decides_shape(layer, i)) open.push_back(layer.inputs[i]);
    }
  }
  std::set<const TensorState*> found;
  while (!open.empty()) {
    const TensorState* tensor = open.back();
    open.pop_back();
    if (tensor == nullptr || !found.insert(tensor).second) continue;
    const LayerState* layer = tensor->producer;
    if (layer != nullptr && layer->type != LayerType::kSHAPE)
      open.insert(open.end(), layer->inputs.begin(), layer->inputs.end());
  }
  // Sizes that other inputs decide are measured during the run.
  for (const TensorState* input : inputs) {
    const Dims& dims = input->dims;
    const bool is_short =
        dims.nbDims == 0 || (dims.nbDims == 1 && dims.d[0] > 0 && dims.d[0] < Dims::MAX_DIMS);
    const bool is_integer = input->type == DataType::kINT32 || input->type == DataType::kINT64;
    if (!is_short || !is_integer || implicit_batch) found.erase(input);
  }
  return found;
}

tare::Tensor Definition::sketch(const TensorState& tensor) {
  tare::Tensor value;
  if (sketch_ && !failure_of([&] { value = sketch_->value_of(tensor); })) return value;
  sketch_.reset();  // a tare::Network takes nothing more after an error
  with_trial_ranges([&](const Guess& guess) {
    Ranges ranges;
    for (const TensorState* input : inputs) {
      const tare::Dims dims = to_tare(input->dims);
      ranges[input->name] = guess(dims);
      if (input->isShapeTensor())
        ranges[values_key(input->name)] = guess(tare::Dims(element_count(dims), -1));
    }
    auto fresh = std::make_unique<Translation>(*this, ranges, 1, Translation::Purpose::kSketch);
    value = fresh->value_of(tensor);
    sketch_ = std::move(fresh);
  });
  return value;
}

void Definition::changed(const LayerState& layer) {
  if (!constructs.empty()) sketch_.reset();
  if (sketch_) sketch_->forget(layer);
}

void Definition::changed_input() { sketch_.reset(); }

}  // namespace detail

using detail::item_or_null;

int32_t ILayer::type_number(int32_t major_version) const noexcept {
  const LayerType type = state_->type;
  if (major_version >= 10) return detail::number(type);
  switch (type) {
    case LayerType::kFULLY_CONNECTED: return 1;
    case LayerType::kRNN_V2: return 20;
    case LayerType::kCAST: return 47;
    default: return detail::number(type) + (type >= LayerType::kIDENTITY ? 1 : 0);
  }
}

void ILayer::setMetadata(const char* text) { state_->metadata = detail::text_of(text); }
const char* ILayer::getMetadata() const noexcept { return state_->metadata.c_str(); }
void ILayer::setName(const char* name) { state_->name = detail::text_of(name); }
const char* ILayer::getName() const noexcept { return state_->name.c_str(); }
int32_t ILayer::getNbInputs() const noexcept { return static_cast<int32_t>(state_->inputs.size()); }
int32_t ILayer::getNbOutputs() const noexcept {
  return static_cast<int32_t>(state_->outputs.size());
}
ITensor* ILayer::getInput(int32_t index) const noexcept {
  return item_or_null(state_->inputs, index);
}
ITensor* ILayer::getOutput(int32_t index) const noexcept {
  return item_or_null(state_->outputs, index);
}

void ILayer::setInput(int32_t index, ITensor& tensor) {
  detail::attempt(state_->owner.logger, [&] {
    if (index < 0 || index > detail::kMostInputs)
      detail::fail("'{}' has no input {}", getName(), index);
    state_->inputs.resize(std::max(index + 1, getNbInputs()));
    state_->inputs[index] = &detail::TensorState::of(tensor);
    state_->owner.changed(*state_);
  });
}

void ILayer::setPrecision(DataType type) noexcept { state_->precision = type; }
DataType ILayer::getPrecision() const noexcept {
  return state_->precision.value_or(DataType::kFLOAT);
}
bool ILayer::precisionIsSet() const noexcept { return state_->precision.has_value(); }
void ILayer::resetPrecision() noexcept { state_->precision.reset(); }

void ILayer::setOutputType(int32_t index, DataType type) {
  detail::attempt(state_->owner.logger, [&] {
    if (getOutput(index) == nullptr) detail::fail("'{}' has no output {}", getName(), index);
    state_->output_types[index] = type;
    state_->owner.changed(*state_);
  });
}

DataType ILayer::getOutputType(int32_t index) const {
  if (outputTypeIsSet(index)) return state_->output_types[index];
  return getOutput(index) != nullptr ? getOutput(index)->getType() : DataType::kFLOAT;
}

bool ILayer::outputTypeIsSet(int32_t index) const noexcept {
  return state_->output_types.contains(index);
}

void ILayer::resetOutputType(int32_t index) {
  state_->output_types.erase(index);
  state_->owner.changed(*state_);
}

void ILayer::changed() noexcept {
  if (state_->origin) state_->origin->is_edited = true;
  state_->owner.changed(*state_);
}

}  // namespace nvinfer1
