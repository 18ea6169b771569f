// NumPy's .npy files.
#pragma once

#include <memory>
#include <string>

#include "graph/constant.h"

namespace tare {

bool is_npy(const File& file);

// Formats 1 to 3, in either order of axes and of bytes. A type that tare lacks is read as the
// nearest that it has: float64 as float32, int16 as int32, and so on.
struct Npy {
  ConstantPtr elements;
  bool column_major = false;
};
Npy open_npy(std::shared_ptr<const File> file);

// What comes before the row-major elements.
std::string npy_header(DataType type, std::span<const int64_t> dims);

// The type itself if NumPy has it, and otherwise a wider one that holds all of its values.
DataType npy_type(DataType type);

}  // namespace tare
