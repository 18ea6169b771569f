// The ledger of a program: the one place that knows what the runtime will allocate.
#pragma once

#include "engine/program.h"
#include "tare/ledger.h"

namespace tare {

// The buffer through which weights pass while an engine loads.
int64_t staging_bytes(const Program& program);
// The pinned buffer of each context that streams weights from the file to a GPU.
constexpr int64_t kFetchStagingBytes = int64_t{4} << 20;

// What this many GPU kernels, with `code` bytes between them, take on the host.
int64_t kernel_host_bytes(int64_t kernels, int64_t code);

// A port's bytes at the top of the range of shapes.
int64_t port_bytes(const Program::Port& port);
// The bytes of all ports, each rounded up to Engine::kAlignment. A context makes one allocation,
// for these and its arena.
int64_t io_bytes(const Program& program);

// With `exclusive`, as LoadOptions has it. That is how the command line runs engines, and what
// budgets are planned for.
Ledger make_ledger(const Program& program, const Platform& platform, bool exclusive = true);
inline Ledger make_ledger(const Program& program) {
  return make_ledger(program, program.target.platform);
}

// What a budget keeps back for the ledger's error, when the ledger says `peak`.
int64_t ledger_margin(int64_t peak);

}  // namespace tare
