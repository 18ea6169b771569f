// What a front end for another interface needs of a Network, beyond tare/network.h.
#pragma once

#include "tare/network.h"

namespace tare {

struct NamedInput {
  std::string name;
  DataType type = DataType::kFloat32;
  ShapeRange range;
  std::vector<std::string> axes = {};     // those of one name and range are equal; empty: no name
  std::optional<ShapeRange> values = {};  // of a shape tensor: see tare/tensorrt_marks.h
};
TARE_API std::vector<Tensor> add_inputs(Network& network, const std::vector<NamedInput>& inputs);

// Names an output of the latest layer, for Calibration::ranges. It had the layer's name.
TARE_API void name_result(const Tensor& tensor, const std::string& name);
// Whether a layer of that name is left to compute at run time, so that keep_fp32 may name it.
TARE_API bool computes(const Network& network, const std::string& layer);

// Stores ranges within the inputs' own, by input name, for StoredEngine::profiles().
TARE_API void note_profiles(Network& network,
                            const std::vector<std::map<std::string, ShapeRange>>& profiles);

// ONNX's If and Loop, with functions for their graphs, giving `count` tensors. A function may be
// called several times, and only its results may be used outside it.
using Subgraph = std::function<Result<std::vector<Tensor>>(const std::vector<Tensor>& inputs)>;
TARE_API std::vector<Tensor> if_layer(Network& network, int count, const Tensor& condition,
                                      const Subgraph& then_branch, const Subgraph& else_branch);
TARE_API std::vector<Tensor> loop_layer(Network& network, int count,
                                        const std::vector<Tensor>& inputs, const Subgraph& body);

// The arithmetic that a target has hardware for. It is named as in BuildOptions.
struct Capabilities {
  Device device = Device::kCpu;
  bool tf32 = false;
  bool fp16 = false;
  bool int8 = false;
};
TARE_API Result<Capabilities> capabilities_of(const std::string& target, int device = 0);

}  // namespace tare
