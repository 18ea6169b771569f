// A file that holds one tensor: NumPy's .npy or ONNX's .pb.
#pragma once

#include <functional>
#include <string>

#include "graph/constant.h"

namespace tare {

// Receives a row-major tensor in pieces, in any order, each with its offset in bytes.
using TakePiece = std::function<void(int64_t offset, std::span<const std::byte> bytes)>;

class TensorFile {
 public:
  explicit TensorFile(const std::string& path);

  DataType type() const { return elements_->type(); }
  const Dims& dims() const { return elements_->dims(); }

  Array read() const { return elements_->read(); }
  // Holds under a megabyte at a time. Floats become any floats, and integers any integers that can
  // hold them; other conversions fail.
  void read(DataType type, const TakePiece& take) const;

 private:
  ConstantPtr elements_;
  bool column_major_ = false;
};

inline Array read_array(const std::string& path) { return TensorFile(path).read(); }

}  // namespace tare
