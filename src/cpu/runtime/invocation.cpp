#include "cpu/runtime/invocation.h"

#include <algorithm>

#include "base/failure.h"
#include "engine/views.h"

namespace tare::cpu {
namespace {

constexpr double kCyclesWorthAThread = 10'000;

}  // namespace

Invocation::Invocation(const Program& program, const Step& step, const RunFrame& frame,
                       const std::byte* weights, Workers* workers)
    : step_(step), call_(std::get<CpuCall>(step.call)), symbols_(frame.symbols), workers_(workers) {
  const int count = static_cast<int>(step.views.size()) - (step.has_scratch ? 1 : 0);
  expect(inputs() >= 0 && inputs() < count && operands() >= 0 && operands() < count - inputs() &&
             count <= kMaxViews,
         "a view for each input, operand and output");
  outputs_ = count - inputs() - operands();

  for (int i = 0; i < static_cast<int>(step.views.size()); ++i) {
    const View& view = step.views[i];
    const Space space = program.buffers[view.buffer].space;
    if (i < inputs() + operands()) {
      expect(space != Space::kStreamed, "weights that are in memory");
    } else {
      expect(is_writable(space), "to write only what it may");
    }
    const Tensor tensor =
        resolve(view, workers == nullptr ? nullptr : address_of(program, view, frame, weights));
    if (i < count) {
      views_[i] = tensor;
      continue;
    }
    expect(tensor.rank == 1 && (tensor.strides[0] == 1 || tensor.shape[0] <= 1) &&
               offset_of(program, view, symbols_) % sizeof(int64_t) == 0,
           "scratch that is dense and aligned");
    scratch_ = reinterpret_cast<float*>(tensor.data);
    scratch_floats_ = tensor.shape[0] * size_of(tensor.type) / size_of(DataType::kFloat32);
  }
}

Tensor Invocation::resolve(const View& view, std::byte* address) const {
  Tensor tensor{.data = address, .type = view.type, .rank = static_cast<int>(view.shape.size())};
  expect(tensor.rank <= kMaxRank, "fewer axes");
  int64_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const int64_t extent = std::max<int64_t>(view.shape[axis].at(symbols_), 0);
    expect(!__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) &&
               count <= kMaxElements,
           "fewer elements");
    tensor.shape[axis] = extent;
    tensor.strides[axis] = extent > 1 ? view.strides[axis].at(symbols_) : 0;
  }
  if (tensor.count() == 0) tensor.strides = {};
  return tensor;
}

void Invocation::refuse(std::string_view what) const {
  fail("step '{}' is damaged: its operation '{}' needs {}. Build the engine again.", step_.name,
       call_.operation, what);
}

void Invocation::fail_on_index() const {
  fail(ErrorCode::kInvalidArgument, "'{}': an index is out of range", step_.name);
}

bool Invocation::has(std::string_view name) const {
  return std::any_of(call_.attributes.begin(), call_.attributes.end(),
                     [&](const CpuCall::Attribute& attribute) { return attribute.name == name; });
}

void Invocation::expect_views(int inputs, int outputs) const {
  expect(call_.inputs == inputs && outputs_ == outputs, "another number of inputs or outputs");
}

const CpuCall::Attribute& Invocation::attribute(std::string_view name) const {
  for (const CpuCall::Attribute& attribute : call_.attributes) {
    if (attribute.name == name) return attribute;
  }
  refuse(fmt::format("the attribute '{}'", name));
}

int64_t Invocation::integer(std::string_view name, int i, int64_t low, int64_t high) const {
  const std::vector<Dim>& values = attribute(name).integers;
  if (i < values.size()) {
    const int64_t value = values[i].at(symbols_);
    if (value >= low && value <= high) return value;
  }
  refuse(fmt::format("element {} of '{}' to be from {} to {}", i, name, low, high));
}

float Invocation::real(std::string_view name) const {
  const std::vector<float>& values = attribute(name).reals;
  if (values.empty()) refuse(fmt::format("a number for '{}'", name));
  return values.front();
}

Axes Invocation::axes(std::string_view name) const {
  Axes axes;
  for (int i = 0; i < attribute(name).integers.size(); ++i) {
    const int first = i == 0 ? 0 : axes[i - 1] + 1;
    axes.push_back(static_cast<int>(integer(name, i, first, input(0).rank - 1)));
  }
  return axes;
}

int Invocation::workers_for(const Work& work) const {
  expect(work.shared + work.scratch <= scratch_floats_, "more scratch");
  if (work.cycles < kCyclesWorthAThread) return 1;
  if (work.scratch == 0) return threads();
  return static_cast<int>(
      std::min<int64_t>(threads(), (scratch_floats_ - work.shared) / work.scratch));
}

}  // namespace tare::cpu
