#include "passes/weights.h"

#include <algorithm>

#include "graph/ops/conv.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reshape.h"

namespace tare::passes {

std::optional<Weights> weights_of(const Editor& editor, const Node& node) {
  const auto* conv = node.op->as<ops::Conv>();
  if (conv == nullptr && node.op->as<ops::MatMul>() == nullptr) return {};
  const Value& value = editor[node.inputs[1]];
  if (!value.constant || element_count(value.shape) == 0) return {};
  const Dims& dims = value.constant->dims();
  const int64_t count = element_count(dims);
  Dims grouped = {1, count / dims.back(), dims.back(), 1};
  if (conv != nullptr && conv->transposed) {
    grouped = {conv->groups, dims[0] / conv->groups, dims[1], count / dims[0] / dims[1]};
  } else if (conv != nullptr) {
    grouped = {1, 1, dims[0], count / dims[0]};
  }
  return Weights{node.inputs[1],
                 value.constant,
                 value.name,
                 grouped[0] * grouped[2],
                 conv != nullptr ? 1 : value.rank() - 1,
                 grouped};
}

ValueId add_per_channel(Editor& editor, const Node& node, const Weights& weights,
                        const Array& numbers, std::string name) {
  Dims dims(editor[node.outputs[0]].rank(), 1);
  dims[weights.channel_axis] = weights.channels;
  return editor.add_constant(Constant::of(numbers.reshaped(dims)), std::move(name));
}

ConstantPtr reshaped(const ConstantPtr& constant, Dims dims) {
  const OpPtr op = make_op<ops::Reshape>({to_shape(dims)});
  return Constant::derived({op, {constant}}, constant->type(), std::move(dims));
}

ConstantPtr computed(Formula formula, std::vector<ConstantPtr> operands, DataType type) {
  const Dims dims = operands[0]->dims();
  return Constant::derived(
      {make_op<ops::Elementwise>({to_shape(dims)}), {}, std::move(formula), std::move(operands)},
      type, dims);
}

ConstantPtr by_channel(const Weights& weights, Formula formula, const Array& numbers,
                       DataType type) {
  const Dims& grouped = weights.grouped;
  const ConstantPtr second = Constant::of(numbers.reshaped({grouped[0], 1, grouped[2], 1}));
  return reshaped(computed(std::move(formula), {reshaped(weights.constant, grouped), second}, type),
                  weights.constant->dims());
}

bool all_elements(const Constant& constant, const std::function<bool(float)>& holds) {
  constexpr int64_t kPart = 1 << 19;
  const Dims& dims = constant.dims();
  const auto all_in = [&](const Array& part) {
    const Array floats = part.converted(DataType::kFloat32);
    return std::all_of(floats.as<float>().begin(), floats.as<float>().end(), holds);
  };
  const int64_t count = element_count(dims);
  if (count <= kPart) return all_in(constant.read());
  const auto axis = static_cast<int>(std::max_element(dims.begin(), dims.end()) - dims.begin());
  const int64_t step = ceil_div(dims[axis], ceil_div(count, kPart));
  for (int64_t begin = 0; begin < dims[axis]; begin += step) {
    if (!all_in(constant.read(axis, begin, std::min(begin + step, dims[axis])))) return false;
  }
  return true;
}

}  // namespace tare::passes
