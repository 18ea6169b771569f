#include "tare/engine.h"

#include <algorithm>

#include "base/failure.h"
#include "base/process.h"
#include "cuda/runtime/nvtx.h"
#include "engine/accounting.h"
#include "engine/custom_step.h"
#include "runtime/loaded.h"

namespace tare {
namespace {

// The target's figure includes code that is yet to be touched, so a measurement can only raise it.
// What the application has reserved is not the platform's.
void refresh_process(Platform& platform, int64_t baseline, int64_t reserve) {
  platform.process = std::max(platform.process, baseline - reserve);
}

bool runs_read_file(const Program& program) {
  return (program.target.device == Device::kCpu && program.weight_bytes > 0) ||
         (program.streamed_bytes > 0 && !program.streams_from_host);
}

}  // namespace

std::vector<Port> describe(const Program& program, const std::vector<Program::Port>& ports) {
  Dims least;
  for (const Symbol& symbol : program.symbols) least.push_back(symbol.min);
  std::vector<Port> described;
  for (const Program::Port& port : ports) {
    described.push_back({port.name, port.type, dims_at(port.shape, least), dims_at_max(port.shape),
                         port_bytes(port)});
  }
  return described;
}

Engine Engine::Impl::load(std::shared_ptr<const File> source, const LoadOptions& options) {
  static const int64_t baseline = resident_bytes();  // before any engine
  const cuda::NvtxRange range("load");
  auto engine = std::make_shared<Engine::Impl>();
  engine->path = source->path();
  engine->watch.start(*source);
  engine->file = open_engine(std::move(source), Purpose::kRun);
  engine->options = options;
  const Program& program = engine->program();

  const auto count_memory = [&] {
    Platform platform = program.target.platform;
    if (options.exclusive) refresh_process(platform, baseline, program.reserve);
    engine->machine->refresh(platform);
    engine->ledger = make_ledger(program, platform);
  };
  at_place(engine->path, [&] {
    check_custom_layers(program, options.custom_layers);
    engine->inputs = describe(program, program.inputs);
    engine->outputs = describe(program, program.outputs);
    engine->machine = program.target.device == Device::kCpu
                          ? cpu::open_machine(engine->file, options)
                          : cuda::open_machine(engine->file, options);
    count_memory();
    check_room_for_engine(*engine);
  });
  engine->machine->load();
  count_memory();  // the driver may have found that a kernel needs a stack
  warn_of_larger_driver(*engine);
  engine->options.on_warning = {};  // it need not outlive the call
  // An engine that came as bytes is a file in memory, which would be a second copy of the weights.
  if (!runs_read_file(program)) engine->file.file = nullptr;
  return Engine(engine);
}

Engine::Engine(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Result<Engine> Engine::load(const std::string& path, const LoadOptions& options) {
  return guarded([&] { return Impl::load(std::make_shared<File>(path), options); });
}

Result<Engine> Engine::load(std::span<const std::byte> bytes, const LoadOptions& options) {
  return guarded([&] { return Impl::load(std::make_shared<File>("the engine", bytes), options); });
}

const std::string& Engine::name() const { return impl_->program().name; }
Device Engine::device() const { return impl_->program().target.device; }
const std::vector<Port>& Engine::inputs() const { return impl_->inputs; }
const std::vector<Port>& Engine::outputs() const { return impl_->outputs; }
const Ledger& Engine::ledger() const { return impl_->ledger; }
int64_t Engine::arena_bytes() const { return impl_->program().arena_bytes; }

std::vector<Engine::Step> Engine::steps() const {
  std::vector<Step> steps;
  steps.reserve(impl_->program().steps.size());
  for (const tare::Step& step : impl_->program().steps) steps.push_back({step.name, step.tactic});
  return steps;
}

Result<std::shared_ptr<std::byte>> Engine::allocate(int64_t bytes) const {
  return guarded([&] {
    if (bytes < 0) fail(ErrorCode::kInvalidArgument, "cannot allocate {} bytes", bytes);
    return impl_->machine->allocate(std::max<int64_t>(bytes, 1));
  });
}

Result<Ledger> read_ledger(const std::string& path) {
  return guarded([&] {
    return make_ledger(open_engine(std::make_shared<File>(path), Purpose::kRun).program);
  });
}

}  // namespace tare
