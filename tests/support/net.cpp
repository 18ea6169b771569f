#include "support/net.h"

#include <cmath>

#include "graph/ops/concat.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"
#include "graph/ops/resize.h"
#include "graph/ops/slice.h"
#include "graph/ops/softmax.h"
#include "graph/ops/transpose.h"

namespace tare::test {
namespace {

// SplitMix64, whose numbers are the same under every standard library.
uint32_t next_random(uint64_t& state) {
  uint64_t z = state += 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z >> 40;  // 24 bits
}

std::vector<ops::Sliding> axes_of(const Window& w, int rank) {
  return std::vector<ops::Sliding>(rank - 2, {w.size, w.stride, w.dilation, w.pad, w.pad});
}

float keeping_size(int64_t terms) { return std::sqrt(3.0F / static_cast<float>(terms)); }

}  // namespace

Array random_array(DataType type, Dims dims, uint32_t seed, float scale) {
  const Array array(wide(type), std::move(dims));
  uint64_t state = uint64_t{seed} << 32;
  if (is_float(type)) {
    for (float& x : array.as<float>())
      x = (static_cast<float>(next_random(state)) * 0x1p-23F - 1) * scale;
  } else {
    const int range = type == DataType::kBool ? 2 : (size_of(type) == 1 ? 256 : 10);
    for (int64_t& x : array.as<int64_t>()) x = next_random(state) % range;
  }
  return array.converted(type);
}

std::vector<Array> random_inputs(const Graph& graph, SymbolValues symbols, uint32_t seed) {
  std::vector<Array> arrays;
  for (const Graph::Port& port : graph.inputs) {
    const Value& value = graph[port.value];
    arrays.push_back(random_array(value.type, dims_at(value.shape, symbols), seed++));
  }
  return arrays;
}

std::string Net::next_name(std::string_view kind) const {
  return fmt::format("{}{}", kind, nodes.size());
}

Dim Net::symbol(int64_t min, int64_t max) {
  return add_symbol({fmt::format("s{}", symbols.size()), min, max, max});
}

ValueId Net::input(Shape shape, DataType type) {
  return add_input(fmt::format("x{}", inputs.size()), type, std::move(shape));
}

void Net::output(ValueId value) { add_output(fmt::format("y{}", outputs.size()), value); }

ValueId Net::constant(const Array& array) {
  return add_constant(Constant::of(array), fmt::format("w{}", values.size()));
}

ValueId Net::random(Dims dims, float scale, DataType type) {
  return constant(random_array(type, std::move(dims), seed++, scale));
}

ValueId Net::node(OpPtr op, std::vector<ValueId> inputs, Formula epilogue,
                  std::vector<ValueId> operands) {
  return add({op,
              std::move(inputs),
              std::move(epilogue),
              std::move(operands),
              {},
              {next_name(op->name())}});
}

ValueId Net::conv(ValueId x, int64_t channels, const Window& window) {
  const int rank = values[x].rank();
  const int64_t given = values[x].shape[1].constant();
  Dims dims(rank, window.size);
  dims[0] = window.transposed ? given : channels;
  dims[1] = (window.transposed ? channels : given) / window.groups;
  const ValueId w = random(dims, keeping_size(element_count(dims) / channels));
  return op<ops::Conv>({axes_of(window, rank), window.groups, window.transposed}, {x, w});
}

ValueId Net::dense(ValueId x, int64_t columns) {
  const int64_t depth = values[x].shape.back().constant();
  Dims dims(values[x].rank() - 2, 1);
  dims.insert(dims.end(), {depth, columns});
  return matmul(x, random(dims, keeping_size(depth)));
}

ValueId Net::matmul(ValueId a, ValueId b) { return op<ops::MatMul>({}, {a, b}); }

ValueId Net::max_pool(ValueId x, const Window& window) {
  return op<ops::Pool>({ops::Pool::Kind::kMax, axes_of(window, values[x].rank())}, {x});
}

ValueId Net::average_pool(ValueId x, const Window& window) {
  return op<ops::Pool>({ops::Pool::Kind::kAverage, axes_of(window, values[x].rank())}, {x});
}

ValueId Net::upsample(ValueId x, int64_t factor, bool linear) {
  ops::ResizeAttributes resize{linear ? ops::Resize::Mode::kLinear : ops::Resize::Mode::kNearest};
  for (const Dim& extent : values[x].shape) {
    const ops::Sampling larger = {extent * factor, 2, linear ? 1 - factor : 0, 2 * factor};
    resize.axes.push_back(resize.axes.size() < 2 ? ops::Sampling{extent} : larger);
  }
  return op<ops::Resize>(resize, {x});
}

ValueId Net::mean(ValueId x, std::vector<int> axes) {
  return op<ops::Reduce>({ops::Reduce::Kind::kMean, std::move(axes)}, {x});
}

ValueId Net::softmax(ValueId x, int axis) { return op<ops::Softmax>({axis}, {x}); }

ValueId Net::apply(Fn fn, std::vector<ValueId> arguments) {
  Formula formula;
  const int count = static_cast<int>(arguments.size());
  for (int i = 0; i < count; ++i) formula.operand(i, values[arguments[i]].type);
  formula.apply(fn, 0, count > 1 ? 1 : -1, count > 2 ? 2 : -1);
  return add_elementwise(formula, std::move(arguments), {next_name(name_of(fn))});
}

ValueId Net::scalar(Fn fn, ValueId x, float b) {
  Formula formula;
  const int a = formula.operand(0, values[x].type);
  formula.apply(fn, a,
                is_float(values[x].type) ? formula.real(b) : formula.integer(std::lround(b)));
  return add_elementwise(formula, {x}, {next_name(name_of(fn))});
}

ValueId Net::cast(ValueId x, DataType type) {
  Formula formula;
  formula.cast(formula.operand(0, values[x].type), type);
  return add_elementwise(formula, {x}, {next_name("cast")});
}

ValueId Net::along(ValueId x, int axis) {
  Dims dims(values[x].rank(), 1);
  if (axis < 0) axis += values[x].rank();
  dims[axis] = values[x].shape[axis].constant();
  return random(dims);
}

ValueId Net::bias(ValueId x, int axis) { return apply(Fn::kAdd, {x, along(x, axis)}); }
ValueId Net::scale(ValueId x, int axis) { return apply(Fn::kMul, {x, along(x, axis)}); }

ValueId Net::reshape(ValueId x, Shape shape) { return op<ops::Reshape>({std::move(shape)}, {x}); }

ValueId Net::transpose(ValueId x, std::vector<int> order) {
  return op<ops::Transpose>({std::move(order)}, {x});
}

ValueId Net::slice(ValueId x, int axis, const Dim& begin, const Dim& end) {
  Box window = whole(values[x].shape);
  window[axis] = {begin, end};
  return node(ops::slice_of(window), {x});
}

ValueId Net::concat(std::vector<ValueId> parts, int axis) {
  return op<ops::Concat>({axis}, std::move(parts));
}

}  // namespace tare::test
