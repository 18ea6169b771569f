// Sizes that the data decides. Each is measured during the run, and memory is planned at its bound:
// what the graph's constants, shapes and types imply, or else what the user gives with --bound.
#pragma once

#include "import/composer.h"

namespace tare::lower {

// As dims_in() and dim_in(), but they measure the elements that are not known at build time.
Shape sizes_in(const Expr& x);
Dim size_in(const Expr& x);

// The elements of an integer tensor, and nothing for those that would have to be measured.
std::vector<std::optional<Dim>> known_sizes_in(const Expr& x);

// The same number, as an expression that is largest where its symbols are, as an extent must be.
Dim as_extent(Composer& composer, const Dim& size);
bool is_rising(const Composer& composer, const Dim& size);

}  // namespace tare::lower
