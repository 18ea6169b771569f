// What the planner asks of a device: how a node wants its tensors laid out, and its tactics.
//
// The planner deals with views and Concat itself. Stripes, split batches and slices of weights
// reach a backend as ordinary, smaller nodes on strided tensors.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/program.h"
#include "graph/graph.h"

namespace tare {

// What a node's fast tactics need of one tensor. The planner lays the tensor out so, or copies it.
struct Need {
  std::vector<int> order = {};  // axes from outermost to innermost; empty: no wish
  // Whether the innermost of `order` must have stride 1. The rest of the order is only a wish.
  bool strict = false;
  int alignment = 1;  // bytes, of the start and of every other stride; rows are padded to meet it
  std::optional<DataType> type = {};
  bool dense = false;  // row-major with no gaps, from a start that is aligned to 16 bytes
};

// For each of a node's inputs, operands and outputs; a short list needs nothing of the rest.
// Constants are exempt. With no wish, an output is ordered like the largest tensor of its rank that
// the node reads, or else row-major.
struct Needs {
  std::vector<Need> inputs = {};
  std::vector<Need> operands = {};
  std::vector<Need> outputs = {};
};

// {0, 2, 3, 1} for rank 4.
std::vector<int> channels_last(int rank);
std::vector<int> row_major(int rank);

// A tensor as a step will find it. An epilogue's operand has stride 0 on axes of extent 1.
struct Strided : TensorType {
  Shape strides;
  int alignment = 1;  // bytes, of its start: a power of two, at most 16
  // If set, the tensor is stored dense and row-major among the weights, unless a tactic packs it.
  ConstantPtr constant = nullptr;
};

struct Problem {
  OpPtr op;
  Formula epilogue;
  std::vector<Strided> inputs;
  std::vector<Strided> operands;
  std::vector<Strided> outputs;
  Arithmetic arithmetic = {};
  // Weights may lie in the arena, fetched just before. Even then they are in place when the step
  // starts, early or not, and aligned to 256 bytes.

  // A step's views are the inputs, the operands, the outputs and then the scratch.
  int operand_view(int i) const { return static_cast<int>(inputs.size()) + i; }
  int output_view(int i = 0) const { return operand_view(static_cast<int>(operands.size())) + i; }
  int scratch_view() const { return output_view(static_cast<int>(outputs.size())); }
  const Strided& view(int index) const;

  double flops() const;
  double bytes() const;  // read and written, each tensor once, at the usual shapes
};

// A constant in a tactic's own layout. It takes the place of that view, as a flat row of bytes.
struct PackedWeight {
  int view = 0;
  std::string layout;  // the same constant in the same layout is stored once
  int64_t bytes = 0;
  std::function<void(Sink&)> write;  // reads the constant a few megabytes at a time
};

// One way to run a node, or the reason why that way does not apply.
struct Tactic {
  std::string name;  // "family.operation/variant", such as "wgmma.conv/patch-128x64"
  std::string declined = {};
  double seconds = 0;  // estimated, with no clock
  std::vector<PackedWeight> weights = {};
  bool expands_weights = false;  // taken only where an explicit budget has room
  int64_t scratch_bytes = 0;
  // Views that outputs[0] may overwrite, where both have the same element size, shape and strides.
  std::vector<int> may_overwrite = {};
  // Called only for the chosen tactic of the final plan. Owns all that it needs.
  std::function<Call()> call = {};
};

inline Tactic decline(std::string name, std::string reason) {
  return {.name = std::move(name), .declined = std::move(reason)};
}

class Backend {
 public:
  virtual ~Backend() = default;

  // The device's own fusions and rewrites, after the common passes and before planning.
  virtual void rewrite(Graph& /*graph*/) const {}
  virtual Needs needs(const Graph& graph, const Node& node) const = 0;
  // At least one applies, whether or not the needs were met.
  virtual std::vector<Tactic> tactics(const Problem& problem) = 0;

  // Bytes of code for each distinct tactic, for budgets before anything is compiled.
  virtual int64_t code_estimate() const { return 0; }
  // Compiles what the program's calls refer to. False if that ruled out a tactic: plan again.
  virtual bool finish(Program& /*program*/) { return true; }
};

// Timing tactics on the device, as BuildOptions has it.
struct Tuning {
  std::string file = {};  // empty: none
  std::optional<double> seconds = {};
  int device = 0;
  std::vector<std::string> patterns = {};
  std::function<void(size_t done, size_t total)> on_progress = {};
  std::function<void(std::string_view)> on_warning = {};
};

struct BackendOptions {
  Target target;
  int threads = 1;
  std::string nvrtc = {};
  std::string kernel_cache = {};
  Tuning tuning = {};
};

namespace cpu {
std::unique_ptr<Backend> make_backend(const BackendOptions& options);
}
namespace cuda {
std::unique_ptr<Backend> make_backend(const BackendOptions& options);
}

}  // namespace tare
