#include "import/onnx/control.h"

#include <algorithm>

#include "graph/intervals.h"
#include "import/flow/control.h"
#include "import/sizes.h"

namespace tare::onnx {
namespace {

using lower::Expr;
using lower::Exprs;
using lower::Layer;
using lower::Turn;

constexpr int64_t kMaxUnrolled = 4096;

const Body& graph_in(const Node& node, std::string_view attribute) {
  for (const Attribute& one : node.attributes) {
    if (one.name == attribute && one.graph) return *one.graph;
  }
  fail("it has no {}", attribute);
}

Exprs some(const Exprs& all, size_t begin, size_t end) {
  if (begin > end || end > all.size()) fail("it and its body have too few inputs or outputs");
  return {all.begin() + begin, all.begin() + end};
}

Exprs followed_by(Exprs first, const Exprs& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

Exprs import_turn(lower::Composer& composer, const Dim& number,
                  const std::function<Exprs()>& import) {
  composer.turns.push_back(number);
  const Result<Exprs> results = guarded(import);
  composer.turns.pop_back();
  return unwrap(results);
}

// A number that is never more than `most`, measured unless the shapes decide it.
Dim number_in(const Expr& x, int64_t most) {
  if (x.count() != 1) fail("expected one number, but got a tensor of {}", text(x.shape()));
  const Expr number = clip(cast(x, DataType::kInt64), 0, most);
  if (const std::optional<Dim> known = lower::known_sizes_in(number)[0]) return *known;
  lower::Composer& composer = x.composer();
  const ValueId id = number.id();
  const double implied = Intervals(composer.graph)[id].high;
  if (implied < static_cast<double>(most))
    most = std::max(static_cast<int64_t>(implied), int64_t{1});
  return composer.graph.add_measure(id, {composer.layer, 0, most, most}, {composer.layer});
}

Exprs lower_if(const Node& node, const Layer& layer, const ImportBody& import) {
  const Dim condition = number_in(layer[0], 1);
  const auto then_arm = [&] { return import(graph_in(node, "then_branch"), {}); };
  const auto else_arm = [&] { return import(graph_in(node, "else_branch"), {}); };
  if (condition.is_constant()) return condition != 0 ? then_arm() : else_arm();
  return lower::branch(layer.composer, condition, then_arm, else_arm);
}

// Sequences exist only while importing, so a loop that works on them is unrolled.
bool uses_sequences(const Body& body) {
  return std::any_of(body.nodes.begin(), body.nodes.end(), [](const Node& node) {
    return node.type.find("Sequence") != std::string::npos && node.type != "ReverseSequence";
  });
}

Exprs unrolled(const Dim& turns, Turn state,
               const std::function<Turn(const Dim&, const Exprs&)>& body) {
  if (!turns.is_constant() || turns.constant() > kMaxUnrolled) {
    fail(ErrorCode::kUnsupported, "a loop over sequences needs a fixed number of turns, up to {}",
         kMaxUnrolled);
  }
  std::vector<Exprs> rows;
  for (int64_t turn = 0; turn < turns.constant(); ++turn) {
    if (state.goes_on && !state.goes_on.is_constant()) {
      fail(ErrorCode::kUnsupported, "the data cannot end a loop over sequences");
    }
    if (state.goes_on && number_in(state.goes_on, 1) == 0) break;
    state = body(turn, state.carried);
    rows.resize(state.rows.size());
    for (const Expr& result : followed_by(state.carried, state.rows)) {
      if (!result) return {};
    }
    for (size_t k = 0; k < rows.size(); ++k) rows[k].push_back(state.rows[k]);
  }
  for (const Exprs& kind : rows) state.carried.push_back(lower::stack(kind, 0));
  return state.carried;
}

Exprs lower_loop(const Node& node, const Layer& layer, int64_t bound, const ImportBody& import) {
  lower::Composer& composer = layer.composer;
  const Body& body = graph_in(node, "body");
  const Dim turns = layer.optional(0) ? number_in(layer[0], lower::kEndless) : lower::kEndless;
  const size_t given = layer.inputs.size();
  const Turn first{layer.optional(1), some(layer.inputs, std::min<size_t>(2, given), given)};
  const auto turn = [&](const Dim& number, const Exprs& carried) -> Turn {
    const Exprs leading = {
        composer.number(number, DataType::kInt64),
        composer.constant(Array::of({}, std::array<int64_t, 1>{1}).converted(DataType::kBool))};
    const Exprs results =
        import_turn(composer, number, [&] { return import(body, followed_by(leading, carried)); });
    const Exprs next = some(results, 1, 1 + carried.size());
    if (!results[0]) return {.carried = {Expr()}};
    return {results[0], next, some(results, 1 + carried.size(), results.size())};
  };
  if (uses_sequences(body)) return unrolled(turns, first, turn);
  const std::string flags = turns.depends_on_data() ? lower::flags_to_fix(layer[0]) : "";
  return lower::loop(composer, {.turns = turns, .bound = bound, .flags = flags}, first, turn);
}

// A list with an entry for each scanned input or output.
Dims each_of(const Layer& layer, std::string_view name, size_t count) {
  const Dims values = layer.integers(name, Dims(count, 0));
  if (values.size() != count) fail("'{}' has {} entries, not {}", name, values.size(), count);
  return values;
}

Exprs scanned(const Body& body, const Layer& layer, const Exprs& inputs, const ImportBody& import) {
  const size_t states = inputs.size() - layer.positive("num_scan_inputs");
  const Exprs sequences = some(inputs, states, inputs.size());
  if (body.outputs.size() < states) fail("its body has too few outputs");
  const size_t kinds = body.outputs.size() - states;
  const Dims axes = each_of(layer, "scan_input_axes", sequences.size());
  const Dims reversed =
      each_of(layer, layer.opset < 9 ? "directions" : "scan_input_directions", sequences.size());
  const Dims backwards = each_of(layer, "scan_output_directions", kinds);
  const Dim turns = sequences[0][axes[0]];
  for (size_t i = 0; i < sequences.size(); ++i) {
    layer.composer.require_equal(sequences[i][axes[i]], turns, "the scanned lengths");
    sequences[i].id();
  }

  const auto turn = [&](const Dim& number, Exprs arguments) -> Turn {
    for (size_t i = 0; i < sequences.size(); ++i) {
      const int axis = sequences[i].axis(axes[i]);
      const Dim position = reversed[i] != 0 ? turns - 1 - number : number;
      arguments.push_back(lower::squeeze(lower::slice(sequences[i], axis, position, 1), {axis}));
    }
    const Exprs results =
        import_turn(layer.composer, number, [&] { return import(body, arguments); });
    return {{}, some(results, 0, states), some(results, states, results.size())};
  };
  Exprs outputs = lower::loop(layer.composer,
                              {.turns = turns, .backwards = {backwards.begin(), backwards.end()}},
                              {.carried = some(inputs, 0, states)}, turn);
  const Dims places = each_of(layer, "scan_output_axes", kinds);
  for (size_t k = 0; k < kinds && !outputs.empty(); ++k) {
    Expr& rows = outputs[states + k];
    rows = lower::move_axis(rows, 0, rows.axis(places[k]));
  }
  return outputs;
}

// In opset 8 every input and output has a batch before its other axes.
Exprs lower_scan(const Node& node, const Layer& layer, const ImportBody& import) {
  const Body& body = graph_in(node, "body");
  if (layer.opset >= 9) return scanned(body, layer, layer.inputs, import);
  if (layer.optional(0)) fail(ErrorCode::kUnsupported, "`sequence_lens` is not supported");
  const Exprs batched = some(layer.inputs, 1, layer.inputs.size());
  for (const Expr& x : batched) x.id();
  return lower::loop(layer.composer, {layer[1][0]}, {}, [&](const Dim& item, const Exprs&) -> Turn {
    Exprs inputs;
    for (const Expr& x : batched)
      inputs.push_back(lower::squeeze(lower::slice(x, 0, item, 1), {0}));
    const Exprs results = scanned(body, layer, inputs, import);
    return {.rows = results.empty() ? Exprs{Expr()} : results};
  });
}

}  // namespace

bool holds_graphs(const Node& node) {
  const std::string key = key_of(node);
  return key == "If" || key == "Loop" || key == "Scan";
}

Exprs lower_control(const Node& node, const Layer& layer,
                    const std::map<std::string, int64_t>& bounds, const ImportBody& import) {
  if (node.type == "If") return lower_if(node, layer, import);
  if (node.type == "Scan") return lower_scan(node, layer, import);
  const auto bound = bounds.find(layer.composer.layer);
  return lower_loop(node, layer, bound != bounds.end() ? bound->second : lower::kEndless, import);
}

}  // namespace tare::onnx
