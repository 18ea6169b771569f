#undef _FORTIFY_SOURCE  // which forbids a longjmp to another stack
#include "emulator/library/threads.h"

#include <fmt/core.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <vector>

namespace emulator {

Place place;

namespace {

constexpr size_t kStackBytes = 256 << 10;
constexpr size_t kGuardBytes = 64 << 10;
constexpr int kPoison = 0xFF;  // a NaN in every float type
// Addresses of dynamic shared memory start here, and static ones at 0.
constexpr unsigned kDynamicStart = 1 << 20;

struct Copy {
  std::byte* to;
  std::array<std::byte, 16> data;
  int bytes;
  int group;
};

struct Thread {
  enum class State : uint8_t { kReady, kInWarp, kAtBarrier, kEnded };

  jmp_buf registers;
  State state = State::kEnded;
  unsigned mask = 0;
  void* brought = nullptr;
  void (*combine)(const Lanes&) = nullptr;
  int barrier = 0;
  int expected = 0;
  int votes = 0;
  std::deque<Copy> copies;
  int groups = 0;  // of copies that were committed
};
using State = Thread::State;

struct Grid {
  const Kernel* kernel = nullptr;
  const void* parameter = nullptr;
  std::span<std::byte> dynamic_shared;
  std::span<const std::unique_ptr<Thread>> threads;
  std::string fault;
};

Grid grid;
std::vector<std::unique_ptr<Thread>> pool;
Thread* running = nullptr;
jmp_buf scheduler;

// swapcontext() would make a system call each time, so it only starts a thread's stack.
[[gnu::noinline]] void suspend(State state) {
  running->state = state;
  if (_setjmp(running->registers) == 0) _longjmp(scheduler, 1);
}

[[gnu::noinline]] void resume(size_t index) {
  running = pool[index].get();
  place.thread.x = index;
  if (_setjmp(scheduler) == 0) _longjmp(running->registers, 1);
}

void live() {
  for (;;) {
    suspend(State::kEnded);
    grid.kernel->entry(grid.parameter);
  }
}

// With no access beyond either end.
std::byte* map_guarded(size_t bytes) {
  auto* all = static_cast<std::byte*>(
      mmap(nullptr, bytes + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(all + kGuardBytes, bytes, PROT_READ | PROT_WRITE);
  return all + kGuardBytes;
}

[[gnu::noinline]] void add_thread() {
  running = pool.emplace_back(std::make_unique<Thread>()).get();
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = map_guarded(kStackBytes), .ss_size = kStackBytes};
  makecontext(&start, live, 0);
  if (_setjmp(scheduler) == 0) setcontext(&start);
}

// Lets the lanes go on that wait with this one, if all of them are there.
bool release_lanes(size_t first, const Thread& one) {
  Lanes lanes = {};
  const size_t count = std::min<size_t>(32, grid.threads.size() - first);
  for (size_t lane = 0; lane < count; ++lane) {
    const Thread& other = *pool[first + lane];
    if ((one.mask >> lane & 1) == 0 || other.state == State::kEnded) continue;
    if (other.state != State::kInWarp || other.mask != one.mask || other.combine != one.combine) {
      return false;
    }
    lanes[lane] = other.brought;
  }
  one.combine(lanes);
  for (size_t lane = 0; lane < count; ++lane) {
    if (lanes[lane] != nullptr) pool[first + lane]->state = State::kReady;
  }
  return true;
}

void run_warp(size_t first, bool reversed) {
  const size_t count = std::min<size_t>(32, grid.threads.size() - first);
  for (bool goes_on = true; goes_on;) {
    for (size_t i = 0; i < count; ++i) {
      const size_t index = first + (reversed ? count - 1 - i : i);
      if (pool[index]->state == State::kReady) resume(index);
      if (!grid.fault.empty()) return;
    }
    goes_on = false;
    for (const auto& thread : grid.threads.subspan(first, count)) {
      if (thread->state == State::kInWarp) goes_on |= release_lanes(first, *thread);
    }
  }
}

bool release_barrier(int number) {
  int alive = 0;
  int votes = 0;
  std::vector<Thread*> waiting;
  for (const auto& thread : grid.threads) {
    alive += thread->state != State::kEnded;
    if (thread->state != State::kAtBarrier || thread->barrier != number) continue;
    waiting.push_back(thread.get());
    votes += thread->votes;
  }
  if (waiting.empty() || std::ssize(waiting) < (waiting[0]->expected ?: alive)) return false;
  for (Thread* thread : waiting) {
    thread->state = State::kReady;
    thread->votes = votes;
  }
  return true;
}

void run_block(bool reversed) {
  constexpr int kBarriers = 16;
  std::ranges::fill(grid.kernel->static_shared, std::byte{kPoison});
  std::ranges::fill(grid.dynamic_shared, std::byte{kPoison});
  for (const auto& thread : grid.threads) {
    thread->state = State::kReady;
    thread->copies.clear();
  }
  const size_t warps = (grid.threads.size() + 31) / 32;
  for (int barrier = 0; barrier < kBarriers;) {
    for (size_t i = 0; i < warps; ++i) {
      run_warp(32 * (reversed ? warps - 1 - i : i), reversed);
      if (!grid.fault.empty()) return;
    }
    if (std::ranges::all_of(grid.threads, [](auto& t) { return t->state == State::kEnded; }))
      return;
    barrier = 0;
    while (barrier < kBarriers && !release_barrier(barrier)) ++barrier;
  }
  grid.fault = "threads wait for one another for ever";
}

struct Shuffled {
  Bits value;
  int from_lane;
  Bits result;
};

}  // namespace

std::string run_grid(const Kernel& kernel, Coordinates blocks, int threads, int shared_bytes,
                     const void* parameter) {
  static std::byte* const shared_end = map_guarded(kDynamicStart) + kDynamicStart;
  while (std::ssize(pool) < threads) add_thread();
  grid = {&kernel,
          parameter,
          {shared_end - (shared_bytes + 127) / 128 * 128, static_cast<size_t>(shared_bytes)},
          std::span(pool).first(threads)};
  place = {.block_size = {static_cast<unsigned>(threads), 1, 1}, .grid_size = blocks};
  static bool reversed = false;
  // For testing what is to find faults: a broken GPU leaves out the last block.
  static const int left_out = std::getenv("TARE_EMULATED_BROKEN") != nullptr ? 1 : 0;
  for (Bits i = 0; i + left_out < Bits{blocks.x} * blocks.y * blocks.z && grid.fault.empty(); ++i) {
    place.block = {static_cast<unsigned>(i % blocks.x),
                   static_cast<unsigned>(i / blocks.x % blocks.y),
                   static_cast<unsigned>(i / blocks.x / blocks.y)};
    run_block(reversed = !reversed);
  }
  if (!grid.fault.empty()) pool.clear();  // they have stopped half-way
  return grid.fault;
}

void fault(const std::string& what) {
  grid.fault = fmt::format("{}, in thread {} of block {}", what, place.thread.x, place.block.x);
  _longjmp(scheduler, 1);
}

void trap() { fault("a trap"); }

void meet(unsigned mask, void* brought, void (*combine)(const Lanes&)) {
  if ((mask >> place.thread.x % 32 & 1) == 0) fault("a lane is not in its own mask");
  running->mask = mask;
  running->brought = brought;
  running->combine = combine;
  suspend(State::kInWarp);
}

int wait_at_barrier(int number, int threads, bool vote) {
  running->barrier = number;
  running->expected = threads;
  running->votes = vote;
  suspend(State::kAtBarrier);
  return running->votes;
}

int sync_block(bool vote) { return wait_at_barrier(0, 0, vote); }

Bits shuffle(unsigned mask, Bits value, int from_lane) {
  Shuffled own = {value, from_lane, 0};
  meet(mask, &own, [](const Lanes& lanes) {
    for (void* lane : lanes) {
      if (lane == nullptr) continue;
      Shuffled& to = *static_cast<Shuffled*>(lane);
      const auto* from = static_cast<const Shuffled*>(lanes[to.from_lane]);
      to.result = from != nullptr ? from->value : ~Bits{0};
    }
  });
  return own.result;
}

unsigned ballot(unsigned mask, bool vote) {
  unsigned own = static_cast<unsigned>(vote) << place.thread.x % 32;
  meet(mask, &own, [](const Lanes& lanes) {
    unsigned all = 0;
    for (void* lane : lanes) all |= lane != nullptr ? *static_cast<unsigned*>(lane) : 0;
    for (void* lane : lanes) {
      if (lane != nullptr) *static_cast<unsigned*>(lane) = all;
    }
  });
  return own;
}

void* dynamic_shared() { return grid.dynamic_shared.data(); }

unsigned shared_address(const void* pointer) {
  const auto* byte = static_cast<const std::byte*>(pointer);
  const std::span<std::byte> fixed = grid.kernel->static_shared;
  if (byte >= fixed.data() && byte <= fixed.data() + fixed.size()) return byte - fixed.data();
  return kDynamicStart + (byte - grid.dynamic_shared.data());
}

std::byte* shared_bytes_at(Bits address, int bytes) {
  const bool is_dynamic = address >= kDynamicStart;
  const std::span<std::byte> memory = is_dynamic ? grid.dynamic_shared : grid.kernel->static_shared;
  const Bits offset = address - (is_dynamic ? kDynamicStart : 0);
  if (offset + bytes > memory.size() ||
      reinterpret_cast<uintptr_t>(memory.data() + offset) % bytes != 0) {
    fault(fmt::format("{} bytes at {} are misaligned or outside the {} of shared memory", bytes,
                      offset, memory.size()));
  }
  return memory.data() + offset;
}

void start_copy(std::byte* to, std::span<const std::byte> from, int bytes) {
  Copy& copy = running->copies.emplace_back(Copy{to, {}, bytes, running->groups});
  std::ranges::copy(from, copy.data.begin());
  std::memset(to, kPoison, bytes);
}

void commit_copies() { ++running->groups; }

void await_copies(int groups_left) {
  std::deque<Copy>& copies = running->copies;
  for (; !copies.empty() && copies[0].group < running->groups - groups_left; copies.pop_front()) {
    std::memcpy(copies[0].to, copies[0].data.data(), copies[0].bytes);
  }
}

}  // namespace emulator
