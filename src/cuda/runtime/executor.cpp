// Runs an engine's steps as one CUDA graph, which is patched in place when the frame changes. With
// control steps, each stretch between them has a graph, but in a loop, whose every turn differs.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "cuda/runtime/faults.h"
#include "cuda/runtime/fetcher.h"
#include "cuda/runtime/kernel_step.h"
#include "cuda/runtime/nvtx.h"
#include "cuda/runtime/recording.h"
#include "engine/custom_step.h"

namespace tare::cuda {
namespace {

// Fewer steps than this, between control steps, are launched as fast one by one.
constexpr int kLeastGraphSteps = 8;

// Makes `kept` equal to `now`, which has its size, and says whether it was not.
template <class T>
bool refresh(std::vector<T>& kept, std::span<const T> now) {
  if (std::equal(now.begin(), now.end(), kept.begin(), kept.end())) return false;
  kept.assign(now.begin(), now.end());
  return true;
}

class GpuExecutor final : public Executor, Sequencer::Runner {
 public:
  explicit GpuExecutor(const Resident& resident)
      : resident_(resident),
        steps_(resident.engine.program.steps),
        faults_(steps_),
        sequencer_(resident.engine.program),
        stretches_(sequencer_.stretches().size()) {
    kernels_.reserve(steps_.size());
    for (const Step& step : steps_) {
      std::vector<Kernel>& kernels = kernels_.emplace_back();
      if (const auto* calls = std::get_if<CudaCalls>(&step.call)) {
        for (const CudaCall& call : *calls) {
          kernels.push_back({KernelStep(resident, step, call, faults_.word_of(step))});
          kernels.back().watch = kernels.back().launch.symbols();
        }
      } else if (std::holds_alternative<CustomCall>(step.call)) {
        customs_.try_emplace(kernels_.size() - 1, resident.engine.program, step,
                             resident.custom_layers);
      } else if (!fetcher_ && !is_control(step)) {
        fetcher_.emplace(resident);
      }
    }
    for (size_t number = 0; number < stretches_.size(); ++number) {
      each_kernel(number, [&](int, Kernel& kernel) { stretches_[number].watch.add(kernel.watch); });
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
    const bool moved = !first && frame.arena != arena_;
    const bool inputs = refresh(inputs_, frame.inputs);
    const bool outputs = refresh(outputs_, frame.outputs);
    frame_ = &frame;
    arena_ = frame.arena;

    for (size_t number = 0; number < stretches_.size(); ++number) {
      if (inputs || outputs || moved) {
        stretches_[number].watch.forget();
        each_kernel(number, [moved](int, Kernel& kernel) {
          if (moved || kernel.launch.depends_on_ports()) kernel.watch.forget();
        });
      }
      if (first) record(number);
    }
  }

  void run() override {
    const Current current(resident_.context);
    queue(Mode::kLaunch, stream_.get());
    wait(stream_.get());
  }

  void enqueue(Stream stream) override {
    const Current current(resident_.context);
    check_earlier_runs();
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    TARE_CU(cuStreamIsCapturing, stream, &status);
    if (status == CU_STREAM_CAPTURE_STATUS_NONE) return queue(Mode::kLaunch, stream);
    const auto waits = [](const Step& step) { return is_control(step) && !step.views.empty(); };
    if (!resident_.engine.program.state_lengths.empty() ||
        std::any_of(steps_.begin(), steps_.end(), waits)) {
      fail(ErrorCode::kUnsupported,
           "this engine's launches change with its data or the length of its state, so a stream "
           "cannot capture them; enqueue it outside the capture");
    }
    queue(Mode::kCapture, stream);
  }

  void profile(std::span<float> milliseconds) override {
    const Current current(resident_.context);
    const Program& program = resident_.engine.program;
    std::fill(milliseconds.begin(), milliseconds.end(), 0);
    milliseconds_ = milliseconds;
    if (program.state_bytes > 0 || has_control(program)) {
      queue(Mode::kTimeOnce, stream_.get());
      return wait(stream_.get());
    }
    queue(Mode::kTimeChains, stream_.get());
    faults_.clear();
    run();  // repeating steps that work in place has spoilt the outputs
  }

  void upload(std::byte* to, std::span<const std::byte> from) override {
    if (from.empty()) return;
    const Current current(resident_.context);
    TARE_CU(cuMemcpyHtoDAsync, device_address(to), from.data(), from.size(), stream_.get());
    wait(stream_.get());
  }

  void download(std::span<std::byte> to, const std::byte* from) override {
    if (to.empty()) return;
    const Current current(resident_.context);
    TARE_CU(cuMemcpyDtoHAsync, to.data(), device_address(from), to.size(), stream_.get());
    wait(stream_.get());
  }

  void clear(std::byte* to, int64_t bytes) override {
    const Current current(resident_.context);
    TARE_CU(cuMemsetD8Async, device_address(to), 0, bytes, stream_.get());
    wait(stream_.get());
  }

 private:
  enum class Mode : uint8_t { kLaunch, kCapture, kTimeOnce, kTimeChains };

  struct Kernel {
    KernelStep launch;
    SymbolWatch watch = {};
    CUgraphNode node = nullptr;
    bool enabled = true;
    bool must_patch = false;  // its node is behind its arguments
  };
  struct Stretch {
    SymbolWatch watch;  // of all its kernels
    std::optional<Recording> graph;
  };

  // Switching a node off needs CUDA 11.6. Older drivers get the launches one by one, and so
  // does an engine with a custom layer, whose code may do what cannot be captured.
  bool has_graph() const { return resident_.driver_version >= 11060 && customs_.empty(); }

  void wait(CUstream stream) {
    TARE_CU(cuStreamSynchronize, stream);
    check_earlier_runs();
  }

  void check_earlier_runs() {
    if (fetcher_) fetcher_->check_reads();
    faults_.check();
  }

  template <class Visit>
  void each_kernel(size_t stretch, Visit visit) {
    for (int i = sequencer_.stretches()[stretch].begin; i < sequencer_.stretches()[stretch].end;
         ++i) {
      for (Kernel& kernel : kernels_[i]) visit(i, kernel);
    }
  }

  void queue(Mode mode, CUstream stream) {
    mode_ = mode;
    current_stream_ = stream;
    follows_kernel_ = false;
    sequencer_.run(*frame_, *this);
  }

  void run_stretch(int number, const RunFrame& frame) override {
    update(number, frame);
    if (mode_ == Mode::kTimeOnce || mode_ == Mode::kTimeChains) return time_stretch(number);
    if (mode_ == Mode::kCapture || !stretches_[number].graph) {
      return enqueue_steps(number, current_stream_, false);
    }
    stretches_[number].graph->launch(current_stream_);
    follows_kernel_ = false;
  }

  int64_t read_integer(const View& view, const RunFrame& frame) override {
    int64_t value = 0;
    TARE_CU(cuMemcpyDtoHAsync, &value, device_address(resident_.address(view, frame)), sizeof value,
            current_stream_);
    wait(current_stream_);
    follows_kernel_ = false;
    return value;
  }

  // Brings up to date the kernels whose symbols or ports have changed.
  void update(size_t number, const RunFrame& frame) {
    present_ = frame;
    Stretch& stretch = stretches_[number];
    if (!stretch.watch.changed(frame.symbols)) return;
    stretch.watch.forget();  // in case this fails on its way
    each_kernel(number, [&](int step, Kernel& kernel) {
      if (kernel.watch.changed(frame.symbols)) {
        at_place(steps_[step].name, [&] { update(kernel, stretch); });
      }
    });
    stretch.watch.note(frame.symbols);
  }

  void update(Kernel& kernel, const Stretch& stretch) {
    kernel.watch.forget();
    const bool was_behind = std::exchange(kernel.must_patch, true);
    const bool changed = kernel.launch.update(present_);
    if (stretch.graph) switch_on_or_off(kernel, *stretch.graph);
    if (stretch.graph && kernel.enabled && (changed || was_behind)) {
      kernel.launch.patch(stretch.graph->get(), kernel.node);
    }
    kernel.must_patch = was_behind && !kernel.enabled;
    kernel.watch.note(present_.symbols);
  }

  static void switch_on_or_off(Kernel& kernel, const Recording& graph) {
    if (kernel.enabled != kernel.launch.empty()) return;
    TARE_CU(cuGraphNodeSetEnabled, graph.get(), kernel.node, kernel.enabled ? 0 : 1);
    kernel.enabled = !kernel.enabled;
  }

  void record(size_t number) {
    const auto [begin, end, repeats] = sequencer_.stretches()[number];
    const bool is_short = stretches_.size() > 1 && end - begin < kLeastGraphSteps;
    if (!has_graph() || repeats || is_short) return;
    update(number, *frame_);
    follows_kernel_ = false;
    const Recording& graph = stretches_[number].graph.emplace(
        [&](CUstream stream) { enqueue_steps(number, stream, true); });
    each_kernel(number, [&](int, Kernel& kernel) { switch_on_or_off(kernel, graph); });
  }

  // `recording` is for our own graph, which has a node for empty steps too.
  void enqueue_steps(size_t number, CUstream stream, bool recording) {
    const Sequencer::Stretch& stretch = sequencer_.stretches()[number];
    int fetched = -1;
    int awaited = stretch.begin - 1;  // earlier stretches have awaited theirs
    const auto await = [&](int fetch) {
      if (fetch <= awaited) return;
      fetcher_->await(awaited = fetch, stream);
      follows_kernel_ = false;
    };
    for (int i = stretch.begin; i < stretch.end; ++i) {
      if (customs_.contains(i)) {
        await(steps_[i].awaits);
        customs_.at(i).run(present_, resident_.weights.get(), stream);
        follows_kernel_ = false;
        continue;
      }
      if (kernels_[i].empty()) {
        fetcher_->start(fetched = i, present_, stream);
        continue;
      }
      for (Kernel& kernel : kernels_[i]) {
        KernelStep& launch = kernel.launch;
        if (launch.empty() && !recording) continue;
        await(steps_[i].awaits);
        const bool certain = !(recording && launch.may_be_empty());
        at_place(steps_[i].name, [&] {
          launch.enqueue(stream, follows_kernel_ && certain && launch.may_start_early());
        });
        if (recording) kernel.node = last_node(stream, resident_.driver_version);
        follows_kernel_ = certain;
      }
    }
    await(fetched);
  }

  void time_stretch(size_t number) {
    for (int i = sequencer_.stretches()[number].begin; i < sequencer_.stretches()[number].end;
         ++i) {
      if (!kernels_[i].empty() && kernels_[i].back().launch.empty()) continue;
      const NvtxRange range(steps_[i].name.c_str());
      milliseconds_[i] += at_place(steps_[i].name, [&] { return time_step(i); });
    }
  }

  void repeat_step(size_t step, int times, CUstream stream) {
    for (int i = 0; i < times; ++i) {
      if (!kernels_[step].empty()) {
        for (Kernel& kernel : kernels_[step]) {
          if (!kernel.launch.empty())
            kernel.launch.enqueue(stream, i > 0 && kernel.launch.may_start_early());
        }
      } else if (customs_.contains(step)) {
        customs_.at(step).run(present_, resident_.weights.get(), stream);
      } else {
        fetcher_->start(static_cast<int>(step), present_, stream);
        fetcher_->await(static_cast<int>(step), stream);
      }
    }
  }

  // Events around one launch would add more than a small kernel takes, and would stop it from
  // overlapping with its neighbours. So a step is timed as a chain of copies of itself, unless
  // that would spoil the state or what a control step reads.
  float time_step(size_t step) {
    constexpr float kChainMilliseconds = 0.5F;
    constexpr float kMostCopies = 24;
    Stopwatch watch(stream_.get());
    watch.start();
    repeat_step(step, 1, stream_.get());
    if (mode_ == Mode::kTimeOnce) return watch.milliseconds();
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
  Sequencer sequencer_;
  std::vector<Stretch> stretches_;

  // The frame, and its addresses when it was last prepared.
  const RunFrame* frame_ = nullptr;
  std::byte* arena_ = nullptr;
  std::vector<std::byte*> inputs_;
  std::vector<std::byte*> outputs_;

  // Of the run that is being queued.
  Mode mode_ = Mode::kLaunch;
  CUstream current_stream_ = nullptr;
  RunFrame present_;  // with what the run has decided so far
  std::span<float> milliseconds_;
  // A kernel overlaps only with another that is sure to run, and that waits in its turn.
  bool follows_kernel_ = false;
};

}  // namespace

std::unique_ptr<Executor> make_executor(const Resident& resident) {
  return std::make_unique<GpuExecutor>(resident);
}

}  // namespace tare::cuda
