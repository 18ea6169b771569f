// The model that a config names: what it is made of, and the network that it gives.
#pragma once

#include "tare/build.h"
#include "vision/pipeline/model.h"

namespace tare::vision {

// Changes with the content of the model's files, and with each key that import_model() reads.
std::string fingerprint_of(const InferConfig& config);

struct SourceModel {
  Network network;
  Ports ports;
  BuildOptions options;  // its precision and types
};

// With the config's batch, if the model allows that.
SourceModel import_model(const InferConfig& config, const Warn& warn);

}  // namespace tare::vision
