// NVML's header is not part of every toolkit, so the little that we need is declared here.
#include "cuda/runtime/nvml.h"

#include <algorithm>

#include "cuda/runtime/library.h"

namespace tare::cuda {
namespace {

using NvmlDevice = void*;
struct NvmlProcess {  // nvmlProcessInfo_v2_t
  unsigned pid;
  unsigned long long bytes;
  unsigned gpu_instance;
  unsigned compute_instance;
};

template <class... Arguments>
bool call(const char* name, Arguments... arguments) {
  static const Library nvml("libnvidia-ml.so.1");
  auto* function = nvml.find<int(Arguments...)>(name);
  return function != nullptr && function(arguments...) == 0;
}

// A process that both computes and draws is on both lists, with the same figure.
std::vector<DeviceUser> users_of(NvmlDevice device) {
  std::vector<DeviceUser> users;
  for (const char* list :
       {"nvmlDeviceGetComputeRunningProcesses_v2", "nvmlDeviceGetGraphicsRunningProcesses_v2"}) {
    std::vector<NvmlProcess> processes(1024);
    auto count = static_cast<unsigned>(processes.size());
    processes.resize(call(list, device, &count, processes.data()) ? count : 0);
    for (const NvmlProcess& process : processes) {
      const DeviceUser user = {static_cast<int>(process.pid), static_cast<int64_t>(process.bytes)};
      const auto same = [&](const DeviceUser& other) { return other.pid == user.pid; };
      const bool is_known = user.bytes >= 0;
      if (is_known && std::none_of(users.begin(), users.end(), same)) users.push_back(user);
    }
  }
  return users;
}

}  // namespace

std::optional<std::vector<DeviceUser>> device_users(const std::string& bus_id) {
  static const bool started = call("nvmlInit_v2");
  NvmlDevice device = nullptr;
  unsigned count = 0;
  if (!started || !call("nvmlDeviceGetCount_v2", &count)) return std::nullopt;
  if (!bus_id.empty()) {
    if (!call("nvmlDeviceGetHandleByPciBusId_v2", bus_id.c_str(), &device)) return std::nullopt;
    return users_of(device);
  }
  std::vector<DeviceUser> users;
  for (unsigned i = 0; i < count; ++i) {
    if (!call("nvmlDeviceGetHandleByIndex_v2", i, &device)) continue;
    for (const DeviceUser& user : users_of(device)) users.push_back(user);
  }
  return users;
}

}  // namespace tare::cuda
