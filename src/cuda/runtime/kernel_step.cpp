#include "cuda/runtime/kernel_step.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cuda/runtime/tensor_map.h"

namespace tare::cuda {
namespace {

// Whether the grid, or else every written view but the scratch, has an extent that `is_zero`.
template <class Test>
bool writes_nothing(const Step& step, const CudaCall& call, Test is_zero) {
  return std::any_of(call.grid.begin(), call.grid.end(), is_zero) ||
         std::all_of(
             step.views.begin(), step.views.end() - int{step.has_scratch}, [&](const View& view) {
               return !view.written || std::any_of(view.shape.begin(), view.shape.end(), is_zero);
             });
}

template <class T>
void put(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

}  // namespace

KernelStep::KernelStep(const Resident& resident, const Step& step, const CudaCall& call, int* fault)
    : resident_(resident),
      step_(step),
      call_(call),
      fault_(fault),
      may_be_empty_(writes_nothing(step, call_, [](const Dim& d) { return d.lowest() <= 0; })),
      // The driver reads the struct with the padding that its alignment adds.
      arguments_(round_up(std::max(call_.struct_bytes, 1), kTensorMapBytes)) {
  for (const View& view : step.views) {
    const Space space = resident.engine.program.buffers[view.buffer].space;
    depends_on_ports_ |= space == Space::kInput || space == Space::kOutput;
  }
  for (size_t axis = 0; axis < grid_.size(); ++axis) {
    grid_[axis] = static_cast<unsigned>(std::max<int64_t>(call_.grid[axis].at_max(), 1));
  }
}

SymbolWatch KernelStep::symbols() const {
  SymbolWatch watch;
  for (const View& view : step_.views) watch.add(view);
  watch.add(call_.grid);
  for (const CudaCall::Field& field : call_.fields) watch.add(field.value);
  for (const TensorMapRecipe& map : call_.maps) {
    watch.add(map.offset);
    for (const Shape* dims : {&map.sizes, &map.strides, &map.lower_corner, &map.upper_corner}) {
      watch.add(*dims);
    }
  }
  return watch;
}

// Graphs have programmatic edges from CUDA 12.3.
bool KernelStep::may_start_early() const {
  return CUDA_VERSION >= 12000 && call_.starts_early && resident_.driver_version >= 12030 &&
         resident_.engine.program.target.gpu.sm >= 90;
}

void KernelStep::fill(const CudaCall::Field& field, const RunFrame& frame, std::byte* to) const {
  using Kind = CudaCall::Field::Kind;
  switch (field.kind) {
    case Kind::kInt32: return put(to, static_cast<int32_t>(field.value.at(frame.symbols)));
    case Kind::kInt64: return put(to, field.value.at(frame.symbols));
    case Kind::kPointer: return put(to, resident_.address(step_.views[field.index], frame));
    case Kind::kFault: return put(to, fault_);
    case Kind::kTensorMap: {
      const TensorMapRecipe& map = call_.maps[field.index];
      std::byte* view = resident_.address(step_.views[map.view], frame);
      if (view != nullptr) encode_tensor_map(map, view, frame.symbols, to);
    }
  }
}

bool KernelStep::update(const RunFrame& frame) {
  empty_ = writes_nothing(step_, call_, [&](const Dim& d) { return d.at(frame.symbols) <= 0; });
  if (empty_) return false;

  bool changed = false;
  for (size_t axis = 0; axis < grid_.size(); ++axis) {
    const auto extent = static_cast<unsigned>(call_.grid[axis].at(frame.symbols));
    changed |= std::exchange(grid_[axis], extent) != extent;
  }
  for (const CudaCall::Field& field : call_.fields) {
    using Kind = CudaCall::Field::Kind;
    const size_t bytes = field.kind == Kind::kTensorMap ? kTensorMapBytes
                         : field.kind == Kind::kInt32   ? sizeof(int32_t)
                                                        : sizeof(int64_t);
    std::byte* place = arguments_.data() + field.offset;
    std::byte before[kTensorMapBytes];
    std::memcpy(before, place, bytes);
    fill(field, frame, place);
    changed |= std::memcmp(before, place, bytes) != 0;
  }
  return changed;
}

void KernelStep::enqueue(CUstream stream, [[maybe_unused]] bool early) {
  CUfunction kernel = resident_.kernels[call_.code];
  void* parameters[] = {arguments_.data()};
  const auto threads = static_cast<unsigned>(call_.threads);
  const auto shared = static_cast<unsigned>(call_.shared_bytes);
#if CUDA_VERSION >= 12000
  if (early) {
    CUlaunchAttribute overlap = {};
    overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    overlap.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config = {grid_[0], grid_[1], grid_[2], threads,  1,
                                   1,        shared,   stream,   &overlap, 1};
    TARE_CU(cuLaunchKernelEx, &config, kernel, parameters, nullptr);
    return;
  }
#endif
  TARE_CU(cuLaunchKernel, kernel, grid_[0], grid_[1], grid_[2], threads, 1, 1, shared, stream,
          parameters, nullptr);
}

void KernelStep::patch(CUgraphExec graph, CUgraphNode node) {
  void* parameters[] = {arguments_.data()};
  const CUDA_KERNEL_NODE_PARAMS values = {
      .func = resident_.kernels[call_.code],
      .gridDimX = grid_[0],
      .gridDimY = grid_[1],
      .gridDimZ = grid_[2],
      .blockDimX = static_cast<unsigned>(call_.threads),
      .blockDimY = 1,
      .blockDimZ = 1,
      .sharedMemBytes = static_cast<unsigned>(call_.shared_bytes),
      .kernelParams = parameters};
  TARE_CU(cuGraphExecKernelNodeSetParams, graph, node, &values);
}

}  // namespace tare::cuda
