// Integer and blocked products against their references, with each kind of instruction.
#include <random>

#include "cpu/instruction_sets.h"
#include "cpu/kernels/integers.h"
#include "graph/ops/block_matmul.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "support/harness.h"

namespace tare::test {
namespace {

TARE_ON_EACH_INSTRUCTION_SET(Quantised);

constexpr DataType kSigned = DataType::kInt8;
constexpr DataType kUnsigned = DataType::kUint8;

int64_t pick(std::mt19937& random, std::initializer_list<int64_t> choices) {
  return choices.begin()[random() % choices.size()];
}

// Gives int32 sums, or bytes by a formula that floats compute without rounding.
void output_sums(Net& net, const OpPtr& op, const std::vector<ValueId>& inputs, bool as_bytes) {
  Formula f;
  if (as_bytes) {
    const int sum = f.result();
    f.quantise(f.apply(Fn::kMul, sum, f.real(0x1p-9F)), net[inputs[0]].type);
  }
  net.output(net.node(op, inputs, f));
}

testing::AssertionResult is_exact(const Net& net) {
  cpu::allow_dot_products(false);
  testing::AssertionResult result = conforms(net);
  cpu::allow_dot_products(true);
  return result ? conforms(net) : result << " without dot products";
}

TEST_P(Quantised, ConvolutionsAreExact) {
  for (int seed = 0; seed < 24; ++seed) {
    std::mt19937 random(seed);
    Net net;
    const bool is_depthwise = seed % 4 == 1;
    const int64_t groups = is_depthwise ? pick(random, {5, 80}) : pick(random, {1, 1, 2});
    const int64_t channels = is_depthwise ? 1 : pick(random, {1, 3, 16, 70});
    const int64_t filters = is_depthwise ? 1 : pick(random, {1, 24, channels < 16 ? 100 : 40});
    const DataType type = random() % 2 == 0 ? kSigned : kUnsigned;
    ops::ConvAttributes conv{{}, groups, seed % 4 == 2};
    if (!conv.transposed) conv.fill = pick(random, {0, 77});
    Shape shape = {pick(random, {1, 2}), channels * groups};
    Dims dims =
        conv.transposed ? Dims{channels * groups, filters} : Dims{filters * groups, channels};
    for (int64_t axes = pick(random, {1, 2, 2}); axes > 0; --axes) {
      ops::Sliding axis{pick(random, {1, 2, 3, 3}), pick(random, {1, 1, 2}),
                        pick(random, {1, 1, 2})};
      axis.pad_begin = axis.pad_end = (axis.reach() - 1) / 2;
      shape.emplace_back(axis.reach() + pick(random, {0, 3, 8}));
      dims.push_back(axis.size);
      conv.axes.push_back(axis);
    }
    const ValueId x = net.input(shape, type);
    const ValueId w =
        seed % 7 == 0 ? net.input(to_shape(dims), kSigned) : net.random(dims, 1, kSigned);
    output_sums(net, make_op<ops::Conv>(conv), {x, w}, seed % 3 != 0);
    ASSERT_TRUE(is_exact(net)) << "seed " << seed;
  }
}

TEST_P(Quantised, MatrixProductsAreExact) {
  int seed = 0;
  for (const auto& [rows, depth, columns] :
       {std::array{1, 1, 1}, {2, 1500, 70}, {150, 12, 17}, {58, 390, 9}, {9, 64, 140}}) {
    for (const DataType type : {kSigned, kUnsigned}) {
      Net net;
      const ValueId a = ++seed % 3 == 0 ? net.transpose(net.input({depth, rows}, type), {1, 0})
                                        : net.input({rows, depth}, type);
      const ValueId b = seed % 4 == 3 ? net.input({depth, columns}, kSigned)
                                      : net.random({depth, columns}, 1, kSigned);
      output_sums(net, make_op<ops::MatMul>({}), {a, b}, seed % 5 < 2);
      ASSERT_TRUE(is_exact(net)) << "case " << seed;
    }
  }
}

TEST_P(Quantised, BlocksOfWeightsTakeFewRowsOrMany) {
  int seed = 0;
  for (const auto& [depth, block, columns] :
       {std::array{64, 32, 70}, {300, 8, 17}, {45, 45, 16}, {50, 12, 5}}) {
    for (const DataType type : {DataType::kInt4, kSigned}) {
      Net net;
      const Array weights(type, {depth, columns});
      const Array bytes = random_array(kSigned, weights.dims(), ++seed);
      for (int64_t i = 0; i < bytes.count(); ++i)
        weights.as<int8_t>()[i] =
            static_cast<int8_t>(bytes.as<int8_t>()[i] >> (8 - traits_of(type).bits));
      const Dims blocks = {ceil_div(int64_t{depth}, block), columns};
      std::vector<ValueId> inputs = {
          net.input({net.symbol(1, 12), depth}), net.constant(weights),
          net.random(blocks, 0.1F, seed % 3 == 0 ? DataType::kFloat16 : DataType::kFloat32)};
      if (seed % 4 < 2)
        inputs.push_back(net.random(blocks, 4, seed % 4 == 0 ? kSigned : DataType::kFloat32));
      net.output(net.bias(net.op<ops::BlockMatMul>({block}, inputs)));
      ASSERT_TRUE(conforms(net, {}, {.tolerance = kFp32Tolerance, .symbols = {{1}, {5}, {12}}}))
          << "case " << seed;
    }
  }
}

// Random formulas over dense, repeated and transposed operands of floats and bytes.
TEST_P(Quantised, FormulasRunInStages) {
  constexpr std::array kFunctions = {Fn::kAdd, Fn::kSub,   Fn::kMul, Fn::kMin,
                                     Fn::kMax, Fn::kLeaky, Fn::kAbs, Fn::kRound};
  for (int seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    Net net;
    const Dim rows = pick(random, {1, 8, 11});
    const Dim columns = pick(random, {3, 16, 150});
    const std::vector<ValueId> operands = {
        net.input({rows, columns}), net.input({1, columns}), net.input({rows, 1}, kSigned),
        net.transpose(net.input({columns, rows}, kUnsigned), {1, 0})};
    Formula f;
    std::vector<int> terms = {f.operand(0), f.operand(1), f.real(0.75F)};
    for (int i = 2; i < 4; ++i)
      terms.push_back(f.cast(f.operand(i, net[operands[i]].type), DataType::kFloat32));
    for (int i = 0; i < 9; ++i) {
      const Fn fn = kFunctions[random() % kFunctions.size()];
      const int a = i % 3 == 2 ? terms[random() % terms.size()] : terms.back();
      terms.push_back(f.apply(fn, a, arity(fn) == 2 ? terms[random() % terms.size()] : -1));
      if (random() % 8 == 0)
        terms.push_back(f.cast(f.quantise(terms.back(), kSigned), DataType::kFloat32));
    }
    if (seed % 2 == 0) f.quantise(terms.back(), seed % 4 == 0 ? kSigned : kUnsigned);
    net.output(net.add_elementwise(f, operands));
    ASSERT_TRUE(conforms(net)) << f.text();
  }
}

}  // namespace
}  // namespace tare::test
