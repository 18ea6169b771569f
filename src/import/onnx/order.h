// ONNX asks that nodes come after those whose results they read. Tools that edit models, ONNX
// Runtime's quantiser among them, do not always see to it, and other runtimes do not mind.
#pragma once

#include "import/onnx/model.h"

namespace tare::onnx {

using Names = std::vector<std::string_view>;

// Its inputs, and then what its graphs take from the one around them.
Names reads_of(const Node& node);

// Moves a node ahead only where an earlier one reads it. A cycle stays, for the importer to name.
void put_in_order(Body& body);

}  // namespace tare::onnx
