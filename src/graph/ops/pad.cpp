#include "graph/ops/pad.h"

#include <algorithm>
#include <cmath>

#include "base/formula.h"
#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {
namespace {

// Where a position of the padded axis comes from; -1 for the constant.
int64_t source_of(Pad::Mode mode, int64_t at, int64_t extent) {
  if (at >= 0 && at < extent) return at;
  if (mode == Pad::Mode::kConstant || extent == 0) return -1;
  if (mode == Pad::Mode::kEdge || extent == 1) return std::clamp<int64_t>(at, 0, extent - 1);
  const int64_t period = mode == Pad::Mode::kWrap ? extent : 2 * extent - 2;
  at -= tare::floor_div(at, period) * period;
  return at < extent ? at : period - at;
}

// Whether `inside` positions are all that this much padding beside them is made from.
bool suffices(Pad::Mode mode, const Dim& inside, const Dim& padding) {
  if (mode == Pad::Mode::kConstant || padding == 0) return true;
  if (mode == Pad::Mode::kWrap) return false;
  return (mode == Pad::Mode::kEdge ? inside : inside - padding).lowest() >= 1;
}

}  // namespace

Shape Pad::signature() const {
  return joined(joined({number_of(mode), bits_of(value)}, before), after);
}

std::vector<TensorType> Pad::infer(std::span<const TensorType> inputs,
                                   Requirements& /*require*/) const {
  expect_inputs(inputs, 1, 1);
  TensorType result = inputs[0];
  if (before.size() != result.shape.size() || after.size() != result.shape.size()) {
    fail("pads are given for {} axes of a tensor of {}", before.size(), text(result.shape));
  }
  for (int i = 0; i < result.rank(); ++i) {
    if (mode != Pad::Mode::kConstant && result.shape[i] == 0 && before[i] + after[i] != 0) {
      fail("axis {} is empty, so only a constant can pad it", i);
    }
    result.shape[i] += before[i] + after[i];
  }
  return {result};
}

void Pad::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                    SymbolValues symbols) const {
  const Array& x = inputs[0];
  const Dims shift = dims_at(before, symbols);
  with_wide_type(x, [&]<class T>(T) {
    // 2^63 and beyond have no int64, and saturate.
    const T fill =
        std::is_floating_point_v<T> || std::abs(value) < 0x1p63
            ? static_cast<T>(value)
            : static_cast<T>(cast_to_integer(static_cast<float>(value), DataType::kInt64));
    for_each_index(outputs[0].dims(), [&](const Dims& at, int64_t flat) {
      int64_t source = 0;
      for (int i = 0; i < x.rank() && source >= 0; ++i) {
        const int64_t position = source_of(mode, at[i] - shift[i], x.dims()[i]);
        source = position < 0 ? -1 : source * x.dims()[i] + position;
      }
      outputs[0].as<T>()[flat] = source < 0 ? fill : x.as<T>()[source];
    });
  });
}

std::optional<Tile> Pad::tile(std::span<const Shape> inputs, const Shape& output,
                              const Box& window) const {
  PadAttributes part = attributes();
  Box x = whole(inputs[0]);
  for (size_t i = 0; i < x.size(); ++i) {
    if (is_whole(window[i], output[i])) continue;
    x[i] = window[i];
    if (before[i] == 0 && after[i] == 0) continue;
    x[i] = {clamp(window[i].begin - before[i], 0, inputs[0][i]),
            clamp(window[i].end - before[i], 0, inputs[0][i])};
    part.before[i] = min(window[i].end, before[i]) - min(window[i].begin, before[i]);
    part.after[i] = window[i].size() - part.before[i] - x[i].size();
    const bool may_be_empty = !x[i].size().is_constant() || x[i].size() == 0;
    if (!may_be_empty && suffices(mode, x[i].size(), max(part.before[i], part.after[i]))) continue;
    if (mode == Mode::kWrap || !is_constant({before[i], after[i]})) return std::nullopt;
    // Enough beside the window for all that the padding may show, of which the tile drops the rest.
    const Dim first = window[i].begin - before[i] - after[i] * (mode == Mode::kReflect ? 2 : 1);
    x[i] = {clamp(first, 0, inputs[0][i]),
            clamp(max(window[i].end - before[i], before[i] + 1), 0, inputs[0][i])};
    part.before[i] = before[i] + x[i].begin - window[i].begin;
    part.after[i] = window[i].size() - part.before[i] - x[i].size();
  }
  return Tile{make_op<Pad>(std::move(part)), {x}};
}

}  // namespace tare::ops
