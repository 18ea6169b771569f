// Loops, conditionals and recurrent layers. They belong to their network.
//
// A layer is inside a loop if it depends on a recurrence or an iterator, and inside a conditional
// if it depends on one of its inputs.
#pragma once

#include "NvInferLayers.h"

namespace nvinfer1 {

class ILoop;
class IIfConditional;

class TENSORRTAPI ILoopBoundaryLayer : public ILayer {
 public:
  ILoop* getLoop() const noexcept;
};

// Input 0 is its first value, and input 1 its next.
class TENSORRTAPI IRecurrenceLayer : public ILoopBoundaryLayer {};

class TENSORRTAPI ITripLimitLayer : public ILoopBoundaryLayer {
  TARE_SETTING(TripLimit, TripLimit, TripLimit::kCOUNT)
};

class TENSORRTAPI IIteratorLayer : public ILoopBoundaryLayer {
  TARE_SETTING(int32_t, Axis, 0)
  TARE_SETTING(bool, Reverse, false)
};

// Input 1 is the length of a concatenation.
class TENSORRTAPI ILoopOutputLayer : public ILoopBoundaryLayer {
  TARE_SETTING(LoopOutput, LoopOutput, LoopOutput::kLAST_VALUE)
  TARE_SETTING(int32_t, Axis, 0)
};

class TENSORRTAPI ILoop {
 public:
  IRecurrenceLayer* addRecurrence(ITensor& first);
  ITripLimitLayer* addTripLimit(ITensor& limit, TripLimit kind);
  IIteratorLayer* addIterator(ITensor& x, int32_t axis = 0, bool reverse = false);
  ILoopOutputLayer* addLoopOutput(ITensor& x, LoopOutput kind, int32_t axis = 0);
  virtual void setName(char const* name) = 0;
  virtual char const* getName() const = 0;

 protected:
  ~ILoop() = default;
};

class TENSORRTAPI IIfConditionalBoundaryLayer : public ILayer {
 public:
  IIfConditional* getConditional() const noexcept;
};
class TENSORRTAPI IConditionLayer : public IIfConditionalBoundaryLayer {};
class TENSORRTAPI IIfConditionalInputLayer : public IIfConditionalBoundaryLayer {};
class TENSORRTAPI IIfConditionalOutputLayer : public IIfConditionalBoundaryLayer {};

class TENSORRTAPI IIfConditional {
 public:
  IConditionLayer* setCondition(ITensor& condition);
  IIfConditionalInputLayer* addInput(ITensor& x);
  IIfConditionalOutputLayer* addOutput(ITensor& if_true, ITensor& if_false);
  virtual void setName(char const* name) = 0;
  virtual char const* getName() const = 0;

 protected:
  ~IIfConditional() = default;
};

// Its outputs are every step's state, the last one, and an LSTM's last cell. With two directions,
// a gate's layer is twice the stack's, and one more for the backward direction.
class TENSORRTAPI IRNNv2Layer : public ILayer {
  TARE_SETTING(RNNOperation, Operation, RNNOperation::kLSTM)
  TARE_SETTING(RNNDirection, Direction, RNNDirection::kUNIDIRECTION)
  TARE_SETTING(RNNInputMode, InputMode, RNNInputMode::kLINEAR)  // kSKIP fails the build
  TARE_SETTING(int32_t, LayerCount, 1)
  TARE_SETTING(int32_t, HiddenSize, 1)
  TARE_SETTING(int32_t, MaxSeqLength, 1)

  void setHiddenState(ITensor& first) { setInput(1, first); }
  void setCellState(ITensor& first) { setInput(2, first); }
  void setSequenceLengths(ITensor& lengths) { setInput(3, lengths); }
  // `of_input` tells W from R.
  void setWeightsForGate(int32_t layer, RNNGateType gate, bool of_input, Weights weights);
  void setBiasForGate(int32_t layer, RNNGateType gate, bool of_input, Weights bias);
  Weights getWeightsForGate(int32_t layer, RNNGateType gate, bool of_input) const;
  Weights getBiasForGate(int32_t layer, RNNGateType gate, bool of_input) const;
};

}  // namespace nvinfer1
