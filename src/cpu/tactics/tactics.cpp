#include "cpu/tactics/tactics.h"

#include <algorithm>
#include <cmath>

#include "base/units.h"

namespace tare::cpu {
namespace {

constexpr double kFlopsPerCycle = 32;
constexpr double kStepSeconds = 1.5e-6;      // to look at its views and wake the threads
constexpr double kCyclesPerThread = 20'000;  // less is not worth a thread's scratch

// Activations of this size stay in the last cache from one step to the next, and come faster.
constexpr double kCachedBytes = 12 * kMiB;
constexpr double kCacheSpeedUp = 4;

// For each element, on vectors of eight.
double cycles_of(const Term& term, const Formula& formula) {
  const bool on_floats =
      is_float(term.type) && (term.a < 0 || is_float(formula.terms[term.a].type));
  switch (term.fn) {
    case Fn::kResult:
    case Fn::kConstant:
    case Fn::kDim: return 0;
    case Fn::kOperand: return on_floats || size_of(term.type) == 1 ? 0.1 : 1;
    case Fn::kSelect:
    case Fn::kIndex: return 2;
    case Fn::kCast: return term.type == DataType::kFloat32 ? 0.1 : 2;
    case Fn::kQuantise:
    case Fn::kRound: return 0.3;
    case Fn::kNeg:
    case Fn::kAbs:
    case Fn::kFloor:
    case Fn::kAdd:
    case Fn::kSub:
    case Fn::kMul:
    case Fn::kMin:
    case Fn::kMax:
    case Fn::kLeaky: return on_floats ? 0.15 : 6;
    case Fn::kSqrt:
    case Fn::kDiv: return on_floats ? 0.6 : 10;
    case Fn::kExp:
    case Fn::kSigmoid: return 1.5;
    case Fn::kErf:
    case Fn::kGelu:
    case Fn::kTanh:
    case Fn::kSoftplus: return 2.5;
    default: return on_floats ? 20 : 6;
  }
}

}  // namespace

Cpu::Cpu(const BackendOptions& options)
    : threads_(std::max(options.threads, 1)),
      cycles_per_second_(options.target.fp32_flops / kFlopsPerCycle),
      bandwidth_(options.target.memory_bandwidth) {}

double Cpu::seconds(const Cost& cost) const {
  double threads = std::clamp<double>(cost.cycles / kCyclesPerThread, 1, threads_);
  if (cost.tasks > 0) threads = std::min(threads, cost.tasks / std::ceil(cost.tasks / threads_));
  const double computing = cost.cycles / cycles_per_second_ / threads;
  const double cached = std::min(cost.moved_bytes, kCachedBytes);
  const double moving = (cost.moved_bytes - cached + cached / kCacheSpeedUp) / bandwidth_;
  // Computing hides much of the waiting for memory, but not all.
  return kStepSeconds + std::hypot(computing + moving / 2, moving + cost.weight_bytes / bandwidth_);
}

int64_t Cpu::scratch_bytes(int64_t floats_per_thread, double cycles) const {
  const double threads = std::clamp<double>(cycles / kCyclesPerThread, 1, threads_);
  return floats_per_thread * size_of(DataType::kFloat32) * static_cast<int64_t>(threads);
}

Tactic make_tactic(std::string name, std::string operation, const Problem& problem,
                   std::function<Attributes()> attributes) {
  Tactic tactic{.name = std::move(name)};
  const auto operands = static_cast<int>(problem.operands.size());
  for (int i = 0; i < operands; ++i) tactic.may_overwrite.push_back(problem.operand_view(i));
  tactic.call = [call = CpuCall{.operation = std::move(operation),
                                .inputs = static_cast<int>(problem.inputs.size()),
                                .operands = operands,
                                .epilogue = problem.epilogue},
                 attributes = std::move(attributes)] {
    CpuCall whole = call;
    whole.attributes = attributes();
    return Call(std::move(whole));
  };
  return tactic;
}

bool is_dense_along(const Strided& tensor, int axis) {
  return tensor.type == DataType::kFloat32 &&
         (tensor.strides[axis] == 1 || tensor.shape[axis] == 1);
}

double moved_bytes(const Problem& problem) {
  double bytes = 0;
  for (int i = 0; i < problem.scratch_view(); ++i) {
    const Strided& view = problem.view(i);
    if (!view.constant) bytes += usual_count(view) * static_cast<double>(size_of(view.type));
  }
  return bytes;
}

double epilogue_cycles(const Problem& problem, int axis) {
  const Strided& output = problem.outputs[0];
  double cycles = axis < 0 || is_dense_along(output, axis) ||
                          (size_of(output.type) == 1 && output.strides[axis] == 1)
                      ? 0.15
                      : 1;
  for (const Term& term : problem.epilogue.terms) cycles += cycles_of(term, problem.epilogue);
  return cycles * usual_count(output);
}

}  // namespace tare::cpu
