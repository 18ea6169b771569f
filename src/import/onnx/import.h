// An ONNX model becomes a graph.
#pragma once

#include "import/source.h"

namespace tare::onnx {

// `options` and `composer` outlive it.
std::unique_ptr<lower::Source> open_model(std::shared_ptr<const File> file,
                                          const ImportOptions& options, lower::Composer& composer);

}  // namespace tare::onnx
