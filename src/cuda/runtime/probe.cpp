#include "cuda/runtime/probe.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "base/child.h"
#include "base/process.h"
#include "base/units.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/nvml.h"

namespace tare::cuda {
namespace {

// Operations of one multiprocessor in one clock; those in fp16 with sums in fp32.
double fp32_per_clock(int sm) { return sm == 60 || (sm >= 70 && sm <= 80) ? 128 : 256; }
double fp16_per_clock(int sm) {
  if (sm < 70) return fp32_per_clock(sm);
  if (sm < 80) return 1024;
  if (sm == 80 || sm == 87) return 2048;
  return sm >= 90 && sm < 120 ? 4096 : 512;
}

struct DriverCost {
  int64_t host = 0;
  int64_t device = 0;
  int64_t granule = 0;
};

// In a container NVML gives the host's numbers for processes, so this one is whichever is new.
// -1 if it cannot be told.
int64_t held_on_device(const std::vector<DeviceUser>& before) {
  std::vector<DeviceUser> added = device_users().value_or(std::vector<DeviceUser>());
  std::erase_if(added, [&](const DeviceUser& user) {
    return user.bytes == 0 || std::ranges::count(before, user.pid, &DeviceUser::pid) > 0;
  });
  const auto own = std::ranges::find(added, getpid(), &DeviceUser::pid);
  return own != added.end() ? own->bytes : added.size() == 1 ? added[0].bytes : -1;
}

DriverCost start_driver(int ordinal, bool exclusive) {
  // Asked in a child, since NVML would load the driver, whose cost is what is being measured.
  const std::string listed = run_in_child([] {
    const std::vector<DeviceUser> users = device_users().value_or(std::vector<DeviceUser>());
    return std::string(reinterpret_cast<const char*>(users.data()), users.size() * sizeof users[0]);
  });
  std::vector<DeviceUser> others(listed.size() / sizeof(DeviceUser));
  listed.copy(reinterpret_cast<char*>(others.data()), listed.size());

  const int64_t host_before = resident_bytes();
  const int64_t available_before = available_bytes();
  if (exclusive) claim_process();
  const CUdevice device = find_device(ordinal);
  const Current current(primary_context(device, exclusive ? Trim::kAll : Trim::kNothing));

  DriverCost cost;
  {
    // The driver sets up its own staging at the first copy.
    const int64_t free_before = free_bytes();
    const std::vector<std::byte> bytes(kMiB);
    const std::shared_ptr<std::byte> memory = allocate_on_device(kMiB);
    cost.granule = std::clamp(free_before - free_bytes(), kMiB, 2 * kMiB);
    TARE_CU(cuMemcpyHtoD, device_address(memory.get()), bytes.data(), bytes.size());
  }
  cost.host = resident_bytes() - host_before;
  // Where RAM is shared, the device's part is what the system lost beyond the process's own pages.
  cost.device = attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0
                    ? std::max<int64_t>(available_before - available_bytes() - cost.host, 0)
                    : held_on_device(others);
  return cost;
}

DriverCost start_driver_in_child(int ordinal, bool exclusive) {
  const std::string answer = run_in_child([&] {
    const DriverCost found = start_driver(ordinal, exclusive);
    return std::string(reinterpret_cast<const char*>(&found), sizeof found);
  });
  DriverCost cost;
  answer.copy(reinterpret_cast<char*>(&cost), sizeof cost);
  return cost;
}

}  // namespace

bool has_gpu(int device) {
  return static_cast<bool>(guarded([&] { return find_device(device); }));
}

Target describe_gpu(int ordinal) {
  const CUdevice device = find_device(ordinal);
  const auto get = [&](CUdevice_attribute which) { return attribute(device, which); };
  std::array<char, 256> name = {};
  TARE_CU(cuDeviceGetName, name.data(), name.size() - 1, device);

  const Gpu gpu = {
      .sm = 10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .multiprocessors = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .shared_per_block = std::max(get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                                   get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)),
      .shared_per_multiprocessor = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
      .l2_bytes = get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
      .cuda_version = driver_version(),
      .shared_ram = get(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0};
  const double clocks = 1e3 * get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) * gpu.multiprocessors;
  const double transfers = 2e3 * get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  size_t memory = 0;
  (void)guarded([&] { TARE_CU(cuDeviceTotalMem, &memory, device); });  // 0 means not known
  return {.name = name.data(),
          .device = Device::kCuda,
          .gpu = gpu,
          .fp32_flops = clocks * fp32_per_clock(gpu.sm),
          .fp16_flops = clocks * fp16_per_clock(gpu.sm),
          .memory_bandwidth = transfers * get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8,
          // The driver does not tell. These are a cached file on a Jetson, and PCIe 5, 4 and 3.
          .fetch_bandwidth = gpu.shared_ram ? 3e9
                             : gpu.sm >= 90 ? 50e9
                             : gpu.sm >= 80 ? 24e9
                                            : 12e9,
          .memory_bytes = static_cast<int64_t>(memory)};
}

bool measure_driver(int device, Platform& platform) {
  const DriverCost usual = start_driver_in_child(device, false);
  const DriverCost trimmed = start_driver_in_child(device, true);
  platform.driver_host = usual.host;
  platform.driver_host_exclusive = trimmed.host;
  if (usual.device < 0 || trimmed.device < 0) return false;
  platform.driver_device = usual.device;
  platform.driver_device_exclusive = trimmed.device;
  platform.device_startup = usual.device;
  platform.device_granule = usual.granule;
  return true;
}

std::optional<int64_t> process_device_bytes(int device) {
  // NVML numbers GPUs in its own order, and ignores CUDA_VISIBLE_DEVICES.
  std::array<char, 32> bus_id = {};
  TARE_CU(cuDeviceGetPCIBusId, bus_id.data(), bus_id.size(), find_device(device));
  for (const DeviceUser& user : device_users(bus_id.data()).value_or(std::vector<DeviceUser>())) {
    if (user.pid == getpid() && user.bytes > 0) return user.bytes;
  }
  return std::nullopt;
}

void time_on_device(int device, const std::function<void(Stream)>& enqueue, int runs,
                    std::span<float> milliseconds) {
  const Current current(primary_context(find_device(device)));
  const Owned<CUstream> stream = make_stream();
  Stopwatch watch(stream.get());
  for (float& mean : milliseconds) {
    enqueue(stream.get());  // keeps the device busy while the first timed run is queued
    watch.start();
    for (int i = 0; i < runs; ++i) enqueue(stream.get());
    mean = watch.milliseconds() / static_cast<float>(runs);
  }
}

}  // namespace tare::cuda
