// Defining a network, layer by layer or from a model file.
//
//   Network network("classifier");
//   Tensor x = network.input("image", {1, 3, 224, 224});
//   x = relu(conv(x, network.constant({16, 3, 3, 3}, weights), {}, {.padding = {1}}));
//   network.output("features", x);
//   Result<Ledger> built = build(network, "classifier.tare");
//
// Axes are in ONNX's order (batch, channel, space), and negative ones count from the end. A call
// that fails gives an empty Tensor. The network keeps its first error, which status() and build()
// report, so there is no need to test each step. Define a network from one thread at a time.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tare/types.h"

namespace tare {

// The extents that an input may take.
struct ShapeRange {
  Dims min;
  Dims max = {};    // empty: the same as min
  Dims usual = {};  // tactics are chosen for these; empty: the same as max
};

struct ImportOptions {
  // By input name. The name may be empty if the model has one input.
  std::map<std::string, ShapeRange> shapes = {};
  // Inputs fixed at build time, each from a .npy or .pb file.
  std::map<std::string, std::string> constants = {};
  std::string weights = {};  // of a Darknet .cfg; empty: the .weights file beside it
  std::function<void(std::string_view)> on_warning = {};
  // Asked about each input that is not named above, with -1 for the extents that the model leaves
  // open. No answer is as if it had not been asked.
  std::function<std::optional<ShapeRange>(const std::string& name, const Dims& declared)>
      choose_shape = {};

  // Inputs that a context keeps between runs, each with the output that is its next value.
  std::map<std::string, std::string> states = {};
  // The most tokens that a decoder's cache holds.
  std::optional<int64_t> context = {};
  // The most that the data may make a size or a loop's number of turns, by a tensor's or a loop's
  // name, where the model implies no bound.
  std::map<std::string, int64_t> bounds = {};
  // A Darknet .cfg with no weights beside it gets arbitrary ones: for its memory and speed only.
  bool stand_in_weights = false;
};

class Tensor;

class TARE_API Network {
 public:
  explicit Network(std::string name = "network");  // copies are the same network
  // Reads ONNX or a Darknet .cfg. Weights stay in the model's files, which are held open and read
  // while building.
  static Result<Network> import(const std::string& path, const ImportOptions& options = {});

  Tensor input(const std::string& name, const Dims& dims, DataType type = DataType::kFloat32);
  // An input whose extents are chosen at run time.
  Tensor dynamic_input(const std::string& name, const ShapeRange& range,
                       DataType type = DataType::kFloat32);

  // These copy the row-major values.
  Tensor constant(const Dims& dims, std::span<const float> values);
  Tensor constant(const Dims& dims, DataType type, std::span<const std::byte> bytes);
  Tensor scalar(float value);
  Tensor integers(const Dims& values);  // one axis of int64, as ONNX gives shapes and axes
  // This does not: the bytes must stay as they are until the last build() has returned.
  Tensor borrow(const Dims& dims, DataType type, std::span<const std::byte> bytes);

  // Names the next layer, for messages, reports and BuildOptions::keep_fp32.
  void name_next(std::string name);
  void output(const std::string& name, const Tensor& tensor);

  // In the order in which they were added, so that an imported model can be built upon.
  std::vector<std::pair<std::string, Tensor>> inputs() const;
  std::vector<std::pair<std::string, Tensor>> outputs() const;
  void remove_output(const std::string& name);

  Status status() const;

  struct Impl;

 private:
  friend struct Impl;
  std::shared_ptr<Impl> impl_;
};

// A cheap handle on one of a network's tensors. An empty one stands for an input that is left out.
class TARE_API Tensor {
 public:
  Tensor() = default;
  explicit operator bool() const { return network_ != nullptr && index_ >= 0; }

  DataType type() const;
  Dims dims() const;  // -1 where the extent is chosen at run time
  ShapeRange range() const;

 private:
  friend struct Network::Impl;
  std::shared_ptr<Network::Impl> network_;
  int index_ = -1;
};

// How a window slides: a value for each spatial axis, or one for all of them.
struct WindowOptions {
  Dims stride = {};    // empty: 1, but for pooling the window's size
  Dims padding = {};   // on both sides; empty: 0
  Dims dilation = {};  // empty: 1
};

struct ConvOptions {
  Dims stride = {};
  Dims padding = {};
  Dims dilation = {};
  int64_t groups = 1;
};

// Weights are [out, in / groups, taps...], or transposed [in, out / groups, taps...].
TARE_API Tensor conv(const Tensor& x, const Tensor& weights, const Tensor& bias = {},
                     const ConvOptions& options = {});
TARE_API Tensor conv_transpose(const Tensor& x, const Tensor& weights, const Tensor& bias = {},
                               const ConvOptions& options = {});
TARE_API Tensor max_pool(const Tensor& x, const Dims& size, const WindowOptions& options = {});
// Padding is not counted in the average.
TARE_API Tensor average_pool(const Tensor& x, const Dims& size, const WindowOptions& options = {});
TARE_API Tensor mean(const Tensor& x, const Dims& axes);  // which stay, with extent 1

TARE_API Tensor matmul(const Tensor& a, const Tensor& b);
// x [..., in] and weights [out, in] give [..., out].
TARE_API Tensor linear(const Tensor& x, const Tensor& weights, const Tensor& bias = {});
// softmax(q k^T / sqrt(depth) + mask) v, each [batch, heads, length, depth]. A bool mask is true
// where attention is allowed.
TARE_API Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                          const Tensor& mask = {});

TARE_API Tensor relu(const Tensor& x);
TARE_API Tensor leaky_relu(const Tensor& x, float slope);
TARE_API Tensor clip(const Tensor& x, float low, float high);
TARE_API Tensor sigmoid(const Tensor& x);
TARE_API Tensor gelu(const Tensor& x);
TARE_API Tensor softmax(const Tensor& x, int axis = -1);

// These broadcast as NumPy does.
TARE_API Tensor operator+(const Tensor& a, const Tensor& b);
TARE_API Tensor operator-(const Tensor& a, const Tensor& b);
TARE_API Tensor operator*(const Tensor& a, const Tensor& b);
TARE_API Tensor operator/(const Tensor& a, const Tensor& b);

TARE_API Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias,
                           const Tensor& mean, const Tensor& variance, float epsilon = 1e-5F);
// Over as many of the last axes as `scale` has.
TARE_API Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias = {},
                           float epsilon = 1e-5F);

// An extent of 0 keeps the input's, and one of -1 takes what is left.
TARE_API Tensor reshape(const Tensor& x, const Dims& dims);
TARE_API Tensor transpose(const Tensor& x, const Dims& order);
TARE_API Tensor slice(const Tensor& x, int axis, int64_t begin, int64_t end);
TARE_API Tensor concat(const std::vector<Tensor>& parts, int axis);

// Scales every spatial axis, as PyTorch's interpolate() does by default.
enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };
TARE_API Tensor resize(const Tensor& x, float scale, Interpolation how = Interpolation::kNearest);

// Any operator of docs/operators.md, with its inputs and attributes as in ONNX's opset 23:
//   layer("DepthToSpace", {x}, {{"blocksize", 2}, {"mode", "CRD"}})
using AttributeValue = std::variant<int64_t, float, std::string, Dims, std::vector<float>>;
using Attributes = std::map<std::string, AttributeValue>;
TARE_API Tensor layer(const std::string& type, const std::vector<Tensor>& inputs,
                      const Attributes& attributes = {});
// The same, for the first `count` of several outputs.
TARE_API std::vector<Tensor> layer_outputs(const std::string& type, int count,
                                           const std::vector<Tensor>& inputs,
                                           const Attributes& attributes = {});

// A layer whose code the program that loads the engine supplies: see tare/custom.h.
struct CustomOptions {
  struct Output {
    DataType type = DataType::kFloat32;
    Tensor shape;  // from Network::integers(), or from arithmetic on layer("Shape", {x})
  };
  std::vector<Output> outputs;
  std::string state = {};     // any bytes, stored in the engine
  int64_t scratch_bytes = 0;  // enough for the largest shapes
};
TARE_API std::vector<Tensor> custom_layer(const std::string& type,
                                          const std::vector<Tensor>& inputs,
                                          const CustomOptions& options);

}  // namespace tare
