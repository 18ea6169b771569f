#include "cpu/workers.h"

#include <pthreadpool.h>

#include <algorithm>
#include <atomic>

#include "base/failure.h"

namespace tare::cpu {

Workers::Workers(int threads) : threads_(threads) {
  if (threads == 1) return;
  pool_ = pthreadpool_create(threads);
  if (pool_ == nullptr) fail(ErrorCode::kSystem, "cannot start {} threads", threads);
  spinning_ = true;
  rest();
}

Workers::~Workers() { pthreadpool_destroy(pool_); }

void Workers::run(int64_t tasks, int workers, const void* body, Function function) {
  workers = static_cast<int>(std::min<int64_t>({workers, threads_, tasks}));
  if (workers <= 1) {
    for (int64_t task = 0; task < tasks; ++task) function(body, task, 0);
    return;
  }
  // The pool does not tell a task its thread, so its items are the workers, which share a counter.
  std::atomic<int64_t> next = 0;
  auto work = [&](size_t worker) {
    for (int64_t task = next++; task < tasks; task = next++) {
      function(body, task, static_cast<int>(worker));
    }
  };
  pthreadpool_parallelize_1d(
      pool_, [](void* erased, size_t worker) { (*static_cast<decltype(work)*>(erased))(worker); },
      &work, workers, 0);
  spinning_ = true;
}

void Workers::rest() {
  if (!spinning_) return;
  pthreadpool_parallelize_1d(
      pool_, [](void*, size_t) {}, nullptr, threads_, PTHREADPOOL_FLAG_YIELD_WORKERS);
  spinning_ = false;
}

}  // namespace tare::cpu
