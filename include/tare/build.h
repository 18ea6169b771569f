// Turning a network into an engine file. Needs no GPU.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tare/calibration.h"
#include "tare/ledger.h"
#include "tare/network.h"

namespace tare {

struct BuildOptions {
  // "cpu", "cuda" (this machine's GPU), a board such as "h100" or "orin-nano:jp6", "sm_87", or a
  // file from `tare target`. Empty: this machine's GPU, else its CPU.
  std::string target = {};
  int device = 0;   // which GPU "this machine's" means
  int threads = 0;  // of a CPU engine; 0: the target's cores

  // How activations and weights are stored: kFloat32 or kFloat16. Unset: as the model has them.
  // kInt8 or kFloat8: convolutions and matrix products compute in that, with the scales of a model
  // that is quantised already, or else those that `calibration` gives.
  std::optional<DataType> precision = {};
  Calibration calibration = {};
  DataType unquantised = DataType::kFloat16;  // the precision of the other layers then, on a GPU
  std::vector<std::string> keep_fp32 = {};    // shell patterns over layer names
  std::map<std::string, DataType> io_types = {};  // inputs and outputs that change type
  std::optional<DataType> weight_type = {};       // kFloat16, kInt8 or kInt4; kernels expand them

  // Bytes for the whole process, in the memory where the engine runs. See Ledger::peak().
  std::optional<int64_t> budget = {};
  int64_t reserve = 0;                      // the part of the budget left to the application
  std::optional<int64_t> host_budget = {};  // host memory beside a discrete GPU

  // Shell patterns over tactic names, such as "mma*". Where one of a layer's tactics matches, those
  // that do not are left out.
  std::vector<std::string> tactics = {};
  std::string nvrtc = {};         // the library's path; empty: search for it
  std::string kernel_cache = {};  // a folder; empty: $TARE_CACHE, else tare/ in the user's cache

  // A file of GPU tactics' measured times, which replace the estimates. What it lacks is measured
  // and added if this machine has the target's GPU. The same file gives the same engine anywhere.
  std::string tune = {};
  std::optional<double> tune_seconds = {};  // start no more measurements after this long
  std::function<void(size_t done, size_t total)> on_tuning = {};

  std::function<void(std::string_view)> on_warning = {};

  // How state is stored: kFloat32 or kFloat16. Unset: a decoder's as `precision`, any other as the
  // model has it.
  std::optional<DataType> state_type = {};
};

// Writes the engine to `path`, whole or not at all, and returns its ledger.
TARE_API Result<Ledger> build(const Network& network, const std::string& path,
                              const BuildOptions& options = {});

// Writes an engine for each network, so that all of them keep to one budget when they are loaded in
// one process, take turns, and share the largest of their arenas (ContextOptions::arena). Returns
// the ledger of that process. If it fails, no file is replaced.
TARE_API Result<Ledger> build_together(std::span<const Network> networks,
                                       std::span<const std::string> paths,
                                       const BuildOptions& options = {});

}  // namespace tare
