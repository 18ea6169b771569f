// The checksum of engine files: XXH3, 64 bits, with no seed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace tare {

uint64_t checksum_of(std::span<const std::byte> bytes);

// The same, of bytes that come in pieces.
class Checksum {
 public:
  Checksum();
  ~Checksum();

  void add(std::span<const std::byte> bytes);
  uint64_t value() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tare
