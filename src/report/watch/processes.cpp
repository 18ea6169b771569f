#include "report/watch/processes.h"

#include <dirent.h>
#include <fmt/core.h>

#include <array>
#include <cstdlib>

#include "base/process.h"
#include "base/units.h"
#include "report/scan.h"

namespace tare::report {
namespace {

std::vector<int> all_pids(const std::string& root) {
  std::vector<int> pids;
  DIR* folder = opendir((root + "/proc").c_str());
  if (folder == nullptr) return pids;
  while (const dirent* entry = readdir(folder)) {
    if (const int pid = std::strtol(entry->d_name, nullptr, 10); pid > 0) pids.push_back(pid);
  }
  closedir(folder);
  return pids;
}

std::string status_of(const std::string& root, int pid) {
  return read_kernel_file(fmt::format("{}/proc/{}/status", root, pid));
}

// The first line of a mapping is "range permissions offset device inode path".
Holder holder_of(std::string_view line) {
  for (int field = 0; field < 5; ++field)
    line = trimmed(line.substr(std::min(line.find(' '), line.size())));
  constexpr std::string_view kDeleted = " (deleted)";
  if (line.ends_with(kDeleted)) line.remove_suffix(kDeleted.size());
  const auto starts = [&](auto... prefixes) { return (line.starts_with(prefixes) || ...); };

  if (line.empty() || starts("[heap]", "[anon:")) return {"heap", "heap"};
  if (starts("[stack")) return {"stack", "stack"};
  if (starts("/dev/zero", "/SYSV", "[anon_shmem"))
    return {"shared", "anonymous shared or pinned memory"};
  if (starts("/dev/shm/", "/memfd:")) return {"shared", "named shared memory"};
  if (starts("/dev/", "/dmabuf", "anon_inode:")) return {"driver", std::string(line)};
  if (!starts("/")) return {"other", "kernel pages"};
  const std::string_view name = line.substr(line.rfind('/') + 1);
  return {name.ends_with(".so") || contains(name, ".so.") ? "library" : "file", std::string(name)};
}

}  // namespace

ProcessTree::ProcessTree(std::string root, int first, int guardian)
    : root_(std::move(root)), guardian_(guardian), belongs_{{first, true}} {}

// Only a process that is new since the last look is asked for its parent.
void ProcessTree::find_members() {
  std::map<int, bool> present;
  std::map<int, int> parents;
  for (const int pid : all_pids(root_)) {
    const auto known = belongs_.find(pid);
    present[pid] = known != belongs_.end() && known->second;
    if (known == belongs_.end())
      parents[pid] = number_after(status_of(root_, pid), "PPid:").value_or(0);
  }
  // Numbers wrap around, so a child may come before its parent.
  for (bool grew = true; grew;) {
    grew = std::erase_if(parents, [&](const auto& entry) {
             const auto parent = present.find(entry.second);
             return present[entry.first] =
                        entry.second == guardian_ || (parent != present.end() && parent->second);
           }) > 0;
  }
  belongs_ = std::move(present);
}

std::vector<ProcessSize> ProcessTree::sizes() {
  find_members();
  std::vector<ProcessSize> sizes;
  for (const auto& [pid, belongs] : belongs_) {
    if (!belongs) continue;
    const std::string status = status_of(root_, pid);
    if (const auto resident = number_after(status, "VmRSS:")) {
      sizes.push_back({pid, std::string(after(status, "Name:", "\n").value_or("")),
                       *resident * kKiB,
                       number_after(status, "VmHWM:").value_or(*resident) * kKiB});
    }
  }
  return sizes;
}

std::map<Holder, Holding> parse_mappings(std::string_view smaps) {
  std::map<Holder, Holding> holdings;
  Holding* present = nullptr;
  for (const std::string_view line : split(smaps, "\n")) {
    const auto bytes = [&]() -> int64_t {
      return scan(line, ": # kB").value_or(Numbers{})[0] * kKiB;
    };
    const bool is_field = line.empty() || (line[0] >= 'A' && line[0] <= 'Z');
    if (!is_field) present = &holdings[holder_of(line)];
    if (present != nullptr && line.starts_with("Rss:")) present->resident += bytes();
    if (present != nullptr && line.starts_with("Pss:")) present->proportional += bytes();
  }
  return holdings;
}

std::string_view product_of(const Holder& holder) {
  static constexpr auto kProducts =
      std::to_array<std::array<std::string_view, 2>>({{"libcudnn", "cuDNN"},
                                                      {"libcublas", "cuBLAS"},
                                                      {"libcufft", "cuFFT"},
                                                      {"libcurand", "cuRAND"},
                                                      {"libcusparse", "cuSPARSE"},
                                                      {"libcusolver", "cuSOLVER"},
                                                      {"libnccl", "NCCL"},
                                                      {"libnvrtc", "NVRTC"},
                                                      {"libcudart", "CUDA runtime"},
                                                      {"libcuda.", "CUDA driver"},
                                                      {"libnvidia-", "NVIDIA driver"},
                                                      {"libnvinfer", "TensorRT"},
                                                      {"libnvonnxparser", "TensorRT"},
                                                      {"libnvds", "DeepStream"},
                                                      {"libtorch", "PyTorch"},
                                                      {"libc10", "PyTorch"},
                                                      {"libonnxruntime", "ONNX Runtime"},
                                                      {"onnxruntime_", "ONNX Runtime"},
                                                      {"libtensorflow", "TensorFlow"},
                                                      {"libopencv", "OpenCV"}});
  for (const auto& [prefix, product] : kProducts) {
    if (holder.kind == "library" && holder.name.starts_with(prefix)) return product;
  }
  return {};
}

std::string label_of(const Holder& holder) {
  const std::string_view product = product_of(holder);
  return product.empty() ? holder.name : fmt::format("{} ({})", holder.name, product);
}

}  // namespace tare::report
