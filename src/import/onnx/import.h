// An ONNX model becomes a graph.
#pragma once

#include "import/onnx/model.h"
#include "import/source.h"

namespace tare::onnx {

// A source whose nodes can also be added one at a time.
class NodeSource : public lower::Source {
 public:
  virtual void add_metadata() = 0;
  virtual lower::Expr add_initializer(const TensorProto& tensor) = 0;
  virtual lower::Exprs add_alone(const Node& node, const lower::Named& reads) = 0;
};

// `options` and `composer` outlive it.
std::unique_ptr<NodeSource> open_model(std::shared_ptr<const File> file,
                                       const ImportOptions& options, lower::Composer& composer);

}  // namespace tare::onnx
