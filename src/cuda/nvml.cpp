// NVML's figure for this process. Its header is not part of every toolkit, and we need little.
#include <unistd.h>

#include <array>
#include <vector>

#include "cuda/driver.h"
#include "cuda/library.h"
#include "cuda/probe.h"

namespace tare::cuda {
namespace {

struct NvmlProcess {  // nvmlProcessInfo_v2_t
  unsigned pid;
  unsigned long long bytes;
  unsigned gpu_instance;
  unsigned compute_instance;
};

// Empty on any failure.
std::vector<NvmlProcess> processes_on(const char* bus_id) {
  static const Library nvml("libnvidia-ml.so.1");
  auto* start = nvml.find<int()>("nvmlInit_v2");
  auto* find = nvml.find<int(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2");
  auto* list =
      nvml.find<int(void*, unsigned*, NvmlProcess*)>("nvmlDeviceGetComputeRunningProcesses_v2");
  static const bool started = start && find && list && start() == 0;

  void* device = nullptr;
  std::vector<NvmlProcess> processes(1024);
  auto count = static_cast<unsigned>(processes.size());
  if (!started || find(bus_id, &device) != 0 || list(device, &count, processes.data()) != 0) {
    return {};
  }
  processes.resize(count);
  return processes;
}

}  // namespace

std::optional<int64_t> process_device_bytes(int device) {
  // NVML numbers GPUs in its own order, and ignores CUDA_VISIBLE_DEVICES.
  std::array<char, 32> bus_id = {};
  TARE_CU(cuDeviceGetPCIBusId, bus_id.data(), bus_id.size(), find_device(device));
  for (const NvmlProcess& process : processes_on(bus_id.data())) {
    const auto bytes = static_cast<int64_t>(process.bytes);  // -1: not available
    if (process.pid == static_cast<unsigned>(getpid()) && bytes >= 0) return bytes;
  }
  return std::nullopt;
}

}  // namespace tare::cuda
