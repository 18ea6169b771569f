// The CPU's tactics. Each function adds those that it has for its operator, and otherwise nothing.
#pragma once

#include "plan/lower/backend.h"

namespace tare::cpu {

// The machine, in the cost model's terms.
class Cpu {
 public:
  explicit Cpu(const BackendOptions& options);

  // What one step costs. A cycle is the time of 16 multiply-adds at a core's peak rate.
  struct Cost {
    double cycles = 0;        // of all threads together
    double tasks = 0;         // equal parts that the work is in; 0: any number
    double weight_bytes = 0;  // from main memory, while it computes
    double moved_bytes = 0;   // of activations
  };
  double seconds(const Cost& cost) const;

  int threads() const { return threads_; }
  // Bytes of scratch for as many threads as a step of these cycles is worth.
  int64_t scratch_bytes(int64_t floats_per_thread, double cycles) const;

 private:
  int threads_;
  double cycles_per_second_;
  double bandwidth_;
};

using Tactics = std::vector<Tactic>;
using Attributes = std::vector<CpuCall::Attribute>;

void add_conv_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics);
void add_winograd_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics);
void add_matmul_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics);
void add_slide_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics);
void add_block_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics);
void add_attention_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics);
// For the operators whose one tactic only hands their attributes on. It is asked last.
void add_plain_tactics(const Cpu& cpu, const Problem& problem, Tactics& tactics);

// A tactic that calls `operation` with the problem's views and epilogue, and may overwrite the
// epilogue's operands. `attributes` is called later, and must own what it uses.
Tactic make_tactic(std::string name, std::string operation, const Problem& problem,
                   std::function<Attributes()> attributes);

template <class Enum>
CpuCall::Attribute enum_attribute(std::string name, Enum value) {
  return {std::move(name), {static_cast<int64_t>(value)}};
}

inline double usual(const Dim& dim) { return static_cast<double>(dim.at_usual()); }
inline double usual_count(const TensorType& tensor) {
  double count = 1;
  for (const Dim& extent : tensor.shape) count *= usual(extent);
  return count;
}

// Whether kernels can read it in place, as vectors along `axis`.
bool is_dense_along(const Strided& tensor, int axis);
// Of the tensors that are not constants.
double moved_bytes(const Problem& problem);
// For applying the formula to every result and storing it, where results come along `axis`.
double epilogue_cycles(const Problem& problem, int axis);

}  // namespace tare::cpu
