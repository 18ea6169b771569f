// Loops and conditionals. Each is translated whole, when the first of its outputs is wanted.
#include <algorithm>

#include "nvinfer/layers/layers.h"
#include "tare/composing.h"

namespace nvinfer1::detail::layers {
namespace {

using Boundary = std::vector<const LayerState*>;
using Wanted = std::vector<const TensorState*>;

Boundary of_type(const Construct& construct, LayerType type) {
  Boundary some = construct.boundary;
  std::erase_if(some, [&](const LayerState* layer) { return layer->type != type; });
  return some;
}

// The layers that depend on what enters the construct. What they read from outside is translated.
Translation::Layers enter(const Site& site) {
  const Construct& construct = *site.state.construct;
  Translation::Layers inner;
  for (const LayerType type :
       {LayerType::kRECURRENCE, LayerType::kITERATOR, LayerType::kCONDITIONAL_INPUT}) {
    for (const LayerState* layer : of_type(construct, type)) inner.insert(layer);
  }
  const auto is_inner = [&](const TensorState* tensor) {
    return tensor != nullptr && inner.contains(tensor->producer);
  };
  for (size_t before = 0; std::exchange(before, inner.size()) != inner.size();) {
    for (const LayerState& layer : construct.owner.layers) {
      if (layer.construct == &construct ||
          std::none_of(layer.inputs.begin(), layer.inputs.end(), is_inner))
        continue;
      inner.insert(&layer);
      if (layer.construct != nullptr)
        inner.insert(layer.construct->boundary.begin(), layer.construct->boundary.end());
    }
  }
  for (const LayerState& layer : construct.owner.layers) {
    if (layer.construct != &construct && !inner.contains(&layer)) continue;
    for (const TensorState* input : layer.inputs) {
      if (input != nullptr && !is_inner(input)) site.translation.value_of(*input);
    }
  }
  return inner;
}

template <class Body>
tare::Subgraph subgraph(Body body) {
  return [body](const Tensors& inputs) -> tare::Result<Tensors> {
    Tensors results;
    if (const auto error = failure_of([&] { results = body(inputs); })) return *error;
    return results;
  };
}

// Hands the other outputs to the translation, and gives the one that was asked for.
Tensors share_out(const Site& site, const Boundary& ends, const Tensors& values) {
  Tensors own;
  for (size_t i = 0; i < ends.size(); ++i) {
    if (ends[i] == &site.state) own = {values[i]};
    site.translation.give(*ends[i]->outputs[0], values[i]);
  }
  return own;
}

Tensor element_at(const Site& site, const LayerState& iterator, const Tensor& turn) {
  const auto& layer = static_cast<const IIteratorLayer&>(*iterator.layer);
  const Tensor x = site.translation.value_of(*iterator.inputs[0]);
  const int axis = site.axis(layer.getAxis(), x);
  const Tensor last = site.op("Squeeze", {site.extents(x, axis, axis + 1)}) - site.integer(1);
  return site.op("Gather", {x, layer.getReverse() ? last - turn : turn}, {{"axis", axis}});
}

class LoopTranslation {
 public:
  explicit LoopTranslation(const Site& site) : site_(site) {
    for (const LayerState* limit : of_type(construct_, LayerType::kTRIP_LIMIT)) {
      const bool counts =
          static_cast<const ITripLimitLayer&>(*limit->layer).getTripLimit() == TripLimit::kCOUNT;
      (counts ? count_ : condition_) = limit->inputs[0];
    }
    if (count_ == nullptr && condition_ == nullptr) fail("its loop needs addTripLimit()");
    for (const LayerState* recurrence : recurrences_) {
      if (recurrence->inputs.size() < 2)
        fail("'{}' needs its next value, as input 1", recurrence->name);
      wanted_.push_back(recurrence->inputs[1]);
    }
    for (const LayerState* end : ends_) {
      if (kind(*end) == LoopOutput::kLAST_VALUE) continue;
      wanted_.push_back(end->inputs[0]);
      if (count_ == nullptr && end->inputs.size() > 1) count_ = end->inputs[1];  // which bounds it
    }
  }

  Tensors run() const {
    Tensors first;
    for (const LayerState* recurrence : recurrences_) first.push_back(outer(recurrence->inputs[0]));
    Tensors inputs = {
        count_ != nullptr ? site_.cast(outer(count_), tare::DataType::kInt64) : Tensor(),
        condition_ != nullptr ? goes_on(site_.integer(0), first) : Tensor()};
    inputs.insert(inputs.end(), first.begin(), first.end());
    site_.translation.network.name_next(construct_.name);
    const Tensors results =
        tare::loop_layer(site_.translation.network, static_cast<int>(wanted_.size()), inputs,
                         subgraph([this](const Tensors& given) { return turn(given); }));
    site_.check();
    Tensors values;
    size_t row = recurrences_.size();
    for (const LayerState* end : ends_) {
      if (kind(*end) != LoopOutput::kLAST_VALUE) {
        values.push_back(joined_rows(*end, results[row++]));
        continue;
      }
      const auto found =
          std::find(recurrences_.begin(), recurrences_.end(), end->inputs[0]->producer);
      if (found == recurrences_.end())
        fail("'{}' is a kLAST_VALUE, so it must read a recurrence", end->name);
      values.push_back(results[found - recurrences_.begin()]);
    }
    return share_out(site_, ends_, values);
  }

 private:
  static LoopOutput kind(const LayerState& end) {
    return static_cast<const ILoopOutputLayer&>(*end.layer).getLoopOutput();
  }
  Tensor outer(const TensorState* tensor) const { return site_.translation.value_of(*tensor); }

  Translation::Values bound(const Tensor& number, std::span<const Tensor> carried) const {
    Translation::Values values;
    for (size_t i = 0; i < recurrences_.size(); ++i)
      values[recurrences_[i]->outputs[0]] = carried[i];
    for (const LayerState* iterator : of_type(construct_, LayerType::kITERATOR))
      values[iterator->outputs[0]] = element_at(site_, *iterator, number);
    return values;
  }

  // TensorRT asks before a turn, and ONNX after the one before it.
  Tensor goes_on(const Tensor& number, std::span<const Tensor> carried) const {
    const Tensor last = count_ != nullptr
                            ? site_.cast(outer(count_), tare::DataType::kInt64) - site_.integer(1)
                            : number;
    return site_.translation.within(inner_, bound(site_.op("Min", {number, last}), carried),
                                    Wanted{condition_})[0];
  }

  Tensors turn(const Tensors& given) const {
    Tensors results =
        site_.translation.within(inner_, bound(given[0], std::span(given).subspan(2)), wanted_);
    const Tensor again =
        condition_ != nullptr ? goes_on(given[0] + site_.integer(1), results) : given[1];
    results.insert(results.begin(), again);
    return results;
  }

  Tensor joined_rows(const LayerState& end, Tensor rows) const {
    const Tensor zero = site_.integers({0});
    if (kind(end) == LoopOutput::kREVERSE) {
      rows = site_.op("Slice", {rows, site_.integers({-1}), site_.integers({INT32_MIN}), zero,
                                site_.integers({-1})});
    }
    if (end.inputs.size() > 1 && (end.inputs[1] != count_ || condition_ != nullptr)) {
      const Tensor length =
          site_.reshape(site_.cast(outer(end.inputs[1]), tare::DataType::kInt64), tare::Dims{1});
      rows = site_.op(
          "Pad", {rows,
                  site_.op("Concat", {zero, length - site_.extents(rows, 0, 1)}, {{"axis", 0}}),
                  {},
                  zero});
    }
    const int axis = site_.axis(static_cast<const ILoopOutputLayer&>(*end.layer).getAxis(), rows);
    tare::Dims order;
    for (int i = 1; i < rank_of(rows); ++i) order.push_back(i);
    order.insert(order.begin() + axis, 0);
    return site_.op("Transpose", {rows}, {{"perm", order}});
  }

  const Site& site_;
  const Construct& construct_ = *site_.state.construct;
  const Boundary recurrences_ = of_type(construct_, LayerType::kRECURRENCE);
  const Boundary ends_ = of_type(construct_, LayerType::kLOOP_OUTPUT);
  const Translation::Layers inner_ = enter(site_);
  const TensorState* count_ = nullptr;
  const TensorState* condition_ = nullptr;
  Wanted wanted_;  // the next values, and then the rows
};

}  // namespace

// Inside its loop it is bound. A sketch may ask about it from outside.
Tensors loop_input(const Site& site) {
  if (site.translation.purpose == Translation::Purpose::kBuild)
    fail("it is read outside its loop; use addLoopOutput()");
  return {site.state.type == LayerType::kRECURRENCE
              ? site.x()
              : element_at(site, site.state, site.integer(0))};
}

Tensors loop_output(const Site& site) {
  site.need_explicit_batch();
  return LoopTranslation(site).run();
}

Tensors conditional_output(const Site& site) {
  site.need_explicit_batch();
  const Construct& construct = *site.state.construct;
  const Boundary conditions = of_type(construct, LayerType::kCONDITION);
  if (conditions.empty()) fail("its conditional needs setCondition()");
  const Boundary ends = of_type(construct, LayerType::kCONDITIONAL_OUTPUT);
  const Translation::Layers inner = enter(site);
  const auto arm = [&](size_t input) {
    Wanted wanted;
    for (const LayerState* end : ends) wanted.push_back(end->inputs[input]);
    return subgraph(
        [&, wanted](const Tensors&) { return site.translation.within(inner, {}, wanted); });
  };
  const Tensor condition = site.translation.value_of(*conditions.back()->inputs[0]);
  site.translation.network.name_next(construct.name);
  const Tensors values = tare::if_layer(site.translation.network, static_cast<int>(ends.size()),
                                        condition, arm(0), arm(1));
  site.check();
  return share_out(site, ends, values);
}

}  // namespace nvinfer1::detail::layers
