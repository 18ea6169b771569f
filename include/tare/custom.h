// Layers whose code is the application's own. An engine stores each by its type and a few bytes of
// state, and plans its tensors and scratch like any others. See docs/api.md.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "tare/types.h"

struct CUstream_st;

namespace tare {

using Stream = CUstream_st*;  // cudaStream_t and CUstream are both this

// One custom layer of one context.
class CustomLayer {
 public:
  // Dense, row-major and aligned to 16 bytes, in the memory of the engine's device.
  struct Tensor {
    DataType type = DataType::kFloat32;
    std::span<const int64_t> dims;
    void* data = nullptr;
  };
  struct Arguments {
    std::span<const Tensor> inputs;  // not to be written
    std::span<const Tensor> outputs;
    std::span<std::byte> scratch;  // on that device too; it holds nothing between runs
    Stream stream = nullptr;
  };

  virtual ~CustomLayer() = default;
  // On a CPU, computes the outputs. On a GPU, queues that work on the stream.
  virtual Status run(const Arguments& arguments) = 0;
};

// By type: what makes a layer from its state. Called for each such layer of each new context.
using CustomLayers = std::map<std::string, std::function<Result<std::unique_ptr<CustomLayer>>(
                                               std::string_view state, Device device)>>;

}  // namespace tare
