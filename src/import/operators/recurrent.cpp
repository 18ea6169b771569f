// Recurrent layers. The usual cells are an operator. Those with other activations, a clip or
// peepholes are unrolled over their longest sequence, and steps past the end change nothing.
#include "graph/ops/recurrent.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "import/operators/checks.h"
#include "import/operators/families.h"

namespace tare::lower {
namespace {

constexpr int64_t kMaxSteps = 4096;

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialH, kInitialC, kPeepholes };

using Activation = std::function<Expr(const Expr&)>;

struct ActivationKind {
  std::string_view name;  // of the operator, where there is one
  int parameters;         // alpha, then beta
};
constexpr std::array<ActivationKind, 11> kActivations = {{
    {"Relu", 0},
    {"Tanh", 0},
    {"Sigmoid", 0},
    {"Softsign", 0},
    {"Softplus", 0},
    {"LeakyRelu", 1},
    {"ThresholdedRelu", 1},
    {"Elu", 1},
    {"HardSigmoid", 2},
    {"Affine", 2},
    {"ScaledTanh", 2},
}};

const ActivationKind& activation_named(const std::string& name) {
  for (const ActivationKind& kind : kActivations) {
    if (std::equal(
            name.begin(), name.end(), kind.name.begin(), kind.name.end(),
            [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); })) {
      return kind;
    }
  }
  fail(ErrorCode::kUnsupported, "activation '{}' is not supported", name);
}

Activation activation(std::string_view name, const Attributes& parameters) {
  const auto parameter = [&](const std::string& key, float fallback) {
    return parameters.contains(key) ? std::get<float>(parameters.at(key)) : fallback;
  };
  return [=, alpha = parameter("alpha", 1), beta = parameter("beta", 0)](const Expr& x) {
    if (name == "Sigmoid") return sigmoid(x);  // these stay in the cell's own formula
    if (name == "Tanh") return tanh(x);
    if (name == "Affine") return x * alpha + beta;
    if (name == "ScaledTanh") return tanh(x * beta) * alpha;
    return call(std::string(name), {x}, parameters);
  };
}

// Those of every direction, one after the other. Each takes the parameters that it needs in turn.
std::vector<Activation> activations(const Layer& layer, const std::vector<std::string>& usual,
                                    int directions) {
  std::vector<std::string> names =
      layer.has("activations") ? layer.attribute("activations").texts : usual;
  for (size_t i = 0; names.size() < usual.size() * directions; ++i)
    names.push_back(usual[i % usual.size()]);
  std::array<size_t, 2> used = {};
  std::vector<Activation> all;
  for (const std::string& name : names) {
    const ActivationKind& kind = activation_named(name);
    Attributes parameters;
    for (int i = 0; i < kind.parameters; ++i) {
      const std::string key = i == 0 ? "alpha" : "beta";
      if (!layer.has("activation_" + key)) continue;
      const std::vector<float>& values = layer.attribute("activation_" + key).reals;
      if (used[i] < values.size()) parameters[key] = values[used[i]++];
    }
    all.push_back(activation(kind.name, parameters));
  }
  return all;
}

// Empty if the layer has none. A length below 0 or past the last step fails the run.
Expr sequence_lengths(const Layer& layer, const Dim& steps) {
  const Expr given = layer.optional(kLengths);
  return given ? cast(checked_count(given, steps), given.type()) : given;
}

// One direction's parameters. A state is h, and for an LSTM also c, each [batch, hidden].
struct Cell {
  const Layer& layer;
  int direction;
  Dim hidden;
  std::span<const Activation> functions;
  Expr recurrence = transpose_last(own(kR));
  Expr late_bias = {};  // of a GRU, where the reset gate applies after it
  Expr peepholes = own(kPeepholes);

  Expr own(Input input) const {
    const Expr all = layer.optional(input);
    return all ? squeeze(slice(all, 0, direction, 1), {0}) : all;
  }
  Expr gates(const Expr& all, int first, int count = 1) const {
    return slice(all, -1, hidden * first, hidden * count);
  }
  Expr activate(int which, const Expr& x) const {
    const float limit = layer.real("clip", 0);
    return functions[which](limit > 0 ? clip(x, -limit, limit) : x);
  }
};

Exprs rnn_step(const Cell& cell, const Expr& input, const Exprs& state) {
  return {cell.activate(0, matmul(state[0], cell.recurrence) + input)};
}

Exprs gru_step(const Cell& cell, const Expr& input, const Exprs& state) {
  const Expr& h = state[0];
  const bool late = cell.layer.flag("linear_before_reset");
  const Expr mixed = matmul(h, cell.gates(cell.recurrence, 0, late ? 3 : 2));
  const Expr update = cell.activate(0, cell.gates(input, 0) + cell.gates(mixed, 0));
  const Expr reset = cell.activate(0, cell.gates(input, 1) + cell.gates(mixed, 1));
  const Expr carried = late ? reset * (cell.gates(mixed, 2) + cell.late_bias)
                            : matmul(reset * h, cell.gates(cell.recurrence, 2));
  return {(1 - update) * cell.activate(1, cell.gates(input, 2) + carried) + update * h};
}

Exprs lstm_step(const Cell& cell, const Expr& input, const Exprs& state) {
  const Expr mixed = matmul(state[0], cell.recurrence) + input;
  const auto gate = [&](int which, const Expr& c) {
    const Expr sum = cell.gates(mixed, which);
    return cell.activate(0, cell.peepholes ? sum + cell.gates(cell.peepholes, which) * c : sum);
  };
  const Expr admit = gate(0, state[1]);
  const Expr keep = cell.layer.flag("input_forget") ? 1 - admit : gate(2, state[1]);
  const Expr c = keep * state[1] + admit * cell.activate(1, cell.gates(mixed, 3));
  c.id();  // both states read it
  return {gate(1, c) * cell.functions[2](c), c};
}

using Step = Exprs (*)(const Cell&, const Expr& input, const Exprs& state);

// What the input and the biases add to the gates, for all steps at once.
Expr projected(Cell& cell, const Expr& x) {
  const Expr sums = matmul(x, transpose_last(cell.own(kW)));
  const Expr both = cell.own(kBias);
  cell.late_bias = 0;
  if (!both) return sums;
  Expr second = slice(both, 0, sums[-1], sums[-1]);
  if (cell.layer.flag("linear_before_reset")) {
    cell.late_bias = cell.gates(second, 2);
    second = pad(cell.gates(second, 0, 2), 0, 0, cell.hidden);
  }
  return sums + (slice(both, 0, 0, sums[-1]) + second);
}

// Runs one direction. Gives every step's h, and then the last state.
Exprs unrolled(Cell cell, Step step, const Expr& x, Exprs state, bool backwards) {
  const int64_t steps = x[0].at_max();
  if (steps < 1 || steps > kMaxSteps) {
    fail(ErrorCode::kUnsupported, "it has {} steps; the limit is {}", steps, kMaxSteps);
  }
  const Expr inputs = pad(projected(cell, x), 0, 0, steps - x[0]);
  Expr lengths = sequence_lengths(cell.layer, x[0]);
  lengths = lengths ? along(lengths, 0, 2) : x.composer().number(x[0], DataType::kInt64);
  Exprs outputs(steps);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t t = backwards ? steps - 1 - i : i;
    const Expr input = reshape(slice(inputs, 0, t, 1), {x[1], inputs[2]});
    const Exprs next = step(cell, input, state);
    const Expr live = lengths > t;
    const bool always =
        live.is_constant() &&
        integers_in(reduce(Reduction::kMin, live, axis_range(0, live.rank())))[0] != 0;
    for (size_t k = 0; k < state.size(); ++k)
      state[k] = always ? next[k] : select(live, next[k], state[k]);
    outputs[t] = unsqueeze(always ? state[0] : select(live, state[0], 0), 0);
    for (const Expr& one : state) one.id();
  }
  state.insert(state.begin(), slice(concat(outputs, 0), 0, 0, x[0]));
  return state;
}

using CellKind = ops::RecurrentAttributes::Cell;

// The operator's cell, if it has one for the layer.
std::optional<CellKind> usual_cell(const Layer& layer, const std::vector<std::string>& usual) {
  if (layer.real("clip", 0) > 0 || layer.flag("input_forget") || layer.optional(kPeepholes) ||
      wide(layer[kX].type()) != DataType::kFloat32) {
    return {};
  }
  const std::vector<std::string> names =
      layer.has("activations") ? layer.attribute("activations").texts : usual;
  const auto are = [&](const std::vector<std::string>& wanted) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (activation_named(names[i]).name != wanted[i % wanted.size()]) return false;
    }
    return true;
  };
  const size_t directions = layer[kR][0].constant();
  if (usual.size() == 1 && names.size() >= directions && are({"Relu"})) return CellKind::kRelu;
  if (!are(usual)) return {};
  if (usual.size() != 2) return usual.size() == 1 ? CellKind::kTanh : CellKind::kLstm;
  return layer.flag("linear_before_reset") ? CellKind::kGruResetLate : CellKind::kGru;
}

// Gives every step's h as [step, direction, batch, hidden], and then each last state without the
// first of those axes. So is `start`.
Exprs rolled(const Layer& layer, ops::RecurrentAttributes op, const Expr& x, const Exprs& start) {
  const Dim directions = layer[kR][0];
  const Dim hidden = layer[kR][-1];
  const Dim width = hidden * op.gates();
  Expr gates = matmul(x, transpose_last(merge_axes(layer[kW], 0, 2)));
  Expr late_bias = filled(layer.composer, 0, DataType::kFloat32, {directions, hidden});
  if (const Expr both = layer.optional(kBias)) {
    Expr second = slice(both, 1, width, width);
    if (op.cell == CellKind::kGruResetLate) {
      late_bias = slice(second, 1, 2 * hidden, hidden);
      second = pad(slice(second, 1, 0, 2 * hidden), 1, 0, hidden);
    }
    gates = gates + merge_axes(slice(both, 1, 0, width) + second, 0, 2);
  }
  Expr lengths = sequence_lengths(layer, x[0]);
  if (!lengths) {
    lengths = filled(layer.composer, static_cast<double>(x[0].highest()), DataType::kInt32, {x[1]});
  }
  Exprs inputs = {split_axis(gates, 2, {directions, width}), transpose_last(layer[kR]),
                  move_axis(stack(start, 0), 1, 2), lengths};
  if (op.cell == CellKind::kGruResetLate) inputs.push_back(late_bias);
  const Expr all = move_axis(emit<ops::Recurrent>(op, inputs), 2, 1);
  Exprs results = {slice(all, 0, 0, x[0])};
  for (int k = 0; k < op.states(); ++k) results.push_back(squeeze(slice(all, 0, x[0] + k, 1), {0}));
  return results;
}

Outputs recurrent(const Layer& layer, Step step, const std::vector<std::string>& usual,
                  int states) {
  const bool batch_first = layer.flag("layout");
  const auto time_first = [&](const Expr& x) { return batch_first ? move_axis(x, 0, 1) : x; };
  const Expr x = time_first(layer[kX]);
  if (x.rank() != 3) fail("its input must have 3 axes, not {}", text(x.shape()));
  const int mode = layer.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = mode == 2 ? 2 : 1;
  if (layer[kR].rank() != 3 || layer[kR][0] != directions) {
    fail("its recurrent weights are {}, for {} directions", text(layer[kR].shape()), directions);
  }
  const Dim hidden = layer[kR][-1];
  Exprs start;
  for (int k = 0; k < states; ++k) {
    const Expr given = layer.optional(kInitialH + k);
    start.push_back(given ? time_first(given)
                          : filled(layer.composer, 0, x.type(), {directions, x[1], hidden}));
  }

  Exprs results;
  if (const std::optional<CellKind> kind = usual_cell(layer, usual)) {
    results = rolled(layer, {*kind, mode == 1}, x, start);
  } else {
    const std::vector<Activation> functions = activations(layer, usual, directions);
    std::vector<Exprs> parts(1 + states);
    for (int d = 0; d < directions; ++d) {
      Exprs state;
      for (const Expr& all : start) state.push_back(squeeze(slice(all, 0, d, 1), {0}));
      const Cell cell = {layer, d, hidden, std::span(functions).subspan(d * usual.size())};
      const Exprs one = unrolled(cell, step, x, state, mode == 1 || d == 1);
      for (int k = 0; k <= states; ++k) parts[k].push_back(unsqueeze(one[k], k == 0 ? 1 : 0));
    }
    for (int k = 0; k <= states; ++k) results.push_back(concat(parts[k], k == 0 ? 1 : 0));
  }
  Exprs outputs = {batch_first ? move_axis(results[0], 2, 0) : results[0]};
  for (int k = 1; k <= states; ++k) outputs.push_back(time_first(results[k]));
  return outputs;
}

Outputs rnn(const Layer& layer) { return recurrent(layer, rnn_step, {"Tanh"}, 1); }
Outputs gru(const Layer& layer) { return recurrent(layer, gru_step, {"Sigmoid", "Tanh"}, 1); }
Outputs lstm(const Layer& layer) {
  return recurrent(layer, lstm_step, {"Sigmoid", "Tanh", "Tanh"}, 2);
}

}  // namespace

Family recurrent_family() {
  constexpr std::string_view kNote = "up to 4096 steps with other activations, a clip or peepholes";
  return {"Recurrent layers",
          {
              {"GRU", 6,
               "activation_alpha activation_beta activations clip direction hidden_size layout "
               "linear_before_reset",
               gru, kNote},
              {"LSTM", 8,
               "activation_alpha activation_beta activations clip direction hidden_size "
               "input_forget layout",
               lstm, kNote},
              {"RNN", 6,
               "activation_alpha activation_beta activations clip direction hidden_size layout",
               rnn, kNote},
          }};
}

}  // namespace tare::lower
