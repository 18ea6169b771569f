// Execution contexts, on the program's own buffers and stream.
#include <algorithm>

#include "nvinfer/running/engine.h"
#include "tare/arena.h"

namespace nvinfer1::detail {
namespace {

class ExecutionContext final : public IExecutionContext {
 public:
  ExecutionContext(const CudaEngine& engine, std::shared_ptr<const void> own_arena)
      : engine_(engine),
        own_arena_(std::move(own_arena)),
        has_arena_(own_arena_ || engine.getDeviceMemorySize() == 0),
        context_(unwrap(engine.engine.create_context(
            {.arena = has_arena_ ? std::span<std::byte>() : placeholder_arena(),
             .own_buffers = false}))),
        times_(engine.steps.size()) {
    for (const IoTensor& tensor : engine.tensors) {
      const tare::Port& port = tensor.port;
      const bool is_fixed = !tensor.is_input || engine.lead > 0 || port.min == port.max;
      bindings_.push_back({tensor, port.max, is_fixed && !tensor.is_shape_tensor});
    }
    if (engine.counts.empty()) return;
    counts_ = unwrap(engine.engine.allocate(tare::Engine::kAlignment * std::ssize(engine.counts)));
    for (size_t i = 0; i < engine.counts.size(); ++i)
      unwrap(context_.bind(engine.counts[i], counts_.get() + i * tare::Engine::kAlignment));
  }

  const ICudaEngine& getEngine() const override { return engine_; }
  void setName(const char* name) override { name_ = text_of(name); }
  const char* getName() const override { return name_.c_str(); }
  int32_t getOptimizationProfile() const override { return profile_; }

  bool setOptimizationProfile(int32_t index) override {
    return attempt(engine_.logger, [&] {
      if (index < 0 || index >= engine_.getNbOptimizationProfiles())
        fail("there is no profile {}: the engine has {}", index,
             engine_.getNbOptimizationProfiles());
      profile_ = index;
    });
  }

  bool setInputShape(const char* name, const Dims& dims) override {
    return attempt(engine_.logger, [&] {
      Binding& binding = binding_of(name);
      if (engine_.lead > 0) fail("an engine with an implicit batch takes its size in enqueue()");
      if (dims.nbDims < 0 || dims.nbDims > Dims::MAX_DIMS) fail("nbDims is {}", dims.nbDims);
      const std::span<const int64_t> extents(dims.d, dims.nbDims);
      if (!binding.tensor.is_shape_tensor) return set_shape(binding, extents);
      if (!std::ranges::equal(extents, binding.tensor.dims))
        fail("'{}' is a shape tensor of {}; its memory gives its values", name,
             text(binding.tensor.dims));
    });
  }

  bool setInputShapeBinding(int32_t index, const int32_t* values) override {
    return attempt(engine_.logger, [&] {
      Binding& binding = binding_of(name_of(index));
      if (!binding.tensor.is_shape_tensor || values == nullptr)
        fail("binding {} is no shape tensor, or its values are null", index);
      set_values(binding, values);
    });
  }

  int64_t getMaxOutputSize(const char* name) const override {
    return attempt<int64_t>(engine_.logger, -1, [&] { return binding_of(name).tensor.port.bytes; });
  }

  bool allInputDimensionsSpecified() const override {
    return std::all_of(bindings_.begin(), bindings_.end(), [](const Binding& one) {
      return one.is_shaped || one.tensor.is_shape_tensor;
    });
  }

  bool allInputShapesSpecified() const override {
    return std::all_of(bindings_.begin(), bindings_.end(), [](const Binding& one) {
      return is_given(one) || !one.tensor.is_shape_tensor;
    });
  }

  int32_t inferShapes(int32_t room, const char** names) override {
    return attempt(engine_.logger, -1, [&] {
      int32_t lacking = 0;
      for (const Binding& binding : bindings_) {
        if (is_given(binding)) continue;
        if (names != nullptr && lacking < room) names[lacking] = binding.tensor.name.c_str();
        ++lacking;
      }
      if (lacking > 0) return lacking;
      read_shape_tensors();
      unwrap(context_.shape(bindings_.back().tensor.port.name));
      return 0;
    });
  }

  bool setTensorAddress(const char* name, void* data) override {
    return attempt(engine_.logger, [&] { bind(binding_of(name), data); });
  }

  const void* getTensorAddress(const char* name) const override {
    return attempt<const void*>(engine_.logger, nullptr, [&] { return binding_of(name).data; });
  }

  bool setOutputAllocator(const char* name, IOutputAllocator* allocator) override {
    return attempt(engine_.logger, [&] {
      if (binding_of(name).tensor.is_input) fail("'{}' is an input, and takes no allocator", name);
      binding_of(name).allocator = allocator;
    });
  }

  IOutputAllocator* getOutputAllocator(const char* name) const override {
    return attempt<IOutputAllocator*>(engine_.logger, nullptr,
                                      [&] { return binding_of(name).allocator; });
  }

  void setDeviceMemoryV2(void* memory, int64_t size) override {
    if (engine_.getDeviceMemorySize() == 0) return;
    has_arena_ = attempt(engine_.logger, [&] {
      if (memory == nullptr || size < 1) fail("setDeviceMemory was given no memory");
      unwrap(
          tare::move_arena(context_, {static_cast<std::byte*>(memory), static_cast<size_t>(size)}));
    });
  }

  bool setInputConsumedEvent(cudaEvent_t consumed) override {
    consumed_ = consumed;
    return true;
  }
  cudaEvent_t getInputConsumedEvent() const override { return consumed_; }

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
    return attempt(engine_.logger, [&] {
      launch(stream);
      if (consumed_ != nullptr && is_on_gpu()) record_event(consumed_, stream);
    });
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

  bool reportToProfiler() const override {
    return attempt(engine_.logger, [&] {
      if (getProfiler() == nullptr || !has_times_)
        fail("there has been no run with a profiler to report");
      for (size_t i = 0; i < times_.size(); ++i)
        getProfiler()->reportLayerTime(engine_.steps[i].name.c_str(), times_[i]);
    });
  }

 private:
  struct Binding {
    const IoTensor& tensor;
    tare::Dims dims;  // of an input's port
    bool is_shaped = true;
    void* data = nullptr;
    IOutputAllocator* allocator = nullptr;
  };

  static bool is_given(const Binding& one) {
    return one.is_shaped || (one.tensor.is_shape_tensor && one.data != nullptr);
  }
  Binding& binding_of(const char* name) const { return bindings_[engine_.index_of(name)]; }
  const char* name_of(int32_t binding) const override { return engine_.name_of(binding); }
  bool is_on_gpu() const { return engine_.engine.device() == tare::Device::kCuda; }

  // Shapes can be set and asked for before there is memory. Nothing ever runs at this address.
  std::span<std::byte> placeholder_arena() const {
    return {reinterpret_cast<std::byte*>(tare::Engine::kAlignment), engine_.getDeviceMemorySize()};
  }

  Dims shape_of(const char* name) const override {
    return attempt(engine_.logger, kUnset, [&] {
      const Binding& binding = binding_of(name);
      const bool is_known = binding.tensor.is_input
                                ? binding.is_shaped
                                : std::all_of(bindings_.begin(), bindings_.end(), is_given);
      if (!is_known || binding.tensor.is_shape_tensor) return from_tare(binding.tensor.dims);
      if (!binding.tensor.is_input) read_shape_tensors();
      return from_tare(unwrap(context_.shape(binding.tensor.port.name)).subspan(engine_.lead));
    });
  }

  Dims strides_of(const char* name) const override {
    Dims strides = shape_of(name);
    int64_t stride = 1;
    for (int axis = strides.nbDims - 1; axis >= 0; --axis)
      stride *= std::exchange(strides.d[axis], stride);
    return strides;
  }

  void set_shape(Binding& binding, std::span<const int64_t> dims) const {
    unwrap(context_.set_shape(binding.tensor.port.name, dims));
    binding.is_shaped = true;
  }

  template <class Integer>
  void set_values(Binding& binding, const Integer* values) const {
    std::copy_n(values, binding.dims.size() - 1, binding.dims.begin());
    set_shape(binding, binding.dims);
  }

  void read_shape_tensors() const {
    for (Binding& binding : bindings_) {
      if (!binding.tensor.is_shape_tensor || binding.data == nullptr) continue;
      binding.tensor.port.type == tare::DataType::kInt64
          ? set_values(binding, static_cast<const int64_t*>(binding.data))
          : set_values(binding, static_cast<const int32_t*>(binding.data));
    }
  }

  void bind(Binding& binding, void* data) {
    if (!binding.tensor.is_shape_tensor) unwrap(context_.bind(binding.tensor.port.name, data));
    binding.data = data;
  }

  // In version 8 a shape tensor's values have come from setInputShapeBinding().
  void bind_all(void* const* addresses) {
    if (addresses == nullptr) fail("the bindings are null");
    if (engine_.getNbBindings() > engine_.getNbIOTensors())
      addresses += profile_ * bindings_.size();
    for (Binding& binding : bindings_) {
      void* data = *addresses++;
      if (!binding.tensor.is_shape_tensor || !binding.is_shaped || binding.data != nullptr)
        bind(binding, data);
    }
  }

  // TensorRT 8 ignores the batch of an engine that has an explicit one, and programs count on that.
  void set_batch(int32_t batch) {
    if (engine_.lead == 0) return;
    if (batch < 1 || batch > engine_.getMaxBatchSize()) {
      fail("the batch is {}, and the engine takes 1 to {}; raise setMaxBatchSize()", batch,
           engine_.getMaxBatchSize());
    }
    for (Binding& binding : bindings_) {
      if (!binding.tensor.is_input) break;
      binding.dims[0] = batch;
      set_shape(binding, binding.dims);
    }
  }

  // With no stream, it waits.
  void launch(std::optional<cudaStream_t> stream) {
    if (!has_arena_) fail("the context has no device memory; call setDeviceMemory()");
    const auto wait = [&] {
      if (stream && is_on_gpu()) await_stream(*stream);
    };
    read_shape_tensors();
    for (Binding& binding : bindings_) {
      const char* name = binding.tensor.name.c_str();
      if (!binding.is_shaped)
        fail(
            "input '{}' has no shape yet; call setInputShape() or setBindingDimensions(), or give "
            "a shape tensor its address",
            name);
      if (binding.allocator == nullptr) continue;
      bind(binding, binding.allocator->reallocateOutputAsync(
                        name, binding.data, binding.tensor.port.bytes, tare::Engine::kAlignment,
                        stream.value_or(nullptr)));
    }
    if (getProfiler() != nullptr) {
      wait();
      unwrap(context_.profile(times_));
      has_times_ = true;
      if (!stream || getEnqueueEmitsProfile()) reportToProfiler();
    } else {
      unwrap(stream ? context_.enqueue(*stream) : context_.run());
    }
    if (getDebugSync()) wait();
    for (const Binding& binding : bindings_) {
      if (binding.allocator == nullptr) continue;
      if (binding.tensor.is_counted) wait();
      binding.allocator->notifyWideShape(binding.tensor.name.c_str(),
                                         shape_of(binding.tensor.name.c_str()));
    }
  }

  const CudaEngine& engine_;
  std::shared_ptr<const void> own_arena_;  // counts it among those that have one
  bool has_arena_;
  std::shared_ptr<std::byte> counts_;
  // Asking for a shape brings these two up to date with the shape tensors' memory.
  mutable tare::Context context_;
  mutable std::vector<Binding> bindings_;
  std::string name_;
  int32_t profile_ = 0;
  cudaEvent_t consumed_ = nullptr;
  std::vector<float> times_;
  bool has_times_ = false;
};

}  // namespace

IExecutionContext* CudaEngine::createExecutionContext(ExecutionContextAllocationStrategy strategy) {
  return attempt<IExecutionContext*>(logger, nullptr, [&] {
    if (strategy == ExecutionContextAllocationStrategy::kUSER_MANAGED)
      return new ExecutionContext(*this, nullptr);
    // The ledger is for one context.
    const int64_t others = arenas_.use_count() - 1;
    const int64_t peak = engine.ledger().peak() + others * engine.arena_bytes();
    const std::optional<int64_t> budget = budget_from_environment();
    if (others > 0 && budget && peak > *budget) {
      fail(tare::ErrorCode::kDoesNotFit,
           "{} contexts would take {}, and TARE_BUDGET is {}. Those that take turns can share "
           "memory, with setDeviceMemory().",
           others + 1, tare::size_to_text(peak), tare::size_to_text(*budget));
    }
    return new ExecutionContext(*this, arenas_);
  });
}

}  // namespace nvinfer1::detail
