// Runs an engine's steps as one CUDA graph, which is patched in place when the frame changes.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "cuda/runtime/faults.h"
#include "cuda/runtime/fetcher.h"
#include "cuda/runtime/kernel_step.h"
#include "cuda/runtime/nvtx.h"
#include "engine/custom_step.h"

namespace tare::cuda {
namespace {

// What `enqueue` puts on a stream, as a graph that is ready to launch.
class Recording {
 public:
  template <class Enqueue>
  explicit Recording(Enqueue enqueue) {
    const Owned<CUstream> owner = make_stream();
    CUstream stream = owner.get();
    TARE_CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    CUgraph graph = nullptr;
    try {
      enqueue(stream);
    } catch (...) {
      TARE_CU_STATUS(cuStreamEndCapture, stream, &graph);
      graph_ = own(graph);
      throw;
    }
    TARE_CU(cuStreamEndCapture, stream, &graph);
    graph_ = own(graph);

    CUgraphExec executable = nullptr;
    TARE_CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
    executable_ = own(executable);
    TARE_CU(cuGraphUpload, executable, stream);
    TARE_CU(cuStreamSynchronize, stream);
  }

  CUgraphExec get() const { return executable_.get(); }
  void launch(CUstream stream) const { TARE_CU(cuGraphLaunch, get(), stream); }

 private:
  Owned<CUgraph> graph_;  // its nodes name those of the executable
  Owned<CUgraphExec> executable_;
};

// The node that a capturing stream made last. Headers declare only one version of this call.
CUgraphNode last_node(CUstream stream, int driver_version) {
  using Status = CUstreamCaptureStatus;
  using Nodes = const CUgraphNode*;
  using Second = CUresult(CUstream, Status*, cuuint64_t*, CUgraph*, Nodes*, size_t*);
  using Third = CUresult(CUstream, Status*, cuuint64_t*, CUgraph*, Nodes*, const void**, size_t*);
  Status status = {};
  Nodes nodes = nullptr;
  const void* edges = nullptr;
  size_t count = 0;
  check(driver_version >= 12030 ? reinterpret_cast<Third*>(entry_of("cuStreamGetCaptureInfo_v3"))(
                                      stream, &status, nullptr, nullptr, &nodes, &edges, &count)
                                : reinterpret_cast<Second*>(entry_of("cuStreamGetCaptureInfo_v2"))(
                                      stream, &status, nullptr, nullptr, &nodes, &count),
        "cuStreamGetCaptureInfo");
  ensure(count == 1, "a captured launch is one node");
  return nodes[0];
}

// Makes `kept` equal to `now`, which has its size, and says whether it was not.
template <class T>
bool refresh(std::vector<T>& kept, std::span<const T> now) {
  if (std::equal(now.begin(), now.end(), kept.begin(), kept.end())) return false;
  kept.assign(now.begin(), now.end());
  return true;
}

class GpuExecutor final : public Executor {
 public:
  explicit GpuExecutor(const Resident& resident)
      : resident_(resident), steps_(resident.engine.program.steps), faults_(steps_) {
    kernels_.reserve(steps_.size());
    for (const Step& step : steps_) {
      std::vector<Kernel>& kernels = kernels_.emplace_back();
      if (const auto* calls = std::get_if<CudaCalls>(&step.call)) {
        for (const CudaCall& call : *calls) {
          kernels.push_back({KernelStep(resident, step, call, faults_.word_of(step))});
        }
      } else if (std::holds_alternative<CustomCall>(step.call)) {
        customs_.try_emplace(kernels_.size() - 1, resident.engine.program, step,
                             resident.custom_layers);
      } else if (!fetcher_) {
        fetcher_.emplace(resident);
      }
    }
  }

  // Runs on the caller's streams may still be reading what is about to be freed.
  ~GpuExecutor() override {
    (void)guarded([&] {
      const Current current(resident_.context);
      if (fetcher_ || !customs_.empty()) TARE_CU(cuCtxSynchronize);
      customs_.clear();
    });
  }

  void prepare(const RunFrame& frame) override {
    const Current current(resident_.context);
    const bool first = frame_ == nullptr;
    ensure(first || frame.arena == arena_, "a context keeps its arena");
    const bool shapes = refresh(symbols_, frame.symbols);
    const bool inputs = refresh(inputs_, frame.inputs);
    const bool outputs = refresh(outputs_, frame.outputs);
    const bool everything = first || std::exchange(half_prepared_, true);
    frame_ = &frame;
    arena_ = frame.arena;

    for (size_t i = 0; i < steps_.size(); ++i) {
      for (Kernel& kernel : kernels_[i]) {
        if (everything || (shapes && kernel.launch.depends_on_shapes()) ||
            ((inputs || outputs) && kernel.launch.depends_on_ports())) {
          at_place(steps_[i].name, [&] { update(kernel, everything); });
        }
      }
    }
    if (first && has_graph()) record_graph();
    half_prepared_ = false;
  }

  void run() override {
    const Current current(resident_.context);
    launch(stream_.get());
    wait();
  }

  void enqueue(Stream stream) override {
    const Current current(resident_.context);
    check_earlier_runs();
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    TARE_CU(cuStreamIsCapturing, stream, &status);
    if (status == CU_STREAM_CAPTURE_STATUS_NONE) {
      launch(stream);
    } else {
      enqueue_steps(stream, false);
    }
  }

  void profile(std::span<float> milliseconds) override {
    const Current current(resident_.context);
    for (size_t i = 0; i < steps_.size(); ++i) {
      const bool skipped = !kernels_[i].empty() && kernels_[i].back().launch.empty();
      const NvtxRange range(steps_[i].name.c_str());
      milliseconds[i] = skipped ? 0 : at_place(steps_[i].name, [&] { return time_step(i); });
    }
    faults_.clear();
    run();  // repeating steps that work in place has spoilt the outputs
  }

  void upload(std::byte* to, std::span<const std::byte> from) override {
    if (from.empty()) return;
    const Current current(resident_.context);
    TARE_CU(cuMemcpyHtoDAsync, device_address(to), from.data(), from.size(), stream_.get());
    wait();
  }

  void download(std::span<std::byte> to, const std::byte* from) override {
    if (to.empty()) return;
    const Current current(resident_.context);
    TARE_CU(cuMemcpyDtoHAsync, to.data(), device_address(from), to.size(), stream_.get());
    wait();
  }

 private:
  struct Kernel {
    KernelStep launch;
    CUgraphNode node = nullptr;
    bool enabled = true;
  };

  // Switching a node off needs CUDA 11.6. Older drivers get the launches one by one, and so
  // does an engine with a custom layer, whose code may do what cannot be captured.
  bool has_graph() const { return resident_.driver_version >= 11060 && customs_.empty(); }

  void wait() {
    TARE_CU(cuStreamSynchronize, stream_.get());
    check_earlier_runs();
  }

  void check_earlier_runs() {
    if (fetcher_) fetcher_->check_reads();
    faults_.check();
  }

  void update(Kernel& kernel, bool patch_anyway) {
    const bool changed = kernel.launch.update(*frame_);
    if (!graph_) return;
    switch_on_or_off(kernel);
    if (kernel.enabled && (changed || patch_anyway))
      kernel.launch.patch(graph_->get(), kernel.node);
  }

  void switch_on_or_off(Kernel& kernel) {
    if (kernel.enabled != kernel.launch.empty()) return;
    TARE_CU(cuGraphNodeSetEnabled, graph_->get(), kernel.node, kernel.enabled ? 0 : 1);
    kernel.enabled = !kernel.enabled;
  }

  void record_graph() {
    graph_.emplace([&](CUstream stream) { enqueue_steps(stream, true); });
    for (std::vector<Kernel>& kernels : kernels_) {
      for (Kernel& kernel : kernels) switch_on_or_off(kernel);
    }
  }

  void launch(CUstream stream) {
    if (graph_) {
      graph_->launch(stream);
    } else {
      enqueue_steps(stream, false);
    }
  }

  // `recording` is for our own graph, which has a node for empty steps too.
  void enqueue_steps(CUstream stream, bool recording) {
    int fetched = -1;
    int awaited = -1;
    // A kernel overlaps only with another that is sure to run, and that waits in its turn.
    bool follows_kernel = false;
    for (int i = 0; i < static_cast<int>(steps_.size()); ++i) {
      if (customs_.contains(i)) {
        if (steps_[i].awaits > awaited) fetcher_->await(awaited = steps_[i].awaits, stream);
        customs_.at(i).run(*frame_, resident_.weights.get(), stream);
        follows_kernel = false;
        continue;
      }
      if (kernels_[i].empty()) {
        fetcher_->start(fetched = i, *frame_, stream);
        continue;
      }
      for (Kernel& kernel : kernels_[i]) {
        KernelStep& launch = kernel.launch;
        if (launch.empty() && !recording) continue;
        if (steps_[i].awaits > awaited) {
          fetcher_->await(awaited = steps_[i].awaits, stream);
          follows_kernel = false;
        }
        const bool certain = !(recording && launch.may_be_empty());
        at_place(steps_[i].name, [&] {
          launch.enqueue(stream, follows_kernel && certain && launch.may_start_early());
        });
        if (recording) kernel.node = last_node(stream, resident_.driver_version);
        follows_kernel = certain;
      }
    }
    if (fetched > awaited) fetcher_->await(fetched, stream);
  }

  void repeat_step(size_t step, int times, CUstream stream) {
    for (int i = 0; i < times; ++i) {
      if (!kernels_[step].empty()) {
        for (Kernel& kernel : kernels_[step]) {
          if (!kernel.launch.empty())
            kernel.launch.enqueue(stream, i > 0 && kernel.launch.may_start_early());
        }
      } else if (customs_.contains(step)) {
        customs_.at(step).run(*frame_, resident_.weights.get(), stream);
      } else {
        fetcher_->start(static_cast<int>(step), *frame_, stream);
        fetcher_->await(static_cast<int>(step), stream);
      }
    }
  }

  // Events around one launch would add more than a small kernel takes, and would stop it from
  // overlapping with its neighbours. So a step is timed as a chain of copies of itself.
  float time_step(size_t step) {
    constexpr float kChainMilliseconds = 0.5F;
    constexpr float kMostCopies = 24;
    Stopwatch watch(stream_.get());
    watch.start();
    repeat_step(step, 1, stream_.get());
    const int copies =
        static_cast<int>(std::clamp(kChainMilliseconds / watch.milliseconds(), 1.F, kMostCopies));

    std::optional<Recording> chain;
    const auto enqueue_chain = [&](CUstream stream) { repeat_step(step, copies, stream); };
    if (has_graph()) chain.emplace(enqueue_chain);
    const auto run_chain = [&] {
      chain ? chain->launch(stream_.get()) : enqueue_chain(stream_.get());
    };
    std::array<float, 3> times = {};
    for (float& time : times) {
      run_chain();  // keeps the device busy while the rest is queued
      watch.start();
      run_chain();
      run_chain();
      time = watch.milliseconds() / static_cast<float>(2 * copies);
    }
    std::sort(times.begin(), times.end());
    return times[1];
  }

  const Resident& resident_;
  const std::vector<Step>& steps_;
  // It keeps in order with the null stream, where a simple caller's own work is.
  Owned<CUstream> stream_ = make_stream(CU_STREAM_DEFAULT);
  Faults faults_;
  std::vector<std::vector<Kernel>> kernels_;  // by step; a fetch has none
  std::map<size_t, CustomStep> customs_;      // by step
  std::optional<Fetcher> fetcher_;
  std::optional<Recording> graph_;

  // The frame, and its values when the kernels were last brought up to date.
  const RunFrame* frame_ = nullptr;
  std::byte* arena_ = nullptr;
  std::vector<int64_t> symbols_;
  std::vector<std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
  bool half_prepared_ = false;  // the last prepare() failed on its way
};

}  // namespace

std::unique_ptr<Executor> make_executor(const Resident& resident) {
  return std::make_unique<GpuExecutor>(resident);
}

}  // namespace tare::cuda
