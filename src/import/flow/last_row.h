// Computing only the last position of a result, as a decoder needs only its last token's logits.
#pragma once

#include "import/expr.h"

namespace tare::lower {

// The last position of that axis. The layers back to the nearest product compute no more than that.
Expr last_row(const Expr& x, int axis);

}  // namespace tare::lower
