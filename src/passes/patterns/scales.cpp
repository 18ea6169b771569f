// Biases, batch norms and other scales and shifts at the start of an epilogue come to
// result * scale + shift, with a number of each for every channel.
#include <algorithm>
#include <cmath>
#include <utility>

#include "passes/composer.h"
#include "passes/each.h"
#include "passes/weights.h"

namespace tare::passes {
namespace {

struct Affine {
  int term;  // the last that it covers
  std::vector<double> scale;
  std::vector<double> shift;
  std::optional<std::string> bias = {};  // the name of the first thing added
};

// A term's number for each channel, if it is a constant that varies with nothing else.
std::optional<std::vector<double>> per_channel(const Editor& editor, const Node& node,
                                               const Weights& weights, const Term& term) {
  if (term.fn == Fn::kConstant) return std::vector<double>(weights.channels, term.real);
  if (term.fn != Fn::kOperand) return {};
  const ConstantPtr& constant = editor[node.operands[term.index]].constant;
  if (!constant || element_count(constant->dims()) != constant->dims()[weights.channel_axis])
    return {};
  const Array array = constant->read().converted(DataType::kFloat32);
  std::vector<double> numbers(weights.channels);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = array.as<float>()[i % array.count()];
  if (!std::all_of(numbers.begin(), numbers.end(), [](double x) { return std::isfinite(x); }))
    return {};
  return numbers;
}

// The one term that reads term `number`, or -1.
int sole_reader(const Formula& formula, int number) {
  int reader = -1;
  for (int i = number + 1; i <= formula.last(); ++i) {
    const Term& term = formula.terms[i];
    for (const int argument : {term.a, term.b, term.c}) {
      if (argument == number && std::exchange(reader, i) >= 0) return -1;
    }
  }
  return reader;
}

// Takes in the next term, if that too only scales or shifts.
bool extend(const Editor& editor, const Node& node, const Weights& weights, Affine& affine) {
  const int next = sole_reader(node.epilogue, affine.term);
  if (next < 0) return false;
  const Term& term = node.epilogue.terms[next];
  const bool first = term.a == affine.term;
  if (term.fn < Fn::kAdd || term.fn > Fn::kDiv || (term.fn == Fn::kDiv && !first)) return false;
  const Term& other = node.epilogue.terms[first ? term.b : term.a];
  const auto numbers = per_channel(editor, node, weights, other);
  if (!numbers || (term.fn == Fn::kDiv && std::count(numbers->begin(), numbers->end(), 0) > 0))
    return false;
  const bool shifts = term.fn == Fn::kAdd || term.fn == Fn::kSub;
  for (size_t i = 0; i < numbers->size(); ++i) {
    const double x = (*numbers)[i];
    const double sign = term.fn == Fn::kSub ? -1 : 1;
    const double factor = shifts ? (first ? 1 : sign) : (term.fn == Fn::kMul ? x : 1 / x);
    affine.scale[i] *= factor;
    affine.shift[i] = affine.shift[i] * factor + (shifts ? (first ? sign * x : x) : 0);
  }
  if (shifts && !affine.bias) {
    affine.bias = other.fn == Fn::kOperand ? editor[node.operands[other.index]].name : "";
  }
  affine.term = next;
  return true;
}

Array as_array(const std::vector<double>& numbers) {
  return Array::of({std::ssize(numbers)}, std::vector<float>(numbers.begin(), numbers.end()));
}

ValueId scaled_weights(Editor& editor, const Weights& weights, const Array& scale) {
  Formula product;
  const int weight = product.operand(0);
  product.apply(Fn::kMul, weight, product.operand(1));
  return editor.add_constant(by_channel(weights, product, scale, weights.constant->type()),
                             weights.name);
}

Replacement fold(Editor& editor, const Node& node) {
  const std::optional<Weights> weights = weights_of(editor, node);
  const std::vector<Term>& terms = node.epilogue.terms;
  const auto is_result = [](const Term& term) { return term.fn == Fn::kResult; };
  if (!weights || std::count_if(terms.begin(), terms.end(), is_result) != 1) return {};
  const auto start =
      static_cast<int>(std::find_if(terms.begin(), terms.end(), is_result) - terms.begin());
  if (!is_float(terms[start].type)) return {};
  Affine affine{start, std::vector<double>(weights->channels, 1),
                std::vector<double>(weights->channels)};
  while (extend(editor, node, *weights, affine)) {
  }
  if (affine.term == start) return {};

  std::vector<ValueId> inputs = node.inputs;
  Composer composer(editor);
  int value = composer.result();
  const auto combine = [&](Fn fn, const std::vector<double>& numbers, const std::string& name) {
    value = composer.apply(
        fn, value,
        composer.operand(add_per_channel(editor, node, *weights, as_array(numbers), name)));
  };
  if (std::count(affine.scale.begin(), affine.scale.end(), 1) < weights->channels) {
    // Shared weights would be stored twice.
    if (size_of(weights->constant->type()) > 1 && editor.has_one_reader(weights->id)) {
      inputs[1] = scaled_weights(editor, *weights, as_array(affine.scale));
    } else {
      combine(Fn::kMul, affine.scale, weights->name + ".scale");
    }
  }
  if (affine.bias)
    combine(Fn::kAdd, affine.shift, affine.bias->empty() ? weights->name + ".bias" : *affine.bias);
  const int last = composer.epilogue_of(node, [&](int number, const Term&) {
    return number == affine.term ? std::optional(value) : std::nullopt;
  });
  const std::optional<Node> folded = composer.finish(node.op, inputs, last);
  return folded ? Replacement(editor.add(*folded)) : std::nullopt;
}

}  // namespace

void fold_scales(Graph& graph) { Editor::sweep(graph, Editor::once(fold)); }

}  // namespace tare::passes
