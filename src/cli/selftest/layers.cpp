#include "cli/selftest/layers.h"

#include <array>
#include <cmath>
#include <random>

#include "base/numbers.h"

namespace tare::cli {
namespace {

class LayerList {
 public:
  Tensor input(const Dims& dims) { return network.input("x" + std::to_string(++inputs_), dims); }

  // Scaled so that a sum over all but the first axis stays near 1.
  Tensor weights(const Dims& dims) {
    std::vector<float> values(element_count(dims));
    const float scale = std::sqrt(3.0F * dims[0] / values.size());
    for (float& value : values) value = scale * ((random_() >> 8) * 0x1p-23F - 1);
    return network.constant(dims, values);
  }

  // As a quantised model has them: int8, and then dequantised.
  Tensor byte_input(const Dims& dims) {
    const Tensor zero = network.constant({}, DataType::kInt8, std::array{std::byte{0}});
    return dequantised(layer("QuantizeLinear", {input(dims), network.scalar(kStep), zero}));
  }
  Tensor byte_weights(const Dims& dims) {
    std::vector<std::byte> values(element_count(dims));
    for (std::byte& value : values) value = static_cast<std::byte>(random_() % 255 - 127);
    return dequantised(network.constant(dims, DataType::kInt8, values));
  }

  void add_conv(const std::string& name, const Dims& x, const Dims& w, const ConvOptions& options) {
    const Tensor image = input(x);
    const Tensor kernel = weights(w);
    network.output(name, relu(conv(image, kernel, weights({w[0]}), options)));
  }

  // Inputs and weights are drawn in the order of the list, which that of arguments would not fix.
  void add(const std::string& name, const std::string& type, const std::vector<Tensor>& inputs,
           const Attributes& attributes = {}) {
    network.output(name, layer(type, inputs, attributes));
  }

  Network network{"selftest"};

 private:
  static constexpr float kStep = 0x1p-7F;

  Tensor dequantised(const Tensor& x) {
    return layer("DequantizeLinear", {x, network.scalar(kStep)});
  }

  std::mt19937 random_;
  int inputs_ = 0;
};

}  // namespace

Network product_layers() {
  LayerList list;
  // The second gets its input in the layout that it likes best, and not in a port's.
  const Tensor inner = layer("Conv", {list.input({1, 16, 21, 19}), list.weights({64, 16, 1, 1})});
  list.add("two convolutions", "Conv", {relu(inner), list.weights({80, 64, 3, 3})},
           {{"pads", Dims(4, 1)}});
  list.add_conv("strided convolution", {2, 21, 12, 11}, {19, 21, 3, 3}, {.stride = {2}});
  list.add_conv("first convolution", {1, 3, 40, 48}, {32, 3, 7, 7},
                {.stride = {2}, .padding = {3}});
  list.add("transposed convolution", "ConvTranspose",
           {list.input({1, 32, 7, 6}), list.weights({32, 24, 2, 2})}, {{"strides", Dims{2, 2}}});
  list.add("dense layer", "Gemm", {list.input({70, 264}), list.weights({136, 264})},
           {{"transB", 1}});
  list.add("dense layer on one row", "Gemm", {list.input({1, 520}), list.weights({50, 520})},
           {{"transB", 1}});
  list.add("matrix product", "MatMul", {list.input({3, 37, 40}), list.input({3, 40, 24})});
  list.add("attention", "Attention",
           {list.input({1, 2, 70, 64}), list.input({1, 2, 75, 64}), list.input({1, 2, 75, 64})});
  return list.network;
}

Network integer_layers() {
  LayerList list;
  list.add("convolution", "Conv",
           {list.byte_input({1, 64, 13, 11}), list.byte_weights({72, 64, 3, 3})},
           {{"pads", Dims(4, 1)}});
  list.add("dense layer", "MatMul", {list.byte_input({70, 272}), list.byte_weights({272, 136})});
  return list.network;
}

Network other_layers() {
  LayerList list;
  Network& network = list.network;
  const Tensor image = list.input({2, 16, 13, 11});
  const Tensor rows = list.input({5, 1000});
  list.add_conv("depthwise convolution", {2, 24, 9, 9}, {24, 1, 3, 3},
                {.padding = {1}, .groups = 24});
  network.output("activation", gelu(image) * sigmoid(image));
  network.output("max pooling", max_pool(image, {3}, {.stride = {2}, .padding = {1}}));
  network.output("average pooling", average_pool(image, {2}));
  network.output("resizing", resize(image, 2, Interpolation::kLinear));
  network.output("transposition", transpose(image, {0, 2, 3, 1}));
  network.output("mean", mean(image, {2, 3}));
  network.output("softmax", softmax(rows));
  network.output("layer norm", layer_norm(rows, list.weights({1000})));
  list.add("instance norm", "InstanceNormalization",
           {list.input({1, 8, 70, 61}), list.weights({8}), list.weights({8})});
  list.add("padding", "Pad", {image, network.integers({0, 0, 2, 1, 0, 0, 0, 3})},
           {{"mode", "reflect"}});
  list.add("gathering", "Gather", {rows, network.integers({4, -2, 0})});
  list.add("running sum", "CumSum", {image, network.integers({2})});
  list.add("largest values", "TopK", {rows, network.integers({20})});
  return network;
}

Network heavy_network() {
  LayerList list;
  list.add("dense", "Gemm", {list.input({1, 2048}), list.weights({2048, 2048})}, {{"transB", 1}});
  list.add("activation", "Relu", {list.input({8, 512, 512})});
  return list.network;
}

}  // namespace tare::cli
