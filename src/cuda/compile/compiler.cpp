#include "cuda/compile/compiler.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <future>

#include "base/failure.h"
#include "base/process.h"
#include "cuda/compile/kernel_cache.h"
#include "cuda/compile/nvrtc.h"

namespace tare::cuda {
namespace {

// The number before `words` in ptxas's report, as in "16 bytes stack frame".
int reported(const std::string& log, std::string_view words) {
  const size_t at = log.find(words);
  if (at == std::string::npos) return 0;
  return std::atoi(log.c_str() + log.find_last_not_of("0123456789", at - 1) + 1);
}

// An exclusive process has no stack on the device: one kernel that needs it would cost hundreds of
// megabytes. Where ptxas does not report, arrays in local memory still show in the PTX.
std::string reason_to_reject(const Nvrtc::Result& result) {
  if (const int bytes = reported(result.log, " bytes spill stores")) {
    return fmt::format("it spills {} bytes of registers", bytes);
  }
  if (const int bytes = reported(result.log, " bytes stack frame")) {
    return fmt::format("it needs {} bytes of stack", bytes);
  }
  if (result.code.is_ptx && result.code.bytes.find("__local_depot") != std::string::npos) {
    return "it needs a stack";
  }
  if (result.log.find("Performance Loss") != std::string::npos) {
    return "the assembler had to serialise its multiplies";
  }
  return {};
}

// A cache entry is 'p' for PTX or 'c' for a cubin, the reason to reject it, a newline and the code.
std::string to_entry(const Compiler::Output& output) {
  return fmt::format("{}{}\n{}", output.code.is_ptx ? 'p' : 'c', output.rejected,
                     output.code.bytes);
}

Compiler::Output from_entry(const std::string& entry) {
  const size_t newline = entry.find('\n');
  return {{entry.front() == 'p', entry.substr(newline + 1)}, entry.substr(1, newline - 1)};
}

}  // namespace

Compiler::Compiler(const BackendOptions& options) : options_(options) {}
Compiler::~Compiler() = default;

const Nvrtc& Compiler::nvrtc() {
  if (!nvrtc_) nvrtc_ = std::make_unique<Nvrtc>(Nvrtc::open(options_.nvrtc, options_.target));
  return *nvrtc_;
}

std::string Compiler::version() { return "NVRTC " + version_text(nvrtc().version()); }

std::vector<Compiler::Output> Compiler::compile(std::span<const std::string> sources) {
  if (sources.empty()) return {};
  const Nvrtc& compiler = nvrtc();
  const KernelCache cache(options_.kernel_cache);
  const auto compile_one = [&](const std::string& source) {
    const std::string key = compiler.identity() + "\n" + source;
    if (const std::optional<std::string> entry = cache.find(key)) return from_entry(*entry);
    const Nvrtc::Result result = compiler.compile(source);
    Output output = {result.code, reason_to_reject(result)};
    cache.store(key, to_entry(output));
    return output;
  };

  std::vector<Output> outputs(sources.size());
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> workers(std::min<size_t>(sources.size(), usable_cores()));
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (size_t i = next++; i < sources.size(); i = next++) outputs[i] = compile_one(sources[i]);
    });
  }
  for (std::future<void>& worker : workers) worker.get();
  malloc_trim(0);  // what NVRTC freed would otherwise stay resident while weights are packed
  return outputs;
}

}  // namespace tare::cuda
