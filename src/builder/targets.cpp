#include "builder/targets.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/failure.h"
#include "base/process.h"
#include "base/units.h"
#include "cuda/runtime/probe.h"

namespace tare {
namespace {

// The `tare` command on Linux with glibc, after it has run a network.
constexpr int64_t kProcessBytes = 7 * kMiB;
constexpr int64_t kThreadBytes = 64 * kKiB;

// Makers' figures. Half precision is dense, with sums in fp32 where there are tensor cores.
struct Board {
  std::string_view name;  // empty: known only as sm_NN
  int sm;
  int multiprocessors;
  int shared_kib;  // of a multiprocessor
  int l2_kib;
  double fp32_teraflops;
  double fp16_teraflops;
  double memory_gb_per_s;
  double fetch_gb_per_s;             // over PCIe, or on a Jetson from a cached file
  int memory_gib = 0;                // of the largest model
  int cores = 0;                     // of the processor that shares that memory, if one does
  std::array<int, 2> jetpacks = {};  // the oldest and the newest
  int storage_mb_per_s = 0;          // of the SD card or eMMC that its developer kit boots from
};

// For sm_NN, the first of that architecture is taken.
constexpr auto kBoards = std::to_array<Board>({
    {"nano", 53, 1, 64, 256, 0.236, 0.472, 25.6, 3, 4, 4, {4, 4}, 90},
    {"tx2", 62, 2, 64, 512, 0.666, 1.33, 59.7, 3, 8, 6, {4, 4}, 300},
    {"xavier-nx", 72, 6, 96, 512, 0.845, 6.76, 59.7, 3, 16, 6, {4, 5}, 90},
    {"agx-xavier", 72, 8, 96, 512, 1.41, 11.3, 136.5, 3, 64, 8, {4, 5}, 300},
    {"orin-nano", 87, 8, 164, 2048, 1.28, 10.2, 68, 3, 8, 6, {5, 7}, 90},
    {"orin-nano-4gb", 87, 4, 164, 2048, 0.64, 5.1, 34, 3, 4, 6, {5, 7}, 90},
    {"orin-nx", 87, 8, 164, 2048, 1.88, 15, 102.4, 3, 16, 8, {5, 7}},
    {"agx-orin", 87, 16, 164, 4096, 5.32, 42.6, 204.8, 3, 64, 12, {5, 7}, 300},
    {"thor", 110, 20, 228, 32768, 8.1, 258, 273, 3, 128, 14, {7, 7}},
    {"dgx-spark", 121, 48, 100, 24576, 31, 100, 273, 3, 128, 20},
    {"t4", 75, 40, 64, 4096, 8.1, 65, 320, 12, 16},
    {"a100", 80, 108, 164, 40960, 19.5, 312, 1555, 24, 80},
    {"rtx4090", 89, 128, 100, 73728, 82.6, 165, 1008, 24, 24},
    {"h100", 90, 132, 228, 51200, 66.9, 989, 3352, 50, 80},
    {"", 60, 56, 64, 4096, 9.5, 19, 732, 12},          // P100
    {"", 61, 28, 96, 2816, 11.3, 11.3, 484, 12},       // GTX 1080 Ti
    {"", 70, 80, 96, 6144, 15.7, 125, 900, 12},        // V100
    {"", 86, 82, 100, 6144, 35.6, 71, 936, 24},        // RTX 3090
    {"", 100, 148, 228, 129024, 74, 2250, 7700, 50},   // B200
    {"", 103, 148, 228, 129024, 74, 2250, 7700, 50},   // B300
    {"", 120, 170, 100, 98304, 104.8, 209, 1792, 50},  // RTX 5090
});

// The oldest CUDA in each JetPack, from 4.4 on: code for it loads on all of that JetPack's
// releases.
constexpr int kOldestJetpack = 4;
// Unless another is named. Its code also loads under later ones.
constexpr int kUsualJetpack = 6;
constexpr std::array kJetpackCuda = {10020, 11040, 12020, 13000};

// Measured on an H100 with driver 580. Of its context, 264 MiB is a stack of 1 KiB for every thread
// that can be resident, which trimming gives back. Other GPUs are scaled from it.
Platform platform_of(const Gpu& gpu) {
  const int64_t resident_threads = gpu.sm == 75                                   ? 1024
                                   : (gpu.sm > 80 && gpu.sm < 90) || gpu.sm > 103 ? 1536
                                                                                  : 2048;
  const int64_t trimmed = std::max(64, 256 * gpu.multiprocessors / 132) * kMiB;
  const int64_t whole = trimmed + gpu.multiprocessors * resident_threads * kKiB;
  return {.measured = gpu.sm == 90 && gpu.multiprocessors == 132,
          .process = kProcessBytes,
          .thread = kThreadBytes,
          .driver_host = 104 * kMiB,
          .driver_host_exclusive = 57 * kMiB,
          .driver_device = whole,
          .driver_device_exclusive = trimmed,
          .device_startup = whole - 2 * kMiB,
          .device_granule = 2 * kMiB};
}

int64_t shared_per_block(const Board& board) {
  if (board.sm < 70) return 48 * kKiB;
  return (board.shared_kib - (board.sm >= 80 ? 1 : 0)) * kKiB;  // the driver keeps 1 KiB
}

// `jetpack` is "jp6", or empty for the usual one.
Target board_target(const Board& board, const std::string& name, const std::string& jetpack) {
  const auto [oldest, newest] = board.jetpacks;
  const bool is_jetson = newest > 0;
  const bool is_named = jetpack.size() == 3 && jetpack.starts_with("jp");
  const int release = is_named ? jetpack[2] - '0' : std::clamp(kUsualJetpack, oldest, newest);
  if (!jetpack.empty() && (!is_jetson || !is_named || release < oldest || release > newest)) {
    fail(ErrorCode::kInvalidArgument, "there is no target {}:{}; use {}", name, jetpack,
         !is_jetson         ? name
         : oldest == newest ? fmt::format("{}:jp{}", name, newest)
                            : fmt::format("{0}:jp{1} to {0}:jp{2}", name, oldest, newest));
  }
  const Gpu gpu = {.sm = board.sm,
                   .multiprocessors = board.multiprocessors,
                   .shared_per_block = shared_per_block(board),
                   .shared_per_multiprocessor = board.shared_kib * kKiB,
                   .l2_bytes = board.l2_kib * kKiB,
                   .cuda_version = is_jetson ? kJetpackCuda[release - kOldestJetpack] : 0,
                   .shared_ram = board.cores > 0};
  Target target = {.name = is_jetson ? fmt::format("{}:jp{}", name, release) : name,
                   .device = Device::kCuda,
                   .cores = std::max(board.cores, 1),
                   .gpu = gpu,
                   .platform = platform_of(gpu),
                   .fp32_flops = board.fp32_teraflops * 1e12,
                   .fp16_flops = board.fp16_teraflops * 1e12,
                   .memory_bandwidth = board.memory_gb_per_s * 1e9,
                   .fetch_bandwidth = board.fetch_gb_per_s * 1e9};
  if (name == board.name) {
    target.memory_bytes = board.memory_gib * kGiB;
    target.storage_bandwidth = board.storage_mb_per_s * 1e6;
  } else {
    target.platform.measured = false;
  }
  return target;
}

// A core with two 256-bit multiply-adds a cycle. `tare target` measures a machine's own.
Target cpu_target() {
  return {.name = "cpu",
          .cores = usable_cores(),
          .platform = {.process = kProcessBytes, .thread = kThreadBytes},
          .fp32_flops = 92e9,
          .memory_bandwidth = 20e9,
          .fetch_bandwidth = 10e9};
}

// Of those with this architecture and shared RAM, the smallest that is as large. Null if there is
// none.
const Board* board_like(const Target& target) {
  const Board* found = nullptr;
  for (const Board& board : kBoards) {
    if (board.sm != target.gpu.sm || board.cores == 0) continue;
    const auto is_enough = [&](const Board& one) {
      return one.multiprocessors >= target.gpu.multiprocessors &&
             one.memory_gib * kGiB >= target.memory_bytes;
    };
    if (found == nullptr || !is_enough(*found) ||
        (is_enough(board) && board.multiprocessors < found->multiprocessors)) {
      found = &board;
    }
  }
  return found;
}

Target own_gpu_target(int device) {
  Target target = cuda::describe_gpu(device);
  target.platform = platform_of(target.gpu);
  // A Jetson's driver does not give its memory's clock: a Nano's says 12.75 MHz.
  if (const Board* board = target.gpu.shared_ram ? board_like(target) : nullptr) {
    target.memory_bandwidth = board->memory_gb_per_s * 1e9;
    target.storage_bandwidth = board->storage_mb_per_s * 1e6;
  }
  return target;
}

// "RTX 4090", "rtx_4090" and "rtx4090" are the same.
std::string plain(std::string_view name) {
  std::string letters;
  for (const unsigned char c : name) {
    if (c != ' ' && c != '-' && c != '_') letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

std::optional<Target> built_in(const std::string& name) {
  const size_t colon = name.find(':');
  const std::string jetpack = colon == name.npos ? "" : name.substr(colon + 1);
  std::string model = name.substr(0, colon);
  if (model.starts_with("jetson")) model.erase(0, 6);
  for (const Board& board : kBoards) {
    if (!model.empty() && model == plain(board.name)) {
      return board_target(board, std::string(board.name), jetpack);
    }
    const std::string sm = fmt::format("sm{}", board.sm);
    if (model == sm || (board.sm >= 90 && model == sm + "a")) {
      return board_target(board, fmt::format("sm_{}", board.sm), jetpack);
    }
  }
  return {};
}

}  // namespace

Target find_target(const std::string& name, int device) {
  const std::string key = plain(name);
  if (key == "cpu" || (key.empty() && device == 0 && !cuda::has_gpu(0))) return cpu_target();
  if (key == "cuda" || key.empty()) return own_gpu_target(device);
  if (const std::optional<Target> target = built_in(key)) return *target;
  if (key.ends_with(".json") || key.find('/') != key.npos || access(name.c_str(), F_OK) == 0) {
    return read_target(name);
  }
  std::string known = "cpu, cuda";
  for (const std::string& board : target_names()) known += ", " + board;
  fail(ErrorCode::kInvalidArgument,
       "there is no target called '{}'. Use {}, an architecture such as sm_86, or a file that "
       "`tare target` wrote on that machine.",
       name, known);
}

std::vector<std::string> target_names() {
  std::vector<std::string> names;
  for (const Board& board : kBoards) {
    if (board.name.empty()) continue;
    for (int release = board.jetpacks[0]; release <= board.jetpacks[1]; ++release) {
      names.push_back(release == 0 ? std::string(board.name)
                                   : fmt::format("{}:jp{}", board.name, release));
    }
  }
  return names;
}

}  // namespace tare
