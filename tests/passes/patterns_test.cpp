// Operators as exporters take them apart, and near misses that must be left alone.
#include "graph/ops/attention.h"
#include "passes/after.h"

namespace tare::test {
namespace {

using enum Fn;

ValueId number(Net& n, float value) { return n.constant(Array::of({}, std::span(&value, 1))); }

ValueId layer_norm(Net& n, ValueId x) {
  const std::vector<int> last = {n[x].rank() - 1};
  const ValueId d = n.apply(kSub, {x, n.mean(x, last)});
  const ValueId variance = n.scalar(kAdd, n.mean(n.scalar(kPow, d, 2), last), 1e-5F);
  return n.bias(n.scale(n.apply(kDiv, {d, n.apply(kSqrt, {variance})}), -1), -1);
}

ValueId gelu(Net& n, ValueId x, float root = 1.4142135F) {
  const ValueId sum = n.scalar(kAdd, n.apply(kErf, {n.scalar(kDiv, x, root)}), 1);
  return n.scalar(kMul, n.apply(kMul, {x, sum}), 0.5F);
}

ValueId inverse_root(Net& n, ValueId squares, const std::vector<int>& axes) {
  return n.apply(kDiv,
                 {number(n, 1), n.apply(kSqrt, {n.scalar(kAdd, n.mean(squares, axes), 0.01F)})});
}

TEST(Norms, AreRecognisedFromPyTorchAndTensorFlow) {
  Net n;
  const ValueId x = n.input({2, n.symbol(1, 3), 8});
  n.output(layer_norm(n, x));

  const ValueId scaled = n.scalar(kMul, n.input({3, 8}), 5);
  n.output(n.scale(n.apply(kMul, {scaled, inverse_root(n, n.scalar(kPow, scaled, 2), {1})})));

  const ValueId z = n.input({2, 4, 5, 3});
  const ValueId mean = n.mean(z, {1, 2});
  const ValueId d = n.apply(kSub, {z, mean});
  const ValueId factor = n.scale(inverse_root(n, n.apply(kMul, {d, d}), {1, 2}), 3);
  const ValueId shift = n.apply(kSub, {n.random({3}), n.apply(kMul, {mean, factor})});
  n.output(n.apply(kAdd, {n.apply(kMul, {z, factor}), shift}));
  EXPECT_EQ(steps_after(n), "Normalize Elementwise Normalize Normalize");
}

TEST(Norms, OfSomethingElseAreLeft) {
  Net n;
  const ValueId x = n.input({4, 8});
  const ValueId d = n.apply(kSub, {x, n.mean(x, {1})});
  n.output(n.apply(kMul, {x, inverse_root(n, n.apply(kMul, {d, d}), {1})}));
  EXPECT_EQ(steps_after(n).find("Normalize"), std::string::npos);
}

TEST(Gelu, IsRecognisedInAnyOrder) {
  Net n;
  const ValueId x = n.input({30});
  n.output(gelu(n, x));
  const ValueId y = n.input({30});
  const ValueId sum =
      n.apply(kAdd, {number(n, 1), n.apply(kErf, {n.scalar(kMul, y, 0.70710678F)})});
  n.output(n.apply(kMul, {sum, n.scalar(kMul, y, 0.5F)}));
  n.output(gelu(n, x, 1.42F));
  const Graph graph = after_passes(n);
  EXPECT_EQ(step(graph, 0).epilogue.text(), "gelu(x0)");
  EXPECT_EQ(step(graph, 1).epilogue.text(), "gelu(x0)");
  EXPECT_NE(step(graph, 2).epilogue.text().find("erf"), std::string::npos);
}

// A layer of two heads of width 4, over any batch and length.
class Encoder : public testing::Test {
 protected:
  ValueId heads(ValueId from, std::vector<int> order = {0, 2, 1, 3}) {
    return n.transpose(n.reshape(from, {batch, length, 2, 4}), std::move(order));
  }
  ValueId linear(ValueId from, int64_t columns = 8) { return n.bias(n.dense(from, columns), -1); }
  ValueId keys() { return heads(linear(x), {0, 2, 3, 1}); }
  ValueId scores() { return n.matmul(heads(linear(x)), keys()); }
  ValueId folded(ValueId id) { return n.reshape(id, {batch * 2, n[id].shape[2], n[id].shape[3]}); }
  ValueId joined(ValueId id) {
    return n.reshape(n.transpose(id, {0, 2, 1, 3}), {batch, length, 8});
  }
  ValueId attend(ValueId weights) { return joined(n.matmul(weights, heads(linear(x)))); }
  std::string steps(ValueId output) {
    n.output(output);
    graph = after_passes(n);
    return steps_of(graph);
  }

  Net n;
  Graph graph;
  Dim batch = n.symbol(1, 3);
  Dim length = n.symbol(1, 5);
  ValueId x = n.input({batch, length, 8});
};

TEST_F(Encoder, TakesSevenStepsALayer) {
  const ValueId mask = n.input({batch, 1, 1, length});
  std::string expected;
  for (int layer = 0; layer < 12; ++layer) {
    const ValueId context =
        attend(n.softmax(n.apply(kAdd, {n.scalar(kDiv, scores(), 2), mask}), 3));
    x = layer_norm(n, n.apply(kAdd, {linear(context), x}));
    x = layer_norm(n, n.apply(kAdd, {linear(gelu(n, linear(x, 16))), x}));
    expected += " MatMul Attention MatMul Normalize MatMul MatMul Normalize";
  }
  EXPECT_EQ(steps(x), expected.substr(1));
  EXPECT_EQ(step(graph, 2).epilogue.text(), "((y + x0) + x1)");
  EXPECT_EQ(step(graph, 4).epilogue.text(), "gelu((y + x0))");
}

TEST_F(Encoder, ScaledOnBothSidesAndGuardedAgainstNan) {
  const ValueId packed = linear(x, 24);
  const auto part = [&](int i) { return heads(n.slice(packed, 2, 8 * i, 8 * i + 8)); };
  const ValueId k = n.reshape(n.transpose(folded(part(1)), {0, 2, 1}), {batch, 2, 4, length});
  const ValueId product = n.matmul(n.scalar(kMul, part(0), 0.5F), n.scalar(kMul, k, 0.5F));
  const ValueId mask = n.apply(
      kLog, {n.cast(n.input({batch, 1, length, length}, DataType::kBool), DataType::kFloat32)});
  const ValueId weights = n.softmax(n.apply(kAdd, {product, mask}), 3);
  const ValueId guarded = n.apply(kSelect, {n.apply(kIsNan, {weights}), number(n, 0), weights});
  EXPECT_EQ(steps(joined(n.matmul(guarded, part(2)))), "MatMul Elementwise Attention");
  EXPECT_EQ(step(graph, 2).op->as<ops::Attention>()->scale, 0.25F);
  EXPECT_EQ(graph.nodes.size(), 16);  // the keys take no more views than the queries
}

TEST_F(Encoder, WithHeadsInTheBatchAndKeysWithoutABias) {
  const ValueId q = folded(heads(n.scalar(kMul, linear(x), 0.5F)));
  const ValueId product = n.matmul(q, n.transpose(folded(heads(n.dense(x, 8))), {0, 2, 1}));
  const ValueId masked = n.apply(
      kAdd, {n.input({batch, 1, 1, length}), n.reshape(product, {batch, 2, length, length})});
  const ValueId context = n.matmul(n.softmax(folded(masked), 2), folded(heads(linear(x))));
  EXPECT_EQ(steps(joined(n.reshape(context, {batch, 2, length, 4}))), "MatMul Attention");
}

TEST_F(Encoder, WithAFilledMaskAndABias) {
  const ValueId biased =
      n.scalar(kMul, n.apply(kAdd, {scores(), n.input({2, length, length})}), 0.5F);
  const ValueId hidden = n.input({batch, 1, 1, length}, DataType::kBool);
  const ValueId filled = n.apply(kSelect, {hidden, number(n, -3e38F), biased});
  EXPECT_EQ(steps(attend(n.softmax(filled, 3))), "Elementwise MatMul Attention");
}

TEST_F(Encoder, WithOneHeadOfKeysAndValues) {
  const ValueId shared = n.input({batch, 1, length, 4});
  const ValueId weights = n.softmax(n.matmul(heads(x), n.transpose(shared, {0, 1, 3, 2})), 3);
  EXPECT_EQ(steps(n.matmul(weights, shared)), "Attention");
}

TEST_F(Encoder, IsLeftWhereItIsNotAttention) {
  n.output(attend(n.softmax(scores(), 2)));
  const ValueId hidden = n.input({batch, 1, 1, length}, DataType::kBool);
  n.output(attend(n.softmax(n.apply(kSelect, {hidden, number(n, -1), scores()}), 3)));
  const ValueId shown = n.softmax(scores(), 3);
  n.output(shown);
  EXPECT_EQ(steps(attend(shown)).find("Attention"), std::string::npos);
}

}  // namespace
}  // namespace tare::test
