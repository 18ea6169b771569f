// Arithmetic on the layout of one tensor.
#pragma once

#include <optional>
#include <vector>

#include "plan/lower/backend.h"

namespace tare::plan {

constexpr int kWidestAlignment = 16;  // that Strided tells of

// A way to lay a tensor out in a buffer of its own.
struct Format {
  std::vector<int> order;  // axes from outermost to innermost
  int alignment = 1;       // bytes to which the innermost rows are padded

  friend bool operator==(const Format&, const Format&) = default;
};

Layout lay_out(const TensorType& tensor, const Format& format);
int64_t bytes_of(const TensorType& tensor, const Format& format);  // at the top of the range
int64_t bytes_of(const TensorType& tensor);                        // dense
bool is_empty(const Shape& shape);                                 // whatever the symbols are

// Whether a tactic that states `need` can take the tensor as it lies.
bool meets(const Need& need, const TensorType& tensor, const Layout& layout);
// Whether the axis that `need` wants innermost is so, be that a demand or a wish.
bool grants_order(const Need& need, const Shape& shape, const Layout& layout);
// The axes by falling stride. Those of extent 1 stay where `guess` has them.
std::vector<int> order_of(const Shape& shape, const Layout& layout, std::vector<int> guess);

// The stride along an axis of extent 1 means nothing. This sets such strides as a dense tensor
// would have them, so that backends need no special case and equal problems look equal.
Shape tidy_strides(const Need& need, const TensorType& tensor, Shape strides);
// Of the tensor's start, as Strided has it.
int alignment_of(const TensorType& tensor, const Layout& layout);

Strided as_operand(Strided tensor);  // with stride 0 on axes of extent 1
Problem copy_problem(const Strided& from, const Strided& to);

// How a view's input must lie for its output to have `layout`. Nothing unless the view shows every
// element once, and strides can say it.
std::optional<Layout> invert_view(const Op& view, const Shape& input, const Shape& output,
                                  const Layout& layout);

}  // namespace tare::plan
