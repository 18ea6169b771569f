// Running an engine over and over, on one or more streams.
#pragma once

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
  std::vector<Query> queries;  // after those, by start
};

class Runner {
 public:
  // Makes the contexts, and gives them their shapes and inputs.
  Runner(const Engine& engine, const Flags& flags);

  Trace time();
  std::vector<std::vector<float>> profile();  // by step: its milliseconds in each pass
  const std::vector<Array>& inputs() const { return inputs_; }
  std::vector<Array> outputs();  // of the last run

 private:
  Array blank(const Port& port);
  Trace time_stream(Context& context, const std::function<double()>& now);

  const Engine& engine_;
  const Flags& flags_;
  std::vector<Context> contexts_;
  std::vector<Array> inputs_;
};

}  // namespace tare::trtexec
