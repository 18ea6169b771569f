// The CPU as a device: weights mapped from the file, and memory straight from the kernel.
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/failure.h"
#include "base/mapping.h"
#include "base/units.h"
#include "cpu/runtime/executor.h"
#include "engine/accounting.h"

namespace tare::cpu {
namespace {

constexpr int64_t kHugePage = 2 * kMiB;

std::byte* map_pages(int64_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    fail(errno == ENOMEM ? ErrorCode::kDoesNotFit : ErrorCode::kSystem,
         "cannot map {} of memory: {}", size_text(bytes), std::strerror(errno));
  }
  return static_cast<std::byte*>(start);
}

class CpuMachine final : public Machine {
 public:
  CpuMachine(const EngineFile& engine, const LoadOptions& options)
      : engine_(engine), custom_layers_(options.custom_layers) {
    check_steps(engine.program);
  }

  void refresh(Platform& /*platform*/) const override {}
  int64_t free_device_bytes() const override { return 0; }

  void load() override {
    const File& file = *engine_.file;
    if (engine_.streamed.bytes > 0) {
      const int64_t bytes = staging_bytes(engine_.program);
      const std::shared_ptr<std::byte> staging = allocate(bytes);
      read_section(file, engine_.streamed, {staging.get(), static_cast<size_t>(bytes)},
                   [](int64_t, std::span<const std::byte>) {});
    }
    // Only this section is mapped, so however large the page cache's folios, no more is counted.
    if (const Section& section = engine_.weights; section.bytes > 0) {
      if (section.offset % sysconf(_SC_PAGESIZE) == 0) {
        weights_ = map_file(file, section.offset, section.bytes);
      } else {  // behind another tool's header
        weights_ = allocate(section.bytes);
        file.read(section.offset, {weights_.get(), static_cast<size_t>(section.bytes)});
      }
      verify_section(file, section, {weights_.get(), static_cast<size_t>(section.bytes)});
    }
  }

  // Huge pages spare the TLB. They are used only where they lie wholly within the range, so the
  // resident size stays exact.
  std::shared_ptr<std::byte> allocate(int64_t bytes) const override {
    const int64_t page = sysconf(_SC_PAGESIZE);
    bytes = round_up(std::max<int64_t>(bytes, 1), page);
    std::byte* room = map_pages(bytes + kHugePage);
    const int64_t skipped = -reinterpret_cast<uintptr_t>(room) % kHugePage;
    std::byte* start = room + skipped;
    if (skipped > 0) munmap(room, skipped);
    munmap(start + bytes, kHugePage - skipped);

    madvise(start, bytes, MADV_HUGEPAGE);
    for (int64_t at = 0; at < bytes; at += page) start[at] = std::byte{0};
    return {start, [bytes](std::byte* pages) { munmap(pages, bytes); }};
  }

  std::unique_ptr<Executor> make_executor() const override {
    return cpu::make_executor(engine_, weights_.get(), custom_layers_);
  }

 private:
  const EngineFile& engine_;
  CustomLayers custom_layers_;
  std::shared_ptr<std::byte> weights_;
};

}  // namespace

std::unique_ptr<Machine> open_machine(const EngineFile& engine, const LoadOptions& options) {
  return std::make_unique<CpuMachine>(engine, options);
}

}  // namespace tare::cpu
