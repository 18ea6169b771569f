// Everything in an engine but its weights' bytes: what the builder makes, the file stores, the
// runtime executes and the reports explain.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/kept_layer.h"
#include "base/state.h"
#include "engine/call.h"
#include "engine/target.h"

namespace tare {

// Engines store these numbers.
enum class Space : uint8_t {
  kArena,
  kWeights,   // resident from load onwards
  kStreamed,  // weights that only a FetchCall reads
  kInput,
  kOutput,
  kState,  // a context's own, kept between its runs
};

struct Buffer {
  std::string name;  // the user's name for the tensor that it holds
  Space space = Space::kArena;
  int64_t offset = 0;  // within its space; for an input or output, the port's number
  int64_t bytes = 0;   // at the top of the range of shapes
  // The first and last steps that use it.
  int first = 0;
  int last = 0;
};

// A tensor, or a window of one, in a buffer. Packed weights and scratch are flat rows of bytes.
struct View {
  int buffer = 0;
  Dim offset = 0;  // bytes
  DataType type = DataType::kUint8;
  Shape shape = {};
  Shape strides = {};  // elements; 0 along a broadcast axis
  bool written = false;
};

// But for a ControlCall, a step whose written views, scratch aside, are empty is skipped.
struct Step {
  // A tactic that lost: by its estimate, or for a reason.
  struct Rival {
    std::string tactic;
    float seconds = 0;
    std::string reason = {};
  };

  std::string name;
  std::vector<std::string> sources = {};  // the model's layers that it computes, or a part of them
  std::string tactic = {};
  std::vector<View> views = {};
  bool has_scratch = false;  // the last view
  int awaits = -1;           // the latest fetch, by step number, whose weights it reads
  Call call = {};

  // For reports.
  float seconds = 0;  // estimated
  double flops = 0;
  std::vector<Rival> rivals = {};
};

// Compiled GPU code.
struct Code {
  bool is_ptx = false;  // otherwise a cubin
  std::string bytes;
};

struct Program {
  struct Port {
    std::string name;
    DataType type = DataType::kFloat32;
    Shape shape;  // an input's extents are constants or single symbols
    // If set, the int64 output with this number holds the true extent of `counted_axis`.
    int count = -1;
    int counted_axis = 0;
  };
  // Another way to build the same model, and what planning it gave.
  struct Alternative {
    std::string flags;        // "--budget 96MiB"
    std::string description;  // what it gives up
    int64_t peak = 0;
    float seconds = 0;
  };

  std::string name;     // the model's, without a folder
  std::string builder;  // versions of tare and NVRTC
  Target target;
  int threads = 1;
  std::optional<int64_t> budget;
  int64_t reserve = 0;

  std::vector<Symbol> symbols;
  std::vector<Requirement> requirements;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Code> code;

  int64_t arena_bytes = 0;
  int64_t arena_lower_bound = 0;  // the most that is alive at one step
  int64_t weight_bytes = 0;       // Space::kWeights
  int64_t streamed_bytes = 0;     // Space::kStreamed
  // A discrete GPU fetches from a pinned copy in host memory; otherwise fetches read the file.
  bool streams_from_host = false;

  std::vector<Alternative> alternatives;
  std::vector<KeptLayer> kept = {};  // for reports

  int64_t state_bytes = 0;  // Space::kState
  std::vector<StateLength> state_lengths = {};
  Decoding decoding = {};
  // The model's own, such as its classes' names.
  std::vector<std::pair<std::string, std::string>> metadata = {};
};

}  // namespace tare
