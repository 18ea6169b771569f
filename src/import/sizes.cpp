#include "import/sizes.h"

#include <numeric>

#include "graph/elements.h"
#include "graph/intervals.h"
#include "graph/ops/concat.h"
#include "graph/ops/control.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/gather.h"
#include "import/expr_state.h"
#include "import/views.h"

namespace tare::lower {
namespace {

// A bound beyond this is only that of a type.
constexpr double kMaxImpliedSize = 1 << 30;
constexpr int kMaxTraceDepth = 64;

// One element of a value, by its place in row-major order.
using Element = std::pair<ValueId, int64_t>;

// Shapes are joined from constants and measured numbers, and then computed with as whole vectors.
// This follows one element back through all that.
class Tracer {
 public:
  explicit Tracer(Composer& composer) : composer_(composer), graph_(composer.graph) {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (const auto* measure = node.op->as<ops::Measure>()) {
        found_[origin({node.inputs[0], 0})] =
            Ratio{Dim::symbol(measure->symbol, graph_.symbols[measure->symbol])};
      }
      for (const ValueId id : node.outputs) producers_[id] = i;
    }
  }

  // What it is without a further measurement.
  std::optional<Ratio> known(Element element, int depth = 0) {
    element = origin(element);
    if (const auto found = found_.find(element); found != found_.end()) return found->second;
    if (depth > kMaxTraceDepth || !is_small(element.first)) return std::nullopt;
    if (graph_[element.first].constant) {
      const auto all = composer_.value(element.first).known();
      return all ? std::optional((*all)[element.second]) : std::nullopt;
    }
    return found_[element] = folded(element, [&](Element from) { return known(from, depth + 1); });
  }

  Ratio measured(Element element, int depth = 0) {
    element = origin(element);
    if (const auto already = known(element)) return *already;
    // One number is measured where it is whole, and so as closely bounded as it will be.
    const Value& value = graph_[element.first];
    if (depth < kMaxTraceDepth && element_count(value.shape) != 1 &&
        is_elementwise_in_integers(element.first)) {
      if (const auto result = folded(
              element, [&](Element from) { return std::optional(measured(from, depth + 1)); })) {
        return *(found_[element] = result);
      }
    }
    return *(found_[element] = Ratio{measure(element)});
  }

 private:
  // A copy, as measuring adds nodes.
  std::optional<Node> producer(ValueId id) const {
    const auto found = producers_.find(id);
    return found == producers_.end() ? std::nullopt : std::optional(graph_.nodes[found->second]);
  }

  bool is_small(ValueId id) const {
    return is_constant(graph_[id].shape) &&
           element_count(graph_[id].shape).constant() <= kMaxKnownElements;
  }

  bool is_elementwise_in_integers(ValueId id) const {
    const auto node = producer(id);
    return node && node->op->as<ops::Elementwise>() != nullptr &&
           std::none_of(node->operands.begin(), node->operands.end(),
                        [&](ValueId one) { return is_float(graph_[one].type); });
  }

  // Through the nodes that only move elements, which are run on the elements' numbers.
  Element origin(Element element) const {
    for (auto node = producer(element.first); node && is_small(element.first);
         node = producer(element.first)) {
      const bool picks = node->op->as<ops::Gather>() != nullptr && graph_[node->inputs[1]].constant;
      const bool moves = picks || node->op->is_view() || node->op->as<ops::Concat>() != nullptr;
      if (!moves || !is_constant(node->op->signature()) ||
          !std::all_of(node->inputs.begin(), node->inputs.end(),
                       [&](ValueId id) { return is_small(id); }))
        break;
      std::vector<Array> inputs;
      for (const ValueId id : node->inputs) {
        const auto numbers =
            inputs.emplace_back(DataType::kInt64, dims_at_max(graph_[id].shape)).as<int64_t>();
        std::iota(numbers.begin(), numbers.end(), id * kMaxKnownElements);
      }
      if (picks) inputs[1] = graph_[node->inputs[1]].constant->read().converted(DataType::kInt64);
      const Array moved(DataType::kInt64, dims_at_max(graph_[element.first].shape));
      node->op->reference(inputs, {&moved, 1}, {});
      const int64_t number = moved.as<int64_t>()[element.second];
      element = {static_cast<ValueId>(number / kMaxKnownElements), number % kMaxKnownElements};
    }
    return element;
  }

  // Its formula in Ratios, if it has one.
  std::optional<Ratio> folded(Element element,
                              const std::function<std::optional<Ratio>(Element)>& operand) {
    const auto node = producer(element.first);
    if (!node || node->op->as<ops::Elementwise>() == nullptr || !is_small(element.first))
      return std::nullopt;
    const Dims dims = dims_at_max(graph_[element.first].shape);
    Dims at = strides_of(dims);
    for (size_t i = 0; i < at.size(); ++i) at[i] = element.second / at[i] % dims[i];
    std::vector<Ratio> terms;
    for (const Term& term : node->epilogue.terms) {
      std::optional<Ratio> result;
      if (term.fn == Fn::kOperand) {
        const ValueId id = node->operands[term.index];
        if (!is_small(id)) return std::nullopt;
        Dims own = dims_at_max(graph_[id].shape);
        const Dims strides = strides_of(own);
        for (size_t i = 0; i < at.size(); ++i) own[i] = at[i] % own[i];
        result = operand({id, dot(own, strides)});
      } else if (arity(term.fn) == 0) {
        result = is_float(term.type)
                     ? Ratio::near(static_cast<float>(term.number()))
                     : Ratio{term.integer + (term.fn == Fn::kIndex ? at[term.index] : 0)};
      } else {
        const auto argument = [&](int i) { return i < 0 ? Ratio() : terms[i]; };
        const auto fitting = guarded([&] {
          return fold(term.fn, term.type, argument(term.a), argument(term.b), argument(term.c));
        });
        if (fitting) result = *fitting;
      }
      if (!result) return std::nullopt;
      terms.push_back(*result);
    }
    return terms.back();
  }

  Dim measure(Element element) {
    const Expr whole = composer_.value(element.first);
    const std::string name =
        graph_[element.first].name.empty() ? composer_.layer : graph_[element.first].name;
    Interval interval = Intervals(graph_)[element.first];
    for (const std::string& key : {name, composer_.layer}) {
      if (composer_.bounds.contains(key))
        interval.high = std::min(interval.high, static_cast<double>(composer_.bounds.at(key)));
    }
    if (interval.high >= kMaxImpliedSize) {
      const std::string flags = flags_to_fix(whole);
      fail(ErrorCode::kUnsupported,
           "the data decides '{0}', a size, and the model implies no bound; give the most that it "
           "may be with --bound {0}=N{1}",
           name, flags.empty() ? "" : ", or fix it with" + flags);
    }
    // A symbol is not negative. Where nothing says how negative a size may be, it may not be.
    const auto high = static_cast<int64_t>(interval.high);
    const auto low =
        std::min(high, interval.low > -kMaxImpliedSize ? static_cast<int64_t>(interval.low) : 0);
    const int64_t shift = std::min<int64_t>(low, 0);
    Expr number = cast(reshape(slice(reshape(whole, {whole.count()}), 0, element.second, 1), {}),
                       DataType::kInt64);
    if (shift != 0) number = number - shift;
    return composer_.graph.add_measure(number.id(), {name, low - shift, high - shift, high - shift},
                                       {composer_.layer}) +
           shift;
  }

  Composer& composer_;
  const Graph& graph_;
  std::map<ValueId, size_t> producers_;
  std::map<Element, std::optional<Ratio>> found_;
};

// Whether its elements can be had one by one, although they are not all known.
bool is_traceable(const Expr& x) {
  return !x.is_constant() && !x.is_symbolic() && is_constant(x.shape()) &&
         x.count().constant() <= 2 * kMaxRank * kMaxRank;
}

}  // namespace

Shape sizes_in(const Expr& x) {
  if (!is_traceable(x)) return dims_in(x);
  const ValueId id = cast(x, DataType::kInt64).id();
  Tracer tracer(x.composer());
  Shape sizes;
  for (int64_t i = 0; i < x.count().constant(); ++i)
    sizes.push_back(tracer.measured({id, i}).truncated());
  return sizes;
}

Dim size_in(const Expr& x) { return x.count() == 1 ? sizes_in(x)[0] : dim_in(x); }

std::vector<std::optional<Dim>> known_sizes_in(const Expr& x) {
  if (!is_traceable(x)) {
    const Shape all = dims_in(x);
    return {all.begin(), all.end()};
  }
  const ValueId id = x.id();
  Tracer tracer(x.composer());
  std::vector<std::optional<Dim>> sizes;
  for (int64_t i = 0; i < x.count().constant(); ++i) {
    const auto size = tracer.known({id, i});
    sizes.push_back(size ? std::optional(size->truncated()) : std::nullopt);
  }
  return sizes;
}

// It is tried with each measured symbol at either end of its range.
bool is_rising(const Composer& composer, const Dim& size) {
  constexpr size_t kMostTried = 10;
  if (!size.depends_on_data() || size.at_max() == size.highest()) return true;
  const std::vector<Symbol>& symbols = composer.graph.symbols;
  std::vector<int> measured = size.symbols();
  std::erase_if(measured, [&](int symbol) { return !symbols[symbol].decided; });
  if (measured.size() > kMostTried) return false;
  Dims values;
  for (const Symbol& symbol : symbols) values.push_back(symbol.max);
  for (unsigned corner = 1; corner < 1U << measured.size(); ++corner) {
    for (size_t i = 0; i < measured.size(); ++i) {
      values[measured[i]] =
          (corner >> i & 1) != 0 ? symbols[measured[i]].min : symbols[measured[i]].max;
    }
    if (size.at(values) > size.at_max()) return false;
  }
  return true;
}

Dim as_extent(Composer& composer, const Dim& size) {
  if (is_rising(composer, size)) return size;
  const Symbol symbol = {composer.layer, std::max<int64_t>(size.lowest(), 0), size.highest(),
                         size.highest()};
  return composer.graph.add_measure(composer.number(size, DataType::kInt64).id(), symbol,
                                    {composer.layer});
}

}  // namespace tare::lower
