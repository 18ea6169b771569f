// Reductions.
#include "graph/ops/scan.h"
#include "import/operators/families.h"
#include "import/unsigned.h"

namespace tare::lower {
namespace {

using Reducer = Expr (*)(const Expr&, const Axes&);

template <Reduction kKind>
Expr plain(const Expr& x, const Axes& axes) {
  return reduce(kKind, x, axes);
}

// Squares and exponentials of halves overflow, so they are kept wide.
Expr summable(const Expr& x) { return cast(x, wide(x.type())); }
Expr sum(const Expr& x, const Axes& axes) { return reduce(Reduction::kSum, x, axes); }

Expr l1(const Expr& x, const Axes& axes) { return sum(abs(x), axes); }
Expr sum_square(const Expr& x, const Axes& axes) { return sum(square(summable(x)), axes); }
Expr l2(const Expr& x, const Axes& axes) { return sqrt(sum_square(x, axes)); }
Expr log_sum(const Expr& x, const Axes& axes) { return log(sum(x, axes)); }

Expr log_sum_exp(const Expr& x, const Axes& axes) {
  const Expr real = widened(x);
  const Expr most = reduce(Reduction::kMax, real, axes);
  const Expr shift = select(apply(Fn::kIsInf, most), 0, most);
  return log(sum(exp(real - shift), axes)) + shift;
}

template <Reducer kReduce>
Outputs reduction(const Layer& layer) {
  const Expr& x = layer[0];
  Axes axes = sorted_axes(layer.fixed_list("axes", 1).value_or(Dims{}), x.rank());
  if (axes.empty() && !layer.flag("noop_with_empty_axes")) axes = axis_range(0, x.rank());
  const Expr y = cast(kReduce(x, axes), x.type());
  return layer.flag("keepdims", true) ? y : squeeze(y, axes);
}

template <Reduction kKind>
Outputs position_of(const Layer& layer) {
  const Axes axes = {layer[0].axis(layer.integer("axis", 0))};
  const Expr y = emit<ops::Reduce>({kKind, axes, layer.flag("select_last_index")},
                                   {in_signed_order(layer[0])});
  return layer.flag("keepdims", true) ? y : squeeze(y, axes);
}

template <ops::ScanAttributes::Kind kKind>
Outputs running(const Layer& layer) {
  const int axis = layer[0].axis(dim_in(layer[1]).constant());
  const bool backwards = layer.flag("reverse");
  Expr x = backwards ? reverse(layer[0], axis) : layer[0];
  if (layer.flag("exclusive")) {
    const double neutral = kKind == ops::ScanAttributes::Kind::kSum ? 0 : 1;
    x = slice(pad(x, axis, 1, 0, neutral), axis, 0, x[axis]);
  }
  const Expr y = emit<ops::Scan>({axis, kKind}, {x});
  return backwards ? reverse(y, axis) : y;
}

}  // namespace

Family reduction_family() {
  constexpr std::string_view kOne = "axis keepdims select_last_index";
  constexpr std::string_view kMany = "axes keepdims noop_with_empty_axes";
  constexpr std::string_view kNote = "`axes` is fixed";
  return {"Reductions",
          {
              {"ArgMax", 1, kOne, position_of<Reduction::kArgMax>},
              {"ArgMin", 1, kOne, position_of<Reduction::kArgMin>},
              {"CumProd", 2, "exclusive reverse", running<ops::ScanAttributes::Kind::kProduct>,
               "`axis` is fixed"},
              {"CumSum", 2, "exclusive reverse", running<ops::ScanAttributes::Kind::kSum>,
               "`axis` is fixed"},
              {"ReduceL1", 2, kMany, reduction<l1>, kNote},
              {"ReduceL2", 2, kMany, reduction<l2>, kNote},
              {"ReduceLogSum", 2, kMany, reduction<log_sum>, kNote},
              {"ReduceLogSumExp", 2, kMany, reduction<log_sum_exp>, kNote},
              {"ReduceMax", 2, kMany, reduction<plain<Reduction::kMax>>, kNote},
              {"ReduceMean", 2, kMany, reduction<plain<Reduction::kMean>>, kNote},
              {"ReduceMin", 2, kMany, reduction<plain<Reduction::kMin>>, kNote},
              {"ReduceProd", 2, kMany, reduction<plain<Reduction::kProduct>>, kNote},
              {"ReduceSum", 2, kMany, reduction<sum>, kNote},
              {"ReduceSumSquare", 2, kMany, reduction<sum_square>, kNote},
          }};
}

}  // namespace tare::lower
