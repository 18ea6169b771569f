// What a kernel that was compiled for the host calls. It includes nothing, as kernels do.
#pragma once

#pragma GCC visibility push(default)
namespace emulator {

using Bits = unsigned long long;

struct Coordinates {
  unsigned x, y, z;
};
struct Place {
  Coordinates thread, block, block_size, grid_size;
};
extern Place place;  // of the thread that is running

void* dynamic_shared();
unsigned shared_address(const void* pointer);

// Waits for the block, and gives the number of threads whose `vote` is true.
int sync_block(bool vote);
// These wait for the lanes in `mask`.
Bits shuffle(unsigned mask, Bits value, int from_lane);
unsigned ballot(unsigned mask, bool vote);

// An operand of an asm statement.
struct Operand {
  Bits bits;
  void* to;  // null for an input
  int bytes;
};
void interpret(const char* ptx, const Operand* operands, int count);

[[noreturn]] void trap();

}  // namespace emulator
#pragma GCC visibility pop
