// One context's threads.
#pragma once

#include <cstdint>

struct pthreadpool;

namespace tare::cpu {

class Workers {
 public:
  explicit Workers(int threads);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  int threads() const { return threads_; }

  // Calls body(task, worker) for each task, on at most `workers` threads with the caller's among
  // them. No two calls with one worker number overlap. The body must not throw.
  template <class Body>
  void run(int64_t tasks, int workers, const Body& body) {
    run(tasks, workers, &body, [](const void* erased, int64_t task, int worker) {
      (*static_cast<const Body*>(erased))(task, worker);
    });
  }

  // Between steps the threads spin. This sends them to sleep.
  void rest();

 private:
  using Function = void (*)(const void* body, int64_t task, int worker);
  void run(int64_t tasks, int workers, const void* body, Function function);

  int threads_;
  pthreadpool* pool_ = nullptr;
  bool spinning_ = false;
};

}  // namespace tare::cpu
