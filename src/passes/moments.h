// Norms as a reduction to their moments, and then a formula.
#pragma once

#include "passes/editor.h"

namespace tare::passes {

// Exporters write a group norm as a norm of [N, groups, rest]. This gives it the axes [N, groups,
// channels of a group, space...], which any layout of the image can be seen as with no copy.
// Returns whether it changed anything.
bool unmerge_norms(Graph& graph);

// Whether a norm takes some of an image's channels together, as unmerge_norms() leaves it.
bool is_group_norm(const Editor& editor, const Node& norm);

// Splits the norms that pass the test. Those of a group take the moments of each channel first, so
// that nothing large is reshaped.
using NormTest = std::function<bool(const Editor&, const Node&)>;
void split_norms(Graph& graph, const NormTest& test);

}  // namespace tare::passes
