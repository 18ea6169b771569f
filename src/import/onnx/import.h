// An ONNX model becomes a graph.
#pragma once

#include "import/composer.h"

namespace tare::onnx {

void import_model(std::shared_ptr<const File> file, const ImportOptions& options,
                  lower::Composer& composer);

}  // namespace tare::onnx
