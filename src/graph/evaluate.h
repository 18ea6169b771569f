// The two halves of evaluating a node: its operator, then its epilogue.
#pragma once

#include "base/formula.h"
#include "graph/op.h"

namespace tare {

// The operator's results, of the types and shapes that its shape rule gave, or wider. An
// Elementwise has none, and gives one empty array.
std::vector<Array> evaluate(const Op& op, std::span<const Array> inputs,
                            std::span<const TensorType> results, SymbolValues symbols);

// `formula` for every element of a tensor of type `stored`. Only what it refers to is read.
Array evaluate(const Formula& formula, const Array& result, std::span<const Array> operands,
               const TensorType& stored, SymbolValues symbols);

}  // namespace tare
