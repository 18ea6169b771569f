// The part of a recurrent layer that must be done step by step, for one or two directions.
//
// Inputs:  gates [T, B, D, G * H], what the layer's input and biases add to each of G gates;
//          weights [D, H, G * H], by which the state adds to them;
//          start [S, B, D, H], the first h, and for an LSTM then the first c;
//          lengths [B], integers; a step at or past its length keeps the state and gives zeros;
//          late bias [D, H], only for kGruResetLate.
// Output:  [T + S, B, D, H]: h after each step, and then the last state.
#pragma once

#include "graph/op.h"

namespace tare::ops {

struct RecurrentAttributes {
  // Gates are in ONNX's order. Engines store these numbers.
  enum class Cell : uint8_t { kTanh, kRelu, kGru, kGruResetLate, kLstm };
  Cell cell = Cell::kLstm;
  bool reverse = false;  // the first direction; a second always runs backwards

  int gates() const { return cell == Cell::kLstm ? 4 : cell >= Cell::kGru ? 3 : 1; }
  int states() const { return cell == Cell::kLstm ? 2 : 1; }
};

// Never has an epilogue.
struct Recurrent final : OpWith<RecurrentAttributes> {
  TARE_OP(Recurrent);
  TARE_OP_FLOPS;
};

}  // namespace tare::ops
