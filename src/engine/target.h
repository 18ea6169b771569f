// What an engine is built for: enough to choose tactics and write the ledger without the machine.
#pragma once

#include <cstdint>
#include <string>

#include "tare/types.h"

namespace tare {

struct Gpu {
  int sm = 0;  // compute capability: 90 is 9.0
  int multiprocessors = 0;
  int64_t shared_per_block = 0;  // bytes, opted in
  int64_t shared_per_multiprocessor = 0;
  int64_t l2_bytes = 0;
  int cuda_version = 0;     // the driver's: 12020 is 12.2
  bool shared_ram = false;  // host and device memory are one, as on a Jetson
};

// Memory that is not tare's, in bytes.
struct Platform {
  bool measured = false;  // otherwise estimated
  int64_t process = 0;    // a process that has loaded tare and nothing else
  int64_t thread = 0;     // each further thread
  // The driver and its context: as they come, and under LoadOptions::exclusive.
  int64_t driver_host = 0;
  int64_t driver_host_exclusive = 0;
  int64_t driver_device = 0;
  int64_t driver_device_exclusive = 0;
  int64_t device_startup = 0;
  int64_t device_granule = 0;  // the driver hands out device memory in multiples of this
};

struct Target {
  std::string name;
  Device device = Device::kCpu;
  int cores = 1;
  Gpu gpu = {};
  Platform platform = {};
  // Rates for estimating times. For a CPU, fp32_flops is one core's.
  double fp32_flops = 0;
  double fp16_flops = 0;
  double memory_bandwidth = 0;  // bytes a second
  double fetch_bandwidth = 0;   // of streamed weights
  // These two are not stored in an engine, and are 0 where they are not known.
  int64_t memory_bytes = 0;      // the GPU's, or a Jetson's whole RAM, in the largest model sold
  double storage_bandwidth = 0;  // of what it boots from
};

}  // namespace tare
