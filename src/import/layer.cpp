#include "import/layer.h"

#include "import/operators/families.h"

namespace tare::lower {
namespace {

bool accepts(const Operator& op, const std::string& attribute) {
  return fmt::format(" {} ", op.attributes).find(" " + attribute + " ") != std::string::npos;
}

// Whether a node from `first` on rounds a float64 to a shorter float.
bool narrows_float64(const Graph& graph, size_t first) {
  for (size_t i = first; i < graph.nodes.size(); ++i) {
    const std::vector<Term>& terms = graph.nodes[i].epilogue.terms;
    for (const Term& term : terms) {
      if (term.fn == Fn::kCast && wide(term.type) == DataType::kFloat32 &&
          terms[term.a].type == DataType::kFloat64)
        return true;
    }
  }
  return false;
}

}  // namespace

Attribute Attribute::of(const AttributeValue& value) {
  if (const auto* one = std::get_if<int64_t>(&value)) return {.integers = {*one}};
  if (const auto* one = std::get_if<float>(&value)) return {.reals = {*one}};
  if (const auto* one = std::get_if<std::string>(&value)) return {.texts = {*one}};
  if (const auto* many = std::get_if<Dims>(&value)) return {.integers = *many};
  return {.reals = std::get<std::vector<float>>(value)};
}

const Expr& Layer::operator[](int input) const {
  if (!optional(input)) fail("its input {} is missing", input + 1);
  return inputs[input];
}

Expr Layer::optional(int input) const {
  return input < std::ssize(inputs) ? inputs[input] : Expr();
}

const Attribute& Layer::attribute(std::string_view name) const {
  const auto found = attributes.find(name);
  if (found == attributes.end()) fail("its attribute '{}' is missing", name);
  return found->second;
}

int64_t Layer::integer(std::string_view name) const {
  const Dims& values = attribute(name).integers;
  if (values.size() != 1) fail("its attribute '{}' must be one integer", name);
  return values[0];
}

int64_t Layer::integer(std::string_view name, int64_t fallback) const {
  return has(name) ? integer(name) : fallback;
}

int64_t Layer::positive(std::string_view name, int64_t fallback) const {
  const int64_t value = fallback > 0 ? integer(name, fallback) : integer(name);
  if (value <= 0 || value > INT32_MAX) fail("'{}' must be from 1 to 2^31, not {}", name, value);
  return value;
}

bool Layer::flag(std::string_view name, bool fallback) const {
  return has(name) ? integer(name) != 0 : fallback;
}

float Layer::real(std::string_view name, float fallback) const {
  if (!has(name)) return fallback;
  const Attribute& value = attribute(name);
  if (value.integers.size() == 1) return static_cast<float>(value.integers[0]);
  if (value.reals.size() != 1) fail("its attribute '{}' must be one number", name);
  return value.reals[0];
}

std::string Layer::text(std::string_view name, std::string_view fallback) const {
  if (!has(name)) return std::string(fallback);
  if (attribute(name).texts.size() != 1) fail("its attribute '{}' must be one string", name);
  return attribute(name).texts[0];
}

Dims Layer::integers(std::string_view name, Dims fallback) const {
  if (!has(name)) return fallback;
  const Attribute& value = attribute(name);
  if (!value.reals.empty() || !value.texts.empty()) fail("'{}' must be integers", name);
  return value.integers.empty() ? std::move(fallback) : value.integers;
}

int Layer::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string value = text(name);
  if (value.empty()) return 0;
  std::string all;
  for (const std::string_view& one : choices) {
    if (one == value) return static_cast<int>(&one - choices.begin());
    all += fmt::format("{}{}", all.empty() ? "" : ", ", one);
  }
  fail(ErrorCode::kUnsupported, "{} '{}' is not one of {}", name, value, all);
}

std::optional<Shape> Layer::list(std::string_view name, int input) const {
  if (has(name)) return to_shape(integers(name));
  if (optional(input)) return sizes_in(inputs[input]);
  return std::nullopt;
}

std::optional<Dims> Layer::fixed_list(std::string_view name, int input) const {
  if (has(name)) return integers(name);
  if (optional(input)) return integers_in(inputs[input]);
  return std::nullopt;
}

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      arithmetic_family(),
      activation_family(),
      convolution_family(),
      matrix_family(),
      reduction_family(),
      normalization_family(),
      shape_family(),
      layout_family(),
      indexing_family(),
      selection_family(),
      resize_family(),
      sampling_family(),
      attention_family(),
      recurrent_family(),
      signal_family(),
      quantization_family(),
      sequence_family(),
      random_family(),
      loss_family(),
      retired_family(),
      microsoft_fusion_family(),
      microsoft_attention_family(),
      tensorrt_family(),
  };
  return all;
}

const Operator* find_operator(std::string_view type) {
  static const auto by_type = [] {
    std::map<std::string_view, const Operator*> all;
    for (const Family& family : families()) {
      for (const Operator& op : family.operators) all[op.type] = &op;
    }
    return all;
  }();
  // TensorRT looks a plugin up by its type alone, so exporters give it any domain.
  if (type.ends_with("_TRT")) type.remove_prefix(type.rfind('.') + 1);
  const auto found = by_type.find(type);
  return found == by_type.end() ? nullptr : found->second;
}

Exprs lower_layer(const Layer& layer) {
  const Operator* op = find_operator(layer.type);
  if (op == nullptr) fail(ErrorCode::kUnsupported, "tare has no such operator");
  for (const auto& [name, value] : layer.attributes) {
    if (name == "consumed_inputs") continue;  // a hint about memory, until opset 6
    if (!accepts(*op, name)) fail(ErrorCode::kUnsupported, "attribute '{}' is not supported", name);
  }
  for (int i = op->inputs; i < std::ssize(layer.inputs); ++i) {
    if (!layer.inputs[i]) continue;
    fail(ErrorCode::kUnsupported, "it has {} inputs, but takes at most {}", layer.inputs.size(),
         op->inputs);
  }
  const size_t first_node = layer.composer.graph.nodes.size();
  Exprs outputs = op->lower(layer);
  outputs.resize(layer.wanted.size());
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (!layer.wants(i)) continue;
    if (!outputs[i]) fail(ErrorCode::kUnsupported, "its output {} is not supported", i + 1);
    // What is still pending is added now, while it is this layer that names new nodes.
    if (outputs[i].needs_node()) outputs[i].id();
    if (outputs[i].needs_node() && outputs[i].type() == DataType::kFloat64 &&
        narrows_float64(layer.composer.graph, first_node)) {
      fail(ErrorCode::kUnsupported, "it is not supported in float64; export it as float32");
    }
  }
  return outputs;
}

Expr lower_as(const std::string& type, const Layer& layer, const Exprs& inputs) {
  Layer inner = {.composer = layer.composer, .type = type, .inputs = inputs};
  for (const auto& [name, value] : layer.attributes) {
    if (accepts(*find_operator(type), name)) inner.attributes[name] = value;
  }
  return lower_layer(inner).front();
}

Exprs call_all(const std::string& type, int count, const Exprs& inputs,
               const Attributes& attributes) {
  Layer layer = {.composer = inputs.at(0).composer(), .type = type, .inputs = inputs};
  layer.wanted.assign(count, true);
  for (const auto& [name, value] : attributes) layer.attributes[name] = Attribute::of(value);
  return lower_layer(layer);
}

Expr call(const std::string& type, const Exprs& inputs, const Attributes& attributes) {
  return call_all(type, 1, inputs, attributes).front();
}

}  // namespace tare::lower
