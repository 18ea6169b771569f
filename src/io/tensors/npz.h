// NumPy's .npz files.
#pragma once

#include <map>
#include <string>

#include "io/tensors/npy.h"

namespace tare {

// The arrays by name. Each is unpacked into a temporary file, and read from there as it is needed.
std::map<std::string, Npy> open_npz(const std::string& path);

}  // namespace tare
