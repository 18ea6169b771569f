// NVIDIA's run-time compiler: finding a version that suits the target, and calling it.
#pragma once

#include <string>
#include <vector>

#include "cuda/runtime/library.h"
#include "engine/program.h"

namespace tare::cuda {

// Why NVRTC of this version (12020 is 12.2) cannot build for the target; empty if it can.
std::string why_unsuitable(int version, const Target& target);

class Nvrtc {
 public:
  struct Result {
    Code code;
    std::string log;
  };

  // The library at `path`, or with no path the first one found that suits the target.
  static Nvrtc open(const std::string& path, const Target& target);

  int version() const { return version_; }
  // Differs between any two builds of NVRTC, or sets of options, whose output might differ.
  const std::string& identity() const { return identity_; }
  Result compile(const std::string& source) const;  // safe from several threads

 private:
  Nvrtc(const Library& library, int version, const Gpu& gpu);

  Library library_;
  int version_;
  int sm_;
  std::vector<std::string> options_;
  std::string identity_;
};

}  // namespace tare::cuda
