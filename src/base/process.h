// What this process holds and what it may yet take, as Linux counts it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tare {

// The kernel's files have no size to go by. Empty if there is no such file.
std::string read_kernel_file(const std::string& path);
// The number on the line that starts with `key`.
std::optional<int64_t> number_after(const std::string& text, const std::string& key);

int64_t resident_bytes();
int64_t peak_resident_bytes();  // VmHWM, which unlike ru_maxrss starts afresh at exec

// Differs in a forked child from what it gave in the parent. Makes no system call.
int fork_count();

// Below, `root` comes before every path that is read, so that a test can stage /proc and /sys.

// What the system can give without swapping.
int64_t available_bytes(const std::string& root = "");

// The least of that and of what each cgroup around the process has left.
struct FreeMemory {
  int64_t bytes = 0;
  std::string limit;  // "on this machine", "under the cgroup's limit of 64.0 MiB"
};
FreeMemory free_memory(const std::string& root = "");

// The cores that the process may run on, or as many as its cgroups pay for.
int usable_cores(const std::string& root = "");

}  // namespace tare
