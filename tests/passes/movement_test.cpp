// Splits, rotations and windows that should cost no step of their own.
#include "graph/ops/attention.h"
#include "graph/ops/normalize.h"
#include "graph/ops/slice.h"
#include "passes/after.h"

namespace tare::test {
namespace {

TEST(Concat, JoinsNeighbouringSlicesAgain) {
  Net n;
  const ValueId x = n.input({2, 8, n.symbol(1, 3)});
  const ValueId low = n.slice(x, 1, 0, 3);
  const ValueId high = n.slice(x, 1, 3, 8);
  n.output(n.concat({low, high, n.relu(high), high, low}, 1));
  const Graph after = after_passes(n);
  EXPECT_EQ(step(after, 1).inputs.size(), 4);
}

TEST(Concat, OfRotatedHalvesIsOneFormula) {
  Net n;
  const ValueId x = n.input({2, n.symbol(1, 3), 8});
  const ValueId turned =
      n.concat({n.apply(Fn::kNeg, {n.slice(x, 2, 4, 8)}), n.slice(x, 2, 0, 4)}, 2);
  n.output(n.apply(Fn::kAdd, {n.scale(x, 2), n.scale(turned, 2)}));
  EXPECT_EQ(steps_after(n), "Elementwise");
}

TEST(Windows, AreWrittenAndReadByTheLayersBesideThem) {
  Net n;
  const Dim batch = n.symbol(1, 2);
  const ValueId x = n.input({batch, 4, 6, 5});
  const ValueId normal = n.scale(n.op<ops::Normalize>({{3}}, {x}), 3);
  const ValueId parts = n.transpose(n.reshape(normal, {batch, 2, 2, 2, 3, 5}), {0, 1, 3, 2, 4, 5});
  const ValueId mixed = n.dense(n.reshape(parts, {4 * batch, 6, 5}), 5);
  const ValueId back = n.transpose(n.reshape(mixed, {batch, 2, 2, 2, 3, 5}), {0, 1, 3, 2, 4, 5});
  n.output(n.apply(Fn::kAdd, {x, n.reshape(back, {batch, 4, 6, 5})}));
  const Graph after = after_passes(n);
  ASSERT_EQ(steps_of(after), "Normalize MatMul Elementwise");
  EXPECT_EQ(after[step(after, 0).outputs[0]].rank(), 6);
  EXPECT_EQ(after[step(after, 2).outputs[0]].rank(), 6);
}

TEST(Attention, TakesAMaskForEachWindow) {
  Net n;
  const Dim batch = n.symbol(1, 2);
  const ValueId x = n.reshape(n.input({batch, 3, 2, 5, 4}), {3 * batch, 2, 5, 4});
  const ValueId scores = n.reshape(n.matmul(x, n.transpose(x, {0, 1, 3, 2})), {batch, 3, 2, 5, 5});
  const ValueId masked = n.apply(Fn::kAdd, {scores, n.random({1, 3, 1, 5, 5})});
  n.output(n.matmul(n.softmax(n.reshape(masked, {3 * batch, 2, 5, 5}), 3), x));
  EXPECT_EQ(steps_after(n), "Attention");
}

TEST(Attention, IsRecognisedWithItsValuesFirst) {
  Net n;
  const ValueId x = n.input({1, 2, 4, 7});
  const ValueId weights = n.softmax(n.matmul(n.transpose(x, {0, 1, 3, 2}), x), 3);
  n.output(n.matmul(x, n.transpose(weights, {0, 1, 3, 2})));
  EXPECT_EQ(steps_after(n), "Attention");
}

TEST(Attention, ReadsSharedHeadsWhereTheyLie) {
  Net n;
  const auto repeated = [&] {
    const ValueId once = n.input({1, 2, 1, 7, 4});
    return n.reshape(n.op<ops::Slice>({{{0, 1}, {0, 2}, {0, 3, 0}, {0, 7}, {0, 4}}}, {once}),
                     {1, 6, 7, 4});
  };
  const ValueId q = n.input({1, 6, 5, 4});
  const ValueId k = repeated();
  n.output(n.op<ops::Attention>({0.5F}, {q, k, repeated()}));
  const Graph after = after_passes(n);
  EXPECT_EQ(after[step(after, 0).inputs[1]].shape[1], 2);
}

}  // namespace
}  // namespace tare::test
