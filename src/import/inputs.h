// A model's inputs, given the shapes and constants that the user asked for.
#pragma once

#include <map>
#include <optional>

#include "import/composer.h"

namespace tare::lower {

// An input as a model file declares it.
struct DeclaredInput {
  struct Axis {
    int64_t extent = -1;  // negative: dynamic
    std::string name;     // dynamic axes of one name are equal
  };
  std::string name;
  DataType type = DataType::kFloat32;
  std::optional<std::vector<Axis>> shape = {};  // nothing: even the rank is open
};

// One Expr for each: an input of the graph, or a constant from ImportOptions::constants.
Exprs add_inputs(Composer& composer, const std::vector<DeclaredInput>& inputs,
                 const ImportOptions& options);

}  // namespace tare::lower
