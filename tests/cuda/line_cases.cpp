// Reductions, moments, norms and softmax.
#include "cuda/cases.h"
#include "graph/ops/moments.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reduce.h"
#include "graph/ops/softmax.h"

namespace tare::test {
namespace {

// Channels innermost, in groups, with a scale for each channel or each group.
Case group_norm(const char* name, const Dims& scale) {
  return {name, Lying::kGroupsLast, [scale](Net& net) {
            net.op<ops::Normalize>(
                {{2, 3, 4}}, {net.input({2, 6, 4, net.symbol(1, 30), 21}, DataType::kFloat16)});
            Formula& f = net.nodes.back().epilogue;
            const int result = f.result();
            f.apply(Fn::kMul, result, f.operand(0));
            net.nodes.back().operands = {net.random(scale)};
          }};
}

}  // namespace

void add_line_cases(std::vector<Case>& all) {
  using enum DataType;
  using enum Lying;
  using Kind = ops::Reduce::Kind;
  const auto add = [&](const char* name, Lying lying, const Dims& dims, DataType type,
                       const OpPtr& op) { all.push_back(one_input(name, lying, dims, type, op)); };
  const auto reduce = [](Kind kind, std::vector<int> axes, bool last = false) {
    return make_op<ops::Reduce>({kind, std::move(axes), last});
  };
  add("mean_packed", kChannelsLast, {3, 40, 7, 7}, kFloat16, reduce(Kind::kMean, {2, 3}));
  add("mean_long", kChannelsLast, {1, 16, 60, 70}, kFloat16, reduce(Kind::kMean, {2, 3}));
  add("sum_all", kRowMajor, {70, 300}, kInt32, reduce(Kind::kSum, {0, 1}));
  add("product_apart", kRowMajor, {2, 37, 3}, kFloat32, reduce(Kind::kProduct, {0, 2}));
  add("min_columns", kRowMajor, {9, 333}, kInt8, reduce(Kind::kMin, {0}));
  add("max_empty", kRowMajor, {3, 0}, kFloat32, reduce(Kind::kMax, {1}));
  add("arg_max", kRowMajor, {5, 400}, kInt32, reduce(Kind::kArgMax, {1}));
  add("arg_min_last", kRowMajor, {2, 50, 8}, kInt32, reduce(Kind::kArgMin, {1}, true));
  add("softmax_rows", kRowMajor, {5, 1000}, kFloat32, make_op<ops::Softmax>({1}));
  add("softmax_long", kRowMajor, {2, 40001}, kFloat32, make_op<ops::Softmax>({1, true}));
  add("softmax_planes", kRowMajor, {2, 5, 6, 8}, kFloat16, make_op<ops::Softmax>({1}));
  add("layer_norm", kRowMajor, {3, 5, 96}, kFloat16, make_op<ops::Normalize>({{2}}));
  add("instance_norm", kChannelsLast, {2, 8, 9, 7}, kFloat32, make_op<ops::Normalize>({{2, 3}}));
  add("rms_norm", kRowMajor, {4, 7}, kFloat32, make_op<ops::Normalize>({{1}, 1e-3F, false}));
  add("softmax_to_channels", kToChannelsLast, {2, 16, 4, 24}, kFloat16, make_op<ops::Softmax>({1}));
  add("softmax_columns", kRowMajor, {700, 12}, kFloat32, make_op<ops::Softmax>({0}));
  add("instance_norm_long", kChannelsLast, {1, 24, 9, 10, 11}, kFloat16,
      make_op<ops::Normalize>({{2, 3, 4}}));
  add("instance_norm_planar", kRowMajor, {1, 3, 100, 102}, kFloat32,
      make_op<ops::Normalize>({{2, 3}}));
  add("rms_norm_long", kRowMajor, {2, 5001}, kFloat32,
      make_op<ops::Normalize>({{1}, 1e-3F, false}));
  add("moments", kChannelsLast, {2, 16, 30, 31}, kFloat16, make_op<ops::Moments>({{2, 3}}));
  add("moments_of_groups", kGroupsLast, {1, 4, 2, 30, 9}, kFloat32,
      make_op<ops::Moments>({{2, 3, 4}}));
  add("moments_short", kRowMajor, {5, 6, 3}, kFloat32, make_op<ops::Moments>({{1}}));
  add("max_of_groups", kGroupsLast, {2, 5, 4, 20, 20}, kFloat16, reduce(Kind::kMax, {2, 3, 4}));
  all.push_back(group_norm("group_norm", {1, 6, 4, 1, 1}));
  all.push_back(group_norm("group_norm_by_group", {1, 6, 1, 1, 1}));
  all.push_back({"softmax_dynamic", kRowMajor, [](Net& net) {
                   net.softmax(net.input({net.symbol(1, 5), net.symbol(1, 90)}), 1);
                 }});
}

}  // namespace tare::test
