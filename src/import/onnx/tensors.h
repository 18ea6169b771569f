// Finds the elements of a model's tensors: in the model's file, or in files beside it.
#pragma once

#include <map>

#include "io/tensors/tensor_proto.h"

namespace tare::onnx {

class Tensors {
 public:
  explicit Tensors(WireFile& model) : model_(model) {}
  ConstantPtr constant(const TensorProto& tensor);

 private:
  std::shared_ptr<const File> open(const std::string& location);

  WireFile& model_;
  std::map<std::string, std::shared_ptr<const File>> files_;
};

}  // namespace tare::onnx
