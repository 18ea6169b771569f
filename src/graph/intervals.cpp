#include "graph/intervals.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "graph/ops/concat.h"
#include "graph/ops/gather.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduce.h"
#include "graph/ops/resize.h"
#include "graph/ops/scan.h"
#include "graph/ops/scatter.h"
#include "graph/ops/softmax.h"
#include "graph/ops/suppress.h"
#include "graph/ops/top_k.h"

namespace tare {
namespace {

Interval point(double value) { return std::isnan(value) ? Interval() : Interval{value, value}; }
Interval interval_of(const Dim& dim) {
  return {static_cast<double>(dim.lowest()), static_cast<double>(dim.highest())};
}
Interval positions_below(const Dim& extent) { return {0, interval_of(extent).high - 1}; }
Interval hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Interval sum_of(const Interval& a, const Interval& b) {
  const Interval sum = {a.low + b.low, a.high + b.high};
  return std::isnan(sum.low) || std::isnan(sum.high) ? Interval() : sum;
}

Interval product_of(const Interval& a, const Interval& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

// Integers that pass their type's range wrap round it.
Interval stored_as(DataType type, const Interval& x) {
  if (is_float(type)) return x;
  const Interval all = type == DataType::kUint64
                           ? Interval{-0x1p63, 0x1p63}
                           : Interval{traits_of(type).lowest, traits_of(type).highest};
  const Interval whole = {std::trunc(std::clamp(x.low, -0x1p63, 0x1p63)),
                          std::trunc(std::clamp(x.high, -0x1p63, 0x1p63))};
  return whole.low >= all.low && whole.high <= all.high && type != DataType::kBool ? whole : all;
}

Interval applied(const Term& term, const Interval& a, const Interval& b, const Interval& c) {
  const auto rising = [&](Interval domain = {}) {
    const auto at = [&](double x) {
      return compute(term.fn, std::clamp(x, domain.low, domain.high), 0.0);
    };
    return Interval{at(a.low), at(a.high)};
  };
  switch (term.fn) {
    case Fn::kCast: return a;
    case Fn::kNeg: return {-a.high, -a.low};
    case Fn::kAbs: return {a.smallest(), a.largest()};
    case Fn::kSign:
    case Fn::kFloor:
    case Fn::kCeil:
    case Fn::kRound:
    case Fn::kExp:
    case Fn::kErf:
    case Fn::kSigmoid:
    case Fn::kSoftplus:
    case Fn::kAtan:
    case Fn::kTanh: return rising();
    case Fn::kSqrt:
    case Fn::kLog: return rising({0, HUGE_VAL});
    case Fn::kGelu: return {-0.2, std::max(a.high, 0.0)};
    case Fn::kSin:
    case Fn::kCos: return {-1, 1};
    case Fn::kAdd: return sum_of(a, b);
    case Fn::kSub: return sum_of(a, {-b.high, -b.low});
    case Fn::kMul:
      if (term.a != term.b) return product_of(a, b);
      return {a.smallest() * a.smallest(), a.largest() * a.largest()};
    case Fn::kDiv: {
      if (b.smallest() == 0) return {a.low >= 0 && b.low >= 0 ? 0 : -HUGE_VAL, HUGE_VAL};
      if (b.low != b.high || std::isinf(b.low)) return product_of(a, {1 / b.high, 1 / b.low});
      return hull(point(a.low / b.low), point(a.high / b.low));
    }
    case Fn::kMod: return hull(b, {0, 0});
    case Fn::kFmod: return {a.low >= 0 ? 0 : -b.largest(), b.largest()};
    case Fn::kPow: return {a.low >= 0 ? 0 : -HUGE_VAL, HUGE_VAL};
    case Fn::kMin: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Fn::kMax: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Fn::kLeaky: return hull(a, product_of(a, b));
    case Fn::kSelect: return hull(b, c);
    default: return {};
  }
}

Summary summarise(const Constant& constant) {
  constexpr int64_t kPart = 1 << 19;
  const Dims& dims = constant.dims();
  const int64_t count = element_count(dims);
  // A broadcast or a transpose holds what its source does.
  if (const Derivation* how = constant.derivation();
      how != nullptr && how->op->is_view() && element_count(how->inputs[0]->dims()) <= count) {
    return summarise(*how->inputs[0]);
  }
  Summary summary;
  // The usual size of a large constant's elements is taken from some of them.
  const size_t stride = count > kPart / 8 ? 13 : 1;
  double squares = 0;
  std::array<int64_t, 2048> by_exponent = {};
  const auto take = [&](const Array& part) {
    const Array values = part.converted(wide(part.type()));
    with_wide_type(values.type(), [&]<class T>(T) {
      const std::span<const T> all = values.as<T>();
      for (const T element : all) {
        const auto x = static_cast<double>(element);
        if (x >= -summary.largest && x <= summary.largest && x >= summary.interval.low &&
            x <= summary.interval.high)
          continue;
        summary.interval = {std::fmin(summary.interval.low, x),
                            std::fmax(summary.interval.high, x)};
        if (std::isfinite(x)) summary.largest = std::max(summary.largest, std::abs(x));
      }
      for (size_t i = 0; i < all.size(); i += stride) {
        const double size = std::abs(static_cast<double>(all[i]));
        if (!std::isfinite(size)) continue;
        squares += size * size;
        ++by_exponent[std::bit_cast<uint64_t>(size) >> 52];
      }
    });
  };
  if (count <= kPart) {
    take(constant.read());
  } else {
    // Whole rows are what a file holds side by side.
    const auto axis = static_cast<int>(
        (count / dims[0] <= kPart ? dims.begin() : std::max_element(dims.begin(), dims.end())) -
        dims.begin());
    const int64_t step = ceil_div(dims[axis], ceil_div(count, kPart));
    for (int64_t begin = 0; begin < dims[axis]; begin += step) {
      take(constant.read(axis, begin, std::min(begin + step, dims[axis])));
    }
  }
  if (summary.interval.low > summary.interval.high) summary.interval = {0, 0};
  std::partial_sum(by_exponent.begin(), by_exponent.end(), by_exponent.begin());
  const auto middle =
      std::lower_bound(by_exponent.begin(), by_exponent.end(), ceil_div(by_exponent.back(), 2));
  summary.median = std::min(std::ldexp(1.5, static_cast<int>(middle - by_exponent.begin()) - 1023),
                            summary.largest);
  summary.root_mean_square =
      std::sqrt(squares / static_cast<double>(std::max<int64_t>(by_exponent.back(), 1)));
  return summary;
}

}  // namespace

const Summary& Intervals::summary(ValueId constant) {
  const auto [entry, is_new] = summaries_.try_emplace(constant);
  if (is_new) entry->second = summarise(*graph_[constant].constant);
  return entry->second;
}

Interval Intervals::operator[](ValueId id) {
  catch_up();
  return known(id);
}

std::vector<Interval> Intervals::of_terms(const Node& node) {
  catch_up();
  return terms_of(node);
}

void Intervals::catch_up() {
  for (; seen_ < graph_.nodes.size(); ++seen_) {
    const Node& node = graph_.nodes[seen_];
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      const Interval found =
          i == 0 && !node.epilogue.empty() ? terms_of(node).back() : of_result(node, i);
      intervals_[node.outputs[i]] = stored_as(graph_[node.outputs[i]].type, found);
    }
  }
}

Interval Intervals::known(ValueId id) {
  if (graph_[id].constant) return summary(id).interval;
  const auto found = intervals_.find(id);
  return found != intervals_.end() ? found->second : stored_as(graph_[id].type, {});
}

std::vector<Interval> Intervals::terms_of(const Node& node) {
  std::vector<Interval> all;
  for (const Term& term : node.epilogue.terms) {
    const auto argument = [&](int i) { return i < 0 ? Interval() : all[i]; };
    Interval found;
    if (term.fn == Fn::kResult) {
      found = of_result(node, 0);
    } else if (term.fn == Fn::kOperand) {
      found = known(node.operands[term.index]);
    } else if (term.fn == Fn::kIndex) {
      found = sum_of(positions_below(graph_[node.outputs[0]].shape[term.index]),
                     interval_of(term.integer));
    } else if (arity(term.fn) == 0) {
      found = is_float(term.type) ? point(term.number()) : interval_of(term.integer);
    } else {
      found = applied(term, argument(term.a), argument(term.b), argument(term.c));
    }
    const bool narrows =
        term.fn == Fn::kCast || term.fn == Fn::kQuantise || term.type == DataType::kBool;
    all.push_back(stored_as(narrows ? term.type : wide(term.type), found));
  }
  return all;
}

Interval Intervals::of_result(const Node& node, int output) {
  const Op& op = *node.op;
  const auto input = [&](int i) { return known(node.inputs[i]); };
  const auto extent = [&](int axis, int i = 0) { return graph_[node.inputs[i]].shape[axis]; };
  if (op.is_view() || op.as<ops::Gather>() != nullptr) return input(0);
  if (op.as<ops::Concat>() != nullptr) {
    Interval all = input(0);
    for (const ValueId id : node.inputs) all = hull(all, known(id));
    return all;
  }
  if (const auto* pad = op.as<ops::Pad>()) return hull(input(0), point(pad->value));
  if (const auto* top = op.as<ops::TopK>())
    return output == 0 ? input(0) : positions_below(extent(top->axis));
  if (const auto* softmax = op.as<ops::Softmax>())
    return softmax->log ? Interval{-HUGE_VAL, 0} : Interval{0, 1};
  if (op.as<ops::Suppress>() != nullptr) return hull({-1, -1}, positions_below(extent(1)));
  if (const auto* pool = op.as<ops::Pool>(); pool != nullptr && pool->kind != ops::Pool::Kind::kSum)
    return hull(input(0), {0, 0});
  if (const auto* resize = op.as<ops::Resize>();
      resize != nullptr && resize->mode != ops::Resize::Mode::kCubic)
    return input(0);
  if (const auto* scan = op.as<ops::Scan>();
      scan != nullptr && scan->kind == ops::Scan::Kind::kSum) {
    return product_of(input(0), {1, interval_of(extent(scan->axis)).high});
  }
  if (const auto* scatter = op.as<ops::Scatter>()) {
    if (scatter->reduction == ops::Scatter::Reduction::kMul) return {};
    if (scatter->reduction != ops::Scatter::Reduction::kAdd) return hull(input(0), input(2));
    return sum_of(input(0), product_of(input(2), {0, interval_of(extent(scatter->axis, 2)).high}));
  }
  if (const auto* reduce = op.as<ops::Reduce>()) {
    using Kind = ops::Reduce::Kind;
    if (reduce->kind >= Kind::kArgMax) return positions_below(extent(reduce->axes[0]));
    if (reduce->kind == Kind::kProduct) return {};
    Interval found = input(0);
    for (const int axis : reduce->axes) {
      if (reduce->kind == Kind::kSum) found = product_of(found, interval_of(extent(axis)));
    }
    return found;
  }
  return {};
}

}  // namespace tare
