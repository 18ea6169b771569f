// The two rewrites of a graph at its sites.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/failure.h"
#include "graph/ops/conv.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/quantise.h"
#include "graph/ops/slice.h"
#include "passes/quantised/narrow.h"
#include "passes/views.h"
#include "quantise/sites.h"

namespace tare::quantise {
namespace {

using passes::Composer;
using passes::Editor;
using passes::Replacement;

ops::Scale scale_for(const Site& site, const TensorRange& range, DataType type) {
  if (!std::isfinite(range.low) || !std::isfinite(range.high) || range.low > range.high) {
    fail(ErrorCode::kInvalidArgument, "the range of '{}' cannot be {} to {}", site.name, range.low,
         range.high);
  }
  const auto step = [](float size, double steps) {
    return std::clamp(size / static_cast<float>(steps), 0x1p-60F, 0x1p100F);
  };
  const float low = std::min(range.low, 0.0F);
  const float high = std::max(range.high, 0.0F);
  const float top = std::max(-low, high);
  if (is_float(type)) return {type, step(top, traits_of(type).highest)};
  if (site.is_unsigned || low == 0) return {DataType::kUint8, step(high, 255)};
  if (!site.takes_zero || low == -high) return {DataType::kInt8, step(top, 127)};
  // An even zero can be added before rounding.
  const float size = step(high - low, 253);
  return {DataType::kUint8, size, 2 * static_cast<int>(std::ceil(-low / size / 2))};
}

// The factors, or their reciprocals, along an axis of a tensor of this rank.
Array factors_along(std::vector<float> factors, bool inverts, int axis, int rank) {
  for (float& factor : factors) factor = inverts ? 1 / factor : factor;
  Dims dims(rank, 1);
  dims[axis] = std::ssize(factors);
  return Array::of(dims, factors);
}

using Round = std::function<ValueId(Editor&, ValueId x, size_t site)>;
using Multiply = std::function<ValueId(Editor&, const Node& product, size_t site)>;

// Puts a site's `rounded` value in place of each of its own.
void sweep_sites(Graph& graph, const std::vector<Site>& sites, const SiteRanges& ranges,
                 const Round& rounded, const Multiply& product) {
  std::map<ValueId, size_t> stored;      // by a shared site's value
  std::map<ValueId, size_t> multiplied;  // by a product's output
  for (size_t i = 0; i < sites.size(); ++i) {
    if (!ranges[i]) continue;
    for (const size_t node : sites[i].products) multiplied[graph.nodes[node].outputs[0]] = i;
    for (const ValueId id : sites[i].values) {
      if (sites[i].is_shared) stored[id] = i;
    }
  }
  std::map<size_t, ValueId> inputs;  // of the products of a site that is not shared
  Editor::sweep(graph, [&](Editor& editor, const Node& node) -> Replacement {
    const ValueId output = node.outputs[0];
    if (!stored.contains(output) && !multiplied.contains(output)) return {};
    Node copy = node;
    ValueId value = -1;
    if (const auto found = multiplied.find(output); found != multiplied.end()) {
      const size_t site = found->second;
      if (!sites[site].is_shared) {
        if (!inputs.contains(site)) inputs[site] = rounded(editor, node.inputs[0], site);
        copy.inputs[0] = inputs[site];
      }
      value = product(editor, copy, site);
    } else {
      value = editor.add(copy, editor[output].type);
    }
    return stored.contains(output) ? rounded(editor, value, stored[output]) : value;
  });
}

ValueId add_formula(Editor& editor, const Composer& f, int value, ValueId like) {
  return editor.add(f.finish(make_op<ops::Elementwise>({editor.shape(like)}), {}, value).value());
}

int times_factors(Editor& editor, Composer& f, int value, ValueId x, const Site& site,
                  const TensorRange& range, bool inverts) {
  if (range.factors.empty()) return value;
  const auto is_sound = [](float factor) { return std::isnormal(factor) && factor > 0; };
  if (site.channel_axis < 0 || editor[x].shape[site.channel_axis] != std::ssize(range.factors) ||
      !std::all_of(range.factors.begin(), range.factors.end(), is_sound)) {
    fail(ErrorCode::kInvalidArgument, "'{}' cannot take these {} factors", site.name,
         range.factors.size());
  }
  const Array factors = factors_along(range.factors, inverts, site.channel_axis, editor[x].rank());
  return f.apply(Fn::kMul, value,
                 f.operand(editor.add_constant(Constant::of(factors), site.name + ".factors")));
}

// A product's weights, times or over the factors of their input channels.
ConstantPtr with_factors(const Node& node, const ConstantPtr& weights, const TensorRange& range,
                         bool inverts) {
  if (range.factors.empty()) return weights;
  const auto* conv = node.op->as<ops::Conv>();
  const int axis = conv != nullptr && conv->groups == 1 ? 1 : 0;
  Formula scaled;
  const int weight = scaled.operand(0);
  scaled.apply(Fn::kMul, weight, scaled.operand(1));
  const Array along =
      factors_along(range.factors, inverts, axis, static_cast<int>(weights->dims().size()));
  return passes::computed(scaled, {weights, Constant::of(along)}, DataType::kFloat32);
}

// What rounding adds to a product's weights; null if they are not rounded.
ConstantPtr rounding_errors(const Editor& editor, const Node& node, const TensorRange& range,
                            DataType type) {
  passes::Weights weights = passes::weights_of(editor, node).value();
  if (size_of(weights.constant->type()) == 1) return nullptr;
  weights.constant = with_factors(node, weights.constant, range, false);
  const std::optional<QuantisedWeights> form = passes::rounded_by_channel(weights, type);
  if (!form) return nullptr;
  Formula f;
  const int exact = f.operand(0);
  const int step = f.operand(1);
  const int nearest = f.cast(f.quantise(f.apply(Fn::kDiv, exact, step), type), DataType::kFloat32);
  f.apply(Fn::kSub, f.apply(Fn::kMul, nearest, step), exact);
  const ConstantPtr errors =
      passes::by_channel(weights, f, form->steps->read(), DataType::kFloat32);
  Formula copy;
  copy.operand(0);
  return passes::computed(copy, {with_factors(node, errors, range, true)}, DataType::kBfloat16);
}

}  // namespace

void quantise_sites(Graph& graph, const std::vector<Site>& sites, const SiteRanges& ranges,
                    DataType type) {
  const auto rounded = [&](Editor& editor, ValueId x, size_t i) {
    const TensorRange& range = ranges[i].value();
    if (!range.factors.empty()) {
      Composer f(editor);
      x = add_formula(editor, f, times_factors(editor, f, f.operand(x), x, sites[i], range, true),
                      x);
    }
    const ops::Scale scale = scale_for(sites[i], range, type);
    const ValueId bytes = editor.add({make_op<ops::Quantise>(scale), {x}});
    editor.name(bytes, sites[i].name + ".quantised");
    return editor.add({make_op<ops::Dequantise>(scale), {bytes}});
  };
  passes::Narrower narrow;
  const auto product = [&](Editor& editor, const Node& node, size_t i) {
    passes::Weights weights = passes::weights_of(editor, node).value();
    weights.constant = with_factors(node, weights.constant, ranges[i].value(), false);
    const Replacement narrowed = size_of(weights.constant->type()) == 1
                                     ? std::nullopt
                                     : narrow.by_channel(editor, node, weights, [&] {
                                         return passes::rounded_by_channel(weights, type);
                                       });
    if (narrowed) return *narrowed;
    Node plain = node;
    if (weights.constant != editor[weights.id].constant)
      plain.inputs[1] = editor.add_constant(weights.constant, weights.name);
    return editor.add(plain, editor[node.outputs[0]].type);
  };
  sweep_sites(graph, sites, ranges, rounded, product);
}

void add_switches(Graph& graph, const std::vector<Site>& sites, const SiteRanges& ranges,
                  DataType type) {
  const ValueId switches =
      graph.add_input("tare.switches", DataType::kFloat32, {std::ssize(sites)});
  const auto switch_for = [&](Editor& editor, size_t site, int rank) {
    const auto position = static_cast<int64_t>(site);
    return passes::reshaped(editor,
                            editor.add({ops::slice_of({{position, position + 1}}), {switches}}),
                            Shape(rank, 1));
  };
  const auto rounded = [&](Editor& editor, ValueId x, size_t i) {
    const TensorRange& range = ranges[i].value();
    const ops::Scale scale = scale_for(sites[i], range, type);
    const ValueId own = switch_for(editor, i, editor[x].rank());
    Composer f(editor);
    const int exact = f.operand(x);
    const auto zero = static_cast<float>(scale.zero);
    int value = f.apply(Fn::kMul, times_factors(editor, f, exact, x, sites[i], range, true),
                        f.real(1 / scale.step));
    value = f.add({.fn = is_float(type) ? Fn::kCast : Fn::kQuantise,
                   .type = scale.type,
                   .a = f.apply(Fn::kAdd, value, f.real(zero))});
    value = f.apply(Fn::kMul, f.apply(Fn::kSub, f.cast(value, DataType::kFloat32), f.real(zero)),
                    f.real(scale.step));
    const int error =
        f.apply(Fn::kSub, times_factors(editor, f, value, x, sites[i], range, false), exact);
    return add_formula(editor, f,
                       f.apply(Fn::kAdd, f.apply(Fn::kMul, error, f.operand(own)), exact), x);
  };
  const auto product = [&](Editor& editor, const Node& node, size_t i) {
    const TensorType output = editor[node.outputs[0]];
    const ConstantPtr errors = rounding_errors(editor, node, ranges[i].value(), type);
    if (!errors) return editor.add(node, output.type);
    const ValueId more = editor.add(
        {node.op, {node.inputs[0], editor.add_constant(errors, "errors")}}, DataType::kFloat32);
    const ValueId own = switch_for(editor, i, output.rank());
    const Replacement sum =
        passes::with_result(editor, node, node.op, node.inputs, [&](Composer& f) {
          const int error = f.operand(more);
          const int switched = f.apply(Fn::kMul, error, f.operand(own));
          return f.apply(Fn::kAdd, f.result(), switched);
        });
    return sum ? *sum : editor.add(node, output.type);
  };
  sweep_sites(graph, sites, ranges, rounded, product);
}

}  // namespace tare::quantise
