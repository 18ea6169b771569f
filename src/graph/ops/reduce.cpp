#include "graph/ops/reduce.h"

#include <limits>

#include "base/formula.h"
#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {
namespace {

using Kind = Reduce::Kind;

bool gives_position(Kind kind) { return kind == Kind::kArgMax || kind == Kind::kArgMin; }

template <class T>
int64_t best_position(const Reduce& op, const T* x, const Dims& members) {
  size_t best = 0;
  for (size_t i = 1; i < members.size(); ++i) {
    const T value = x[members[i]];
    const T top = x[members[best]];
    const bool better = op.kind == Kind::kArgMax ? value > top : value < top;
    if (better || (op.last_of_ties && value == top)) best = i;
  }
  return static_cast<int64_t>(best);
}

template <class T>
T extreme(Kind kind, const T* x, const Dims& members) {
  using Limits = std::numeric_limits<T>;
  const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  T best = kind == Kind::kMax ? lowest : highest;
  for (const int64_t i : members) {
    if (kind == Kind::kMax ? x[i] > best : x[i] < best) best = x[i];
  }
  return best;
}

template <class T>
T reduced(Kind kind, const T* x, const Dims& members) {
  if (kind == Kind::kMax || kind == Kind::kMin) return extreme(kind, x, members);
  Total<T> total = kind == Kind::kProduct ? 1 : 0;
  for (const int64_t i : members) {
    total = kind == Kind::kProduct ? total * static_cast<Total<T>>(x[i])
                                   : total + static_cast<Total<T>>(x[i]);
  }
  const auto value = static_cast<T>(total);
  return kind == Kind::kMean ? compute(Fn::kDiv, value, static_cast<T>(members.size())) : value;
}

}  // namespace

Shape Reduce::signature() const { return joined({number_of(kind), last_of_ties}, axes); }

std::vector<TensorType> Reduce::infer(std::span<const TensorType> inputs,
                                      Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  TensorType result = inputs[0];
  expect_axes(axes, result.rank());
  for (const int axis : axes) result.shape[axis] = 1;
  if (gives_position(kind)) {
    if (axes.size() != 1) fail("the position of an extreme is along one axis, not {}", axes.size());
    result.type = DataType::kInt64;
  }
  return {result};
}

void Reduce::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                       SymbolValues /*symbols*/) const {
  const Groups groups(inputs[0].dims(), axes);
  with_wide_type(inputs[0], [&]<class T>(T) {
    for (size_t g = 0; g < groups.starts.size(); ++g) {
      const T* x = inputs[0].as<T>().data() + groups.starts[g];
      if (gives_position(kind)) {
        outputs[0].as<int64_t>()[g] = best_position(*this, x, groups.members);
      } else {
        outputs[0].as<T>()[g] = reduced(kind, x, groups.members);
      }
    }
  });
}

std::optional<Tile> Reduce::tile(std::span<const Shape> inputs, const Shape& output,
                                 const Box& window) const {
  return tile_across(*this, axes, inputs[0], output, window);
}

}  // namespace tare::ops
