#include "conformance/cases.h"
#include "graph/ops/gather.h"
#include "graph/ops/pad.h"
#include "graph/ops/reduce.h"
#include "graph/ops/resize.h"
#include "graph/ops/scatter.h"
#include "graph/ops/slice.h"
#include "graph/ops/suppress.h"
#include "graph/ops/top_k.h"

namespace tare::test {
namespace {

using enum DataType;

std::vector<Case> views() {
  const auto reshape = [](std::string name, const Shape& from, const Shape& to) {
    return Case{std::move(name), [=](Net& n) { return n.reshape(n.input(from), to); }};
  };
  return {
      reshape("split and join", {6, 1, 4, 5}, {2, 3, 20, 1}),
      reshape("regroup", {4, 6}, {3, 8}),
      {"transpose",
       [](Net& n) {
         return n.transpose(n.input({2, n.symbol(1, 35), 3, 33}), {3, 0, 2, 1});
       }},
      {"shuffle",
       [](Net& n) {
         const ValueId x = n.reshape(n.conv(n.input({1, 8, 3, 5}), 8), {1, 2, 2, 2, 3, 5});
         return n.reshape(n.transpose(x, {0, 1, 4, 2, 5, 3}), {1, 2, 6, 10});
       }},
      {"steps",
       [](Net& n) {
         return n.op<ops::Slice>({{{1, 3, 2}, {6, 4, -2}, {2, 5, 0}}},
                                 {n.input({7, 8, 3}, kInt32)});
       }},
      {"reversed into a convolution",
       [](Net& n) {
         return n.conv(n.op<ops::Slice>({{{0, 1}, {7, 8, -1}, {0, 3, 2}, {4, 5, -1}}},
                                        {n.input({1, 8, 6, 5})}),
                       8);
       }},
      {"all but the last",
       [](Net& n) {
         const Dim length = n.symbol(1, 9);
         return n.slice(n.input({2, length, 4}), 1, 0, length - 1);
       }},
      {"a constant cut to length",
       [](Net& n) {
         const Dim length = n.symbol(1, 9);
         return n.apply(Fn::kAdd, {n.input({length, 8}), n.slice(n.random({12, 8}), 0, 0, length)});
       }},
      {"concat of all kinds",
       [](Net& n) {
         const ValueId x = n.input({2, 8, 4, 3});
         const ValueId y = n.conv(x, 5);
         return n.conv(n.concat({y, x, n.random({2, 3, 4, 3}), y}, 1), 8);
       }},
      {"concat of any lengths",
       [](Net& n) {
         const ValueId a = n.input({3, n.symbol(0, 5)}, kInt8);
         return n.concat({a, n.input({3, n.symbol(1, 4)}, kInt8)}, 1);
       }},
      {"outputs that are one value",
       [](Net& n) {
         const ValueId x = n.input({3, 4});
         const ValueId y = n.relu(x);
         for (const ValueId id : {x, y, n.random({2})}) n.output(id);
         return y;
       }},
  };
}

std::vector<Case> pads() {
  using enum ops::Pad::Mode;
  const auto pad = [](std::string name, ops::Pad::Mode mode, const Shape& before,
                      const Shape& after, DataType type = kFloat32) {
    return Case{
        std::move(name), [=](Net& n) {
          return n.op<ops::Pad>({mode, before, after, 3}, {n.input({2, n.symbol(4, 9), 6}, type)});
        }};
  };
  return {
      pad("constant", kConstant, {1, 2, 0}, {0, 3, 4}),
      pad("integers", kConstant, {0, 0, 1}, {1, 0, 0}, kInt64),
      pad("edge", kEdge, {0, 3, 1}, {2, 1, 2}),
      pad("reflect", kReflect, {0, 2, 1}, {0, 3, 2}),
      pad("reflect twice", kReflect, {3, 0, 0}, {0, 0, 8}),
      pad("wrap", kWrap, {3, 1, 0}, {0, 2, 7}),
  };
}

std::vector<Case> resizes() {
  using enum ops::Resize::Mode;
  const auto resize = [](std::string name, ops::Resize::Mode mode, const ops::Sampling& rows,
                         const ops::Sampling& columns, bool exclude = false) {
    return Case{std::move(name), [=](Net& n) {
                  return n.op<ops::Resize>({mode, {{1}, {8}, rows, columns}, -0.6F, exclude},
                                           {n.input({1, 8, 6, 7})});
                }};
  };
  const auto doubled = [](std::string name, bool linear) {
    return Case{std::move(name), [=](Net& n) {
                  return n.upsample(n.input({2, 8, n.symbol(1, 5), 4}), 2, linear);
                }};
  };
  return {
      doubled("nearest", false),
      doubled("linear", true),
      resize("nearest down", kNearest, {4, 3, 1, 2}, {3, 7, 0, 3}),
      resize("corners", kLinear, {11, 5, 0, 10}, {4, 6, 0, 3}),
      resize("flipped", kLinear, {9, -5, 40, 8}, {7}),
      resize("cubic", kCubic, {12, 2, -1, 4}, {5, 14, 2, 10}),
      resize("cubic within", kCubic, {12, 2, -1, 4}, {21, 2, -2, 6}, true),
      {"3-D",
       [](Net& n) {
         return n.upsample(n.input({1, 3, 2, 3, 4}), 3, true);
       }},
  };
}

// From -5 to 4.
ValueId indices(Net& n, Shape shape, DataType type = kInt64) {
  return n.scalar(Fn::kSub, n.input(std::move(shape), type), 5);
}

std::vector<Case> gathers() {
  const auto gather = [](std::string name, const ops::GatherAttributes& how, const Shape& data,
                         const Shape& picks) {
    return Case{std::move(name), [=](Net& n) {
                  const ValueId x = n.input(data);
                  return n.op<ops::Gather>(how, {x, indices(n, picks)});
                }};
  };
  return {
      gather("inner", {1}, {3, 6, 4}, {2, 5}),
      gather("one", {2}, {3, 2, 5}, {}),
      gather("out of range", {0}, {3, 4}, {20}),
      gather("elements", {1, true}, {3, 5, 4}, {2, 7, 4}),
      {"embedding",
       [](Net& n) {
         return n.op<ops::Gather>({},
                                  {n.random({10, 32}), indices(n, {2, n.symbol(1, 9)}, kInt32)});
       }},
  };
}

std::vector<Case> scatters() {
  using enum ops::Scatter::Reduction;
  const auto scatter = [](std::string name, const ops::ScatterAttributes& how,
                          DataType type = kFloat32) {
    return Case{std::move(name), [=](Net& n) {
                  const Shape updates = {3, n.symbol(1, 6), 2};
                  return n.op<ops::Scatter>(
                      how, {n.input({4, 7, 3}, type), indices(n, updates), n.input(updates, type)});
                }};
  };
  return {scatter("last wins", {1}), scatter("out of range", {0}),
          scatter("add", {1, kAdd}), scatter("multiply", {2, kMul}, kInt32),
          scatter("max", {1, kMax}), scatter("min", {0, kMin}, kInt64)};
}

std::vector<Case> selections() {
  const auto top = [](std::string name, const Shape& x, const ops::TopKAttributes& how,
                      DataType type) {
    return Case{std::move(name), [=](Net& n) {
                  const auto outputs = n.add_all({make_op<ops::TopK>(how), {n.input(x, type)}});
                  n.output(outputs[1]);
                  return outputs[0];
                }};
  };
  const auto suppress = [](std::string name, const ops::SuppressAttributes& how) {
    return Case{std::move(name), [=](Net& n) {
                  const Dim boxes = n.symbol(1, 300);
                  return n.op<ops::Suppress>(how, {n.input({2, boxes, 4}), n.input({2, 3, boxes})});
                }};
  };
  const auto counted = [](std::string name, int axis) {
    return Case{std::move(name), [=](Net& n) {
                  const ValueId x = n.input({n.symbol(2, 12), 3, 12});
                  const ValueId count =
                      n.op<ops::Reduce>({ops::Reduce::Kind::kMax, {0}}, {n.input({2}, kInt32)});
                  return n.relu(n.add_trim(x, axis, count, {"trim"}));
                }};
  };
  return {
      top("largest", {3, 700}, {1, 5}, kFloat32),
      top("smallest with ties", {2, 30, 3}, {1, 12, false}, kInt32),
      top("sorted", {40}, {0, 40}, kFloat32),
      suppress("to the limit", {10, 0.3F}),
      suppress("to the threshold", {40, 0.1F, 0.8F}),
      counted("counted rows", 0),
      counted("counted columns", 2),
  };
}

}  // namespace

std::vector<Table> movement_tables() {
  return {{"Views", views()},    {"Pad", pads()},         {"Resize", resizes()},
          {"Gather", gathers()}, {"Scatter", scatters()}, {"Select", selections()}};
}

}  // namespace tare::test
