// A Definition as a tare::Network. An implicit batch becomes the first axis of every tensor, of
// extent 1 where the tensor is the same for all images.
#pragma once

#include <set>

#include "nvinfer/network/definition.h"

namespace nvinfer1::detail {

using tare::Tensor;
using Tensors = std::vector<Tensor>;

struct Site;

class Translation {
 public:
  // A sketch is only asked for shapes and types, so it leaves plugins unconfigured.
  enum class Purpose : uint8_t { kSketch, kBuild };

  // `ranges` has every input, with no implicit batch.
  Translation(const Definition& definition, const Ranges& ranges, int64_t max_batch,
              Purpose purpose);

  // Translates the layers that these depend on and that have not been, in the order of adding.
  void reach(std::span<const TensorState* const> tensors);
  Tensor value_of(const TensorState& tensor);
  void forget(const LayerState& layer);  // and all that depends on it
  // The wanted tensors, with the inner layers translated afresh from those that are bound. Nothing
  // of that is kept.
  using Layers = std::set<const LayerState*>;
  using Values = std::map<const TensorState*, Tensor>;
  Tensors within(const Layers& inner, const Values& bound,
                 std::span<const TensorState* const> wanted);
  void give(const TensorState& tensor, const Tensor& value) { values_[&tensor] = value; }

  const Definition& definition;
  const Purpose purpose;
  tare::Network network;
  Tensor batch;  // the implicit batch's extent, as one integer

 private:
  void add_inputs(const Ranges& ranges, int64_t max_batch);
  void translate(const LayerState& layer);
  Tensors results_of(const Site& site);

  std::optional<tare::OnnxImport> import_;
  Values values_;
  std::set<const LayerState*> begun_;
};

// One layer being translated, with the means to do so. Axes are tare's, unless they say otherwise.
struct Site {
  Translation& translation;
  const LayerState& state;
  Tensors inputs;  // empty where one is left out
  int lead;        // 1 with an implicit batch, else 0

  template <class Layer>
  const Layer& as() const {
    return static_cast<const Layer&>(*state.layer);
  }
  const Tensor& x() const { return inputs[0]; }
  Tensor input(size_t index) const { return index < inputs.size() ? inputs[index] : Tensor(); }

  // tare::layer() under this layer's name. It fails at once.
  Tensor op(const std::string& type, const Tensors& operands,
            const tare::Attributes& attributes = {}) const;
  Tensors ops(const std::string& type, int count, const Tensors& operands,
              const tare::Attributes& attributes) const;
  void check() const;
  void need_explicit_batch() const {
    if (lead > 0) fail("it needs a network with an explicit batch");
  }

  Tensor integers(const tare::Dims& values) const { return translation.network.integers(values); }
  Tensor integer(int64_t value) const { return op("Squeeze", {integers({value})}); }
  Tensor scalar(float value) const { return translation.network.scalar(value); }
  // `what` names them if their count is wrong.
  Tensor weights(const Weights& given, const tare::Dims& dims, std::string_view what) const;
  Tensor cast(const Tensor& x, tare::DataType type) const;
  Tensor reshape(const Tensor& x, const tare::Dims& dims) const;
  Tensor reshape(const Tensor& x, const Tensors& extents) const;
  Tensor extents(const Tensor& x, int begin, int end) const;  // as integers
  Tensor for_each_image(const Tensor& x) const;  // with the implicit batch's whole extent

  // From the program's numbers, which leave out an implicit batch.
  int axis(int given, const Tensor& x) const;
  tare::Dims axes(uint32_t mask, const Tensor& x) const;
  int single_axis(uint32_t mask, const Tensor& x) const;
  std::string shown(const Tensor& x) const;  // its shape as the program knows it
};

inline int rank_of(const Tensor& x) { return static_cast<int>(x.dims().size()); }
inline tare::Dims joined(tare::Dims a, const tare::Dims& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

struct Kind {
  std::string_view name;
  Tensors (*translate)(const Site&);
};
Kind kind_of(LayerType type);

}  // namespace nvinfer1::detail
