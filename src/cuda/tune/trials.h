// Times kernels on this machine's GPU, on made-up data, by running them as the steps of an engine.
#pragma once

#include <span>
#include <vector>

#include "cuda/compile/compiler.h"
#include "cuda/ops/family.h"

namespace tare::cuda {

struct Trial {
  const Problem* problem;
  const Tactic* tactic;
  CudaCalls calls = {};
  std::vector<Code> code = {};  // for each call
  std::string rejected = {};    // why it cannot run
};

// One for each offer of a problem. All are compiled together, on every core.
struct Candidate {
  const Problem* problem;
  const Offer* offer;
};
std::vector<Trial> compile_trials(std::span<const Candidate> candidates, const Gpu& gpu,
                                  Compiler& compiler);

// Appends the trial's step, with each of its views at the usual shapes in a buffer of its own. The
// buffers of different steps overlap.
void add_step(const Trial& trial, Program& program);

// The seconds of each at the usual shapes. `model` gives the target and the symbols.
std::vector<double> run_trials(std::span<const Trial> trials, const Program& model, int device);

}  // namespace tare::cuda
