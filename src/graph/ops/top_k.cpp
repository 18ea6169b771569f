#include "graph/ops/top_k.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {

Shape TopK::signature() const { return {axis, k, largest}; }

std::vector<TensorType> TopK::infer(std::span<const TensorType> inputs,
                                    Requirements& require) const {
  expect_inputs(inputs, 1, 1);
  Shape shape = inputs[0].shape;
  expect_axis(axis, inputs[0].rank());
  if (k.at_max() < 0 || k.at_max() > shape[axis].at_max()) {
    fail("cannot take the top {} of axis {} of {}", k, axis, text(shape));
  }
  require.equal(min(k, shape[axis]), k, "k must be within its axis");
  shape[axis] = k;
  return {{inputs[0].type, shape}, {DataType::kInt64, shape}};
}

void TopK::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                     SymbolValues /*symbols*/) const {
  const Groups from(inputs[0].dims(), {&axis, 1});
  const Groups to(outputs[0].dims(), {&axis, 1});
  with_wide_type(inputs[0], [&]<class T>(T) {
    const auto less = [](T a, T b) { return !std::isnan(a) && (std::isnan(b) || a < b); };
    Dims order(from.members.size());
    for (size_t g = 0; g < from.starts.size(); ++g) {
      const auto at = [&](int64_t i) {
        return inputs[0].as<T>()[from.starts[g] + from.members[i]];
      };
      std::iota(order.begin(), order.end(), 0);
      std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
        if (!less(at(a), at(b)) && !less(at(b), at(a))) return a < b;
        return largest ? less(at(b), at(a)) : less(at(a), at(b));
      });
      for (size_t i = 0; i < to.members.size(); ++i) {
        outputs[0].as<T>()[to.starts[g] + to.members[i]] = at(order[i]);
        outputs[1].as<int64_t>()[to.starts[g] + to.members[i]] = order[i];
      }
    }
  });
}

std::optional<Tile> TopK::tile(std::span<const Shape> /*inputs*/, const Shape& /*output*/,
                               const Box& /*window*/) const {
  return std::nullopt;
}

}  // namespace tare::ops
