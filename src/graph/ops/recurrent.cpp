#include "graph/ops/recurrent.h"

#include <algorithm>
#include <cmath>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {
namespace {

// One sequence in one direction.
struct RecurrentState {
  std::vector<double> h;
  std::vector<double> c;
  const float* weights;
  const float* late_bias;

  void step(const RecurrentAttributes& op, const float* given) {
    using enum RecurrentAttributes::Cell;
    const auto width = std::ssize(h);
    const auto logistic = [](double x) { return 1 / (1 + std::exp(-x)); };
    const auto mixed = [&](const std::vector<double>& state, int gate, int64_t unit) {
      double sum = 0;
      for (int64_t k = 0; k < width; ++k)
        sum += state[k] * weights[(k * op.gates() + gate) * width + unit];
      return sum;
    };
    const std::vector<double> old = h;
    const auto sum = [&](int gate, int64_t i) {
      return given[gate * width + i] + mixed(old, gate, i);
    };
    std::vector<double> reset = old;
    for (int64_t i = 0; i < width && op.cell == kGru; ++i) reset[i] *= logistic(sum(1, i));

    for (int64_t i = 0; i < width; ++i) {
      if (op.cell == kLstm) {
        c[i] = logistic(sum(2, i)) * c[i] + logistic(sum(0, i)) * std::tanh(sum(3, i));
        h[i] = logistic(sum(1, i)) * std::tanh(c[i]);
      } else if (op.gates() == 3) {
        const double carried = op.cell == kGru
                                   ? mixed(reset, 2, i)
                                   : logistic(sum(1, i)) * (mixed(old, 2, i) + late_bias[i]);
        const double update = logistic(sum(0, i));
        h[i] = (1 - update) * std::tanh(given[2 * width + i] + carried) + update * old[i];
      } else {
        h[i] = op.cell == kTanh ? std::tanh(sum(0, i)) : std::max(sum(0, i), 0.0);
      }
    }
  }
};

}  // namespace

Shape Recurrent::signature() const { return {number_of(cell), reverse}; }

std::vector<TensorType> Recurrent::infer(std::span<const TensorType> inputs,
                                         Requirements& require) const {
  const int count = cell == Cell::kGruResetLate ? 5 : 4;
  expect_inputs(inputs, count, count);
  expect_rank(inputs[0], 4, "the gates");
  expect_rank(inputs[1], 3, "the recurrent weights");
  const Shape& x = inputs[0].shape;
  const Dim hidden = inputs[1].shape[1].constant();
  const Shape shapes[] = {{x[0], x[1], x[2], hidden * gates()},
                          {x[2], hidden, hidden * gates()},
                          {states(), x[1], x[2], hidden},
                          {x[1]},
                          {x[2], hidden}};
  for (int i = 0; i < count; ++i) {
    constexpr const char* kWhat = "an input of a recurrent layer";
    if (i != 3) expect_float(inputs[i], kWhat);
    expect_rank(inputs[i], static_cast<int>(shapes[i].size()), kWhat);
    for (int axis = 0; axis < inputs[i].rank(); ++axis) {
      require.equal(inputs[i].shape[axis], shapes[i][axis],
                    "the extents of a recurrent layer's inputs");
    }
  }
  if (is_float(inputs[3].type)) fail("the lengths of sequences must be integers");
  return {{inputs[0].type, {x[0] + states(), x[1], x[2], hidden}}};
}

void Recurrent::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                          SymbolValues /*symbols*/) const {
  const Dims& dims = inputs[0].dims();
  const int64_t steps = dims[0];
  const int64_t hidden = inputs[1].dims()[1];
  const int64_t lanes = dims[1] * dims[2];
  for_each_index({dims[1], dims[2]}, [&](const Dims& at, int64_t lane) {
    const auto row = [&](const Array& array, int64_t t, int64_t width) {
      return array.as<float>().subspan((t * lanes + lane) * width, width);
    };
    const std::span<float> h = row(inputs[2], 0, hidden);
    const std::span<float> c = row(inputs[2], states() - 1, hidden);
    RecurrentState state = {
        {h.begin(), h.end()},
        {c.begin(), c.end()},
        inputs[1].as<float>().data() + at[1] * hidden * dims[3],
        inputs.size() > 4 ? inputs[4].as<float>().data() + at[1] * hidden : nullptr};
    for (int64_t turn = 0; turn < steps; ++turn) {
      const int64_t t = reverse || at[1] > 0 ? steps - 1 - turn : turn;
      if (t >= inputs[3].as<int64_t>()[at[0]]) continue;
      state.step(*this, row(inputs[0], t, dims[3]).data());
      std::ranges::copy(state.h, row(outputs[0], t, hidden).begin());
    }
    std::ranges::copy(state.h, row(outputs[0], steps, hidden).begin());
    if (states() > 1) std::ranges::copy(state.c, row(outputs[0], steps + 1, hidden).begin());
  });
}

std::optional<Tile> Recurrent::tile(std::span<const Shape> /*inputs*/, const Shape& /*output*/,
                                    const Box& /*window*/) const {
  return std::nullopt;
}

double Recurrent::flops(std::span<const Shape> inputs, const Shape& /*output*/) const {
  return 2 * usual(element_count(inputs[0])) * usual(inputs[1][1]);
}

}  // namespace tare::ops
