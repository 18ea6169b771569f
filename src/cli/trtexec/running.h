// Running an engine over and over, on one or more streams.
#pragma once

#include <mutex>

#include "cli/common/series.h"
#include "cli/trtexec/flags.h"
#include "graph/array.h"
#include "tare/engine.h"

namespace tare::trtexec {

// One run, in milliseconds. Copying in, computing and copying out follow one another.
struct Query {
  double start = 0;  // since the first run
  float h2d = 0;
  float enqueue = 0;  // on the host, at the start of computing
  float compute = 0;
  float d2h = 0;

  float latency() const { return h2d + compute + d2h; }
};

struct Trace {
  int64_t warm_ups = 0;
  cli::Series<Query> queries;  // after those, as they ended
  std::mutex mutex;            // for several streams
};

class Runner {
 public:
  using Take = std::function<void(const Array& piece)>;

  // Makes the contexts, and gives them their shapes and inputs. `room` is what the budget leaves on
  // the host.
  Runner(const Engine& engine, const Flags& flags, int64_t room);

  void time(Trace& trace);
  std::vector<std::vector<float>> profile();  // by step: its milliseconds in each pass

  // Tensors pass in pieces, as a whole copy would lie outside the ledger.
  Dims dims(const Port& port);
  void input(const Port& port, const Take& take);
  void output(const Port& port, const Take& take);  // of the last run

 private:
  int64_t bytes(const Port& port) { return element_count(dims(port)) * size_of(port.type); }
  void each_piece(const Port& port, const std::function<void(const Array&, int64_t offset)>& visit);
  void time_stream(Context& context, const std::function<double()>& now, Trace& trace);

  const Engine& engine_;
  const Flags& flags_;
  std::vector<Context> contexts_;
  // For timing the copies to and from a GPU.
  bool transfers_ = false;
  std::vector<std::vector<std::byte>> inputs_;
  int64_t largest_output_ = 0;
};

}  // namespace tare::trtexec
