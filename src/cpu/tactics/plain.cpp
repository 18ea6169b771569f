#include <algorithm>
#include <cmath>

#include "cpu/runtime/layout.h"
#include "cpu/tactics/products.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/gather.h"
#include "graph/ops/moments.h"
#include "graph/ops/normalize.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/recurrent.h"
#include "graph/ops/reduce.h"
#include "graph/ops/resize.h"
#include "graph/ops/scan.h"
#include "graph/ops/scatter.h"
#include "graph/ops/softmax.h"
#include "graph/ops/suppress.h"
#include "graph/ops/top_k.h"

namespace tare::cpu {
namespace {

// All that differs between these operators' tactics, but for their attributes.
struct Plain {
  const char* operation;
  double cycles = 0;  // beside the epilogue's
  bool overwrites_input = false;
  int64_t scratch = 0;  // floats for each thread
  int64_t shared = 0;   // and for all of them
};

// The axis on which a tensor is densest; -1 if it has one element.
int inner_axis(const Strided& tensor) {
  int inner = -1;
  const auto stride = [&](int axis) { return std::abs(tensor.strides[axis].at_usual()); };
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] == 1 || stride(axis) == 0) continue;
    if (inner < 0 || stride(axis) < stride(inner)) inner = axis;
  }
  return inner;
}

// For the lines along `axes`, at `cycles` an element beside loading it.
double line_cycles(const Problem& problem, const std::vector<int>& axes, double cycles) {
  const Strided& x = problem.inputs[0];
  double length = 1;
  for (const int axis : axes) length *= usual(x.shape[axis]);
  const bool is_along = std::count(axes.begin(), axes.end(), inner_axis(x)) > 0;
  return usual_count(x) * (cycles + (is_along ? 0.2 : 1.5) + 60 / std::max(length, 1.0));
}

// For each row that generate() asks for, and each element of it.
double generated_cycles(const Problem& problem, double per_row, double per_element) {
  const Strided& y = problem.outputs[0];
  const int axis = inner_axis(y);
  const double width = axis < 0 ? 1 : std::clamp(usual(y.shape[axis]), 1.0, 256.0);
  return usual_count(y) * (per_element + per_row / width);
}

CpuCall::Attribute axes_attribute(const std::vector<int>& axes) {
  return {"axes", {axes.begin(), axes.end()}};
}

Attributes attributes_of(const ops::Elementwise& /*op*/) { return {}; }
Plain plain(const ops::Elementwise& /*op*/, const Problem& problem) {
  const int axis = inner_axis(problem.outputs[0]);
  double cycles = 0;
  for (const Strided& operand : problem.operands) {
    const bool is_across = axis >= 0 && operand.shape[axis] != 1 && inner_axis(operand) != axis;
    if (is_across) cycles += usual_count(problem.outputs[0]);
  }
  return {"elementwise", cycles};
}

Attributes attributes_of(const ops::Gather& op) {
  return {{"axis", {op.axis}}, {"elements", {op.elements}}, {"checked", {op.checked}}};
}
Plain plain(const ops::Gather& op, const Problem& problem) {
  return {"gather", generated_cycles(problem, 100, op.elements ? 6 : 0.5)};
}

Attributes attributes_of(const ops::Moments& op) { return {axes_attribute(op.axes)}; }
Plain plain(const ops::Moments& op, const Problem& problem) {
  return {"moments", line_cycles(problem, op.axes, 0.5)};
}

Attributes attributes_of(const ops::Normalize& op) {
  return {axes_attribute(op.axes),
          {.name = "epsilon", .reals = {op.epsilon}},
          {"centred", {op.centred}}};
}
Plain plain(const ops::Normalize& op, const Problem& problem) {
  return {"normalize", line_cycles(problem, op.axes, 1), true};
}

Attributes attributes_of(const ops::Pad& op) {
  const auto real = static_cast<float>(op.value);
  const int64_t integer = std::abs(op.value) < 0x1p63 ? static_cast<int64_t>(op.value)
                                                      : cast_to_integer(real, DataType::kInt64);
  return {enum_attribute("mode", op.mode), {"before", op.before}, {"value", {integer}, {real}}};
}
Plain plain(const ops::Pad& /*op*/, const Problem& problem) {
  return {"pad", generated_cycles(problem, 100, 0.2)};
}

Attributes attributes_of(const ops::Pool& op) {
  const Shape none(op.axes.size(), 0);
  Attributes attributes = window_attributes(op.axes);
  attributes.push_back(enum_attribute("kind", op.kind));
  attributes.push_back({"counted_begin", op.counted_begin.empty() ? none : op.counted_begin});
  attributes.push_back({"counted_end", op.counted_end.empty() ? none : op.counted_end});
  return attributes;
}
Plain plain(const ops::Pool& op, const Problem& problem) {
  double taps = 1;
  for (const ops::Sliding& axis : op.axes) taps *= static_cast<double>(axis.size);
  const bool on_vectors = is_dense_along(problem.inputs[0], 1) && taps <= kMaxWindowTaps;
  const double cycles = on_vectors ? generated_cycles(problem, 1.5 * taps, 0.1 * taps)
                                   : generated_cycles(problem, 50, 80 + 4 * taps);
  // At other shapes its channels may count as dense, so it always has the scratch for that.
  return {"pool", cycles, false, kWindowScratch};
}

Attributes attributes_of(const ops::Recurrent& op) {
  return {enum_attribute("cell", op.cell), {"reverse", {op.reverse}}};
}
Plain plain(const ops::Recurrent& /*op*/, const Problem& problem) {
  const Shape& y = problem.outputs[0].shape;
  const int64_t hidden = y[3].constant();
  const double reuse = std::clamp(usual(y[1]), 1.0, 4.0);  // of each weight that is read
  return {"recurrent", problem.flops() / (8 * reuse) + 4 * usual_count(problem.inputs[0]), false,
          recurrent_scratch(hidden),
          (y[1] * y[2]).at_max() * kRecurrentRows * recurrent_pitch(hidden)};
}

Attributes attributes_of(const ops::Reduce& op) {
  return {enum_attribute("kind", op.kind),
          axes_attribute(op.axes),
          {"last_of_ties", {op.last_of_ties}}};
}
Plain plain(const ops::Reduce& op, const Problem& problem) {
  return {"reduce", line_cycles(problem, op.axes, op.kind <= ops::Reduce::Kind::kMean ? 0.3 : 2)};
}

Attributes attributes_of(const ops::Resize& op) {
  Attributes attributes = {{"step"},
                           {"start"},
                           {"unit"},
                           enum_attribute("mode", op.mode),
                           {.name = "cubic_a", .reals = {op.cubic_a}},
                           {"exclude_outside", {op.exclude_outside}}};
  for (const ops::Sampling& axis : op.axes) {
    attributes[0].integers.push_back(axis.step);
    attributes[1].integers.push_back(axis.start);
    attributes[2].integers.push_back(axis.unit);
  }
  return attributes;
}
Plain plain(const ops::Resize& op, const Problem& problem) {
  const int inner = inner_axis(problem.outputs[0]);
  const double taps = std::max(2.0 * static_cast<int>(op.mode), 1.0);
  double cycles = 0.3;
  for (int axis = 0; axis < std::ssize(op.axes); ++axis) {
    if (!op.axes[axis].is_identity()) cycles *= taps * (axis == inner ? 8 : 1);
  }
  return {"resize", generated_cycles(problem, 150 * taps, cycles)};
}

Attributes attributes_of(const ops::Softmax& op) {
  return {axes_attribute({op.axis}), {"log", {op.log}}};
}
Plain plain(const ops::Softmax& op, const Problem& problem) {
  return {"softmax", line_cycles(problem, {op.axis}, 2.5), true};
}

Attributes attributes_of(const ops::Scan& op) {
  return {axes_attribute({op.axis}), {"multiplies", {op.kind == ops::Scan::Kind::kProduct}}};
}
Plain plain(const ops::Scan& op, const Problem& problem) {
  return {"scan", line_cycles(problem, {op.axis}, 4), true};
}

Attributes attributes_of(const ops::Scatter& op) {
  return {axes_attribute({op.axis}),
          enum_attribute("reduction", op.reduction),
          {"checked", {op.checked}}};
}
Plain plain(const ops::Scatter& op, const Problem& problem) {
  return {"scatter", 3 * line_cycles(problem, {op.axis}, 0) + 30 * usual_count(problem.inputs[2]),
          true, problem.inputs[0].shape[op.axis].at_max() * kWideScratch};
}

Attributes attributes_of(const ops::Suppress& op) {
  return {{.name = "overlap", .reals = {op.overlap}},
          {.name = "threshold", .reals = {op.threshold}}};
}
Plain plain(const ops::Suppress& /*op*/, const Problem& problem) {
  const Strided& scores = problem.inputs[1];
  return {"suppress", 50 * usual_count(scores), false,
          2 * scores.shape[2].at_max() * kRankedScratch};
}

Attributes attributes_of(const ops::TopK& op) {
  return {axes_attribute({op.axis}), {"largest", {op.largest}}};
}
Plain plain(const ops::TopK& op, const Problem& problem) {
  return {"top_k", line_cycles(problem, {op.axis}, 4) + 400 * usual_count(problem.outputs[0]),
          false, op.k.at_max() * kRankedScratch};
}

template <class Operator>
void add_for(const Cpu& cpu, const Problem& problem, Tactics& tactics) {
  const auto* op = problem.op->as<Operator>();
  if (op == nullptr) return;
  const Plain how = plain(*op, problem);
  const double cycles = how.cycles + epilogue_cycles(problem, inner_axis(problem.outputs[0]));
  Tactic tactic = make_tactic(std::string("simd.") + how.operation, how.operation, problem,
                              [owner = problem.op, op] { return attributes_of(*op); });
  tactic.seconds = cpu.seconds({.cycles = cycles, .moved_bytes = moved_bytes(problem)});
  tactic.scratch_bytes = cpu.scratch_bytes(how.scratch, cycles) + how.shared * 4;
  if (how.overwrites_input) tactic.may_overwrite.push_back(0);
  tactics.push_back(std::move(tactic));
}

// For an operator that has no other: the operation of its name, with its "signature".
Tactic general_tactic(const Cpu& cpu, const Problem& problem) {
  const std::string name = general_name(*problem.op);
  Tactic tactic = make_tactic("simd." + name, name, problem, [op = problem.op] {
    return Attributes{{"signature", op->signature()}};
  });
  const double cycles = problem.flops() + epilogue_cycles(problem, inner_axis(problem.outputs[0]));
  tactic.seconds = cpu.seconds({.cycles = cycles, .moved_bytes = moved_bytes(problem)});
  return tactic;
}

}  // namespace

void add_plain_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics) {
  for (const auto add :
       {add_for<ops::Elementwise>, add_for<ops::Gather>, add_for<ops::Moments>,
        add_for<ops::Normalize>, add_for<ops::Pad>, add_for<ops::Pool>, add_for<ops::Recurrent>,
        add_for<ops::Reduce>, add_for<ops::Resize>, add_for<ops::Softmax>, add_for<ops::Scan>,
        add_for<ops::Scatter>, add_for<ops::Suppress>, add_for<ops::TopK>}) {
    add(cpu, problem, tactics);
  }
  if (tactics.empty()) tactics.push_back(general_tactic(cpu, problem));
}

}  // namespace tare::cpu
