// Pending terms, written out as the formula of an Elementwise node.
#include <algorithm>
#include <array>
#include <map>

#include "graph/ops/elementwise.h"
#include "import/composer.h"
#include "import/expr_state.h"
#include "import/views.h"

namespace tare::lower {
namespace {

class Writer {
 public:
  explicit Writer(const Expr& root) : rank_(root.rank()) { typed(write(root), root.type()); }

  Formula formula;
  Exprs operands;

 private:
  // Where the operands' types do not already say it, a cast gives a term its own.
  int typed(int term, DataType type) {
    return formula.terms[term].type == type ? term : formula.cast(term, type);
  }

  int write(const Expr& x) {
    const auto found = written_.find(&x.state());
    if (found != written_.end()) return found->second;
    return written_[&x.state()] = x.state().id >= 0 ? read(x) : compute(x);
  }

  int read(const Expr& x) {
    if (x.is_symbolic() && x.count() == 1 && x.state().elements[0].under == 1) {
      return promoted(formula.integer(x.state().elements[0].over), x.type());
    }
    if (x.is_constant() && x.count() == 1) {
      const Array array = array_in(x).converted(wide(x.type()));
      if (x.type() == DataType::kFloat64) return formula.real64(array.as<double>()[0]);
      return is_float(x.type()) ? formula.real(array.as<float>()[0])
                                : formula.integer(array.as<int64_t>()[0]);
    }
    operands.push_back(x);
    return formula.operand(static_cast<int>(operands.size()) - 1, x.type());
  }

  int compute(const Expr& x) {
    const Expr::State& state = x.state();
    const Term& term = state.term;
    if (term.fn == Fn::kIndex) return formula.position(rank_ - x.rank());
    if (state.arguments.empty()) {
      if (term.type == DataType::kFloat64) return formula.real64(term.number());
      if (is_float(term.type)) return formula.real(term.real);
      return promoted(formula.integer(term.integer), x.type());
    }
    std::array arguments = {-1, -1, -1};
    for (size_t i = 0; i < state.arguments.size(); ++i) arguments[i] = write(state.arguments[i]);
    if (term.fn == Fn::kCast) return formula.cast(arguments[0], x.type());
    if (term.fn == Fn::kQuantise) return formula.quantise(arguments[0], x.type());
    return formula.apply(term.fn, arguments[0], arguments[1], arguments[2]);
  }

  int promoted(int term, DataType type) { return typed(term, wide(type)); }

  int rank_;
  std::map<const Expr::State*, int> written_;
};

}  // namespace

bool overflows_formula(const Expr& root) {
  const Writer writer(root);
  return writer.formula.terms.size() > Formula::kMaxTerms ||
         writer.operands.size() > Formula::kMaxOperands;
}

ValueId add_formula(const Expr& root) {
  Writer writer(root);
  Node node = {.op = make_op<ops::Elementwise>({root.shape()}),
               .epilogue = std::move(writer.formula)};
  for (const Expr& operand : writer.operands) {
    node.operands.push_back(with_rank(operand, root.rank()).id());
  }
  return root.composer().add_node(std::move(node)).front().id();
}

}  // namespace tare::lower
