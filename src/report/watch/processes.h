// Other processes' memory, from /proc. `root` comes before every path, so that a test can stage it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tare::report {

// Costs microseconds to read, and does not hold the process up.
struct ProcessSize {
  int pid = 0;
  std::string name;
  int64_t resident = 0;
  int64_t high_water = 0;
};

// A process and its descendants. One whose parent ends stays in the tree.
class ProcessTree {
 public:
  // Children of `guardian`, which adopts orphans, belong too.
  ProcessTree(std::string root, int first, int guardian);
  std::vector<ProcessSize> sizes();  // of those that still have memory

 private:
  void find_members();

  std::string root_;
  int guardian_;
  std::map<int, bool> belongs_;  // for every process on the machine
};

struct Holder {
  std::string_view kind;  // "library", "file", "heap", "stack", "driver", "shared" or "other"
  std::string name;       // a file's, without its folder
  auto operator<=>(const Holder&) const = default;
};

struct Holding {
  int64_t resident = 0;
  int64_t proportional = 0;  // with each shared page divided among those who map it
};

// From the text of /proc/PID/smaps, for which the kernel walks the process's page tables.
std::map<Holder, Holding> parse_mappings(std::string_view smaps);

// With the product that it is part of: "libcudnn_ops.so.9 (cuDNN)".
std::string label_of(const Holder& holder);
std::string_view product_of(const Holder& holder);  // or empty

}  // namespace tare::report
