#include "cuda/tune/trials.h"

#include <algorithm>

#include "base/failure.h"
#include "base/units.h"
#include "cuda/ops/families.h"
#include "engine/executor.h"
#include "plan/lower/plan.h"

namespace tare::cuda {
namespace {

// Every trial lays its views out afresh from the start of the arena.
class Layouter {
 public:
  explicit Layouter(Program& program) : program_(program) {}

  View flat(int64_t bytes, bool written) { return plan::flat_view(take(bytes), bytes, written); }

  View strided(const Strided& tensor, bool written) {
    int64_t before = 0;
    int64_t after = 1;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const int64_t steps = std::max<int64_t>(tensor.shape[axis].at_usual() - 1, 0);
      const int64_t reach = steps * tensor.strides[axis].at_usual();
      (reach < 0 ? before : after) += std::abs(reach);
    }
    const int64_t offset = round_up(before * size_of(tensor.type), Engine::kAlignment);
    return {.buffer = take(offset + after * size_of(tensor.type)),
            .offset = offset,
            .type = tensor.type,
            .shape = tensor.shape,
            .strides = tensor.strides,
            .written = written};
  }

 private:
  int take(int64_t bytes) {
    program_.buffers.push_back({.offset = end_, .bytes = bytes});
    end_ += round_up(bytes, Engine::kAlignment);
    program_.arena_bytes = std::max(program_.arena_bytes, end_);
    return static_cast<int>(program_.buffers.size()) - 1;
  }

  Program& program_;
  int64_t end_ = 0;
};

// Zeros would flatter the tensor cores. These are small, finite numbers in both float types.
void fill_with_noise(Executor& executor, std::byte* memory, int64_t bytes) {
  std::vector<uint16_t> noise(std::min(bytes, 4 * kMiB) / 2);
  uint32_t state = 1;
  for (uint16_t& half : noise) {
    state = state * 1664525 + 1013904223;
    half = static_cast<uint16_t>(0x2C00 | (state >> 16 & 0x83FF));
  }
  const std::span<const std::byte> piece = std::as_bytes(std::span(noise));
  for (int64_t done = 0; done < bytes; done += std::ssize(piece)) {
    executor.upload(memory + done, piece.first(std::min(std::ssize(piece), bytes - done)));
  }
}

}  // namespace

std::vector<Trial> compile_trials(std::span<const Candidate> candidates, const Gpu& gpu,
                                  Compiler& compiler) {
  std::vector<Trial> trials;
  std::vector<std::string> sources;
  for (const auto& [problem, offer] : candidates) {
    trials.push_back({problem, &offer->tactic});
    for (Kernel& kernel : offer->kernels(*problem)) {
      kernel.call.starts_early = starts_early(gpu);
      sources.push_back(std::move(kernel.source));
      trials.back().calls.push_back(std::move(kernel.call));
    }
  }
  std::vector<Compiler::Output> outputs = compiler.compile(sources);
  auto output = outputs.begin();
  for (Trial& trial : trials) {
    for (; trial.code.size() < trial.calls.size(); ++output) {
      trial.code.push_back(std::move(output->code));
      if (trial.rejected.empty()) trial.rejected = output->rejected;
    }
  }
  return trials;
}

void add_step(const Trial& trial, Program& program) {
  const Problem& problem = *trial.problem;
  const Tactic& tactic = *trial.tactic;
  Step step = {.name = "timing " + tactic.name, .has_scratch = tactic.scratch_bytes > 0};
  Layouter layouter(program);
  for (int view = 0; view < problem.scratch_view(); ++view) {
    const auto packed = std::find_if(tactic.weights.begin(), tactic.weights.end(),
                                     [&](const PackedWeight& w) { return w.view == view; });
    step.views.push_back(packed != tactic.weights.end()
                             ? layouter.flat(packed->bytes, false)
                             : layouter.strided(problem.view(view), view >= problem.output_view()));
  }
  if (step.has_scratch) step.views.push_back(layouter.flat(tactic.scratch_bytes, true));
  CudaCalls calls = trial.calls;
  for (size_t i = 0; i < calls.size(); ++i) {
    calls[i].code = static_cast<int>(program.code.size());
    program.code.push_back(trial.code[i]);
  }
  step.call = std::move(calls);
  program.steps.push_back(std::move(step));
}

std::vector<double> run_trials(std::span<const Trial> trials, const Program& model, int device) {
  EngineFile engine;
  engine.program.builder = model.builder;
  engine.program.target = model.target;
  for (const Trial& trial : trials) add_step(trial, engine.program);
  Dims symbols;
  for (const Symbol& symbol : model.symbols) symbols.push_back(symbol.usual);

  const std::unique_ptr<Machine> machine = open_machine(engine, {.device = device});
  machine->load();
  const std::shared_ptr<std::byte> arena = machine->allocate(engine.program.arena_bytes);
  const RunFrame frame = {.symbols = symbols, .arena = arena.get()};
  const std::unique_ptr<Executor> executor = machine->make_executor();
  executor->prepare(frame);
  fill_with_noise(*executor, arena.get(), engine.program.arena_bytes);
  std::vector<float> milliseconds(trials.size());
  // Noise makes indices that are out of range. The times have been taken when that fails the run.
  const Status run = guarded([&] { executor->profile(milliseconds); });
  if (!run && run.error().code != ErrorCode::kInvalidArgument)
    fail(run.error().code, "{}", run.error().message);

  std::vector<double> seconds;
  seconds.reserve(trials.size());
  for (const float time : milliseconds) seconds.push_back(time / 1e3);
  return seconds;
}

}  // namespace tare::cuda
