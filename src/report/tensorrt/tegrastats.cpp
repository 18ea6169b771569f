// Logs of tegrastats, the system monitor of a Jetson. Its "MB" are MiB.
#include <algorithm>

#include <fmt/core.h>

#include "base/units.h"
#include "report/scan.h"
#include "report/tensorrt/foreign.h"

namespace tare::report {
namespace {

struct Reading {
  int line = 0;
  std::string clock;  // later releases print one
  int64_t ram = 0;
  std::optional<int64_t> swap = {};
  std::optional<double> gpu_load = {};
};

class Tegrastats final : public Subject {
 public:
  Tegrastats(std::string name, std::vector<Reading> samples, int64_t capacity)
      : name_(std::move(name)), samples_(std::move(samples)), capacity_(capacity) {
    for (const Reading& sample : samples_) {
      if (sample.ram > peak_.ram) peak_ = sample;
      swap_ = std::max(swap_, sample.swap);
      gpu_load_ = std::max(gpu_load_, sample.gpu_load);
    }
  }

  Report explain(const ExplainOptions&) const override {
    Json::Array ram;
    for (const Reading& sample : samples_) ram.emplace_back(sample.ram);
    return {.title = name_,
            .subtitle = "a tegrastats log of " + count_text(samples_.size(), "sample"),
            .figures = {{"Peak of the system", size_text(peak_.ram)},
                        {"Rise", size_text(rise())},
                        {"RAM", size_text(capacity_)}},
            .chapters = {levels(), jumps(), {.title = "What this counts", .points = caveats()}},
            .data = Json::Object{{"kind", "tegrastats"},
                                 {"peak", peak_.ram},
                                 {"first", samples_[0].ram},
                                 {"last", samples_.back().ram},
                                 {"rise", rise()},
                                 {"capacity", capacity_},
                                 {"swap_peak", swap_},
                                 {"gpu_load_peak", gpu_load_},
                                 {"samples", ram}}};
  }

  Inventory inventory() const override {
    const std::vector<Amount> parts = {{"in use at the start", samples_[0].ram},
                                       {"rise to the peak", rise()}};
    return {
        .kind = "a tegrastats log",
        .tallies = {{.key = "peak", .label = "Peak of the system", .rest = parts, .parts = parts}}};
  }

 private:
  int64_t rise() const { return peak_.ram - samples_[0].ram; }
  static std::string place_of(const Reading& sample) {
    return join({fmt::format("line {}", sample.line), sample.clock});
  }

  Chapter levels() const {
    Timeline timeline{
        .unit = "sample", .end = static_cast<double>(samples_.size()), .series = {{"RAM"}}};
    if (swap_ > 0) timeline.series.push_back({"swap"});
    for (const Reading& sample : samples_) {
      timeline.times.push_back(timeline.times.size());
      timeline.captions.push_back(place_of(sample));
      timeline.series[0].bytes.push_back(sample.ram);
      if (swap_ > 0) timeline.series[1].bytes.push_back(sample.swap.value_or(0));
    }
    Chapter chapter{.title = "RAM in use",
                    .chart = timeline_chart(timeline),
                    .table = {.columns = {"When", "Size", "Where"}}};
    const auto add = [&](const char* when, const Reading& sample) {
      chapter.table.rows.push_back({when, size_cell(sample.ram), place_of(sample)});
    };
    add("first", samples_[0]);
    add("peak", peak_);
    add("last", samples_.back());
    return chapter;
  }

  // Neighbouring samples that move the same way are one jump.
  Chapter jumps() const {
    constexpr int64_t kLeast = 8 * kMiB;
    const auto direction = [&](size_t i) {
      const int64_t change = samples_[i + 1].ram - samples_[i].ram;
      return (change >= kLeast) - (change <= -kLeast);
    };
    Table table{.columns = {"Change", "To", "From", "Until"}, .screen_rows = 6, .bar = 0};
    for (size_t from = 0, to = 1; to < samples_.size(); from = to++) {
      if (direction(from) == 0) continue;
      while (to + 1 < samples_.size() && direction(to) == direction(from)) ++to;
      table.rows.push_back({change_cell(samples_[to].ram - samples_[from].ram),
                            size_cell(samples_[to].ram), place_of(samples_[from]),
                            place_of(samples_[to])});
    }
    std::stable_sort(table.rows.begin(), table.rows.end(), [](const auto& a, const auto& b) {
      return std::abs(*a[0].value) > std::abs(*b[0].value);
    });
    return {.title = "Largest jumps",
            .text = table.rows.empty() ? "None of " + size_text(kLeast) + " or more." : "",
            .table = table};
  }

  std::vector<std::string> caveats() const {
    std::vector<std::string> points = {
        "RAM is the whole system's: every process, and CPU and GPU together, since they share it. "
        "The "
        "rise above the first sample is a program's own only if the log began before it and "
        "nothing "
        "else changed.",
        "The rise includes the CUDA context and libraries, which TensorRT's figures leave out. It "
        "includes TensorRT's figures too, so do not add them.",
        "Which process or library took it is not in this log, nor is a peak between two samples. "
        "`tare watch -- COMMAND` shows both."};
    if (swap_ > samples_[0].swap) {
      points.push_back(fmt::format("Swap grew to {}, so more was wanted than the peak shows.",
                                   size_text(*swap_)));
    }
    return points;
  }

  std::string name_;
  std::vector<Reading> samples_;
  int64_t capacity_;
  Reading peak_;
  std::optional<int64_t> swap_;
  std::optional<double> gpu_load_;
};

}  // namespace

std::unique_ptr<Subject> read_tegrastats(const std::string& name, std::string_view text) {
  std::vector<Reading> samples;
  int64_t capacity = 0;
  int number = 0;
  for (const std::string_view line : split(text, "\n")) {
    ++number;
    const auto ram = scan(line, "RAM #/#MB");
    if (!ram) continue;
    Reading sample{number, std::string(trimmed(line.substr(0, line.find("RAM")))),
                   static_cast<int64_t>((*ram)[0] * kMiB)};
    capacity = (*ram)[1] * kMiB;
    if (const auto swap = scan(line, "SWAP #/#MB")) sample.swap = (*swap)[0] * kMiB;
    if (const auto load = scan(line, "GR3D_FREQ #%")) sample.gpu_load = (*load)[0];
    samples.push_back(std::move(sample));
  }
  if (samples.empty()) return nullptr;
  return std::make_unique<Tegrastats>(name, std::move(samples), capacity);
}

}  // namespace tare::report
