// A network's inputs, constants and outputs. Its layers are in network_layers.cpp.
#include "builder/network.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "builder/builder.h"
#include "graph/elements.h"
#include "import/import.h"

namespace tare {
namespace {

using lower::Expr;
using lower::Exprs;

// The caller's memory, copied a window at a time.
class Borrowed final : public Constant {
 public:
  Borrowed(DataType type, const Dims& dims, const std::byte* data)
      : Constant(type, dims), data_(data) {}

  Array read(const Box& window) const override {
    Array result(type(), dims_at_max(shape_of(window)));
    if (result.count() == 0) return result;
    const Walk from = walk_of(dims(), window);
    const Dims& extents = result.dims();
    // Rows are as long as the window is contiguous.
    size_t outer = extents.size();
    int64_t row = 1;
    while (outer > 0 && from.strides[outer - 1] == row) row *= extents[--outer];
    const int64_t size = size_of(type());
    for_each_index({extents.begin(), extents.begin() + outer}, [&](const Dims& index, int64_t i) {
      std::memcpy(result.bytes().data() + i * row * size,
                  data_ + (from.offset + dot(index, from.strides)) * size, row * size);
    });
    return result;
  }

 private:
  const std::byte* data_;
};

void check_size(const Dims& dims, DataType type, size_t bytes) {
  if (std::any_of(dims.begin(), dims.end(), [](int64_t extent) { return extent < 0; })) {
    fail("its extents cannot be {}", text(dims));
  }
  if (checked_multiply(element_count(dims), size_of(type)) != static_cast<int64_t>(bytes)) {
    fail("{} needs {} values of {}, but {} were given", text(dims), element_count(dims),
         name_of(type), bytes / size_of(type));
  }
}

void check_name(const std::vector<Graph::Port>& ports, const std::string& name) {
  if (name.empty()) fail("it needs a name");
  for (const Graph::Port& port : ports) {
    if (port.name == name) fail("there is already one of that name");
  }
}

std::vector<std::pair<std::string, Tensor>> handles(Network::Impl& network,
                                                    const std::vector<Graph::Port>& ports) {
  std::vector<std::pair<std::string, Tensor>> named;
  for (const Graph::Port& port : ports) {
    const auto value = [&](const Exprs&) { return Exprs{network.composer.value(port.value)}; };
    named.emplace_back(port.name, network.attempt(port.name, 1, {}, value)[0]);
  }
  return named;
}

}  // namespace

Expr Network::Impl::value_of(const Tensor& tensor) {
  return tensor ? tensor.network_->tensors[tensor.index_] : Expr();
}

std::vector<Tensor> Network::Impl::attempt(const std::string& place, int count,
                                           const std::vector<Tensor>& inputs, const Step& step) {
  std::vector<Tensor> outputs(std::max(count, 0));
  for (Tensor& output : outputs) output.network_ = shared_from_this();
  if (error) return outputs;
  const Result<Exprs> values = guarded([&] {
    Exprs given;
    for (const Tensor& input : inputs) {
      if (input.network_ && input.network_.get() != this) fail("it mixes tensors of two networks");
      given.push_back(value_of(input));
    }
    return step(given);
  });
  if (!values) {
    const ErrorCode code = values.error().code;
    error = {code == ErrorCode::kBadInput ? ErrorCode::kInvalidArgument : code,
             place + ": " + values.error().message};
    return outputs;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].index_ = static_cast<int>(tensors.size());
    tensors.push_back((*values)[i]);
  }
  return outputs;
}

std::vector<Tensor> Network::Impl::add_layer(const std::string& type, int count,
                                             const std::vector<Tensor>& inputs, const Step& step) {
  const auto owned = std::find_if(inputs.begin(), inputs.end(),
                                  [](const Tensor& input) { return input.network_ != nullptr; });
  if (owned == inputs.end()) return std::vector<Tensor>(std::max(count, 0));
  return owned->network_->own_layer(type, count, inputs, step);
}

std::vector<Tensor> Network::Impl::own_layer(const std::string& type, int count,
                                             const std::vector<Tensor>& inputs, const Step& step) {
  std::string name = std::exchange(next_name, {});
  if (name.empty()) name = fmt::format("{}_{}", type, layer_count);
  ++layer_count;
  composer.layer = name;
  return attempt(fmt::format("{} '{}'", type, name), count, inputs, [&](const Exprs& given) {
    Exprs outputs = step(given);
    composer.layer = name;  // a layer may hold others
    for (const Expr& output : outputs) {
      if (output) composer.name(output, name);
    }
    return outputs;
  });
}

Network::Network(std::string name) : impl_(std::make_shared<Impl>()) {
  impl_->composer.graph.name = std::move(name);
}

Result<Network> Network::import(const std::string& path, const ImportOptions& options) {
  return guarded([&] {
    Network network;
    import_model(path, options, network.impl_->composer);
    return network;
  });
}

Tensor Network::input(const std::string& name, const Dims& dims, DataType type) {
  return dynamic_input(name, {dims}, type);
}

Tensor Network::dynamic_input(const std::string& name, const ShapeRange& range, DataType type) {
  return impl_->attempt(fmt::format("input '{}'", name), 1, {}, [&](const Exprs&) {
    lower::Composer& composer = impl_->composer;
    check_name(composer.graph.inputs, name);
    const ShapeRange full = lower::checked(range);
    Shape shape;
    for (int axis = 0; axis < std::ssize(full.min); ++axis) {
      shape.push_back(composer.extent(full, axis, fmt::format("{}[{}]", name, axis)));
    }
    return Exprs{composer.input(name, type, shape)};
  })[0];
}

Tensor Network::constant(const Dims& dims, std::span<const float> values) {
  return constant(dims, DataType::kFloat32, std::as_bytes(values));
}

Tensor Network::constant(const Dims& dims, DataType type, std::span<const std::byte> bytes) {
  return impl_->attempt("a constant", 1, {}, [&](const Exprs&) {
    check_size(dims, type, bytes.size());
    const Array array(type, dims);
    std::copy(bytes.begin(), bytes.end(), array.bytes().begin());
    return Exprs{impl_->composer.constant(array)};
  })[0];
}

Tensor Network::scalar(float value) { return constant({}, {&value, 1}); }

Tensor Network::integers(const Dims& values) {
  return constant({std::ssize(values)}, DataType::kInt64, std::as_bytes(std::span(values)));
}

Tensor Network::borrow(const Dims& dims, DataType type, std::span<const std::byte> bytes) {
  return impl_->attempt("a constant", 1, {}, [&](const Exprs&) {
    check_size(dims, type, bytes.size());
    return Exprs{impl_->composer.constant(std::make_shared<Borrowed>(type, dims, bytes.data()))};
  })[0];
}

void Network::name_next(std::string name) { impl_->next_name = std::move(name); }

void Network::output(const std::string& name, const Tensor& tensor) {
  impl_->attempt(fmt::format("output '{}'", name), 0, {tensor}, [&](const Exprs& given) {
    check_name(impl_->composer.graph.outputs, name);
    if (!given[0]) fail("its tensor is empty");
    impl_->composer.layer = name;
    impl_->composer.output(name, given[0]);
    return Exprs{};
  });
}

std::vector<std::pair<std::string, Tensor>> Network::inputs() const {
  return handles(*impl_, impl_->composer.graph.inputs);
}

std::vector<std::pair<std::string, Tensor>> Network::outputs() const {
  return handles(*impl_, impl_->composer.graph.outputs);
}

void Network::remove_output(const std::string& name) {
  impl_->attempt(fmt::format("output '{}'", name), 0, {}, [&](const Exprs&) {
    const auto is_named = [&](const Graph::Port& port) { return port.name == name; };
    if (std::erase_if(impl_->composer.graph.outputs, is_named) == 0) fail("there is none");
    return Exprs{};
  });
}

Status Network::status() const { return impl_->error ? Status(*impl_->error) : Status(); }

DataType Tensor::type() const {
  return *this ? Network::Impl::value_of(*this).type() : DataType::kFloat32;
}

Dims Tensor::dims() const {
  Dims dims;
  if (!*this) return dims;
  for (const Dim& extent : network_->tensors[index_].shape()) {
    dims.push_back(extent.is_constant() ? extent.constant() : -1);
  }
  return dims;
}

ShapeRange Tensor::range() const {
  ShapeRange range;
  if (!*this) return range;
  Dims least;
  for (const Symbol& symbol : network_->composer.graph.symbols) least.push_back(symbol.min);
  for (const Dim& extent : network_->tensors[index_].shape()) {
    range.min.push_back(extent.at(least));
    range.max.push_back(extent.at_max());
    range.usual.push_back(extent.at_usual());
  }
  return range;
}

const Graph& graph_of(const Network& network) {
  unwrap(network.status());
  const Graph& graph = Network::Impl::of(network).composer.graph;
  if (graph.outputs.empty()) {
    fail(ErrorCode::kInvalidArgument, "network '{}' has no outputs; mark one with output()",
         graph.name);
  }
  return graph;
}

}  // namespace tare
