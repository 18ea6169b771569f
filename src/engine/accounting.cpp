#include "engine/accounting.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/units.h"
#include "tare/engine.h"

namespace tare {
namespace {

constexpr int64_t kLeastPinnedBytes = 2 * kMiB;  // that the driver takes, however few are asked for

using Memory = Ledger::Memory;
using Part = Ledger::Part;
using Scope = Ledger::Scope;
using Basis = Ledger::Basis;

// What the driver keeps for each step of each context: a node of a graph, with its arguments.
constexpr int64_t kGraphNodeHostBytes = 4 * kKiB;
constexpr int64_t kGraphNodeDeviceBytes = 2 * kKiB;
constexpr int64_t kModuleHostBytes = 64 * kKiB;    // and for each kernel
constexpr int64_t kGraphDeviceBytes = 512 * kKiB;  // and for each context

// A block from malloc: a word of header, in units of 16 bytes.
int64_t heap_block(size_t bytes) {
  return bytes == 0 ? 0 : std::max<int64_t>(32, round_up(static_cast<int64_t>(bytes) + 8, 16));
}
int64_t heap_of(const std::string& text) {
  return text.size() < 16 ? 0 : heap_block(text.size() + 1);  // short ones are held inline
}
template <class T>
int64_t heap_of(const std::vector<T>& list) {
  return heap_block(list.size() * sizeof(T));
}

int64_t heap_of(const CudaCall& call) {
  int64_t bytes = heap_of(call.fields) + heap_of(call.maps);
  for (const TensorMapRecipe& map : call.maps) {
    bytes += heap_of(map.sizes) + heap_of(map.strides) + heap_of(map.box) + heap_of(map.steps) +
             heap_of(map.lower_corner) + heap_of(map.upper_corner);
  }
  return bytes;
}

int64_t heap_of(const Call& call) {
  int64_t bytes = 0;
  if (const auto* cpu = std::get_if<CpuCall>(&call)) {
    bytes += heap_of(cpu->operation) + heap_of(cpu->attributes) + heap_of(cpu->epilogue.terms);
    for (const CpuCall::Attribute& attribute : cpu->attributes) {
      bytes += heap_of(attribute.name) + heap_of(attribute.integers) + heap_of(attribute.reals);
    }
  } else if (const auto* custom = std::get_if<CustomCall>(&call)) {
    bytes += heap_of(custom->type) + heap_of(custom->state);
  } else if (const auto* cuda = std::get_if<CudaCalls>(&call)) {
    bytes += heap_of(*cuda);
    for (const CudaCall& launch : *cuda) bytes += heap_of(launch);
  } else if (const auto* control = std::get_if<ControlCall>(&call)) {
    bytes += heap_of(control->requirements);
  }
  return bytes;
}

// The program as the runtime holds it. A plan of many stripes makes this megabytes.
int64_t plan_bytes(const Program& program) {
  int64_t bytes = heap_of(program.buffers) + heap_of(program.steps);
  for (const Buffer& buffer : program.buffers) bytes += heap_of(buffer.name);
  for (const Step& step : program.steps) {
    bytes += heap_of(step.name) + heap_of(step.tactic) + heap_of(step.views) + heap_of(step.call);
    for (const View& view : step.views) bytes += heap_of(view.shape) + heap_of(view.strides);
  }
  return bytes;
}

// Extents, strides and offsets that depend on the shapes. Equal ones are held once, and stripes of
// an open extent have thousands that differ. A few are lost in the process's own figure.
int64_t expression_bytes(const Program& program) {
  constexpr int64_t kEach = 640;  // with the parts that it is made of
  constexpr int64_t kFew = 64;
  std::set<std::array<int64_t, 3>> distinct;
  const auto note = [&](const Dim& dim) {
    if (!dim.is_constant()) distinct.insert({dim.lowest(), dim.highest(), dim.at_max()});
  };
  for (const Step& step : program.steps) {
    for (const View& view : step.views) {
      note(view.offset);
      std::for_each(view.shape.begin(), view.shape.end(), note);
      std::for_each(view.strides.begin(), view.strides.end(), note);
    }
  }
  return std::ssize(distinct) > kFew ? std::ssize(distinct) * kEach : 0;
}

// A Generator's copy of the logits, and a weight and a number for each token.
int64_t sampling_bytes(const Program& program) {
  for (const Program::Port& port : program.outputs) {
    if (program.decoding.is_decoder() && port.name == program.decoding.logits)
      return 3 * port_bytes(port);
  }
  return 0;
}

int64_t code_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const Code& code : program.code) bytes += std::ssize(code.bytes);
  return bytes;
}

// The buffer that loading uses has gone before a context is made, so it adds nothing to the peak.
class Accountant {
 public:
  Accountant(const Program& program, const Platform& platform)
      : program_(program),
        platform_(platform),
        outside_(platform.measured ? Basis::kMeasured : Basis::kEstimated) {}

  void add_process() {
    add({"process: tare and its libraries", Memory::kHost, Part::kPlatform, Scope::kProcess,
         outside_, platform_.process});
    add({"plan", Memory::kHost, Part::kCode, Scope::kEngine, Basis::kExact, plan_bytes(program_)});
    add({"expressions of shapes", Memory::kHost, Part::kCode, Scope::kEngine, Basis::kEstimated,
         expression_bytes(program_)});
    add({"choosing tokens", Memory::kHost, Part::kIo, Scope::kContext, Basis::kExact,
         sampling_bytes(program_)});
  }

  void add_tensors(Memory memory) {
    add({"weights", memory, Part::kWeights, Scope::kEngine, Basis::kExact, program_.weight_bytes});
    add({program_.streamed_bytes > 0 ? "activations and streamed weights" : "activations", memory,
         Part::kActivations, Scope::kContext, Basis::kExact, program_.arena_bytes});
    add({"inputs and outputs", memory, Part::kIo, Scope::kContext, Basis::kExact,
         io_bytes(program_)});
    add({"state", memory, Part::kState, Scope::kContext, Basis::kExact, program_.state_bytes});
  }

  void add_cpu() {
    add({"threads", Memory::kHost, Part::kPlatform, Scope::kContext, outside_,
         (program_.threads - 1) * platform_.thread});
    add_tensors(Memory::kHost);
  }

  void add_gpu_host(bool exclusive) {
    add({"CUDA driver", Memory::kHost, Part::kPlatform, Scope::kProcess, outside_,
         exclusive ? platform_.driver_host_exclusive : platform_.driver_host});
    add({"kernels", Memory::kHost, Part::kCode, Scope::kEngine, Basis::kEstimated,
         kernel_host_bytes(std::ssize(program_.code), code_bytes(program_))});
    add({"CUDA graph", Memory::kHost, Part::kCode, Scope::kContext, Basis::kEstimated,
         std::ssize(program_.steps) * kGraphNodeHostBytes});
    const bool streams_from_file = program_.streamed_bytes > 0 && !program_.streams_from_host;
    add({"staging for streamed weights", Memory::kHost, Part::kStaging, Scope::kContext,
         Basis::kExact, streams_from_file ? kFetchStagingBytes : 0});
    const auto checks = [](const Step& step) { return may_fault(step.call); };
    add({"flags for bad indices, pinned", Memory::kHost, Part::kStaging, Scope::kContext,
         Basis::kEstimated,
         std::any_of(program_.steps.begin(), program_.steps.end(), checks) ? kLeastPinnedBytes
                                                                           : 0});
    add({"streamed weights, pinned", Memory::kHost, Part::kWeights, Scope::kEngine, Basis::kExact,
         program_.streams_from_host ? program_.streamed_bytes : 0});
  }

  void add_gpu_device(bool exclusive) {
    add({"CUDA context", Memory::kDevice, Part::kPlatform, Scope::kProcess, outside_,
         exclusive ? platform_.driver_device_exclusive : platform_.driver_device});
    add_tensors(Memory::kDevice);
    add({"kernels", Memory::kDevice, Part::kCode, Scope::kEngine, Basis::kEstimated,
         code_bytes(program_)});
    add({"CUDA graph", Memory::kDevice, Part::kCode, Scope::kContext, Basis::kEstimated,
         kGraphDeviceBytes + std::ssize(program_.steps) * kGraphNodeDeviceBytes});
    // All engines' kernels and graphs come from two pools, each of which wastes half a granule.
    add({"rounding of kernels and graphs", Memory::kDevice, Part::kPlatform, Scope::kProcess,
         Basis::kEstimated, platform_.device_granule});
    add_rounding("rounding of weights", Scope::kEngine, program_.weight_bytes);
    add_rounding("rounding of activations", Scope::kContext,
                 program_.arena_bytes + io_bytes(program_) + program_.state_bytes);
  }

  std::vector<Ledger::Line> take() { return std::move(lines_); }

 private:
  int64_t granular(int64_t bytes) const {
    return round_up(bytes, std::max<int64_t>(platform_.device_granule, 1));
  }

  void add_rounding(const char* name, Scope scope, int64_t bytes) {
    add({name, Memory::kDevice, Part::kPlatform, scope, outside_, granular(bytes) - bytes});
  }

  void add(Ledger::Line line) {
    if (line.bytes > 0) lines_.push_back(std::move(line));
  }

  const Program& program_;
  const Platform& platform_;
  Basis outside_;  // of what the target says
  std::vector<Ledger::Line> lines_;
};

}  // namespace

int64_t staging_bytes(const Program& program) {
  return program.target.device == Device::kCuda ? kMiB : 256 * kKiB;
}

// The code is there once as it was read, and once in the driver.
int64_t kernel_host_bytes(int64_t kernels, int64_t code) {
  return 2 * code + kernels * kModuleHostBytes;
}

int64_t port_bytes(const Program::Port& port) {
  return checked_multiply(element_count(dims_at_max(port.shape)), size_of(port.type));
}

int64_t io_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const auto* ports : {&program.inputs, &program.outputs}) {
    for (const Program::Port& port : *ports) {
      bytes = checked_add(bytes, round_up(port_bytes(port), Engine::kAlignment));
    }
  }
  return bytes;
}

Ledger make_ledger(const Program& program, const Platform& platform, bool exclusive) {
  const bool on_gpu = program.target.device == Device::kCuda;
  Accountant accountant(program, platform);
  accountant.add_process();
  if (on_gpu) {
    accountant.add_gpu_host(exclusive);
    accountant.add_gpu_device(exclusive);
  } else {
    accountant.add_cpu();
  }
  return {.target = program.target.name,
          .lines = accountant.take(),
          .bounds_host = !on_gpu || program.target.gpu.shared_ram,
          .bounds_device = on_gpu,
          .device_startup = on_gpu ? platform.device_startup : 0,
          .budget = program.budget,
          .reserve = program.reserve};
}

int64_t ledger_margin(int64_t peak) { return std::max(peak / 50, 4 * kMiB); }

}  // namespace tare
