// ONNX's TensorProto: a model's weights, or a .pb file of its own.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/constant.h"
#include "io/tensors/wire.h"

namespace tare {

// ONNX numbers its element types. Those that tare lacks fail.
DataType from_onnx_type(int64_t code);
int64_t to_onnx_type(DataType type);

// What a TensorProto says of itself. Its elements stay where they are.
struct TensorProto {
  std::string name;
  int64_t type = 0;
  Dims dims;
  std::vector<Extent> fixed;    // little-endian elements, in one piece or several
  std::vector<Extent> varints;  // or variable-length ones
  bool is_external = false;
  std::map<std::string, std::string> external;  // location, offset, length

  static TensorProto parse(Message message);
};

// The elements, from the file that the TensorProto was parsed from.
ConstantPtr inline_constant(const TensorProto& tensor, WireFile& file);
// The same from `bytes` of any file.
ConstantPtr raw_constant(const TensorProto& tensor, const std::shared_ptr<const File>& file,
                         Extent bytes);
// How many bytes of raw elements the tensor's type and extents call for.
int64_t raw_size(const TensorProto& tensor);

// A .pb file that holds one tensor.
ConstantPtr open_tensor_proto(std::shared_ptr<const File> source);

}  // namespace tare
