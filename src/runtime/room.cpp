// Refuses, before anything large is allocated, what would end in swapping or the OOM killer.
#include "base/failure.h"
#include "base/process.h"
#include "base/units.h"
#include "engine/accounting.h"
#include "runtime/loaded.h"

namespace tare {
namespace {

constexpr std::string_view kOverride =
    "To try anyway, pass --no-memory-check or turn off LoadOptions::check_free_memory.";

// What is paid per process has been paid by the time that a machine is open.
int64_t unpaid(const Ledger& ledger, Ledger::Memory memory) {
  int64_t bytes = 0;
  for (const Ledger::Line& line : ledger.lines) {
    if (line.memory == memory && line.scope != Ledger::Scope::kProcess) bytes += line.bytes;
  }
  return bytes;
}

void check_free(std::string_view what, int64_t needed, const FreeMemory& free) {
  if (needed <= free.bytes) return;
  fail(ErrorCode::kDoesNotFit,
       "{} needs {} more, but {} is free {}. Free some memory, or build it with a smaller "
       "--budget; `tare plan` shows what that costs. {}",
       what, size_text(needed), size_text(free.bytes), free.limit, kOverride);
}

void check_free(const Engine::Impl& engine, std::string_view what, int64_t host, int64_t device) {
  // Where RAM is shared the driver takes cached files for used memory, so the system is asked.
  if (engine.program().target.gpu.shared_ram) return check_free(what, host + device, free_memory());
  if (host > 0) check_free(what, host, free_memory());
  if (device == 0) return;
  check_free(
      what, device,
      {engine.machine->free_device_bytes(), fmt::format("on GPU {}", engine.options.device)});
}

// Inside another application the budget covers only what tare adds.
void check_budget(const Engine::Impl& engine) {
  const Ledger& ledger = engine.ledger;
  if (!engine.options.exclusive || !ledger.budget || ledger.peak() <= *ledger.budget) return;
  fail(ErrorCode::kDoesNotFit,
       "the engine would take {} here, over its budget of {}: this machine's platform costs more "
       "than the target '{}' says. Measure it with `tare target -o FILE` and build with --target "
       "FILE. {}",
       size_text(ledger.peak()), size_text(*ledger.budget), ledger.target, kOverride);
}

}  // namespace

void warn_of_larger_driver(const Engine::Impl& engine) {
  const Ledger& ledger = engine.ledger;
  if (engine.options.exclusive || !ledger.bounds_device) return;
  const int64_t stated = make_ledger(engine.program()).peak();
  const bool is_over = ledger.budget && ledger.peak() > *ledger.budget;
  if (!is_over && ledger.peak() <= stated + ledger_margin(stated)) return;
  const std::string message = fmt::format(
      "with {} this process holds {}, not the {} that the build stated{}: CUDA was started before "
      "tare could keep its context small. Load the engine before anything else uses CUDA, or "
      "allow for the difference with --reserve.",
      engine.path, size_text(ledger.peak()), size_text(stated),
      is_over ? fmt::format(" for its budget of {}", size_text(*ledger.budget)) : "");
  if (engine.options.on_warning) return engine.options.on_warning(message);
  if (is_over) fmt::print(stderr, "tare: warning: {}\n", message);
}

void check_room_for_engine(const Engine::Impl& engine) {
  if (!engine.options.check_free_memory) return;
  check_budget(engine);
  check_free(engine, "the engine", unpaid(engine.ledger, Ledger::Memory::kHost),
             unpaid(engine.ledger, Ledger::Memory::kDevice));
}

void check_room_for_context(const Engine::Impl& engine, int64_t bytes) {
  if (!engine.options.check_free_memory) return;
  const bool on_cpu = engine.program().target.device == Device::kCpu;
  check_free(engine, "a context", on_cpu ? bytes : 0, on_cpu ? 0 : bytes);
}

}  // namespace tare
