// How a kernel fails a run: it sets a word of pinned host memory, which the host reads once it has
// waited for the stream anyway.
#pragma once

#include <memory>
#include <vector>

#include "engine/program.h"

namespace tare::cuda {

class Faults {
 public:
  // Needs the CUDA context to be current.
  explicit Faults(const std::vector<Step>& steps);

  int* word_of(const Step& step) const;  // null if none of its kernels checks anything
  void check() const;                    // fails if a word is set, and clears them all
  void clear() const;

 private:
  int* words() const { return reinterpret_cast<int*>(memory_.get()); }

  std::vector<const Step*> steps_;  // those that have a word, in order
  std::shared_ptr<std::byte> memory_;
};

}  // namespace tare::cuda
