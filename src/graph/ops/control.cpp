#include "graph/ops/control.h"

#include "graph/elements.h"
#include "graph/evaluate.h"
#include "graph/rules.h"

namespace tare::ops {
namespace {

// No two bodies are the same. The address is only ever compared, so it decides no byte of an
// engine.
Shape identity_of(const Op* op) { return {reinterpret_cast<intptr_t>(op)}; }

std::vector<TensorType> results_of(const Graph& body) {
  std::vector<TensorType> types;
  for (const Graph::Port& port : body.outputs) types.push_back(body[port.value]);
  return types;
}

int64_t most_turns(const Loop& loop) {
  return loop.turn < 0 ? loop.turns.highest() : loop.body->symbols[loop.turn].max + 1;
}

// Puts `from` into the dense `to`, from this element onwards.
void put_at(const Array& from, const Array& to, int64_t offset = 0) {
  const Dims count = {from.count()};
  copy(count, from.converted(to.type()), {{1}}, to, {{1}, offset});
}

}  // namespace

Shape Measure::signature() const { return {symbol}; }

std::vector<TensorType> Measure::infer(std::span<const TensorType> inputs,
                                       Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  expect_integer(inputs[0], "a size");
  if (element_count(inputs[0].shape) != 1) fail("a size cannot be {}", text(inputs[0].shape));
  return {inputs[0]};
}

void Measure::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                        SymbolValues /*symbols*/) const {
  put_at(inputs[0], outputs[0]);
}

std::optional<Tile> Measure::tile(std::span<const Shape>, const Shape&, const Box&) const {
  return std::nullopt;
}

Shape Loop::signature() const { return identity_of(this); }

std::vector<TensorType> Loop::infer(std::span<const TensorType> inputs,
                                    Requirements& /*require*/) const {
  std::vector<TensorType> types = results_of(*body);
  ensure(inputs.size() == body->inputs.size() && types.size() == carried + rows.size(),
         "a loop matches its body");
  for (TensorType& stacked : std::span(types).subspan(carried)) {
    stacked.shape.insert(stacked.shape.begin(), min(turns, most_turns(*this)));
  }
  return types;
}

void Loop::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                     SymbolValues symbols) const {
  std::vector<Array> given(inputs.begin(), inputs.end());
  std::vector<int64_t> values(symbols.begin(), symbols.end());
  for (int64_t i = 0; i < turns.at(symbols); ++i) {
    if (stops && given[0].converted(DataType::kInt64).as<int64_t>()[0] == 0) break;
    if (i == most_turns(*this)) fail("a loop would take more than its {} turns", i);
    if (turn >= 0) values[turn] = i;
    const std::vector<Array> results = Evaluation(*body, given, values).finish();
    std::copy_n(results.begin(), carried, given.begin());
    for (size_t k = 0; k < rows.size(); ++k) {
      const Array& row = results[carried + k];
      put_at(row, outputs[carried + k], rows[k].at(values) * row.count());
    }
  }
  for (int k = 0; k < carried; ++k) put_at(given[k], outputs[k]);
}

std::optional<Tile> Loop::tile(std::span<const Shape>, const Shape&, const Box&) const {
  return std::nullopt;
}

Shape Branch::signature() const { return identity_of(this); }

std::vector<TensorType> Branch::infer(std::span<const TensorType> inputs,
                                      Requirements& /*require*/) const {
  ensure(inputs.size() == arms[0]->inputs.size() + arms[1]->inputs.size() &&
             arms[0]->outputs.size() == arms[1]->outputs.size(),
         "a branch matches its arms");
  return results_of(*arms[0]);
}

void Branch::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                       SymbolValues symbols) const {
  const size_t split = arms[0]->inputs.size();
  const bool first = condition.at(symbols) != 0;
  const std::vector<Array> results =
      Evaluation(*arms[first ? 0 : 1], first ? inputs.first(split) : inputs.subspan(split), symbols)
          .finish();
  for (size_t k = 0; k < results.size(); ++k) put_at(results[k], outputs[k]);
}

std::optional<Tile> Branch::tile(std::span<const Shape>, const Shape&, const Box&) const {
  return std::nullopt;
}

}  // namespace tare::ops
