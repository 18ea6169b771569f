// An engine that is open but not loaded, and so may be for another machine.
#pragma once

#include "tare/engine.h"

namespace tare {

// Reads no weights and needs no GPU. Copies share the file, which stays the same one if its path is
// renamed over.
class TARE_API StoredEngine {
 public:
  static Result<StoredEngine> open(const std::string& path);
  static Result<StoredEngine> open(std::span<const std::byte> bytes);  // which are copied

  const std::string& name() const;
  Device device() const;
  int threads() const;  // of a CPU engine
  std::vector<Port> inputs() const;
  std::vector<Port> outputs() const;
  // For each output, the first axis whose extent depends on the data, or -1.
  std::vector<int> counted_axes() const;
  // By profile and then by input. Only TensorRT's interfaces make more than one profile.
  struct Shapes {
    Dims min;
    Dims usual;
    Dims max;
  };
  std::vector<std::vector<Shapes>> profiles() const;
  // As it was built; or as it is where the application has created the GPU's context.
  Ledger ledger(bool in_applications_context = false) const;

  int descriptor() const;                      // of the file, for reading
  Status save(const std::string& path) const;  // whole or not at all
  Result<Engine> load(const LoadOptions& options = {}) const;

 private:
  struct Impl;
  explicit StoredEngine(std::shared_ptr<const Impl> impl);
  std::shared_ptr<const Impl> impl_;
};

// Sizes as the command line has them: "96MiB", "96M" and "96" are the same, and "1.5GB" is decimal.
TARE_API Result<int64_t> size_from_text(std::string_view text);
TARE_API std::string size_to_text(int64_t bytes);

}  // namespace tare
