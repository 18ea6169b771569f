// Bytes that tell one problem from another, for remembering answers.
#pragma once

#include <bit>
#include <string>

#include "base/formula.h"
#include "graph/arithmetic.h"
#include "graph/op.h"

namespace tare::plan {

struct Key {
  // Leaves out the operator's attributes and the terms' integers, which differ between stripes.
  Key(const Op& op, const Formula& epilogue, Arithmetic arithmetic) : bytes(op.name()) {
    for (DataType type : {arithmetic.a, arithmetic.b, arithmetic.sum})
      bytes.push_back(static_cast<char>(type));
    add(std::ssize(epilogue.terms));
    for (const Term& term : epilogue.terms) {
      for (int field : {static_cast<int>(term.fn), static_cast<int>(term.type), term.a, term.b,
                        term.c, term.index}) {
        bytes.push_back(static_cast<char>(field));
      }
      add(std::bit_cast<int32_t>(term.real));
    }
  }

  void add(int64_t number) { bytes.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void add(const Dim& dim) {
    if (dim.is_constant()) return add(dim.constant());
    const Dim::Parts parts = dim.parts();
    add(INT64_MIN + static_cast<int64_t>(parts.kind));
    add(parts.value);
    add(parts.a);
    add(parts.b);
  }

  std::string bytes;
};

}  // namespace tare::plan
