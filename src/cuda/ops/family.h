// A family is a function that offers its kernels for a problem, or says why it does not.
#pragma once

#include <functional>
#include <vector>

#include "cuda/compile/kernel_source.h"
#include "cuda/ops/cost.h"

namespace tare::cuda {

struct Offer {
  Tactic tactic;  // all but its call
  // Given the same problem. Called only for chosen tactics, so it holds its own copies.
  std::function<Kernels(const Problem&)> kernels = {};
  Cost cost = {};  // behind tactic.seconds, where the family has a fitted model
};
using Offers = std::vector<Offer>;

// A family adds nothing for an operator that is not its own.
using Family = void (*)(const Problem& problem, const Target& target, Offers& offers);

inline void decline(Offers& offers, std::string name, std::string reason) {
  offers.push_back({tare::decline(std::move(name), std::move(reason))});
}

// The epilogue's operands. A kernel whose threads read an element of them only before writing that
// same element of the output may overwrite these.
std::vector<int> operand_views(const Problem& problem);

// A kernel that starts early is handed to the multiprocessors that come free first, as many blocks
// as fit, and the others then stay idle. Where its time makes that matter, this asks for so much
// shared memory that none can take more than its share.
Launch spread_evenly(Launch launch, double seconds, const Gpu& gpu);

// What a kernel that does next to nothing adds to a graph's time.
double launch_seconds(const Target& target);
// Time to move bytes that were just used, and may still be in L2.
double memory_seconds(const Target& target, double bytes);

}  // namespace tare::cuda
