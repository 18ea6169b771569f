#include "cpu/runtime/executor.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <map>

#include "base/failure.h"
#include "base/units.h"
#include "cpu/runtime/operations/operations.h"
#include "engine/custom_step.h"
#include "engine/step_lists.h"
#include "engine/views.h"

namespace tare::cpu {
namespace {

bool is_custom(const Step& step) { return std::holds_alternative<CustomCall>(step.call); }

// Null for a fetch, a custom layer or a control step.
Operation operation_of(const Step& step) {
  if (std::holds_alternative<FetchCall>(step.call) || is_custom(step) || is_control(step))
    return nullptr;
  const auto* call = std::get_if<CpuCall>(&step.call);
  if (call == nullptr) fail("step '{}' is not for a CPU. Build the engine again.", step.name);
  const Operation operation = find_operation(call->operation);
  if (operation == nullptr) {
    fail(ErrorCode::kUnsupported,
         "step '{}' needs the operation '{}', which tare {} does not have. Use a later release, or "
         "build the engine again with this one.",
         step.name, call->operation, TARE_VERSION);
  }
  return operation;
}

int64_t elements_of(const View& view, SymbolValues symbols) {
  int64_t count = 1;
  for (const Dim& extent : view.shape) {
    count = checked_multiply(count, std::max<int64_t>(extent.at(symbols), 0));
  }
  return count;
}

// The bytes in a row of the table.
int64_t checked_row_bytes(const Step& step, SymbolValues symbols) {
  const View& numbers = step.views[1];
  const int64_t count = elements_of(numbers, symbols);
  const int64_t bytes = reach_of(step.views[2], symbols);
  if (count == 0 || bytes < count || bytes % count != 0 || numbers.type != DataType::kInt64 ||
      reach_of(numbers, symbols) != checked_multiply(count, size_of(numbers.type))) {
    fail("step '{}' is damaged: it must fetch a row for each number. Build the engine again.",
         step.name);
  }
  return bytes / count;
}

void check_fetch(const Program& program, const Step& step, SymbolValues symbols) {
  if (fetches_rows(step)) return void(checked_row_bytes(step, symbols));
  const auto space = [&](int view) { return program.buffers[step.views[view].buffer].space; };
  if (step.views.size() != 2 || space(0) != Space::kStreamed || space(1) != Space::kArena ||
      reach_of(step.views[0], symbols) > reach_of(step.views[1], symbols)) {
    fail(
        "step '{}' is damaged: it must fetch streamed weights into the arena. Build the engine "
        "again.",
        step.name);
  }
}

class CpuExecutor final : public Executor, Sequencer::Runner {
 public:
  CpuExecutor(const EngineFile& engine, const std::byte* weights, const CustomLayers& layers)
      : engine_(engine),
        program_(engine.program),
        weights_(weights),
        workers_(program_.threads),
        sequencer_(program_) {
    operations_.reserve(program_.steps.size());
    for (const Step& step : program_.steps) {
      if (is_custom(step)) customs_.try_emplace(operations_.size(), program_, step, layers);
      operations_.push_back(operation_of(step));
    }
  }

  void prepare(const RunFrame& frame) override { given_ = frame; }

  void run() override { profile({}); }
  void enqueue(Stream /*stream*/) override { run(); }

  void profile(std::span<float> milliseconds) override {
    std::fill(milliseconds.begin(), milliseconds.end(), 0);
    milliseconds_ = milliseconds;
    sequencer_.run(given_, *this);
  }

  void upload(std::byte* to, std::span<const std::byte> from) override {
    std::copy(from.begin(), from.end(), to);
  }
  void download(std::span<std::byte> to, const std::byte* from) override {
    std::copy_n(from, to.size(), to.begin());
  }
  void clear(std::byte* to, int64_t bytes) override { std::fill_n(to, bytes, std::byte{0}); }

 private:
  void run_stretch(int number, const RunFrame& frame) override {
    frame_ = frame;
    const Sequencer::Stretch& stretch = sequencer_.stretches()[number];
    for (int i = stretch.begin; i < stretch.end; ++i) {
      milliseconds_.empty() ? run_step(i) : time_step(i);
    }
  }

  int64_t read_integer(const View& view, const RunFrame& frame) override {
    return *reinterpret_cast<const int64_t*>(address_of(program_, view, frame, weights_));
  }

  void time_step(size_t i) {
    const auto start = std::chrono::steady_clock::now();
    run_step(i);
    const auto time = std::chrono::steady_clock::now() - start;
    milliseconds_[i] += std::chrono::duration<float, std::milli>(time).count();
  }

  void run_step(size_t i) {
    const Step& step = program_.steps[i];
    if (is_skipped(step, frame_.symbols)) return;
    if (is_custom(step)) return customs_.at(i).run(frame_, weights_, nullptr);
    if (operations_[i] == nullptr) return fetches_rows(step) ? fetch_rows(step) : fetch(step);
    operations_[i](Invocation(program_, step, frame_, weights_, &workers_));
  }

  void fetch_rows(const Step& step) {
    const int64_t bytes = checked_row_bytes(step, frame_.symbols);
    const int64_t rows = reach_of(step.views[0], frame_.symbols) / bytes;
    const int64_t start =
        engine_.streamed.offset + offset_of(program_, step.views[0], frame_.symbols);
    const std::span numbers(
        reinterpret_cast<const int64_t*>(address_of(program_, step.views[1], frame_, weights_)),
        elements_of(step.views[1], frame_.symbols));
    std::byte* to = address_of(program_, step.views[2], frame_, weights_);
    for (const int64_t number : numbers) {
      if (number < -rows || number >= rows) {
        fail(ErrorCode::kInvalidArgument, "'{}': an index is out of range", step.name);
      }
      engine_.file->read(start + (number < 0 ? number + rows : number) * bytes, {to, to + bytes});
      to += bytes;
    }
  }

  // From the page cache this is a copy, so all threads share it and none is left to overlap it.
  void fetch(const Step& step) {
    constexpr int64_t kPiece = 128 * kKiB;
    check_fetch(program_, step, frame_.symbols);
    const int64_t start =
        engine_.streamed.offset + offset_of(program_, step.views[0], frame_.symbols);
    const int64_t bytes = reach_of(step.views[0], frame_.symbols);
    std::byte* to = address_of(program_, step.views[1], frame_, weights_);

    std::atomic_flag failed;
    std::exception_ptr failure;
    workers_.run(ceil_div(bytes, kPiece), workers_.threads(), [&](int64_t piece, int) {
      const int64_t at = piece * kPiece;
      try {
        engine_.file->read(start + at, {to + at, to + std::min(at + kPiece, bytes)});
      } catch (...) {
        if (!failed.test_and_set()) failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

  const EngineFile& engine_;
  const Program& program_;
  const std::byte* weights_;
  Workers workers_;
  std::vector<Operation> operations_;
  std::map<size_t, CustomStep> customs_;  // by step
  Sequencer sequencer_;
  RunFrame given_;
  RunFrame frame_;                 // with what the run has decided so far
  std::span<float> milliseconds_;  // empty unless it is profiled
};

}  // namespace

void check_steps(const Program& program) {
  std::vector<int64_t> largest;
  for (const Symbol& symbol : program.symbols) largest.push_back(symbol.max);
  for (const Step& step : program.steps) {
    const Operation operation = operation_of(step);
    if (is_custom(step) || is_control(step) || depends_on_data(step)) continue;
    if (is_skipped(step, largest)) continue;
    if (operation == nullptr) {
      check_fetch(program, step, largest);
    } else {
      operation(Invocation(program, step, {.symbols = largest}, nullptr, nullptr));
    }
  }
}

std::unique_ptr<Executor> make_executor(const EngineFile& engine, const std::byte* weights,
                                        const CustomLayers& layers) {
  return std::make_unique<CpuExecutor>(engine, weights, layers);
}

}  // namespace tare::cpu
