#include "import/composer.h"

#include <algorithm>

#include "base/units.h"
#include "graph/ops/concat.h"
#include "graph/ops/gather.h"
#include "import/expr_state.h"

namespace tare::lower {
namespace {

// Moves the elements of symbolic tensors by running the operator on their numbers in one table.
Expr rearranged(Composer& composer, const Op& op, const Exprs& inputs) {
  const bool gather = op.as<ops::Gather>() != nullptr;
  if (!gather && !op.is_view() && op.as<ops::Concat>() == nullptr) return {};
  if (std::none_of(inputs.begin(), inputs.end(), std::mem_fn(&Expr::is_symbolic))) return {};
  if (!is_constant(op.signature())) return {};

  std::vector<Ratio> table;
  std::vector<TensorType> types;
  std::vector<Array> arrays;
  for (const Expr& input : inputs) {
    const auto elements = input.known();
    const bool indices = gather && !arrays.empty();
    if (!elements || (indices && input.is_symbolic())) return {};
    types.push_back({input.type(), input.shape()});
    arrays.emplace_back(DataType::kInt64, dims_at_max(input.shape()));
    for (size_t i = 0; i < elements->size(); ++i) {
      const Ratio& element = (*elements)[i];
      arrays.back().as<int64_t>()[i] = indices ? element.over.constant() : std::ssize(table);
      table.push_back(element);
    }
  }
  Requirements require;
  const TensorType result = op.infer(types, require).front();
  if (element_count(result.shape).constant() > kMaxKnownElements) return {};
  const Array picks(DataType::kInt64, dims_at_max(result.shape));
  if (picks.count() > 0) op.reference(arrays, {&picks, 1}, {});
  std::vector<Ratio> elements;
  for (const int64_t pick : picks.as<int64_t>()) elements.push_back(table.at(pick));
  return composer.known(result.type, picks.dims(), std::move(elements));
}

[[noreturn]] void fail_unknown(const Expr& x) {
  const std::string flags = flags_to_fix(x);
  fail(ErrorCode::kUnsupported, "'{}' must be known at build time; {}",
       x.composer().graph[x.id()].name,
       flags.empty() ? "give the inputs one shape with --shape" : "fix it with" + flags);
}

double bytes_of(const Constant& constant) {
  return static_cast<double>(element_count(constant.dims())) * size_of(constant.type());
}

}  // namespace

void Composer::warn(const std::string& message) const {
  if (on_warning) on_warning(message);
}

Expr Composer::input(const std::string& name, DataType type, Shape shape) {
  return value(graph.add_input(name, type, std::move(shape)));
}

Dim Composer::extent(const ShapeRange& range, int axis, std::string name) {
  if (range.min[axis] == range.max[axis]) return range.min[axis];
  return graph.add_symbol({std::move(name), range.min[axis], range.max[axis], range.usual[axis]});
}

void Composer::output(const std::string& name, const Expr& value) {
  graph.add_output(name, value.id());
}

void Composer::name(const Expr& value, const std::string& name) {
  if (!value.needs_node()) return;
  const ValueId id = value.id();
  if (graph[id].name.empty()) graph[id].name = name;
}

Expr Composer::value(ValueId id) {
  return Expr(Expr::State{{graph[id].type, graph[id].shape}, this, id, bool{graph[id].constant}});
}

Expr Composer::constant(ConstantPtr constant, std::string name) {
  given_ += bytes_of(*constant);
  return value(graph.add_constant(std::move(constant), std::move(name)));
}

Expr Composer::reals(Dims dims, std::span<const float> values) {
  return constant(Array::of(std::move(dims), values));
}

Expr Composer::known(DataType type, const Dims& dims, std::vector<Ratio> elements) {
  if (!std::all_of(elements.begin(), elements.end(), std::mem_fn(&Ratio::is_constant))) {
    Expr::State state{{type, to_shape(dims)}, this};
    state.elements = std::move(elements);
    return Expr(std::move(state));
  }
  const Array array(wide(type), dims);
  for (size_t i = 0; i < elements.size(); ++i) {
    if (type == DataType::kFloat64) {
      array.as<double>()[i] = static_cast<double>(elements[i].over.constant()) /
                              static_cast<double>(elements[i].under.constant());
    } else if (is_float(type)) {
      array.as<float>()[i] = elements[i].real();
    } else {
      array.as<int64_t>()[i] = elements[i].over.constant();
    }
  }
  return constant(array.converted(type));
}

Expr Composer::integers(const Shape& values) {
  std::vector<Ratio> elements;
  for (const Dim& one : values) elements.push_back({one});
  return known(DataType::kInt64, {std::ssize(values)}, std::move(elements));
}

Expr Composer::sequence(const Exprs& items) {
  for (const Expr& item : items) item.id();
  Expr::State state{{}, this};
  state.items = items;
  return Expr(std::move(state));
}

Expr Composer::number(const Expr& value, DataType type) {
  if (value.is_symbolic()) return known(type, {}, value.state().elements);
  Expr::State state = cast(value, type).state();
  state.composer = this;
  return Expr(std::move(state));
}

Expr Composer::iota(const Dim& extent, int trailing) {
  Expr::State state{{DataType::kInt64, Shape(trailing + 1, 1)}, this};
  state.shape[0] = extent;
  state.constant = extent.is_constant();
  // An axis of extent 1 may be broadcast, and must then stay 0.
  state.term = {.fn = extent == 1 ? Fn::kConstant : Fn::kIndex, .type = DataType::kInt64};
  return Expr(std::move(state));
}

Exprs Composer::add_all(OpPtr op, const Exprs& inputs) {
  if (Expr folded = rearranged(*this, *op, inputs)) return {folded};
  Node node = {.op = std::move(op)};
  for (const Expr& input : inputs) node.inputs.push_back(input.id());
  return add_node(std::move(node));
}

// A few bytes of a file can ask for a new constant, again and again. Unrolled layers slice their
// weights at every step, which the allowance for each node covers.
void Composer::count_folded(const Constant& constant) {
  if (constant.derivation() != nullptr) return;
  held_ += bytes_of(constant);
  const double limit = 32 * kMiB + 16 * given_ + 8.0 * kKiB * std::ssize(graph.nodes);
  if (held_ <= limit) return;
  fail(
      "the constants that the model computes are over the limit of {} for one of its size; fold "
      "them before exporting it",
      size_text(static_cast<int64_t>(limit)));
}

Exprs Composer::add_node(Node node) {
  node.sources = {layer};
  const std::vector<ValueId>& read = node.inputs.empty() ? node.operands : node.inputs;
  const std::string origin = read.empty() ? "" : graph[read[0]].name;
  Exprs outputs;
  for (const ValueId id : graph.add_all(std::move(node))) {
    if (graph[id].constant) {
      graph[id].name = origin;  // reports name weights as the model does
      count_folded(*graph[id].constant);
    }
    outputs.push_back(value(id));
  }
  return outputs;
}

void Composer::require_equal(const Dim& a, const Dim& b, std::string_view what) {
  Requirements require;
  require.equal(a, b, what);
  for (Requirement& one : require.pending) {
    one.place = layer;
    graph.requirements.push_back(std::move(one));
  }
}

ShapeRange checked(ShapeRange range) {
  if (range.max.empty()) range.max = range.min;
  if (range.usual.empty()) range.usual = range.max;
  bool ordered = range.max.size() == range.min.size() && range.usual.size() == range.min.size();
  for (size_t i = 0; ordered && i < range.min.size(); ++i) {
    ordered = 0 <= range.min[i] && range.min[i] <= range.usual[i] && range.usual[i] <= range.max[i];
  }
  if (!ordered) {
    fail(ErrorCode::kInvalidArgument,
         "its smallest shape {}, usual shape {} and largest shape {} must have one rank, and "
         "extents that are not negative and rise in that order",
         text(range.min), text(range.usual), text(range.max));
  }
  return range;
}

std::string flags_to_fix(const Expr& x) {
  const ValueId id = x.id();
  const Graph& graph = x.composer().graph;
  std::vector<bool> needed(graph.values.size());
  needed[id] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(),
                     [&](ValueId output) { return needed[output]; })) {
      continue;
    }
    for (const ValueId input : node->inputs) needed[input] = true;
    for (const ValueId operand : node->operands) needed[operand] = true;
  }
  std::string flags;
  for (const Graph::Port& port : graph.inputs) {
    if (needed[port.value]) flags += fmt::format(" --constant {}=FILE", port.name);
  }
  return flags;
}

std::vector<Ratio> ratios_in(const Expr& x) {
  auto elements = x.known();
  if (elements) return *std::move(elements);
  if (!x.is_constant()) fail_unknown(x);
  fail("a tensor of {} {} is too large, or its values are, to describe a shape", name_of(x.type()),
       text(x.shape()));
}

Shape dims_in(const Expr& x) {
  Shape dims;
  for (const Ratio& element : ratios_in(x)) dims.push_back(element.truncated());
  return dims;
}

Dim dim_in(const Expr& x) {
  if (x.count() != 1) fail("expected one number, but got a tensor of {}", text(x.shape()));
  return dims_in(x)[0];
}

Dims integers_in(const Expr& x) {
  Dims values;
  for (const Dim& dim : dims_in(x)) values.push_back(dim.constant());
  return values;
}

std::vector<float> reals_in(const Expr& x) {
  const Array array = array_in(x).converted(DataType::kFloat32);
  return {array.as<float>().begin(), array.as<float>().end()};
}

Array array_in(const Expr& x) {
  constexpr int64_t kLimit = 1 << 20;
  if (!x.is_constant()) fail_unknown(x);
  if (x.count().constant() > kLimit) {
    fail("a parameter of {} has more than {} elements", text(x.shape()), kLimit);
  }
  const ValueId id = x.id();
  const ConstantPtr constant = x.composer().graph[id].constant;
  if (!constant) fail_unknown(x);
  return constant->read();
}

}  // namespace tare::lower
