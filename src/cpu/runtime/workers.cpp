#include "cpu/runtime/workers.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <system_error>

#include "base/failure.h"
#include "base/process.h"

namespace tare::cpu {
namespace {

// Longer than most gaps between steps, and a few times what waking a thread takes.
constexpr std::chrono::microseconds kSpin(250);

}  // namespace

template <class Ready>
void Workers::EventCount::await(const Ready& ready) {
  if (ready()) return;
  const auto end = std::chrono::steady_clock::now() + kSpin;
  while (std::chrono::steady_clock::now() < end) {
    if (ready()) return;
    hwy::Pause();
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  condition_.wait(lock, ready);
  --sleepers_;
}

void Workers::EventCount::notify() {
  if (sleepers_ == 0) return;
  { const std::lock_guard asleep(mutex_); }
  condition_.notify_all();
}

Workers::Workers(int threads) : shares_(threads), forks_(fork_count()) { start(); }

Workers::~Workers() {
  forget_parents_threads();
  stop();
}

// A forked child has none of the threads, and their locks are as the fork found them. Joining or
// destroying those would crash or hang, so new ones are made over them.
bool Workers::forget_parents_threads() {
  if (forks_ == fork_count()) return false;
  forks_ = fork_count();
  std::construct_at(&helpers_);
  std::construct_at(&opened_);
  std::construct_at(&left_);
  epoch_ = joined_ = 0;
  return true;
}

void Workers::start() {
  const int threads = this->threads();
  helpers_.reserve(threads - 1);
  try {
    for (int worker = 1; worker < threads; ++worker) {
      helpers_.emplace_back([this, worker] { help(worker); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorCode::kSystem, "cannot start {} threads: {}. Build the engine with fewer --threads.",
         threads, error.what());
  } catch (...) {
    stop();  // destroying a thread that still runs would end the process
    throw;
  }
}

void Workers::stop() {
  stopping_ = true;
  opened_.notify();
  for (std::thread& helper : helpers_) helper.join();
  helpers_.clear();
}

void Workers::run(const Job& job) {
  if (forget_parents_threads()) start();
  job_ = job;
  job_.workers = static_cast<int>(std::min<int64_t>({job.workers, job.tasks, threads()}));
  for (int worker = 0; worker < job_.workers; ++worker) {
    shares_[worker].next = job.tasks * worker / job_.workers;
    shares_[worker].end = job.tasks * (worker + 1) / job_.workers;
  }
  if (job_.workers <= 1) return take_tasks(0);
  ++epoch_;
  opened_.notify();
  take_tasks(0);
  ++epoch_;
  left_.await([&] { return joined_ == 0; });
}

void Workers::take_tasks(int worker) {
  for (int i = 0; i < job_.workers; ++i) {
    Share& share = shares_[(worker + i) % job_.workers];
    for (int64_t task = 0; share.next < share.end && (task = share.next++) < share.end;) {
      job_.call(job_.body, task, worker);
    }
  }
}

void Workers::help(int worker) {
  for (uint64_t last = 0; !stopping_;) {
    uint64_t seen = 0;
    opened_.await([&] {
      seen = epoch_;
      return stopping_ || (seen % 2 == 1 && seen != last);
    });
    last = seen;
    // Either run() sees that this thread has joined, or this thread sees that the job is closed.
    ++joined_;
    if (!stopping_ && epoch_ == seen && worker < job_.workers) take_tasks(worker);
    if (--joined_ == 0) left_.notify();
  }
}

}  // namespace tare::cpu
