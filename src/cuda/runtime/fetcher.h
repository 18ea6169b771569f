// Brings streamed weights into the arena, on a stream of its own beside the kernels.
#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "cuda/runtime/resident.h"

namespace tare::cuda {

// Its calls only queue work, so they may be captured into a graph.
class Fetcher {
 public:
  explicit Fetcher(const Resident& resident);

  // Starts the fetch of step number `step` once what is now on `kernels` has ended.
  void start(int step, const RunFrame& frame, CUstream kernels);
  // Makes what follows on `kernels` wait for that fetch, and so for all before it.
  void await(int step, CUstream kernels) const;
  // Fails if a read of the file has failed since the last call.
  void check_reads();

 private:
  // One copy: all of a fetch from the host's copy, or as much of the file as staging holds.
  struct Piece {
    Fetcher* fetcher;
    int64_t from;  // in the streamed section
    int64_t to;    // in the fetch's second view
    int64_t bytes;
  };
  struct Fetch {
    std::vector<Piece> pieces;
    Owned<CUevent> ended = make_event();
  };

  static void read_into_staging(void* piece);

  const Resident& resident_;
  Owned<CUstream> stream_ = make_stream();
  Owned<CUevent> ready_ = make_event();
  std::shared_ptr<std::byte> staging_;
  std::map<int, Fetch> fetches_;
  std::atomic<bool> read_failed_ = false;
};

}  // namespace tare::cuda
