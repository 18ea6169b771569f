// A network as the program describes it. Its layers may be changed at any time, so a tare::Network
// is made from it afresh whenever one is needed: see translation.h.
#pragma once

#include <cmath>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <vector>

#include "nvinfer/support.h"
#include "tare/onnx_model.h"

namespace nvinfer1::detail {

class Definition;
class Translation;

struct TensorState final : ITensor {
  TensorState(Definition& owner, std::string name) : owner(owner), name(std::move(name)) {}
  static TensorState& of(ITensor& tensor) { return static_cast<TensorState&>(tensor); }

  void setName(const char* given) override { name = text_of(given); }
  const char* getName() const override { return name.c_str(); }
  void setDimensions(const Dims& given) override;
  Dims dimensions() const override;
  void setDimensionName(int32_t axis, const char* given) override;
  const char* getDimensionName(int32_t axis) const override;
  void setType(DataType given) override;
  DataType getType() const override;
  void setAllowedFormats(TensorFormats given) override { formats = given; }
  TensorFormats getAllowedFormats() const override { return formats; }
  void setLocation(TensorLocation given) override { location = given; }
  TensorLocation getLocation() const override { return location; }
  bool isNetworkInput() const override;
  bool isNetworkOutput() const override;
  bool isShapeTensor() const override;
  bool setDynamicRange(float low, float high) override;
  bool dynamicRangeIsSet() const override { return range.has_value(); }
  void resetDynamicRange() override;
  float getDynamicRangeMin() const override { return range ? range->first : NAN; }
  float getDynamicRangeMax() const override { return range ? range->second : NAN; }

  float magnitude() const {
    return std::max(std::abs(getDynamicRangeMin()), std::abs(getDynamicRangeMax()));
  }
  DataType type_when(tare::DataType computed) const;  // as the program sees it

  Definition& owner;
  std::string name;
  const LayerState* producer = nullptr;
  std::optional<DataType> type = {};
  std::optional<std::pair<float, float>> range = {};
  TensorFormats formats = 1U << number(TensorFormat::kLINEAR);
  TensorLocation location = TensorLocation::kDEVICE;
  // Of an input.
  Dims dims = kUnset;
  std::vector<std::string> axes = std::vector<std::string>(Dims::MAX_DIMS);
  std::optional<tare::DataType> model_type = {};
};

// A loop or a conditional.
struct Construct final : ILoop, IIfConditional {
  Construct(Definition& owner, std::string name) : owner(owner), name(std::move(name)) {}
  void setName(const char* given) override { name = text_of(given); }
  const char* getName() const override { return name.c_str(); }

  Definition& owner;
  std::string name;
  std::vector<const LayerState*> boundary = {};
};

struct LayerState {
  static LayerState*& of(ILayer& layer) { return layer.state_; }
  static const LayerState& of(const ILayer& layer) { return *layer.state_; }

  // What it stands for in a parsed model.
  struct Origin {
    size_t index = 0;  // among the nodes, or the initializers
    bool is_initializer = false;
    bool is_described = false;  // its settings say all that the model does, and so may be changed
    bool is_edited = false;
  };
  using Gate = std::tuple<int32_t, RNNGateType, bool>;

  Definition& owner;
  std::unique_ptr<ILayer> layer;
  LayerType type;
  int index;
  std::string name = {};
  std::string metadata = {};
  std::vector<TensorState*> inputs = {};  // null where one is left out
  std::vector<TensorState*> outputs = {};
  std::optional<DataType> precision = {};
  std::map<int32_t, DataType> output_types = {};
  std::optional<Origin> origin = {};
  Construct* construct = nullptr;
  // Settings that the headers, which use no containers, cannot hold.
  std::string equation = {};
  std::map<Gate, Weights> gate_weights = {};
  std::map<Gate, Weights> gate_biases = {};
};

// By input name. A shape tensor's values are under its name and tare::kValuesMark.
using Ranges = std::map<std::string, tare::ShapeRange>;

class Definition final : public INetworkDefinition {
 public:
  Definition(ILogger& logger, int major_version, NetworkDefinitionCreationFlags flags,
             bool implicit_batch);
  ~Definition() override;
  static Definition& of(INetworkDefinition& network) { return static_cast<Definition&>(network); }

  void setName(const char* given) override { name = text_of(given); }
  const char* getName() const override { return name.c_str(); }
  bool hasImplicitBatchDimension() const override { return implicit_batch; }
  NetworkDefinitionCreationFlags getFlags() const override { return flags; }
  ITensor* addInput(const char* input, DataType type, const Dims& dims) override;
  void markOutput(ITensor& tensor) override;
  void unmarkOutput(ITensor& tensor) override;
  int32_t getNbInputs() const override { return static_cast<int32_t>(inputs.size()); }
  ITensor* getInput(int32_t index) const override;
  int32_t getNbOutputs() const override { return static_cast<int32_t>(outputs.size()); }
  ITensor* getOutput(int32_t index) const override;
  int32_t getNbLayers() const override { return static_cast<int32_t>(layers.size()); }
  ILayer* getLayer(int32_t index) const override;

  TensorState& add_tensor(std::string tensor) {
    return tensors_.emplace_back(*this, std::move(tensor));
  }
  LayerState& add_layer(std::unique_ptr<ILayer> layer, LayerType type,
                        std::span<ITensor* const> reads, int output_count);
  void clear();
  bool is_strongly_typed() const { return (flags & (major_version < 10 ? 4U : 2U)) != 0; }
  std::set<const TensorState*> shape_tensors() const;

  // The tensor as things stand, for its shape and type. Extents that a profile has yet to bound are
  // given trial ranges.
  tare::Tensor sketch(const TensorState& tensor);
  void changed(const LayerState& layer);
  void changed_input();

  ILogger& logger;
  const int major_version;
  const NetworkDefinitionCreationFlags flags;
  bool implicit_batch;
  std::string name = "network";
  std::optional<tare::OnnxModel> model;
  std::vector<TensorState*> inputs;
  std::vector<TensorState*> outputs;
  std::deque<Construct> constructs;
  std::deque<LayerState> layers;

 private:
  std::deque<TensorState> tensors_;
  std::unique_ptr<Translation> sketch_;
};

template <class Layer>
Layer* add(INetworkDefinition* network, LayerType type, const std::vector<ITensor*>& inputs,
           int outputs = 1) {
  auto* layer = new Layer;
  Definition::of(*network).add_layer(std::unique_ptr<ILayer>(layer), type, inputs, outputs);
  return layer;
}

// Alpha and beta until they are set, which are ONNX's defaults.
std::pair<float, float> usual_parameters(ActivationType type);

// Calls `body` with ever more modest trial ranges for open extents, until it succeeds. Fails as the
// first try did.
using Guess = std::function<tare::ShapeRange(const tare::Dims& declared)>;
void with_trial_ranges(const std::function<void(const Guess&)>& body);

}  // namespace nvinfer1::detail
