// Offsets for blocks of memory with known lifetimes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tare::plan {

struct Block {
  int first = 0;  // steps, both included
  int last = 0;
  int64_t bytes = 0;  // a multiple of the alignment wanted
};

struct Placement {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
  int64_t lower_bound = 0;  // the most that is alive at one step
};

// Bytes alive at each step.
std::vector<int64_t> live_bytes(std::span<const Block> blocks, int steps);

enum class Effort : uint8_t { kQuick, kFull };

// Greedy, then a deterministic search of bounded length. That ends early at the lower bound, or at
// `enough` bytes.
Placement place_blocks(std::span<const Block> blocks, Effort effort, int64_t enough = 0);

}  // namespace tare::plan
