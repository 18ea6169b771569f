// Small graphs with seeded weights, in few words.
//
//   Net net;
//   const ValueId x = net.input({net.symbol(1, 4), 8, 16, 16});
//   net.output(net.relu(net.bias(net.conv(x, 32, {.size = 3, .pad = 1}))));
#pragma once

#include "graph/graph.h"

namespace tare::test {

// Floats are uniform within +-scale. Integers are from 0 to 9, or to 1 for bool; int8 and uint8
// take their whole range.
Array random_array(DataType type, Dims dims, uint32_t seed, float scale = 1);
// An array for each input, at these values of the symbols.
std::vector<Array> random_inputs(const Graph& graph, SymbolValues symbols, uint32_t seed = 1);

// The same on every spatial axis.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t pad = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool transposed = false;
};

// Each method adds one node, as an importer would, named after its operator and its number.
class Net : public Graph {
 public:
  Dim symbol(int64_t min, int64_t max);
  ValueId input(Shape shape, DataType type = DataType::kFloat32);
  void output(ValueId value);
  ValueId constant(const Array& array);
  ValueId random(Dims dims, float scale = 1, DataType type = DataType::kFloat32);

  ValueId node(OpPtr op, std::vector<ValueId> inputs, Formula epilogue = {},
               std::vector<ValueId> operands = {});
  template <class T>
  ValueId op(typename T::Attributes attributes, std::vector<ValueId> inputs) {
    return node(make_op<T>(std::move(attributes)), std::move(inputs));
  }

  // These two draw weights that keep the results' size near the input's.
  ValueId conv(ValueId x, int64_t channels, const Window& window = {});
  ValueId dense(ValueId x, int64_t columns);
  ValueId matmul(ValueId a, ValueId b);
  ValueId max_pool(ValueId x, const Window& window);
  ValueId average_pool(ValueId x, const Window& window);
  ValueId upsample(ValueId x, int64_t factor, bool linear = false);  // each spatial axis
  ValueId mean(ValueId x, std::vector<int> axes);
  ValueId softmax(ValueId x, int axis);

  ValueId apply(Fn fn, std::vector<ValueId> arguments);  // they broadcast
  ValueId scalar(Fn fn, ValueId x, float b);
  ValueId cast(ValueId x, DataType type);
  ValueId relu(ValueId x) { return scalar(Fn::kMax, x, 0); }
  // Adds, or multiplies by, a random number for each position of an axis.
  ValueId bias(ValueId x, int axis = 1);
  ValueId scale(ValueId x, int axis = 1);

  ValueId reshape(ValueId x, Shape shape);
  ValueId transpose(ValueId x, std::vector<int> order);
  ValueId slice(ValueId x, int axis, const Dim& begin, const Dim& end);
  ValueId concat(std::vector<ValueId> parts, int axis);

  uint32_t seed = 1000;  // of the next random constant

 private:
  std::string next_name(std::string_view kind) const;
  ValueId along(ValueId x, int axis);
};

}  // namespace tare::test
