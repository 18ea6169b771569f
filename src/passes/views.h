// Adding views, as few as will do, and moving things across them.
#pragma once

#include "passes/editor.h"

namespace tare::passes {

// These merge with the views that made `x`, and add nothing where that leaves nothing to do.
ValueId reshaped(Editor& editor, ValueId x, const Shape& shape);
ValueId transposed(Editor& editor, ValueId x, const std::vector<int>& order);

// The views behind a value that nothing else reads, outermost first.
struct ViewChain {
  std::vector<const Node*> views;
  ValueId source;
};
ViewChain views_behind(const Editor& editor, ValueId value);
// The same views of another value, which has the source's shape.
ValueId replay(Editor& editor, const ViewChain& chain, ValueId source);

// The shape that keeps an operand broadcast over a tensor when that is reshaped, if there is one.
std::optional<Shape> reshaped_operand(const Shape& operand, const Shape& from, const Shape& to);

}  // namespace tare::passes
