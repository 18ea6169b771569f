// Formulas compute with int64. These spell out what differs where its bits stand for a uint64.
#pragma once

#include "import/expr.h"

namespace tare::lower {

// Each takes or gives those bits as an int64.
Expr apply_unsigned(Fn fn, const Expr& a, const Expr& b);  // empty where the sign is of no matter
Expr real_of_unsigned(const Expr& bits);
Expr unsigned_of_real(const Expr& real);

// A uint64 as an int64 of the same order, and back again. Other types stay as they are.
Expr in_signed_order(const Expr& x);
Expr from_signed_order(const Expr& x, DataType type);

}  // namespace tare::lower
