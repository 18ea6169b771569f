// A program in the making, with what is needed to finish it and to write it out.
#pragma once

#include <functional>
#include <vector>

#include "base/file.h"
#include "engine/program.h"

namespace tare::plan {

struct Plan {
  // What the planner knows of a step beyond what an engine stores.
  struct Origin {
    int node = 0;                         // of the graph that was lowered
    std::function<Call()> call = {};      // empty for a fetch
    std::vector<int> may_overwrite = {};  // as Tactic has it
    bool could_expand = false;  // a faster tactic was left out because it enlarges weights
  };

  Program program;
  std::vector<Origin> origins;                      // by step
  std::vector<std::function<void(Sink&)>> writers;  // by buffer; empty but for weights

  int add_buffer(Buffer buffer, std::function<void(Sink&)> writer = {}) {
    program.buffers.push_back(std::move(buffer));
    writers.push_back(std::move(writer));
    return static_cast<int>(writers.size()) - 1;
  }
};

// Bytes to which every buffer is aligned: a cache line, or what a GPU's widest accesses like.
inline int64_t buffer_alignment(const Target& target) {
  return target.device == Device::kCpu ? 64 : 256;
}

// A whole buffer as a flat row of bytes.
inline View flat_view(int buffer, int64_t bytes, bool written) {
  return {.buffer = buffer, .shape = {bytes}, .strides = {1}, .written = written};
}

}  // namespace tare::plan
