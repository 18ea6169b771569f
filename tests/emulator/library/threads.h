// Runs a grid, a block at a time, with a coroutine for each thread.
//
// A thread runs until it has to wait, and a warp until it reaches a barrier. Every other block
// takes them in reverse. So what a missing barrier would spoil only now and then is spoilt every
// time.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>

#include "emulator/library/interface.h"

namespace emulator {

struct Kernel {
  void (*entry)(const void* parameter) = nullptr;
  std::span<std::byte> static_shared;
};

// What went wrong; empty if nothing did.
std::string run_grid(const Kernel& kernel, Coordinates grid, int threads, int shared_bytes,
                     const void* parameter);

// ---- For the thread that is running ----

// Ends the grid.
[[noreturn]] void fault(const std::string& what);

// Waits for the lanes in `mask`, and has `combine` called once with what each brought. Other lanes,
// and those that have ended, bring null.
using Lanes = std::array<void*, 32>;
void meet(unsigned mask, void* brought, void (*combine)(const Lanes& lanes));

// bar.sync for so many threads; 0 means all that have not ended.
int wait_at_barrier(int number, int threads, bool vote);

// These must lie within shared memory, and be aligned to their size.
std::byte* shared_bytes_at(Bits address, int bytes);

// cp.async. Until it is awaited, the destination holds NaNs.
void start_copy(std::byte* to, std::span<const std::byte> from, int bytes);
void commit_copies();
void await_copies(int groups_left);

}  // namespace emulator
