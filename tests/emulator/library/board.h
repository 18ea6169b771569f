// The GPU that is emulated, with the limits that the CUDA programming guide gives it.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <iterator>

namespace emulator {

struct Board {
  int sm;
  int multiprocessors;
  int block_kib;  // the most shared memory that a block may opt in to
  int multiprocessor_kib;
  bool integrated;
};

// That of $TARE_EMULATED_SM, or else an Orin. Null if there is no such GPU.
inline const Board* board() {
  static constexpr Board kBoards[] = {{53, 1, 48, 64, true},      {61, 28, 48, 96, false},
                                      {62, 2, 48, 64, true},      {70, 80, 96, 96, false},
                                      {72, 6, 96, 96, true},      {75, 40, 64, 64, false},
                                      {80, 108, 163, 164, false}, {86, 82, 99, 100, false},
                                      {87, 8, 163, 164, true},    {89, 128, 99, 100, false}};
  const char* chosen = std::getenv("TARE_EMULATED_SM");
  const int sm = chosen != nullptr ? std::atoi(chosen) : 87;
  const Board* found = std::ranges::find(kBoards, sm, &Board::sm);
  return found != std::end(kBoards) ? found : nullptr;
}

}  // namespace emulator
