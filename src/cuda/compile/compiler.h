// Compiles kernels for a target, with no GPU present.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plan/lower/backend.h"

namespace tare::cuda {

class Nvrtc;

// Opens NVRTC when it is first needed. Results are cached on disk by content.
class Compiler {
 public:
  struct Output {
    Code code;
    std::string rejected;  // why the kernel must not be used; empty if it may
  };

  explicit Compiler(const BackendOptions& options);
  ~Compiler();

  // On all cores. Source that does not compile is an internal error, with NVRTC's log.
  std::vector<Output> compile(std::span<const std::string> sources);
  std::string version();  // "NVRTC 13.0"

 private:
  const Nvrtc& nvrtc();

  BackendOptions options_;
  std::unique_ptr<Nvrtc> nvrtc_;
};

}  // namespace tare::cuda
