// Execution contexts, on the program's own buffers and stream.
#include <algorithm>

#include "nvinfer/engine.h"

namespace nvinfer1::detail {
namespace {

class ExecutionContext final : public IExecutionContext {
 public:
  ExecutionContext(const CudaEngine& engine, bool owns_arena)
      : engine_(engine),
        has_arena_(owns_arena || engine.getDeviceMemorySize() == 0),
        context_(open(has_arena_ ? std::span<std::byte>() : placeholder_arena())),
        bindings_(engine.ports.size()),
        times_(engine.steps.size()) {
    for (size_t i = 0; i < bindings_.size(); ++i) {
      const tare::Port& port = engine.ports[i];
      bindings_[i] = {port.max, !engine.is_input(static_cast<int32_t>(i)) || engine.lead > 0 ||
                                    port.min == port.max};
    }
  }

  const ICudaEngine& getEngine() const override { return engine_; }
  void setProfiler(IProfiler* profiler) override { profiler_ = profiler; }
  IProfiler* getProfiler() const override { return profiler_; }

  bool setInputShape(const char* name, const Dims& dims) override {
    return attempt(engine_.logger, [&] {
      Binding& binding = bindings_[engine_.index_of(name)];
      if (engine_.lead > 0) fail("an engine with an implicit batch takes its size in enqueue()");
      if (dims.nbDims < 0 || dims.nbDims > Dims::MAX_DIMS) fail("nbDims is {}", dims.nbDims);
      int64_t wide[Dims::MAX_DIMS];
      std::copy_n(dims.d, dims.nbDims, wide);
      unwrap(context_.set_shape(name, {wide, wide + dims.nbDims}));
      binding.dims.assign(wide, wide + dims.nbDims);
      binding.is_shaped = true;
    });
  }

  Dims getTensorShape(const char* name) const override {
    return attempt(engine_.logger, kUnset, [&] {
      const int32_t index = engine_.index_of(name);
      const bool is_known =
          engine_.is_input(index) ? bindings_[index].is_shaped : allInputDimensionsSpecified();
      return is_known ? engine_.without_batch(unwrap(context_.shape(name)))
                      : engine_.getTensorShape(name);
    });
  }

  Dims getTensorStrides(const char* name) const override {
    Dims strides = getTensorShape(name);
    int32_t stride = 1;
    for (int axis = strides.nbDims - 1; axis >= 0; --axis)
      stride *= std::exchange(strides.d[axis], stride);
    return strides;
  }

  int64_t getMaxOutputSize(const char* name) const override {
    return attempt<int64_t>(engine_.logger, -1,
                            [&] { return engine_.ports[engine_.index_of(name)].bytes; });
  }

  bool allInputDimensionsSpecified() const override {
    return std::all_of(bindings_.begin(), bindings_.end(),
                       [](const Binding& one) { return one.is_shaped; });
  }

  bool setTensorAddress(const char* name, void* data) override {
    return attempt(engine_.logger, [&] { bind(engine_.index_of(name), data); });
  }

  const void* getTensorAddress(const char* name) const override {
    return attempt<const void*>(engine_.logger, nullptr,
                                [&] { return bindings_[engine_.index_of(name)].data; });
  }

  bool setOutputAllocator(const char* name, IOutputAllocator* allocator) override {
    return attempt(engine_.logger, [&] {
      if (engine_.is_input(engine_.index_of(name)))
        fail("'{}' is an input, and takes no allocator", name);
      bindings_[engine_.index_of(name)].allocator = allocator;
    });
  }

  // A tare context keeps its arena, so another arena takes another context.
  void setDeviceMemoryV2(void* memory, int64_t size) override {
    if (engine_.getDeviceMemorySize() == 0 || (has_arena_ && memory == arena_ && memory != nullptr))
      return;
    has_arena_ = attempt(engine_.logger, [&] {
      if (memory == nullptr || size < 1) fail("setDeviceMemory was given no memory");
      context_ = open({static_cast<std::byte*>(memory), static_cast<size_t>(size)});
      arena_ = memory;
      for (int32_t i = 0; i < std::ssize(bindings_); ++i) {
        if (engine_.is_input(i)) unwrap(context_.set_shape(name_of(i), bindings_[i].dims));
        bind(i, bindings_[i].data);
      }
    });
  }

  bool enqueue(int32_t batch, void* const* bindings, cudaStream_t stream,
               cudaEvent_t* consumed) override {
    return attempt(engine_.logger, [&] { set_batch(batch); }) &&
           enqueueV2(bindings, stream, consumed);
  }

  bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* consumed) override {
    return attempt(engine_.logger, [&] {
      bind_all(bindings);
      launch(stream);
      if (consumed != nullptr && is_on_gpu()) record_event(*consumed, stream);
    });
  }

  bool enqueueV3(cudaStream_t stream) override {
    return attempt(engine_.logger, [&] { launch(stream); });
  }

  bool execute(int32_t batch, void* const* bindings) override {
    return attempt(engine_.logger, [&] { set_batch(batch); }) && executeV2(bindings);
  }

  bool executeV2(void* const* bindings) override {
    return attempt(engine_.logger, [&] {
      bind_all(bindings);
      launch(std::nullopt);
    });
  }

 private:
  struct Binding {
    tare::Dims dims;  // of an input
    bool is_shaped = true;
    void* data = nullptr;
    IOutputAllocator* allocator = nullptr;
  };

  // Shapes can be set and asked for before there is memory. Nothing ever runs at this address.
  std::span<std::byte> placeholder_arena() const {
    return {reinterpret_cast<std::byte*>(tare::Engine::kAlignment), engine_.getDeviceMemorySize()};
  }

  tare::Context open(std::span<std::byte> arena) const {
    return unwrap(engine_.engine.create_context({.arena = arena, .own_buffers = false}));
  }

  bool is_on_gpu() const { return engine_.engine.device() == tare::Device::kCuda; }
  const char* name_of(int32_t index) const { return engine_.getIOTensorName(index); }

  void bind(int32_t index, void* data) {
    unwrap(context_.bind(name_of(index), data));
    bindings_[index].data = data;
  }

  void bind_all(void* const* bindings) {
    if (bindings == nullptr) fail("the bindings are null");
    for (int32_t i = 0; i < std::ssize(bindings_); ++i) bind(i, bindings[i]);
  }

  // TensorRT 8 ignores the batch of an engine that has an explicit one, and programs count on that.
  void set_batch(int32_t batch) {
    if (engine_.lead == 0) return;
    if (batch < 1 || batch > engine_.getMaxBatchSize()) {
      fail("the batch is {}, and the engine takes 1 to {}; raise setMaxBatchSize()", batch,
           engine_.getMaxBatchSize());
    }
    for (int32_t i = 0; engine_.is_input(i); ++i) {
      bindings_[i].dims[0] = batch;
      unwrap(context_.set_shape(name_of(i), bindings_[i].dims));
    }
  }

  // With no stream, it waits.
  void launch(std::optional<cudaStream_t> stream) {
    if (!has_arena_) fail("the context has no device memory; call setDeviceMemory()");
    for (int32_t i = 0; i < std::ssize(bindings_); ++i) {
      const Binding& binding = bindings_[i];
      if (!binding.is_shaped)
        fail("input '{}' has no shape yet; call setInputShape() or setBindingDimensions()",
             name_of(i));
      if (binding.allocator == nullptr) continue;
      bind(i, binding.allocator->reallocateOutput(name_of(i), binding.data, engine_.ports[i].bytes,
                                                  tare::Engine::kAlignment));
    }
    if (profiler_ != nullptr) {
      if (stream && is_on_gpu()) await_stream(*stream);
      unwrap(context_.profile(times_));
      for (size_t i = 0; i < times_.size(); ++i)
        profiler_->reportLayerTime(engine_.steps[i].name.c_str(), times_[i]);
    } else {
      unwrap(stream ? context_.enqueue(*stream) : context_.run());
    }
    for (int32_t i = 0; i < std::ssize(bindings_); ++i) {
      if (bindings_[i].allocator == nullptr) continue;
      if (stream && is_on_gpu()) await_stream(*stream);  // the data may decide the shape
      bindings_[i].allocator->notifyShape(name_of(i), getTensorShape(name_of(i)));
    }
  }

  const CudaEngine& engine_;
  bool has_arena_;
  void* arena_ = nullptr;  // the program's
  mutable tare::Context context_;
  std::vector<Binding> bindings_;
  IProfiler* profiler_ = nullptr;
  std::vector<float> times_;
};

}  // namespace

IExecutionContext* CudaEngine::createExecutionContext(ExecutionContextAllocationStrategy strategy) {
  return attempt<IExecutionContext*>(logger, nullptr, [&] {
    return new ExecutionContext(*this,
                                strategy != ExecutionContextAllocationStrategy::kUSER_MANAGED);
  });
}

}  // namespace nvinfer1::detail
