#include "conformance/cases.h"
#include "graph/ops/attention.h"
#include "graph/ops/conv.h"
#include "graph/ops/moments.h"
#include "graph/ops/normalize.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduce.h"
#include "graph/ops/scan.h"
#include "graph/ops/softmax.h"

namespace tare::test {
namespace {

using enum DataType;

Case conv(std::string name, const Dims& x, int64_t channels, Window window) {
  return {std::move(name),
          [=](Net& n) { return n.relu(n.bias(n.conv(n.input(to_shape(x)), channels, window))); }};
}

std::vector<Case> convolutions() {
  return {
      conv("pointwise", {2, 16, 5, 7}, 24, {}),
      conv("three by three", {1, 16, 9, 11}, 32, {.size = 3, .pad = 1}),
      conv("odd channels", {2, 5, 8, 7}, 7, {.size = 3}),
      conv("stem", {1, 3, 20, 18}, 16, {.size = 7, .stride = 2, .pad = 3}),
      conv("stride past the window", {1, 8, 10, 10}, 8, {.size = 2, .stride = 3}),
      conv("dilated", {1, 8, 10, 9}, 8, {.size = 3, .pad = 2, .dilation = 2}),
      conv("pad past the window", {1, 8, 3, 4}, 8, {.pad = 2}),
      conv("grouped", {2, 12, 6, 6}, 18, {.size = 3, .pad = 1, .groups = 3}),
      conv("depthwise", {2, 24, 9, 8}, 24, {.size = 3, .stride = 2, .pad = 1, .groups = 24}),
      conv("depthwise doubled", {1, 6, 7, 7}, 12, {.size = 5, .pad = 2, .groups = 6}),
      conv("1-D", {2, 8, 21}, 16, {.size = 5, .stride = 2, .pad = 2}),
      conv("3-D", {1, 8, 4, 6, 5}, 16, {.size = 3, .pad = 1}),
      {"uneven pads",
       [](Net& n) {
         return n.op<ops::Conv>({{{3, 2, 1, 0, 1}, {2, 1, 2, -1, 2}}},
                                {n.input({1, 8, 8, 9}), n.random({8, 8, 3, 2}, 0.3F)});
       }},
      {"weights that are an input",
       [](Net& n) {
         return n.op<ops::Conv>({{{3}, {3}}}, {n.input({1, 4, 6, 6}), n.input({8, 4, 3, 3})});
       }},
      {"residual",
       [](Net& n) {
         const ValueId x = n.relu(n.conv(n.input({2, 8, 6, 6}), 16));
         return n.relu(n.apply(Fn::kAdd, {n.bias(n.conv(x, 16, {.size = 3, .pad = 1})), x}));
       }},
      {"any batch and size",
       [](Net& n) {
         const Shape x = {n.symbol(1, 3), 8, n.symbol(3, 12), n.symbol(4, 9)};
         return n.bias(n.conv(n.input(x), 16, {.size = 3, .stride = 2, .pad = 1}));
       }},
  };
}

std::vector<Case> transposed_convolutions() {
  return {
      conv("doubling", {2, 16, 4, 5}, 8, {.size = 2, .stride = 2, .transposed = true}),
      conv("overlapping", {1, 8, 5, 4}, 16, {.size = 4, .stride = 2, .pad = 1, .transposed = true}),
      conv("with gaps", {1, 4, 3, 4}, 5, {.size = 2, .stride = 3, .transposed = true}),
      conv("dilated groups", {1, 6, 4, 4}, 9, {3, 2, 1, 2, 3, true}),
      conv("3-D", {1, 8, 2, 3, 3}, 8, {.size = 2, .stride = 2, .transposed = true}),
      {"output padding",
       [](Net& n) {
         return n.op<ops::Conv>({{{3, 2, 1, 1, -1}}, 1, true},
                                {n.input({2, 8, n.symbol(1, 6)}), n.random({8, 8, 3})});
       }},
  };
}

std::vector<Case> products() {
  const auto of_inputs = [](std::string name, const Shape& a, const Shape& b) {
    return Case{std::move(name), [=](Net& n) {
                  const ValueId left = n.input(a);
                  return n.matmul(left, n.input(b));
                }};
  };
  const auto narrow = [](DataType type) {
    return Case{fmt::format("{} weights", name_of(type)), [=](Net& n) {
                  return n.bias(n.scale(n.matmul(n.input({9, 64}), n.random({64, 40}, 1, type))));
                }};
  };
  return {
      {"one row",
       [](Net& n) {
         return n.bias(n.dense(n.input({1, 96}), 50));
       }},
      {"odd",
       [](Net& n) {
         return n.relu(n.bias(n.dense(n.input({13, 19}), 7)));
       }},
      {"tokens",
       [](Net& n) {
         const ValueId x = n.input({n.symbol(1, 3), n.symbol(1, 20), 32});
         return n.apply(Fn::kAdd, {n.apply(Fn::kGelu, {n.bias(n.dense(x, 32), -1)}), x});
       }},
      {"constant on the left",
       [](Net& n) {
         return n.matmul(n.random({1, 6, 8}), n.input({2, 8, 5}));
       }},
      {"constant batches",
       [](Net& n) {
         return n.matmul(n.input({3, 4, 8}), n.random({3, 8, 5}));
       }},
      {"transposed right",
       [](Net& n) {
         const ValueId x = n.input({2, 9, 16});
         return n.matmul(x, n.transpose(x, {0, 2, 1}));
       }},
      of_inputs("batches", {2, 3, 8, 16}, {2, 3, 16, 24}),
      of_inputs("broadcast batches", {2, 1, 5, 7}, {1, 3, 7, 4}),
      of_inputs("outer", {6, 1}, {1, 5}),
      narrow(kFloat16),
      narrow(kInt8),
  };
}

// A mask of this shape is 0 or -inf, at random.
Case attention(std::string name, const Dims& q, int64_t keys, int64_t width,
               const Shape& mask = {}) {
  return {std::move(name), [=](Net& n) {
            std::vector<ValueId> inputs = {n.input(to_shape(q)), n.input({q[0], q[1], keys, q[3]}),
                                           n.input({q[0], q[1], keys, width})};
            if (!mask.empty()) {
              const ValueId hidden = n.input(mask, kBool);
              inputs.push_back(n.apply(Fn::kLog, {n.cast(hidden, kFloat32)}));
            }
            return n.op<ops::Attention>({0.4F}, inputs);
          }};
}

std::vector<Case> attentions() {
  return {
      attention("plain", {2, 2, 20, 64}, 20, 64),
      attention("across", {1, 3, 5, 32}, 70, 32),
      attention("odd", {2, 1, 7, 5}, 9, 3),
      attention("masked keys", {2, 2, 6, 64}, 11, 64, {2, 1, 1, 11}),
      attention("masked pairs", {1, 2, 9, 32}, 9, 32, {1, 2, 9, 9}),
      attention("masked windows", {6, 2, 9, 32}, 9, 32, {3, 1, 9, 9}),
      attention("masked rows", {1, 1, 8, 32}, 6, 32, {1, 1, 8, 1}),
      {"grouped heads",
       [](Net& n) {
         return n.op<ops::Attention>(
             {0.3F}, {n.input({2, 6, 5, 16}), n.input({2, 2, 9, 16}), n.input({2, 2, 9, 8})});
       }},
      {"any length",
       [](Net& n) {
         const ValueId x =
             n.transpose(n.input({n.symbol(1, 2), n.symbol(1, 70), 2, 32}), {0, 2, 1, 3});
         return n.op<ops::Attention>({0.2F}, {x, x, x});
       }},
  };
}

std::vector<Case> pools() {
  using enum ops::Pool::Kind;
  const auto pool = [](std::string name, const Shape& x, const ops::PoolAttributes& how,
                       DataType type = kFloat32) {
    return Case{std::move(name), [=](Net& n) { return n.op<ops::Pool>(how, {n.input(x, type)}); }};
  };
  return {
      pool("halving", {2, 16, 8, 6}, {kMax, {{2, 2}, {2, 2}}}),
      pool("padded", {1, 5, 9, 8}, {kMax, {{3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}}}),
      pool("dilated", {1, 3, 11}, {kMax, {{3, 1, 2, 1, 2}}}),
      pool("bytes", {1, 2, 5, 5}, {kMax, {{2}, {2}}}, kUint8),
      pool("average", {1, 8, 7, 7}, {kAverage, {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}}),
      pool("counted padding", {1, 8, 8, 6},
           {kAverage, {{3, 2, 1, 1, 2}, {3, 1, 1, 1, 1}}, {1, 1}, {1, 1}}),
      pool("3-D sum", {1, 4, 4, 5, 4}, {kSum, {{2, 2}, {3}, {2, 1, 1, 1, 0}}}),
      {"any size",
       [](Net& n) {
         const Shape x = {n.symbol(1, 2), 8, n.symbol(2, 9), 6};
         return n.average_pool(n.input(x), {.size = 3, .stride = 2, .pad = 1});
       }},
  };
}

std::vector<Case> reductions() {
  using enum ops::Reduce::Kind;
  const auto reduce = [](std::string name, const ops::ReduceAttributes& how,
                         DataType type = kFloat32) {
    return Case{std::move(name), [=](Net& n) {
                  return n.op<ops::Reduce>(how, {n.input({3, n.symbol(1, 6), 4, 5}, type)});
                }};
  };
  const auto scan = [](std::string name, const ops::ScanAttributes& how, DataType type) {
    return Case{std::move(name), [=](Net& n) {
                  return n.op<ops::Scan>(how, {n.input({3, n.symbol(1, 7), 40}, type)});
                }};
  };
  return {
      reduce("spatial mean", {kMean, {2, 3}}),
      reduce("mean of any length", {kMean, {1}}),
      reduce("sum of axes apart", {kSum, {0, 2}}),
      reduce("sum of all", {kSum, {0, 1, 2, 3}}, kInt32),
      reduce("product", {kProduct, {3}}),
      reduce("max", {kMax, {1, 3}}),
      reduce("any", {kMax, {2}}, kBool),
      reduce("min", {kMin, {0}}, kInt64),
      reduce("arg max", {kArgMax, {1}}),
      reduce("first arg min", {kArgMin, {3}}, kInt32),
      reduce("last arg max", {kArgMax, {3}, true}, kInt32),
      {"long sum",
       [](Net& n) {
         return n.op<ops::Reduce>({kSum, {1}}, {n.input({4, 3000})});
       }},
      scan("running sum", {2}, kFloat32),
      scan("running count", {1}, kInt64),
      scan("running product", {1, ops::Scan::Kind::kProduct}, kFloat32),
  };
}

std::vector<Case> moments() {
  const auto of = [](std::string name, const Shape& x, const std::vector<int>& axes) {
    return Case{std::move(name), [=](Net& n) { return n.op<ops::Moments>({axes}, {n.input(x)}); }};
  };
  const auto grouped = [](std::string name, int64_t groups, bool centred) {
    return Case{std::move(name), [=](Net& n) {
                  const Shape image = {n.symbol(1, 2), 12, n.symbol(2, 7), 5};
                  const ValueId x = n.conv(n.input(image), 12);
                  const ValueId rest = n.reshape(x, {image[0], groups, image[2] * (60 / groups)});
                  const ValueId y = n.scale(n.op<ops::Normalize>({{2}, 1e-5F, centred}, {rest}));
                  return n.apply(Fn::kAdd, {n.relu(n.bias(n.reshape(y, image))), x});
                }};
  };
  return {of("of planes", {2, 3, 9, 7}, {2, 3}),
          of("of axes apart", {5, 3, 4}, {0, 2}),
          of("of long rows", {3, 9000}, {1}),
          {"of channels that lie side by side, far from zero",
           [](Net& n) {
             const ValueId x = n.conv(n.input({1, 4, n.symbol(1, 50), 30}), 20);
             return n.op<ops::Moments>({{2, 3}}, {n.scalar(Fn::kAdd, x, 5)});
           }},
          grouped("group norm as exported", 3, true),
          grouped("one group, not centred", 1, false),
          grouped("a group for each channel", 12, true)};
}

std::vector<Case> norms() {
  const auto norm = [](std::string name, const Shape& x, const ops::NormalizeAttributes& how,
                       int axis) {
    return Case{std::move(name), [=](Net& n) {
                  return n.bias(n.scale(n.op<ops::Normalize>(how, {n.input(x)}), axis), axis);
                }};
  };
  const auto softmax = [](std::string name, const ops::SoftmaxAttributes& how) {
    return Case{
        std::move(name), [=](Net& n) {
          return n.op<ops::Softmax>(how, {n.scalar(Fn::kMul, n.input({2, 5, n.symbol(1, 70)}), 4)});
        }};
  };
  return {
      norm("layer", {2, 5, 96}, {{2}}, 2),
      norm("odd layer", {3, 37}, {{1}, 0.1F}, 1),
      norm("rms", {4, 64}, {{1}, 1e-6F, false}, 1),
      norm("instance", {2, 6, 5, 7}, {{2, 3}}, 1),
      norm("across channels", {1, 16, 3, 4}, {{1}}, 1),
      {"far from zero",
       [](Net& n) {
         Formula shift;
         const int result = shift.result();
         shift.apply(Fn::kAdd, result, shift.real(2));
         return n.node(make_op<ops::Normalize>({{1}}),
                       {n.scalar(Fn::kAdd, n.input({3, n.symbol(40, 80)}), 4)}, shift);
       }},
      softmax("softmax", {2}),
      softmax("inner softmax", {1}),
      softmax("log softmax", {2, true}),
  };
}

// Several functions in one engine. Each reads the inputs, whose values float16 does not change.
ValueId each_function(Net& n, Fn first, Fn last, DataType type) {
  const ValueId a = n.input({3, 1, 37}, type);
  const ValueId b = n.input({1, 2, 37}, type);
  ValueId result = a;
  for (auto i = static_cast<int>(first); i <= static_cast<int>(last); ++i) {
    const auto fn = static_cast<Fn>(i);
    if (result != a) n.output(result);
    result = arity(fn) == 1 ? n.apply(fn, {a}) : n.apply(fn, {a, b});
  }
  return result;
}

std::vector<Case> formulas() {
  const auto each = [](Fn first, Fn last, DataType type) {
    return Case{fmt::format("{} to {} of {}", name_of(first), name_of(last), name_of(type)),
                [=](Net& n) { return each_function(n, first, last, type); }};
  };
  return {
      each(Fn::kNeg, Fn::kNot, kFloat32),
      each(Fn::kAdd, Fn::kLessEqual, kFloat32),
      each(Fn::kNeg, Fn::kRound, kInt8),
      each(Fn::kNot, Fn::kShiftRight, kInt32),
      each(Fn::kAdd, Fn::kFmod, kInt8),
      each(Fn::kEqual, Fn::kXor, kBool),
      {"select",
       [](Net& n) {
         return n.apply(Fn::kSelect, {n.input({4, 1}, kBool), n.input({5}), n.random({3, 1, 1})});
       }},
      {"casts",
       [](Net& n) {
         const ValueId x = n.input({40}, kInt8);
         for (const DataType type : {kFloat16, kInt64, kUint8, kBool}) n.output(n.cast(x, type));
         return n.cast(n.scalar(Fn::kDiv, n.cast(x, kFloat32), 4), kInt32);
       }},
      {"bytes wrap between nodes",
       [](Net& n) {
         return n.scalar(Fn::kDiv, n.scalar(Fn::kAdd, n.input({50}, kUint8), 200), 3);
       }},
      {"positions",
       [](Net& n) {
         const Dim rows = n.symbol(1, 6);
         Formula f;
         const int row = f.apply(Fn::kMul, f.position(0, 2), f.integer(rows));
         const int sum = f.cast(f.apply(Fn::kAdd, row, f.position(1)), kFloat32);
         f.apply(Fn::kMul, sum, f.operand(0));
         return n.add_elementwise(f, {n.input({rows, 9})});
       }},
      {"scalar", [](Net& n) { return n.apply(Fn::kExp, {n.input({})}); }},
      {"empty",
       [](Net& n) {
         return n.relu(n.input({n.symbol(0, 3), 4}));
       }},
  };
}

}  // namespace

std::vector<Table> arithmetic_tables() {
  return {{"Conv", convolutions()}, {"TransposedConv", transposed_convolutions()},
          {"MatMul", products()},   {"Attention", attentions()},
          {"Pool", pools()},        {"Reduce", reductions()},
          {"Normalize", norms()},   {"Elementwise", formulas()},
          {"Moments", moments()}};
}

}  // namespace tare::test
