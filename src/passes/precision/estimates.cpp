#include "passes/precision/estimates.h"

#include <algorithm>

#include "graph/ops/attention.h"
#include "graph/ops/block_matmul.h"
#include "graph/ops/concat.h"
#include "graph/ops/conv.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/normalize.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduce.h"
#include "graph/ops/resize.h"
#include "graph/ops/scan.h"
#include "graph/ops/scatter.h"
#include "graph/ops/top_k.h"
#include "passes/editor.h"

namespace tare::passes {
namespace {

// From here on float16 is coarser than a sixteenth, as of a cell of a detector's grid.
constexpr double kLeastPosition = 64;
// What an integer of unknown size is taken for: inexact in float16, but within its range.
constexpr double kUnknownInteger = 4 * kHalfExact;
// A layer that multiplies sizes by less is taken to keep them near 1, or its errors would compound.
constexpr double kLeastGain = 32;
constexpr int64_t kFewTerms = 4;  // whose sum is like any of them

double depth_of(const Graph& graph, const Node& node) {
  const Shape& w = graph[node.inputs[1]].shape;
  if (node.op->as<ops::Conv>() == nullptr)
    return static_cast<double>(graph[node.inputs[0]].shape.back().at_max());
  const auto* conv = node.op->as<ops::Conv>();
  const Dim channels = conv->transposed ? w[1] * conv->groups : w[0];
  return static_cast<double>(element_count(w).at_max()) /
         static_cast<double>(std::max<int64_t>(channels.at_max(), 1));
}

Estimate either(const Estimate& a, const Estimate& b) {
  return {.size = std::max(a.size, b.size),
          .peak = std::max(a.peak, b.peak),
          .massive = a.massive || b.massive,
          .fixed = a.fixed && b.fixed,
          .given = a.given || b.given,
          .learned = a.learned || b.learned,
          .position = a.position || b.position,
          .wide = (a.wide && (b.wide || b.fixed)) || (b.wide && a.fixed)};
}

// Between trained layers, integers that multiply activations are masks. After the last of them,
// they and large constants scale coordinates.
Estimate times(const Estimate& a, const Estimate& b, bool at_end) {
  const auto is_activation = [](const Estimate& x) {
    return (x.learned || x.given) && !x.position;
  };
  Estimate result = either(a, b);
  result.size = a.size * b.size;
  const auto peak_of = [](const Estimate& x) {
    return x.peak > 0 ? x.peak : (x.fixed ? x.size : 1);
  };
  if (result.peak > 0) result.peak = peak_of(a) * peak_of(b);
  result.wide = result.wide && std::min(a.size, b.size) > 1.0 / 16;
  if (at_end) {
    result.position = result.position || result.size > kHalfExact;
  } else if (is_activation(a) || is_activation(b)) {
    const Estimate& other = is_activation(a) ? b : a;
    if (other.position && !other.fixed) result.size = (is_activation(a) ? a : b).size;
    result.position = false;
  }
  return result;
}

Estimate from_integer(const Estimate& x, DataType type, const Interval& interval) {
  if (x.wide) return x;  // the sums of a quantised layer
  const double size = interval.largest() >= INT32_MAX ? kUnknownInteger : interval.largest();
  return {.size = size,
          .fixed = x.fixed,
          .learned = x.learned,
          .position = size >= kLeastPosition && size_of(type) > 1};
}

Estimate confined(Estimate x, const Interval& interval) {
  x.size = std::min(x.size, interval.largest());
  x.peak = std::min(x.peak, interval.largest());
  x.massive = x.massive && x.peak > kHalfLargest;
  if (std::isfinite(interval.smallest())) x.size = std::max(x.size, interval.smallest());
  x.wide = x.wide && interval.largest() > kHalfExact;
  return x;
}

// `divisor` is the interval of the second argument.
Estimate estimated(const Term& term, const Estimate& a, const Estimate& b, const Estimate& c,
                   const Interval& divisor, bool at_end) {
  Estimate result = {.fixed = a.fixed && b.fixed, .learned = a.learned || b.learned};
  switch (term.fn) {
    case Fn::kCast:
    case Fn::kNeg:
    case Fn::kAbs:
    case Fn::kFloor:
    case Fn::kCeil:
    case Fn::kRound:
    case Fn::kSoftplus:
    case Fn::kGelu:
    case Fn::kLeaky:
    case Fn::kMod:
    case Fn::kFmod: return a;
    case Fn::kAdd:
    case Fn::kSub: return either(a, b);
    case Fn::kSelect:
      result = either(b, c);
      result.fixed = result.fixed && a.fixed;
      result.wide = b.wide && c.wide;
      return result;
    case Fn::kMin:
    case Fn::kMax:  // Clip's unused bound is the largest float
      if (a.fixed == b.fixed) return either(a, b);
      return a.fixed ? b : a;
    case Fn::kMul:
      result = times(a, b, at_end);
      result.wide = result.wide || term.a == term.b;
      return result;
    case Fn::kDiv: {
      Estimate inverse = b;
      inverse.size = b.fixed && divisor.smallest() > 0 ? 1 / divisor.smallest() : 1;
      inverse.position = b.position && !b.fixed;
      result = times(a, inverse, at_end);
      if (!b.fixed) result.wide = a.fixed;
      return result;
    }
    case Fn::kSqrt:
      result.size = std::sqrt(a.size);
      result.position = a.position;
      return result;
    case Fn::kPow:
    case Fn::kExp:
    case Fn::kSinh:
    case Fn::kCosh: result.wide = true; return result;
    default: return result;
  }
}

}  // namespace

Layer layer_of(const Graph& graph, const Node& node) {
  const Op& op = *node.op;
  if (op.as<ops::MatMul>() != nullptr || op.as<ops::Conv>() != nullptr) {
    const double most = op.as<ops::MatMul>() != nullptr ? 16 : 4;
    const bool real = is_float(graph[node.inputs[1]].type);
    return real && depth_of(graph, node) <= most ? Layer::kShortProduct : Layer::kProduct;
  }
  if (op.as<ops::BlockMatMul>() != nullptr || op.as<ops::Attention>() != nullptr)
    return Layer::kProduct;
  const bool carries = op.is_view() || op.as<ops::Concat>() || op.as<ops::Gather>() ||
                       op.as<ops::Scatter>() || op.as<ops::Pad>() || op.as<ops::Resize>() ||
                       op.as<ops::Pool>() || op.as<ops::Reduce>() || op.as<ops::Scan>() ||
                       op.as<ops::TopK>();
  return carries ? Layer::kCarrier : Layer::kOther;
}

Estimates::Estimates(const Graph& graph, Intervals& intervals)
    : graph_(graph),
      intervals_(intervals),
      values_(graph.values.size()),
      feeds_product_(graph.values.size()) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool feeds = std::any_of(node->outputs.begin(), node->outputs.end(),
                                   [&](ValueId id) { return feeds_product_[id]; });
    for (const ValueId id : values_read(*node)) {
      if (feeds) feeds_product_[id] = true;
    }
    for (const ValueId id : node->inputs) {
      if (layer_of(graph, *node) == Layer::kProduct || node->op->is_control())
        feeds_product_[id] = true;
    }
  }
  for (const Graph::Port& port : graph.inputs)
    values_[port.value].given = is_float(graph[port.value].type);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      const bool finished = id == node.outputs[0] && !node.epilogue.empty();
      values_[id] = confined(finished ? of_terms(node).back() : of_result(node), intervals_[id]);
    }
  }
}

Estimate Estimates::of(ValueId id, const Node& reader) const {
  return graph_[id].constant ? of_constant(id, reader) : values_[id];
}

Estimate Estimates::of_constant(ValueId id, const Node& reader) const {
  const Dims& dims = graph_[id].constant->dims();
  const double size = intervals_.summary(id).largest;
  if (reader.op->as<ops::Gather>() != nullptr && id == reader.inputs[0] && dims.size() > 1 &&
      dims.back() > 8) {
    const bool odd = size > kHalfLargest || size < kHalfSmallest;
    return {.size = odd ? size : 1, .learned = true};  // embeddings
  }
  const bool is_line =
      std::count_if(dims.begin(), dims.end(), [](int64_t n) { return n > 1; }) <= 1;
  // A bias, or a picture's mean, is no table of positions.
  const bool is_bias =
      is_line && !reader.inputs.empty() && layer_of(graph_, reader) != Layer::kCarrier;
  const bool is_table = !is_bias && element_count(dims) > 4;
  // A batch norm's largest scales are those of channels that hold next to nothing.
  const bool is_scale = is_line && element_count(dims) > 4 && size > 1 && size <= kHalfLargest;
  return {.size = is_scale ? std::max(intervals_.summary(id).median, 1.0) : size,
          .fixed = true,
          .position = size > kHalfExact || (is_table && size >= kLeastPosition)};
}

std::vector<Estimate> Estimates::of_terms(const Node& node) const {
  const std::vector<Term>& terms = node.epilogue.terms;
  const std::vector<Interval> intervals = intervals_.of_terms(node);
  std::vector<Estimate> all;
  for (const Term& term : terms) {
    const Interval& interval = intervals[all.size()];
    const auto argument = [&](int i) { return i < 0 ? Estimate{.fixed = true} : all[i]; };
    Estimate found;
    if (term.fn == Fn::kResult) {
      found = of_result(node);
    } else if (term.fn == Fn::kOperand) {
      found = of(node.operands[term.index], node);
    } else if (arity(term.fn) == 0) {
      const double size = std::isfinite(interval.largest()) ? interval.largest() : 0;
      found = {.size = size, .fixed = true, .position = size > kHalfExact};
    } else if (term.fn == Fn::kCast && is_float(term.type) && !is_float(terms[term.a].type)) {
      found = from_integer(all[term.a], terms[term.a].type, intervals[term.a]);
    } else {
      found = estimated(term, argument(term.a), argument(term.b), argument(term.c),
                        intervals[std::max(term.b, 0)], !feeds_product_[node.outputs[0]]);
      if (!is_float(term.type) && (is_float(terms[term.a].type) || term.fn == Fn::kMul))
        found.wide = false;
    }
    all.push_back(confined(found, interval));
  }
  return all;
}

Estimate Estimates::of_result(const Node& node) const {
  const Layer layer = layer_of(graph_, node);
  if (const auto* norm = node.op->as<ops::Normalize>(); norm != nullptr && norm->axes.size() == 1) {
    return {.peak = std::sqrt(graph_[node.inputs[0]].shape[norm->axes[0]].at_max()),
            .learned = true};
  }
  if (layer == Layer::kOther) return {.learned = true};
  if (layer != Layer::kCarrier) {
    Estimate result = of_product(node);
    result.peak = peak_of_product(node);
    result.massive = result.peak > kHalfLargest;
    if (layer == Layer::kProduct && may_select(node)) {
      // It still counts as learned, or every layer after it would count as untrained too.
      for (const ValueId id : node.inputs) {
        result.given = result.given || of(id, node).given;
        result.position = result.position ||
                          (of(id, node).is_inexact_position() && !feeds_product_[node.outputs[0]]);
      }
    }
    return result;
  }
  Estimate result = of(node.inputs[0], node);
  if (!is_float(graph_[node.inputs[0]].type)) return result;
  for (const ValueId id : node.inputs) {
    if (!is_float(graph_[id].type)) {
      result.fixed = result.fixed && (graph_[id].constant || values_[id].fixed);
      continue;
    }
    const Estimate other = of(id, node);
    const bool wide = result.wide || other.wide;
    result = either(result, other);
    result.wide = wide;
  }
  using Kind = ops::Reduce::Kind;
  if (const auto* reduce = node.op->as<ops::Reduce>()) {
    const bool few = element_count(graph_[node.inputs[0]].shape).at_max() <=
                     kFewTerms * element_count(graph_[node.outputs[0]].shape).at_max();
    const bool grows = (reduce->kind == Kind::kSum && !few) || reduce->kind == Kind::kProduct;
    result.wide = reduce->kind < Kind::kArgMax && (result.wide || grows);
  } else if (node.op->as<ops::Scan>() != nullptr) {
    result.wide = result.position = true;  // a running sum is a phase or a time
  } else if (const auto* pad = node.op->as<ops::Pad>();
             pad != nullptr && std::isfinite(pad->value)) {
    result.size = std::max(result.size, std::abs(pad->value));
  }
  return result;
}

// Whether a matrix product has nothing trained in it, and so may pick or blend a factor's rows.
bool Estimates::may_select(const Node& node) const {
  if (node.op->as<ops::MatMul>() == nullptr) return false;
  return std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
    const Estimate factor = of(id, node);
    if (factor.learned || !is_float(graph_[id].type)) return false;
    if (!graph_[id].constant || factor.is_inexact_position()) return true;
    const Interval& shares = intervals_.summary(id).interval;
    return shares.low >= 0 && shares.high <= 1;
  });
}

double Estimates::peak_of_product(const Node& node) const {
  if (node.op->as<ops::Attention>() != nullptr) return of(node.inputs[2], node).peak;
  const ValueId w = node.inputs[1];
  const double peak = of(node.inputs[0], node).peak;
  if (peak == 0 || node.op->as<ops::MatMul>() == nullptr || !graph_[w].constant ||
      size_of(graph_[w].type) == 1)
    return 0;
  return peak * intervals_.summary(w).largest;
}

Estimate Estimates::of_product(const Node& node) const {
  const ValueId w = node.inputs[1];
  if (!is_float(graph_[w].type) || graph_[w].type == DataType::kFloat8) {
    // Scales follow, which these sizes would be multiplied by.
    if (node.op->as<ops::BlockMatMul>() != nullptr) return {.learned = true};
    const bool integers = size_of(graph_[node.inputs[0]].type) == 1;
    return {.size = integers ? kHalfLargest : 128, .learned = true, .wide = integers};
  }
  if (node.op->as<ops::Attention>() != nullptr)
    return {.size = of(node.inputs[2], node).size, .learned = true};
  const Estimate a = of(node.inputs[0], node);
  const Estimate b = of(w, node);
  const bool is_short = layer_of(graph_, node) == Layer::kShortProduct;
  if (is_short && (a.position || b.position || !(a.learned || b.learned))) {
    return times(a, b, !feeds_product_[node.outputs[0]]);
  }
  const bool weights_first = graph_[node.inputs[0]].constant && !graph_[w].constant;
  const ValueId weights = weights_first ? node.inputs[0] : w;
  const Estimate& x = weights_first ? b : a;
  double gain = b.is_huge() || b.is_tiny() ? b.size : 1;
  if (graph_[weights].constant) {
    // Channels that training left dead have far larger weights than the rest, or far smaller.
    const Summary& summary = intervals_.summary(weights);
    const double root = std::sqrt(depth_of(graph_, node));
    gain = std::clamp(1.0, std::min(1.5 * summary.median, summary.root_mean_square) * root,
                      summary.root_mean_square * root);
  }
  if (gain >= kLeastGain || gain < kHalfSmallest) return {.size = x.size * gain, .learned = true};
  return {.size = x.is_huge()   ? x.size * std::min(gain, 1.0)
                  : x.is_tiny() ? x.size * std::max(gain, 1.0)
                                : 1,
          .learned = true};
}

}  // namespace tare::passes
