// Quantised layers do so little arithmetic that their epilogues' length shows in their time.
#include <algorithm>
#include <cmath>
#include <map>

#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "passes/composer.h"
#include "passes/quantised/steps.h"

namespace tare::passes {
namespace {

// Writes a formula again, from its last term back.
class Shortener {
 public:
  Shortener(const Editor& editor, const Node& node, bool sums_bytes)
      : node_(node),
        terms_(node.epilogue.terms),
        sums_bytes_(sums_bytes),
        f_(editor),
        uses_(terms_.size()) {
    for (const Term& term : terms_) {
      for (const int argument : {term.a, term.b, term.c}) {
        if (argument >= 0) ++uses_[argument];
      }
    }
  }

  std::optional<Node> node() {
    const int last = copy(node_.epilogue.last());
    return f_.finish(node_.op, node_.inputs, last);
  }

 private:
  std::optional<float> number(int i) const {
    const Term& term = terms_[i];
    const bool is_number = term.fn == Fn::kConstant && term.type == DataType::kFloat32;
    return is_number && std::isfinite(term.real) ? std::optional(term.real) : std::nullopt;
  }

  // Whether a factor costs nothing more there.
  bool takes_factor(int i) const {
    const Term& term = terms_[i];
    if (number(i)) return true;
    if (uses_[i] > 1 || arity(term.fn) != 2) return false;
    if (term.fn == Fn::kMul) return number(term.b).has_value();
    return term.fn == Fn::kAdd && takes_factor(term.a) && takes_factor(term.b);
  }

  // Term i times a positive factor.
  int scaled(int i, float factor) {
    const Term& term = terms_[i];
    if (number(i) && std::isfinite(term.real * factor)) return f_.real(term.real * factor);
    if (uses_[i] == 1 && arity(term.fn) == 2) {
      const std::optional<float> b = number(term.b);
      if (term.fn == Fn::kMul && b > 0 && std::isnormal(*b * factor))
        return scaled(term.a, *b * factor);
      if (term.fn == Fn::kLeaky) return in_order(Fn::kLeaky, scaled(term.a, factor), term.b, 1);
      const bool bounds = (term.fn == Fn::kMin || term.fn == Fn::kMax) && b;
      // A constant that is added to bytes makes their zero, which is exact as it stands.
      const bool adds = term.fn == Fn::kAdd && !b && (takes_factor(term.a) || takes_factor(term.b));
      if (bounds || adds) return in_order(term.fn, scaled(term.a, factor), term.b, factor);
    }
    const int value = copy(i);
    return factor == 1 ? value : f_.apply(Fn::kMul, value, f_.real(factor));
  }
  int in_order(Fn fn, int a, int b, float factor) { return f_.apply(fn, a, scaled(b, factor)); }

  // Term i, less the bounds that saturating to the type sets anyway.
  int unbounded(int i, DataType type) {
    const Term& term = terms_[i];
    const std::optional<float> b = arity(term.fn) == 2 ? number(term.b) : std::nullopt;
    const bool scales = term.fn == Fn::kMul && b > 0 && uses_[i] == 1;
    const float factor = scales ? *b : 1;
    for (i = scales ? term.a : i; uses_[i] == 1 && arity(terms_[i].fn) == 2; i = terms_[i].a) {
      const std::optional<float> bound = number(terms_[i].b);
      if (!bound) break;
      const bool is_low =
          terms_[i].fn == Fn::kMax && *bound * factor < traits_of(type).lowest + 0.5;
      const bool is_high =
          terms_[i].fn == Fn::kMin && *bound * factor > traits_of(type).highest - 0.5;
      if (!is_low && !is_high) break;
    }
    return scaled(i, factor);
  }

  // Sums and products of an integer product's results, bytes and other sums.
  bool is_polynomial(int i) const {
    const Term& term = terms_[i];
    if (is_float(term.type)) return false;
    if (term.fn == Fn::kCast) return size_of(term.type) >= 4 && is_polynomial(term.a);
    if (term.fn >= Fn::kAdd && term.fn <= Fn::kMul)
      return uses_[i] == 1 && is_polynomial(term.a) && is_polynomial(term.b);
    return term.fn == Fn::kResult || term.fn == Fn::kOperand ||
           (term.fn == Fn::kConstant && term.integer.is_constant());
  }

  int in_floats(int i) {
    const Term& term = terms_[i];
    if (term.fn == Fn::kResult) return f_.result();
    if (term.fn == Fn::kConstant) return f_.real(static_cast<float>(term.integer.constant()));
    if (term.fn == Fn::kOperand) return f_.cast(copy(i), DataType::kFloat32);
    const int a = in_floats(term.a);
    return term.fn == Fn::kCast ? a : f_.apply(term.fn, a, in_floats(term.b));
  }

  // Integers that are only to be scaled need not be exact, and floats are far quicker.
  int factor_of_product(int i) {
    const Term& term = terms_[i];
    const bool converts = sums_bytes_ && term.fn == Fn::kCast && is_polynomial(term.a);
    return converts ? in_floats(term.a) : copy(i);
  }

  int copy(int i) {
    if (const auto known = copies_.find(i); known != copies_.end()) return known->second;
    Term term = terms_[i];
    if (term.fn == Fn::kOperand) return copies_[i] = f_.operand(node_.operands[term.index]);
    if (term.fn == Fn::kQuantise) {
      term.a = unbounded(term.a, term.type);
    } else if (term.fn == Fn::kMul && wide(term.type) == DataType::kFloat32) {
      if (number(term.b) > 0 && terms_[term.a].fn != Fn::kCast)
        return copies_[i] = scaled(term.a, *number(term.b));
      term.a = factor_of_product(term.a);
      term.b = factor_of_product(term.b);
    } else {
      for (int* argument : {&term.a, &term.b, &term.c}) {
        if (*argument >= 0) *argument = copy(*argument);
      }
    }
    return copies_[i] = f_.add(term);
  }

  const Node& node_;
  const std::vector<Term>& terms_;
  bool sums_bytes_;
  Composer f_;
  std::vector<int> uses_;
  std::map<int, int> copies_;
};

// An operation gives its results in one type.
bool mixes_results(const Formula& formula) {
  const auto is_result = [](const Term& term) { return term.fn == Fn::kResult; };
  return std::count_if(formula.terms.begin(), formula.terms.end(), is_result) > 1;
}

Replacement shortened(Editor& editor, const Node& node) {
  const std::vector<Term>& terms = node.epilogue.terms;
  const bool multiplies =
      node.op->as<ops::Conv>() != nullptr || node.op->as<ops::MatMul>() != nullptr;
  const bool sums_bytes = multiplies && !is_float(editor[node.inputs[0]].type);
  const auto quantises = [](const Term& term) { return term.fn == Fn::kQuantise; };
  if (terms.empty() || (!sums_bytes && std::none_of(terms.begin(), terms.end(), quantises)))
    return {};
  const std::optional<Node> shorter = Shortener(editor, node, sums_bytes).node();
  if (!shorter || mixes_results(shorter->epilogue)) return {};
  return editor.add(*shorter);
}

}  // namespace

void shorten_formulas(Graph& graph) { Editor::sweep(graph, Editor::once(shortened)); }

}  // namespace tare::passes
