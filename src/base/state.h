// What graphs and programs both say of the tensors that a context keeps from run to run.
#pragma once

#include <string>

#include "base/dim.h"

namespace tare {

// How many positions a state holds along an axis that grows, as a KV cache's does. It starts at 0.
struct StateLength {
  int symbol = 0;  // before each run it gets the value that makes `before` the present length
  Dim before;      // `symbol`, plus anything that the inputs' shapes give
  Dim after;
};

// What it takes to generate tokens with a model.
struct Decoding {
  std::string tokens;      // the input, [1, new]; empty if the model is no decoder
  std::string logits;      // the output, [1, 1, vocabulary]
  Dims start_tokens = {};  // the prompt where none is given; -1 is the likeliest token there
  Dims end_tokens = {};
  Dims banned = {};        // never chosen
  Dims banned_first = {};  // not chosen as the first after a prompt

  bool is_decoder() const { return !tokens.empty(); }
};

}  // namespace tare
