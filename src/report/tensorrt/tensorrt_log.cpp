#include "report/tensorrt/tensorrt_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/units.h"
#include "report/scan.h"
#include "report/tensorrt/foreign.h"

namespace tare::report {
namespace {

enum class Unit : uint8_t { kBytes, kMiB, kWholeMiB };
enum class Phase : uint8_t { kAny, kBuild, kLoad };

// A line that gives one figure: the last number of its pattern.
struct Rule {
  std::string_view pattern;
  LogRun::Figure LogRun::*figure;
  Unit unit = Unit::kBytes;
  Phase phase = Phase::kAny;
};

constexpr auto kRules = std::to_array<Rule>({
    {"Workspace: # M", &LogRun::workspace, Unit::kMiB},
    {"Pools: workspace: # MiB", &LogRun::workspace, Unit::kMiB},
    {"Host Persistent Memory: #", &LogRun::host_persistent, Unit::kBytes, Phase::kBuild},
    {"Device Persistent Memory: #", &LogRun::device_persistent, Unit::kBytes, Phase::kBuild},
    {"Total Scratch Memory: #", &LogRun::scratch, Unit::kBytes, Phase::kBuild},
    {"Max Scratch Memory: #", &LogRun::scratch, Unit::kBytes, Phase::kBuild},
    {"Activation Memory: #", &LogRun::planned_activations, Unit::kBytes, Phase::kBuild},
    {"nodes requiring # bytes", &LogRun::assigned_blocks, Unit::kBytes, Phase::kBuild},
    {"Weights Memory: #", &LogRun::planned_weights, Unit::kBytes, Phase::kBuild},
    {"building engine: CPU #, GPU #,", &LogRun::built_weights, Unit::kWholeMiB, Phase::kBuild},
    {"allocators: CPU # MiB, GPU # MiB", &LogRun::build_allocator_device, Unit::kWholeMiB},
    {"serialization: CPU: # MiB", &LogRun::build_host, Unit::kWholeMiB},
    {"engine with size: # MiB", &LogRun::file_size, Unit::kMiB},
    {"Loaded engine size: # M", &LogRun::loaded_size, Unit::kWholeMiB, Phase::kLoad},
    {"deserialization: CPU #, GPU #,", &LogRun::deserialized, Unit::kWholeMiB, Phase::kLoad},
    {"IExecutionContext creation: CPU #, GPU #,", &LogRun::context, Unit::kWholeMiB},
    {"per-runner device*memory is #", &LogRun::device_persistent},
    {"per-runner host*memory is #", &LogRun::host_persistent},
    {"Allocated activation device memory of size #", &LogRun::allocated_activations},
    {"Allocated device scratch memory of size #", &LogRun::allocated_activations},
    {"context with device memory size: # MiB", &LogRun::context_size, Unit::kMiB},
    {"Requested amount of GPU memory (# bytes)", &LogRun::failed_allocation},
    {"Requested size was # bytes", &LogRun::failed_allocation},
    {"Tactic Device request: #MB", &LogRun::tactic_request, Unit::kWholeMiB},
    {"Tactic Device request: #MB Available: #MB", &LogRun::free_for_tactic, Unit::kWholeMiB},
    {"allocator error allocating #-byte", &LogRun::tactic_request},
});

// 8003 is 8.0.3, and 100300 is 10.3.0.
std::string version_text(int64_t packed) {
  if (packed >= 100000)
    return fmt::format("{}.{}.{}", packed / 10000, packed / 100 % 100, packed % 100);
  return fmt::format("{}.{}.{}", packed / 1000, packed / 100 % 10, packed % 100);
}

// Versions before 8.4 print the same numbers in signed decimal.
std::string tactic_text(std::string_view id) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(id.begin(), id.end(), number);
  if (error != std::errc() || end != id.end()) return std::string(id);
  return fmt::format("0x{:016x}", static_cast<uint64_t>(number));
}

class Parser {
 public:
  std::vector<LogRun> parse(std::string_view text) {
    const std::vector<std::string_view> lines = split(text, "\n");
    for (const std::string_view line : lines) {
      ++number_;
      // trtexec ends every line, so one without an end may have lost digits.
      const bool is_cut =
          number_ == lines.size() && !run().command.empty() && !contains(line, "&&&&");
      if (!is_cut) read(line);
    }
    if (!recognised_) runs_.clear();
    return std::move(runs_);
  }

 private:
  LogRun& run() { return runs_.back(); }

  LogRun::Reading reading(double value, Unit unit) {
    recognised_ = has_figures_ = true;
    return {std::llround(unit == Unit::kBytes ? value : value * kMiB), number_,
            unit == Unit::kWholeMiB};
  }

  void read(std::string_view line) {
    recognised_ |= contains(line, "[TRT]") || contains(line, "[TensorRT]");
    read_heading(line);
    for (const Rule& rule : kRules) apply(rule, line);
    read_snapshot(line);
    read_blocks(line);
    read_speed(line);
    read_binding(line);
    read_layer(line);
    run().lacked_workspace |= contains(line, "do not have sufficient workspace");
    run().loads_eagerly |= contains(line, "lazy loading is not enabled");
  }

  void start_run(bool continues) {
    LogRun next{.line = number_, .continues = continues};
    if (!continues || !run().loaded_size) still_loading_ = 0;
    if (continues) {
      next.version = run().version;
      next.device = run().device;
    }
    runs_.push_back(std::move(next));
  }

  void read_heading(std::string_view line) {
    if (contains(line, "&&&& RUNNING TensorRT")) {
      if (has_figures_ || !run().command.empty()) start_run(false);
      recognised_ = true;
      run().line = number_;
      run().command = after(line, "# ").value_or("trtexec");
    }
    if (contains(line, "&&&& PASSED TensorRT")) run().status = "passed";
    if (contains(line, "&&&& FAILED TensorRT")) run().status = "failed";
    if (const auto packed = scan(line, "[TensorRT v#]")) run().version = version_text((*packed)[0]);
    if (const auto version = after(line, "TensorRT version: ");
        version && contains(*version, ".")) {
      run().version = *version;
    }
    if (const auto device = after(line, "Selected Device: ")) run().device = *device;
    if (const auto precision = after(line, "] Precision: ")) run().precision = *precision;
  }

  // An application's log goes on to its next engine without saying so.
  bool is_next_engine(const Rule& rule) {
    if (rule.phase == Phase::kBuild) return run().was_loaded();
    if (rule.phase != Phase::kLoad) return false;
    if (rule.figure == &LogRun::loaded_size) return run().was_loaded();
    return still_loading_ == 0 && (run().deserializations > 0 || run().contexts > 0);
  }

  // A server loads engines side by side. Their weights then go to the file that has that size.
  void take_weights(const LogRun::Figure& weights) {
    still_loading_ = std::max(still_loading_ - 1, 0);
    ++run().deserializations;
    if (!weights) return;
    if (!run().overlaps) {
      const LogRun::Figure& file = run().loaded_size;
      if (!file || weights->bytes <= 2 * file->bytes + kSlack) run().deserialized = weights;
      return;
    }
    LogRun* best = nullptr;
    int64_t least = kSlack + 1;
    for (size_t i = runs_.size(), seen = 0; i-- > 0 && runs_[i].overlaps && seen < kMostAtOnce;
         ++seen) {
      const int64_t gap = std::abs(runs_[i].loaded_size->bytes - weights->bytes);
      if (runs_[i].deserialized || gap > least) continue;
      best = &runs_[i];
      least = gap;
    }
    if (best != nullptr) best->deserialized = weights;
  }

  void note_load(const LogRun::Reading& size) {
    run().loaded_size = size;
    if (still_loading_++ > 0) run().overlaps = runs_[runs_.size() - 2].overlaps = true;
  }

  void apply(const Rule& rule, std::string_view line) {
    const auto numbers = scan(line, rule.pattern);
    if (!numbers) return;
    const double value = (*numbers)[std::count(rule.pattern.begin(), rule.pattern.end(), '#') - 1];
    // trtexec's own options are in the logs of other programs too.
    if (rule.figure == &LogRun::workspace && !recognised_) return;
    // The counter falls if another thread frees something meanwhile, and that is no size.
    const LogRun::Reading found = reading(value, rule.unit);
    const LogRun::Figure size = value >= 0 ? LogRun::Figure(found) : std::nullopt;
    if (!size && rule.figure == &LogRun::loaded_size) return;
    if (is_next_engine(rule)) start_run(true);
    if (rule.figure == &LogRun::loaded_size) {
      note_load(found);
    } else if (rule.figure == &LogRun::deserialized) {
      take_weights(size);
    } else if (rule.figure != &LogRun::context || !run().overlaps) {
      run().*rule.figure = size;
    }

    const bool is_context = rule.figure == &LogRun::context;
    run().contexts += is_context;
    if (is_context && !run().overlaps) still_loading_ = 0;  // some logs have no line for weights
    if (!is_context && rule.figure != &LogRun::deserialized) return;
    const auto now = scan(line.substr(line.find(is_context ? "creation:" : "deserialization:")),
                          "now: CPU #, GPU # (");
    if (!now || (*now)[1] < 0) return;
    run().counter = reading((*now)[1], Unit::kWholeMiB);
    const bool is_alone = run().deserializations == 0 && !run().overlaps;
    if (is_context && run().contexts == 1 && is_alone && value >= 0 && value <= (*now)[1]) {
      run().counter_before_context = reading((*now)[1] - value, Unit::kWholeMiB);
    }
  }

  void read_snapshot(std::string_view line) {
    const auto keep = [&](double host, double device) {
      run().last_host = reading(host, Unit::kWholeMiB);
      run().last_device = reading(device, Unit::kWholeMiB);
    };
    if (const auto now = scan(line, "[MemUsageSnapshot]*CPU # MiB, GPU # MiB"))
      keep((*now)[0], (*now)[1]);
    const auto change = scan(line, "Init *CPU #, GPU #, now: CPU #, GPU # (");
    if (!change) return;
    keep((*change)[2], (*change)[3]);
    // Only the first start of a library is large.
    const std::string name(after(line, "Init ", ":").value_or(""));
    auto& starts = run().starts;
    const auto is_same = [&](const LogRun::Start& start) { return start.name == name; };
    if ((*change)[0] >= 0 && starts.size() < kMostLibraries &&
        std::none_of(starts.begin(), starts.end(), is_same)) {
      starts.push_back(
          {name, reading((*change)[0], Unit::kWholeMiB), reading((*change)[1], Unit::kWholeMiB)});
    }
  }

  // Before 8.6 a first "Total Activation Memory" merely adds up the blocks listed above it.
  void read_blocks(std::string_view line) {
    if (const auto block = scan(line, "Block size #")) {
      block_sum_ += (*block)[0];
      largest_block_ = std::max(largest_block_, (*block)[0]);
    } else if (const auto total = scan(line, "Activation Memory: #")) {
      run().largest_block.reset();
      if (block_sum_ > 0 && block_sum_ == (*total)[0])
        run().largest_block = reading(largest_block_, Unit::kBytes);
      block_sum_ = largest_block_ = 0;
      run().plan_has_workspace = run().largest_block.has_value();
    } else if (scan(line, "Detected # inputs") && run().planned_activations) {
      // 8.5 prints that total without the blocks, just before this line.
      run().plan_has_workspace |= run().planned_activations->line == number_ - 1;
    }
  }

  void read_speed(std::string_view line) {
    if (const auto qps = scan(line, "hroughput: # qps")) run().throughput = (*qps)[0];
    if (const auto ms = scan(line, "Compute Time: min*median = # ms")) run().median_ms = (*ms)[0];
    // Version 7 prints a heading, and then one statistic to a line.
    if (trimmed(line).ends_with("GPU Compute")) in_gpu_block_ = true;
    if (const auto ms = scan(line, "median: # ms"); ms && std::exchange(in_gpu_block_, false)) {
      run().median_ms = (*ms)[0];
    }
  }

  void read_binding(std::string_view line) {
    const auto type = after(line, " and type ", " ");
    const auto extents = after(line, " with dimensions ", " ");
    if (!type || !extents || !contains(line, "put binding for ")) return;
    double bytes = tensorrt_precision(*type).bytes;
    for (const std::string_view extent : split(*extents, "x")) {
      bytes = std::clamp(bytes * scan(extent, "#").value_or(Numbers{1})[0], 0.0, kLargestNumber);
    }
    run().io = reading(bytes + (run().io ? run().io->bytes : 0), Unit::kBytes);
  }

  void read_layer(std::string_view line) {
    if (const auto scratch = scan(line, "Persistent: # Scratch Memory: #")) {
      if ((*scratch)[1] > (run().largest_scratch ? run().largest_scratch->bytes : 0)) {
        run().largest_scratch = reading((*scratch)[1], Unit::kBytes);
        run().largest_scratch_layer = after(line, "Layer: ", " Host Persistent").value_or("");
      }
    }
    if (contains(line, "Engine Layer Information")) run().layers.clear();
    // Layer(Kind): name, Tactic: id, x[Float(1,2)] -> y[Half(1,2)], or later y (Half[1,2])
    const auto kind = after(line, "Layer(", ")");
    const auto tactic = after(line, ", Tactic: ", ",");
    if (!kind || !tactic) return;
    const std::string_view name = after(line, "): ", ", Tactic: ").value_or("");
    std::string_view type = line.substr(0, line.find_last_of("[("));
    type.remove_prefix(type.find_last_of("[(") + 1);
    run().layers.push_back({std::string(name), tensorrt_sources(name),
                            fmt::format("{} {}", *kind, tactic_text(*tactic)),
                            tensorrt_precision(type).name});
  }

  static constexpr size_t kMostLibraries = 16;
  static constexpr size_t kMostAtOnce = 256;
  static constexpr int64_t kSlack = 4 * kMiB;  // between a file and its weights

  std::vector<LogRun> runs_{1};
  int number_ = 0;
  int still_loading_ = 0;  // engines whose file has had its line, and whose weights have not
  bool recognised_ = false;
  bool has_figures_ = false;
  bool in_gpu_block_ = false;
  double block_sum_ = 0;
  double largest_block_ = 0;
};

}  // namespace

std::vector<LogRun> parse_tensorrt_log(std::string_view text) { return Parser().parse(text); }

}  // namespace tare::report
