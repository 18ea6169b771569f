// A network as the program describes it. Its layers may be changed at any time, so a tare::Network
// is made from it afresh whenever one is needed: see translation.h.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "nvinfer/support.h"
#include "tare/network.h"

namespace nvinfer1::detail {

class Definition;
class Translation;

struct TensorState final : ITensor {
  TensorState(Definition& owner, std::string name) : owner(owner), name(std::move(name)) {}
  static TensorState& of(ITensor& tensor) { return static_cast<TensorState&>(tensor); }

  void setName(const char* given) override { name = text_of(given); }
  const char* getName() const override { return name.c_str(); }
  void setDimensions(const Dims& given) override;
  Dims getDimensions() const override;
  void setType(DataType given) override;
  DataType getType() const override;
  void setAllowedFormats(TensorFormats given) override { formats = given; }
  bool isNetworkInput() const override;
  bool isNetworkOutput() const override;

  Definition& owner;
  std::string name;
  const LayerState* producer = nullptr;
  std::string parsed_name = {};  // of the model's input or output that it is
  Dims dims = kUnset;            // of an input
  std::optional<DataType> type = {};
  TensorFormats formats = 1U << number(TensorFormat::kLINEAR);
};

struct LayerState {
  static LayerState*& of(ILayer& layer) { return layer.state_; }
  static const LayerState& of(const ILayer& layer) { return *layer.state_; }

  Definition& owner;
  std::unique_ptr<ILayer> layer;
  LayerType type;
  int index;
  std::string name = {};
  std::vector<TensorState*> inputs = {};  // null where one is left out
  std::vector<TensorState*> outputs = {};
  std::optional<DataType> precision = {};
};

// By input name.
using Ranges = std::map<std::string, tare::ShapeRange>;

class Definition final : public INetworkDefinition {
 public:
  Definition(ILogger& logger, bool implicit_batch);
  ~Definition() override;
  static Definition& of(INetworkDefinition& network) { return static_cast<Definition&>(network); }

  void setName(const char* given) override { name = text_of(given); }
  const char* getName() const override { return name.c_str(); }
  bool hasImplicitBatchDimension() const override { return implicit_batch; }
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
  void add_layer(std::unique_ptr<ILayer> layer, LayerType type, std::span<ITensor* const> reads,
                 int output_count);

  // The tensor as things stand, for its shape and type. Extents that a profile has yet to bound are
  // given trial ranges.
  tare::Tensor sketch(const TensorState& tensor);
  void changed(const LayerState& layer);
  void changed_input();

  ILogger& logger;
  bool implicit_batch;
  std::string name = "network";
  std::string model;  // the path of a parsed one
  std::optional<tare::TemporaryFile> model_copy;
  std::vector<TensorState*> inputs;
  std::vector<TensorState*> outputs;
  std::vector<TensorState*> model_outputs;
  std::deque<LayerState> layers;

 private:
  std::deque<TensorState> tensors_;
  std::unique_ptr<Translation> sketch_;
};

// Calls `body` with ever more modest trial ranges for open extents, until it succeeds. Fails as the
// first try did.
using Guess = std::function<tare::ShapeRange(const tare::Dims& declared)>;
void with_trial_ranges(const std::function<void(const Guess&)>& body);

}  // namespace nvinfer1::detail
