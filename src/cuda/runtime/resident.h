// An engine on a GPU: what all of its contexts share.
#pragma once

#include <vector>

#include "cuda/runtime/driver.h"
#include "engine/views.h"

namespace tare::cuda {

struct Resident {
  const EngineFile& engine;
  CUcontext context = nullptr;
  int driver_version = 0;
  std::vector<Owned<CUmodule>> modules = {};
  std::vector<CUfunction> kernels = {};      // by Program::code
  std::shared_ptr<std::byte> weights = {};   // on the device
  std::shared_ptr<std::byte> streamed = {};  // pinned, if Program::streams_from_host
  CustomLayers custom_layers = {};

  // Where a view starts on the device; null in a port that is not bound yet.
  std::byte* address(const View& view, const RunFrame& frame) const {
    const Buffer& buffer = engine.program.buffers[view.buffer];
    const bool unbound = (buffer.space == Space::kInput && !frame.inputs[buffer.offset]) ||
                         (buffer.space == Space::kOutput && !frame.outputs[buffer.offset]);
    return unbound ? nullptr : address_of(engine.program, view, frame, weights.get());
  }
};

// Needs the resident's context to be current.
std::unique_ptr<Executor> make_executor(const Resident& resident);

}  // namespace tare::cuda
