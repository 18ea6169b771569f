// Who holds memory on the GPUs, as NVML and nvidia-smi see it. Does not start CUDA.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tare::cuda {

struct DeviceUser {
  int pid = 0;
  int64_t bytes = 0;
};

// A process appears once for each GPU that it uses: all of them, or the one at a PCI address.
// Nothing where NVML is missing.
std::optional<std::vector<DeviceUser>> device_users(const std::string& bus_id = {});

}  // namespace tare::cuda
