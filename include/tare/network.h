// Defining a network, layer by layer or from a model file.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "tare/types.h"

namespace tare {

// The extents that an input may take.
struct ShapeRange {
  Dims min;
  Dims max = {};    // empty: the same as min
  Dims usual = {};  // tactics are chosen for these; empty: the same as max
};

struct ImportOptions {
  // By input name. The name may be empty if the model has one input.
  std::map<std::string, ShapeRange> shapes = {};
  // Inputs fixed at build time, each from a .npy or .pb file.
  std::map<std::string, std::string> constants = {};
  std::function<void(std::string_view)> on_warning = {};
};

class TARE_API Network {
 public:
  // Weights stay in the model's files, which are held open and read while building.
  static Result<Network> import(const std::string& path, const ImportOptions& options = {});

  struct Impl;

 private:
  friend struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace tare
