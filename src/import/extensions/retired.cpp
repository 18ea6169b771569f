// Experimental operators that ONNX dropped in 2019, and that models converted from Core ML, CNTK
// and Caffe2 still have.
#include "import/operators/families.h"

namespace tare::lower {
namespace {

Outputs affine(const Layer& layer) {
  return layer[0] * layer.real("alpha", 1) + layer.real("beta", 0);
}

Outputs image_scaler(const Layer& layer) {
  const Expr y = layer[0] * layer.real("scale", 1);
  if (!layer.has("bias")) return y;
  const std::vector<float>& bias = layer.attribute("bias").reals;
  return cast(y + along(layer.composer.reals({std::ssize(bias)}, bias), 1, y.rank()), y.type());
}

// `border` is left, top, right and bottom. `scale`, a height and a width, overrules the last two.
Outputs crop(const Layer& layer) {
  const Expr& x = layer[0];
  const Dims border = layer.integers("border");
  if (border.size() != 4) fail("'border' must have 4 values");
  const Shape size =
      layer.list("scale", 1)
          .value_or(Shape{x[2] - border[1] - border[3], x[3] - border[0] - border[2]});
  if (size.size() != 2) fail("'scale' must have 2 values");
  return slice(slice(x, 2, border[1], size[0]), 3, border[0], size[1]);
}

Outputs scaled_tanh(const Layer& layer) {
  return tanh(layer[0] * layer.real("beta", 1)) * layer.real("alpha", 1);
}

Outputs parametric_softplus(const Layer& layer) {
  return apply(Fn::kSoftplus, layer[0] * layer.real("beta", 1)) * layer.real("alpha", 1);
}

}  // namespace

Family retired_family() {
  return {"Dropped from ONNX",
          {
              {"Affine", 1, "alpha beta", affine},
              {"Crop", 1, "border scale", crop},
              {"ImageScaler", 1, "bias scale", image_scaler},
              {"ParametricSoftplus", 1, "alpha beta", parametric_softplus},
              {"ScaledTanh", 1, "alpha beta", scaled_tanh},
          }};
}

}  // namespace tare::lower
