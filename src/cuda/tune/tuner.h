// Replaces estimates with times measured on the device.
//
// A plan depends only on the timings file, never on what was measured in this build rather than an
// earlier one: after each round of measuring, the builder plans again.
#pragma once

#include <chrono>
#include <map>
#include <memory>

#include "cuda/compile/compiler.h"
#include "cuda/ops/families.h"
#include "cuda/tune/timings.h"

namespace tare::cuda {

using Problems = std::map<std::string, std::shared_ptr<const Problem>>;  // by describe()

class Tuner {
 public:
  explicit Tuner(const BackendOptions& options);

  // Gives a problem's tactics their recorded times.
  void apply(const std::string& problem, std::vector<Tactic>& tactics) const;

  // Measures what is missing for the problems of a plan, the slowest first, and saves as it goes.
  // False if it added nothing.
  bool measure(const Problems& problems, const Program& program, Compiler& compiler);

 private:
  struct Task {
    const std::string* name;
    const Problem* problem;
    Offers offers;
  };

  std::vector<Task> missing(const Problems& problems) const;
  std::string why_not_here() const;
  bool is_out_of_time() const;
  void run(std::span<const Task> tasks, const Program& program, Compiler& compiler);
  void leave_untuned(size_t problems, std::string_view reason);

  Target target_;
  Tuning options_;
  Timings timings_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int rounds_left_ = 3;  // under a budget, each new plan may bring new stripes
};

}  // namespace tare::cuda
