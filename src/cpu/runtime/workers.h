// One context's threads.
//
// A step waits for its tasks, not for the threads: one that the system has set aside for another
// process holds nothing up unless it is within a task. Pools that gather all their threads after
// each step, and spin meanwhile, are many times slower on a busy machine.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace tare::cpu {

class Workers {
 public:
  explicit Workers(int threads);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Calls body(task, worker) for each task, on at most `workers` threads with the caller's among
  // them. No two calls with one worker number overlap. The body must not throw.
  template <class Body>
  void run(int64_t tasks, int workers, const Body& body) {
    run({tasks, workers, &body, [](const void* erased, int64_t task, int worker) {
           (*static_cast<const Body*>(erased))(task, worker);
         }});
  }

 private:
  struct Job {
    int64_t tasks = 0;
    int workers = 0;
    const void* body = nullptr;
    void (*call)(const void* body, int64_t task, int worker) = nullptr;
  };

  // Each worker starts on its own run of the tasks, and then helps with the others'. So from step
  // to step it mostly keeps to one part of an image, which is still in its cache.
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  // Where threads wait for an atomic to change: spinning at first, then asleep.
  class EventCount {
   public:
    template <class Ready>
    void await(const Ready& ready);
    void notify();

   private:
    std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable condition_;
  };

  void run(const Job& job);
  void take_tasks(int worker);
  void help(int worker);
  void start();
  void stop();
  bool forget_parents_threads();

  Job job_;
  std::vector<Share> shares_;
  alignas(64) std::atomic<uint64_t> epoch_ = 0;  // odd while job_ may be joined
  std::atomic<int> joined_ = 0;
  std::atomic<bool> stopping_ = false;
  EventCount opened_;
  EventCount left_;
  std::vector<std::thread> helpers_;
  int forks_;  // fork_count() when they were started
};

}  // namespace tare::cpu
