// The file behind --tune: each problem's tactics, with their measured and estimated times.
#pragma once

#include <map>
#include <string>

#include "plan/lower/backend.h"

namespace tare::cuda {

// All that a problem's kernels depend on, in one readable line.
std::string describe(const Problem& problem);

class Timings {
 public:
  struct Entry {
    double microseconds = 0;
    double estimated_microseconds = 0;  // when it was measured; for fitting the estimates
    std::string rejected = {};          // by the compiler, in which case it was not run
  };
  using Entries = std::map<std::string, Entry>;  // by tactic

  // A missing file reads as empty. One that is not ours, or is for another GPU, is refused.
  Timings(std::string path, const Target& target);

  bool empty() const { return problems_.empty(); }
  const Entries* find(const std::string& problem) const;
  void add(const std::string& problem, const std::string& tactic, Entry entry);
  // Whole or not at all. What another build has saved in the meantime is kept.
  void save() const;

 private:
  void read();
  void write() const;

  std::string path_;
  std::string gpu_;
  std::map<std::string, Entries> problems_;
};

}  // namespace tare::cuda
