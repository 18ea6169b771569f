// Estimates go forwards through the graph, and say what a value is. Demands go backwards, and say
// what its readers need of it. Neither passes through a long product of what training gave, unless
// its sizes are extreme or it only adds up positive terms.
#include "passes/precision/hazards.h"

#include <algorithm>
#include <array>

#include "graph/ops/attention.h"
#include "graph/ops/bit_cast.h"
#include "graph/ops/control.h"
#include "graph/ops/conv.h"
#include "graph/ops/grid_sample.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reduce.h"
#include "graph/ops/softmax.h"
#include "graph/ops/suppress.h"
#include "graph/ops/top_k.h"
#include "passes/precision/estimates.h"

namespace tare::passes {
namespace {

constexpr std::string_view kAngles =
    "angles or phases, whose low digits decide a sine or a remainder";
constexpr std::string_view kIndices = "numbers that become indices or are rounded to whole ones";
constexpr std::string_view kDifferences = "an input's numbers, of which a difference is taken";
constexpr std::string_view kCompared =
    "numbers from no trained layer, which are compared or ranked";
constexpr std::string_view kScores = "an input's numbers or its mask, which a softmax reads";
constexpr std::string_view kBoxes = "boxes and scores that suppression compares";
constexpr std::string_view kBodies =
    "numbers from no trained layer, which a loop or a branch reads";
constexpr std::string_view kCarried =
    "what a loop carries from turn to turn, where errors would add up";
constexpr std::string_view kBits = "numbers whose bits are read";
constexpr std::string_view kPositions = "positions, coordinates, counts or a mask's fill";
constexpr std::string_view kMask = "attention's mask";
constexpr std::string_view kTooLarge = "its constants imply numbers that are too large for float16";
constexpr std::string_view kMassive =
    "its weights can drive a few channels out of the range of float16";
constexpr std::string_view kTooSmall = "its constants imply numbers that are too small for float16";
constexpr std::string_view kUnbounded = "sums, powers or reciprocals, which may have any size";
constexpr std::string_view kNearZero =
    "numbers near 0 that a logarithm, a root or a division reads";

struct Demand {
  std::string_view digits = {};  // why its low digits matter, if they do
  bool near_zero = false;        // its smallest magnitudes matter
  bool alone = false;            // it is not merely added to something far larger
  bool scores = false;           // a softmax reads it, so an input in it may be a mask

  void add(const Demand& other) {
    if (digits.empty()) digits = other.digits;
    near_zero = near_zero || other.near_zero;
    alone = alone || other.alone;
    scores = scores || other.scores;
  }
};

// Why a term needs the low digits of its first argument, if it does.
std::string_view digits_needed(const Term& term, const Estimate& a, const Estimate& b,
                               const Interval& interval) {
  switch (term.fn) {
    case Fn::kSin:
    case Fn::kCos:
    case Fn::kTan:
    case Fn::kMod:
    case Fn::kFmod:
      return interval.largest() > 4 && (!a.learned || a.position || a.size >= 16) ? kAngles : "";
    case Fn::kFloor:
    case Fn::kCeil: return kIndices;
    case Fn::kRound: return a.learned ? "" : kIndices;
    case Fn::kCast: return !is_float(term.type) && size_of(term.type) > 1 ? kIndices : "";
    case Fn::kSub:
      return (a.given && b.given) || (a.given && b.position) || (a.position && b.given)
                 ? kDifferences
                 : "";
    default: return {};
  }
}

// Whether the smallest results of a function come of the smallest arguments.
bool keeps_small_ones(Fn fn) {
  constexpr std::array kAll = {Fn::kCast, Fn::kNeg, Fn::kAbs, Fn::kSqrt, Fn::kAdd,   Fn::kSub,
                               Fn::kMul,  Fn::kDiv, Fn::kMin, Fn::kMax,  Fn::kSelect};
  return std::find(kAll.begin(), kAll.end(), fn) != kAll.end();
}

bool compares(Fn fn) { return fn == Fn::kEqual || fn == Fn::kLess || fn == Fn::kLessEqual; }

bool ranks(const Op& op) {
  const auto* reduce = op.as<ops::Reduce>();
  return op.as<ops::TopK>() != nullptr ||
         (reduce != nullptr && reduce->kind >= ops::Reduce::Kind::kArgMax);
}

class HazardSearch {
 public:
  HazardSearch(const Graph& graph, DataType half)
      : graph_(graph),
        intervals_(graph),
        estimates_(graph, intervals_),
        narrow_range_(half == DataType::kFloat16),
        demands_(graph.values.size()) {
    found_.values.resize(graph.values.size());
    found_.products.resize(graph.nodes.size());
  }

  Hazards run() {
    for (const Graph::Port& port : graph_.outputs) demands_[port.value].alone = true;
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      const Node& node = graph_.nodes[i];
      for (const ValueId id : node.outputs) judge(id, node);
      const Demand result = through_epilogue(node);
      const Layer layer = layer_of(graph_, node);
      Demand passed = layer == Layer::kCarrier ? result : Demand{.alone = true};
      if (layer == Layer::kShortProduct || layer == Layer::kProduct) {
        passed = through_product(node, layer, result);
        found_.products[i] = product_hazard(node, layer, result, passed);
      }
      pass_to_inputs(node, layer, passed, found_.products[i]);
      for (const ValueId id : node.operands) {
        if (graph_[id].constant) judge(id, node);
      }
    }
    return std::move(found_);
  }

 private:
  void keep(ValueId id, std::string_view reason) {
    if (found_.values[id].empty()) found_.values[id] = reason;
  }

  void judge(ValueId id, const Node& node) {
    const Estimate estimate = estimates_.of(id, node);
    keep(id, demands_[id].digits);
    if (narrow_range_ && estimate.is_huge()) keep(id, kTooLarge);
    if (narrow_range_ && estimate.massive) keep(id, kMassive);
    if (estimate.position) keep(id, kPositions);
    if (estimate.given && demands_[id].scores) keep(id, kScores);
    if (estimate.wide) keep(id, kUnbounded);
    if (narrow_range_ && estimate.is_tiny() && demands_[id].alone) keep(id, kTooSmall);
    if (narrow_range_ && demands_[id].near_zero) keep(id, kNearZero);
  }

  // Gives the operands their demands, and returns that on the operator's own result.
  Demand through_epilogue(const Node& node) {
    const std::vector<Term>& terms = node.epilogue.terms;
    if (node.outputs.empty()) return {};
    if (terms.empty()) return demands_[node.outputs[0]];
    const std::vector<Estimate> estimates = estimates_.of_terms(node);
    const std::vector<Interval> intervals = intervals_.of_terms(node);
    std::vector<Demand> demands(terms.size());
    demands.back() = demands_[node.outputs[0]];
    Demand result;
    for (size_t i = terms.size(); i-- > 0;) {
      const Term& term = terms[i];
      const Demand own = is_float(term.type) ? demands[i] : Demand();
      if (term.fn == Fn::kResult) result.add(own);
      if (term.fn == Fn::kOperand) demands_[node.operands[term.index]].add(own);
      if (arity(term.fn) == 0) continue;
      const int a = term.fn == Fn::kSelect ? term.c : term.a;
      const int b = term.b < 0 ? a : term.b;
      Demand passed = {digits_needed(term, estimates[a], estimates[b], intervals[a])};
      if (passed.digits.empty()) passed.digits = own.digits;
      for (const auto& [one, other] : {std::pair(a, b), std::pair(b, a)}) {
        // A sum of signed numbers is small where they cancel, not where they are small.
        const bool follows = term.b < 0 || estimates[other].fixed || intervals[one].low >= 0;
        passed.near_zero = own.near_zero && follows && keeps_small_ones(term.fn);
        const bool is_lost = (term.fn == Fn::kAdd || term.fn == Fn::kSub) &&
                             estimates[other].size > 256 * estimates[one].size;
        passed.alone = !is_lost && (own.alone || !is_float(term.type));
        passed.scores = own.scores && estimates[one].given;
        demands[one].add(passed);
        if (compares(term.fn) && !estimates[one].learned) demands[one].add({kCompared});
      }
      const bool is_root = term.fn == Fn::kPow && intervals[b].low < 1;
      const int sensitive = term.fn == Fn::kDiv ? b : (term.fn == Fn::kLog || is_root ? a : -1);
      if (sensitive >= 0 && intervals[sensitive].smallest() < 16 * kHalfSmallest)
        demands[sensitive].near_zero = true;
    }
    return result;
  }

  // Whether it is a matrix product or a convolution of floats, both of which pass the test.
  template <class Test>
  bool both_factors(const Node& node, Test test) {
    if (node.op->as<ops::MatMul>() == nullptr && node.op->as<ops::Conv>() == nullptr) return false;
    return std::all_of(node.inputs.begin(), node.inputs.begin() + 2, [&](ValueId id) {
      return is_float(graph_[id].type) && size_of(graph_[id].type) > 1 && test(id);
    });
  }

  bool has_no_learned_factor(const Node& node) {
    return both_factors(node, [&](ValueId id) { return !estimates_.of(id, node).learned; });
  }

  // The demand on a product's factors.
  Demand through_product(const Node& node, Layer layer, const Demand& result) {
    const bool unlearned = has_no_learned_factor(node);
    Demand passed = {.alone = true};
    if (layer == Layer::kShortProduct || unlearned) passed.digits = result.digits;
    passed.near_zero =
        result.near_zero &&
        (unlearned || both_factors(node, [&](ValueId id) { return intervals_[id].low >= 0; }));
    return passed;
  }

  std::string_view product_hazard(const Node& node, Layer layer, const Demand& result,
                                  const Demand& passed) {
    const size_t factors = node.op->as<ops::Attention>() != nullptr ? 3 : 2;
    bool shrinks = false;
    for (const ValueId id : std::span(node.inputs).first(factors)) {
      if (wide(graph_[id].type) != DataType::kFloat32 || size_of(graph_[id].type) == 1) continue;
      const Estimate factor = estimates_.of(id, node);
      const bool is_weights = graph_[id].constant != nullptr;
      if (!passed.digits.empty()) return passed.digits;
      if (layer == Layer::kShortProduct && factor.position) return kPositions;
      if (node.op->as<ops::MatMul>() != nullptr && factor.is_inexact_position() &&
          has_no_learned_factor(node))
        return kPositions;
      if (!narrow_range_) continue;
      if (is_weights ? factor.size > traits_of(DataType::kFloat16).highest : factor.is_huge())
        return kTooLarge;
      if (passed.near_zero || (factor.wide && result.near_zero)) return kNearZero;
      if (factor.is_tiny() && !is_weights && result.alone) return kTooSmall;
      shrinks = shrinks || factor.is_tiny();
    }
    // What tiny weights add to a residual may as well be lost.
    return shrinks && result.alone ? kTooSmall : "";
  }

  void pass_to_inputs(const Node& node, Layer layer, const Demand& passed,
                      std::string_view hazard) {
    for (const ValueId id : node.inputs) {
      demands_[id].add(passed);
      if (node.op->is_control() && !estimates_.of(id, node).learned) demands_[id].add({kBodies});
      if (ranks(*node.op) && !estimates_.of(id, node).learned) demands_[id].add({kCompared});
      if (node.op->as<ops::Softmax>() != nullptr) {
        const bool learned = estimates_.of(id, node).learned;
        demands_[id].add({.digits = learned ? "" : kScores, .scores = true});
      }
      if (node.op->as<ops::Suppress>() != nullptr) demands_[id].add({kBoxes});
      if (node.op->as<ops::BitCast>() != nullptr) demands_[id].add({kBits});
      keep(id, hazard);
      if (graph_[id].constant && (layer == Layer::kCarrier || layer == Layer::kOther))
        judge(id, node);
    }
    if (const auto* loop = node.op->as<ops::Loop>()) {
      for (const ValueId id : std::span(node.outputs).first(loop->carried)) keep(id, kCarried);
    }
    if (node.op->as<ops::BitCast>() != nullptr) keep(node.outputs[0], kBits);
    if (node.op->as<ops::GridSample>() != nullptr) demands_[node.inputs[1]].add({kIndices});
    if (node.op->as<ops::Attention>() != nullptr && node.inputs.size() > 3) {
      keep(node.inputs[3], kMask);
      demands_[node.inputs[3]].scores = true;
    }
  }

  const Graph& graph_;
  Intervals intervals_;
  Estimates estimates_;
  bool narrow_range_;
  std::vector<Demand> demands_;
  Hazards found_;
};

}  // namespace

Hazards find_hazards(const Graph& graph, DataType half) { return HazardSearch(graph, half).run(); }

}  // namespace tare::passes
