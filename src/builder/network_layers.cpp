// The public API's layers, each in terms of the operator table.
#include "builder/network.h"
#include "graph/ops/custom.h"
#include "import/layer.h"

namespace tare {
namespace {

using lower::Expr;
using lower::Exprs;

Tensor composed(const std::string& type, const std::vector<Tensor>& inputs,
                const std::function<Expr(const Exprs&)>& body) {
  return Network::Impl::add_layer(type, 1, inputs,
                                  [&](const Exprs& given) { return Exprs{body(given)}; })[0];
}

int spatial_rank(const Tensor& x) { return std::max(static_cast<int>(x.dims().size()) - 2, 0); }

Dims for_each_axis(const Tensor& x, const Dims& values) {
  return values.size() == 1 ? Dims(spatial_rank(x), values[0]) : values;
}

Attributes window(const Tensor& x, const WindowOptions& options) {
  const Dims each = for_each_axis(x, options.padding);
  Dims pads = each;
  pads.insert(pads.end(), each.begin(), each.end());
  return {{"strides", for_each_axis(x, options.stride)},
          {"pads", pads},
          {"dilations", for_each_axis(x, options.dilation)}};
}

Tensor convolution(const std::string& type, const std::vector<Tensor>& inputs,
                   const ConvOptions& options) {
  Attributes attributes = window(inputs[0], {options.stride, options.padding, options.dilation});
  attributes["group"] = options.groups;
  return layer(type, inputs, attributes);
}

Tensor pool(const std::string& type, const Tensor& x, const Dims& size, WindowOptions options) {
  if (options.stride.empty()) options.stride = size;
  Attributes attributes = window(x, options);
  attributes["kernel_shape"] = for_each_axis(x, size);
  return layer(type, {x}, attributes);
}

}  // namespace

std::vector<Tensor> layer_outputs(const std::string& type, int count,
                                  const std::vector<Tensor>& inputs, const Attributes& attributes) {
  return Network::Impl::add_layer(type, count, inputs, [&](const Exprs& given) {
    if (count < 1) fail("it needs at least one output");
    return lower::call_all(type, count, given, attributes);
  });
}

Tensor layer(const std::string& type, const std::vector<Tensor>& inputs,
             const Attributes& attributes) {
  return layer_outputs(type, 1, inputs, attributes)[0];
}

std::vector<Tensor> custom_layer(const std::string& type, const std::vector<Tensor>& inputs,
                                 const CustomOptions& options) {
  std::vector<Tensor> all = inputs;
  for (const CustomOptions::Output& output : options.outputs) all.push_back(output.shape);
  const auto count = static_cast<int>(options.outputs.size());
  return Network::Impl::add_layer(type, count, all, [&](const Exprs& given) {
    ops::CustomAttributes custom{
        .type = type, .state = options.state, .scratch_bytes = options.scratch_bytes};
    Node node;
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i]) fail("one of its inputs, or of its outputs' shapes, is empty");
      if (i < inputs.size()) {
        custom.input_types.push_back(given[i].type());
        node.inputs.push_back(given[i].id());
      } else {
        custom.outputs.push_back({options.outputs[i - inputs.size()].type, dims_in(given[i])});
      }
    }
    node.op = make_op<ops::Custom>(std::move(custom));
    return given[0].composer().add_node(std::move(node));
  });
}

Tensor conv(const Tensor& x, const Tensor& weights, const Tensor& bias,
            const ConvOptions& options) {
  return convolution("Conv", {x, weights, bias}, options);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weights, const Tensor& bias,
                      const ConvOptions& options) {
  return convolution("ConvTranspose", {x, weights, bias}, options);
}

Tensor max_pool(const Tensor& x, const Dims& size, const WindowOptions& options) {
  return pool("MaxPool", x, size, options);
}

Tensor average_pool(const Tensor& x, const Dims& size, const WindowOptions& options) {
  return pool("AveragePool", x, size, options);
}

Tensor mean(const Tensor& x, const Dims& axes) {
  return layer("ReduceMean", {x}, {{"axes", axes}});
}

Tensor matmul(const Tensor& a, const Tensor& b) { return layer("MatMul", {a, b}); }

Tensor linear(const Tensor& x, const Tensor& weights, const Tensor& bias) {
  return composed("Linear", {x, weights, bias}, [](const Exprs& in) {
    if (in[1].rank() != 2 || in[0][-1].at_max() != in[1][1].at_max()) {
      fail(
          "its input {} has {} features on its last axis, so the weights must be Nx{}, not {}; "
          "to take several axes as features, reshape() them into one",
          text(in[0].shape()), in[0][-1], in[0][-1], text(in[1].shape()));
    }
    const Expr y = lower::matmul(in[0], lower::transpose_last(in[1]));
    return in[2] ? y + in[2] : y;
  });
}

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask) {
  return layer("Attention", {q, k, v, mask});
}

Tensor relu(const Tensor& x) { return layer("Relu", {x}); }
Tensor leaky_relu(const Tensor& x, float slope) {
  return layer("LeakyRelu", {x}, {{"alpha", slope}});
}
Tensor clip(const Tensor& x, float low, float high) {
  return layer("Clip", {x}, {{"min", low}, {"max", high}});
}
Tensor sigmoid(const Tensor& x) { return layer("Sigmoid", {x}); }
Tensor gelu(const Tensor& x) { return layer("Gelu", {x}); }
Tensor softmax(const Tensor& x, int axis) { return layer("Softmax", {x}, {{"axis", axis}}); }

Tensor operator+(const Tensor& a, const Tensor& b) { return layer("Add", {a, b}); }
Tensor operator-(const Tensor& a, const Tensor& b) { return layer("Sub", {a, b}); }
Tensor operator*(const Tensor& a, const Tensor& b) { return layer("Mul", {a, b}); }
Tensor operator/(const Tensor& a, const Tensor& b) { return layer("Div", {a, b}); }

Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, const Tensor& mean,
                  const Tensor& variance, float epsilon) {
  return layer("BatchNormalization", {x, scale, bias, mean, variance}, {{"epsilon", epsilon}});
}

Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, float epsilon) {
  return layer("LayerNormalization", {x, scale, bias},
               {{"axis", -std::ssize(scale.dims())}, {"epsilon", epsilon}});
}

Tensor reshape(const Tensor& x, const Dims& dims) {
  return layer("Reshape", {x}, {{"shape", dims}});
}

Tensor transpose(const Tensor& x, const Dims& order) {
  return layer("Transpose", {x}, {{"perm", order}});
}

Tensor slice(const Tensor& x, int axis, int64_t begin, int64_t end) {
  return layer("Slice", {x}, {{"axes", axis}, {"starts", begin}, {"ends", end}});
}

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  return layer("Concat", parts, {{"axis", axis}});
}

Tensor resize(const Tensor& x, float scale, Interpolation how) {
  std::vector<float> scales = {1, 1};
  scales.resize(2 + spatial_rank(x), scale);
  const bool nearest = how == Interpolation::kNearest;
  return composed("Resize", {x}, [&](const Exprs& in) {
    return lower::call(
        "Resize", {in[0], {}, in[0].composer().reals({std::ssize(scales)}, scales)},
        {{"mode", nearest ? "nearest" : (how == Interpolation::kLinear ? "linear" : "cubic")},
         {"coordinate_transformation_mode", nearest ? "asymmetric" : "half_pixel"},
         {"nearest_mode", "floor"}});
  });
}

}  // namespace tare
