// Where an engine's memory goes, and what would save some.
#include <algorithm>

#include "base/units.h"
#include "engine/accounting.h"
#include "report/engine/footprint.h"
#include "report/engine/ledger_json.h"
#include "report/render/charts.h"
#include "report/subject.h"

namespace tare::report {
namespace {

using Memory = Ledger::Memory;

class Explainer {
 public:
  Explainer(const Program& program, const std::vector<Timing>& profile)
      : program_(program),
        measured_(times_of(step_names(), profile)),
        ledger_(make_ledger(program)),
        footprint_(footprint_of(program)) {
    for (const Step& step : program.steps) estimate_ += step.seconds;
  }

  Report report(int64_t file_bytes, bool steps) const {
    Report report{.title = program_.name,
                  .subtitle = subtitle(),
                  .figures = figures(file_bytes),
                  .chapters = {ledger()},
                  .data = data(file_bytes)};
    auto& chapters = report.chapters;
    if (!footprint_.at_peak.empty()) chapters.insert(chapters.end(), {arena(), peak(), timeline()});
    if (!footprint_.weights.empty()) chapters.push_back(weights());
    if (!program_.kept.empty()) chapters.push_back(kept());
    chapters.push_back(savings());
    chapters.push_back(step_table());
    if (steps) chapters.push_back(tactics());
    return report;
  }

 private:
  double seconds_of(int step) const {
    return measured_.empty() ? program_.steps[step].seconds : measured_[step];
  }
  double total_seconds() const {
    double total = 0;
    for (int i = 0; i < program_.steps.size(); ++i) total += seconds_of(i);
    return total;
  }
  int64_t fetched_bytes() const {  // in one run
    int64_t bytes = 0;
    for (const Step& step : program_.steps) {
      if (!std::holds_alternative<FetchCall>(step.call)) continue;
      bytes += element_count(step.views.back().shape).at_max() * size_of(step.views.back().type);
    }
    return bytes;
  }
  std::string owner_name(int buffer) const {
    const int owner = footprint_.owners[buffer];
    return owner < 0 ? "" : program_.steps[owner].name;
  }

  std::string subtitle() const {
    std::vector<std::string> parts = {"for " + ledger_.target};
    if (program_.target.device == Device::kCpu)
      parts.push_back(count_text(program_.threads, "thread"));
    for (const Program::Port& input : program_.inputs) {
      parts.push_back(input.name + " " + text(dims_at_max(input.shape)));
    }
    parts.push_back(count_text(program_.steps.size(), "step"));
    return join(parts);
  }

  std::vector<Report::Figure> figures(int64_t file_bytes) const {
    const char* peak = !ledger_.bounds_device ? "Peak memory"
                       : ledger_.bounds_host  ? "Peak, host and device"
                                              : "Peak on the device";
    std::vector<Report::Figure> figures = {{peak, size_text(ledger_.peak())}};
    if (!ledger_.bounds_host) figures.push_back({"Host", size_text(ledger_.total(Memory::kHost))});
    if (ledger_.budget) figures.push_back({"Budget", size_text(*ledger_.budget)});
    figures.push_back({"File", size_text(file_bytes)});
    figures.push_back(
        {measured_.empty() ? "Estimated time" : "Measured time", time_text(total_seconds())});
    return figures;
  }

  Chapter ledger() const {
    Chapter chapter{
        .title = "The whole process",
        .table = {.columns = {"Size", "What", "Memory", "Paid per", "Basis"}, .bar = 0}};
    std::vector<Ledger::Line> lines = ledger_.lines;
    std::stable_sort(lines.begin(), lines.end(), [](const auto& a, const auto& b) {
      return std::pair(a.memory, a.bytes) > std::pair(b.memory, b.bytes);
    });
    for (const Ledger::Line& line : lines) {
      if (line.bytes == 0) continue;
      chapter.table.rows.push_back({size_cell(line.bytes), line.name, word(line.memory),
                                    word(line.scope), word(line.basis)});
    }
    chapter.chart =
        stack_chart({parts_of(ledger_, Memory::kDevice), parts_of(ledger_, Memory::kHost)});
    if (ledger_.device_startup > ledger_.total(Memory::kDevice)) {
      chapter.points.push_back(fmt::format("The driver takes {} for a moment while it starts.",
                                           size_text(ledger_.device_startup)));
    }
    if (ledger_.reserve > 0) {
      chapter.points.push_back(
          fmt::format("{} of the budget is left to the application.", size_text(ledger_.reserve)));
    }
    return chapter;
  }

  Chapter arena() const {
    std::vector<Block> blocks;
    for (int i = 0; i < program_.buffers.size(); ++i) {
      const Buffer& b = program_.buffers[i];
      if (b.space != Space::kArena) continue;
      blocks.push_back({b.name, footprint_.shapes[i], b.offset, b.bytes, b.first, b.last});
    }
    return {
        .title = "The arena",
        .text = fmt::format("Every activation has a fixed place in one block of {}. With the "
                            "steps in this order, no placement could need less than {}.",
                            size_text(program_.arena_bytes), size_text(program_.arena_lower_bound)),
        .chart = arena_chart(blocks, step_names(), program_.arena_bytes, footprint_.peak_step),
        .shown = Shown::kOnPage};
  }

  Chapter peak() const {
    const int step = footprint_.peak_step;
    Chapter chapter{
        .title =
            fmt::format("Alive at the peak: {} at step {}, {}",
                        size_text(footprint_.steps[step].alive), step, program_.steps[step].name),
        .table = {.columns = {"Size", "Steps", "Shape", "Tensor"}, .screen_rows = 5, .bar = 0}};
    for (const int i : footprint_.at_peak) {
      const Buffer& buffer = program_.buffers[i];
      const std::string until =
          buffer.last > buffer.first ? fmt::format(" to {}", buffer.last) : "";
      const Cell life(std::to_string(buffer.first) + until, buffer.first);
      chapter.table.rows.push_back(
          {size_cell(buffer.bytes), life, footprint_.shapes[i], buffer.name});
    }
    return chapter;
  }

  Chapter timeline() const {
    const bool timed = total_seconds() > 0;
    Timeline timeline{
        .unit = timed ? "s" : "step", .series = {{"alive"}}, .captions = step_names()};
    for (int i = 0; i < program_.steps.size(); ++i) {
      timeline.times.push_back(timeline.end);
      timeline.series[0].bytes.push_back(footprint_.steps[i].alive);
      timeline.end += timed ? seconds_of(i) : 1;
    }
    return {.title = "Memory over time",
            .text = fmt::format("What is alive in the arena during one inference, by {} times. The "
                                "process itself stays the same size.",
                                measured_.empty() ? "estimated" : "measured"),
            .chart = timeline_chart(timeline),
            .shown = Shown::kOnPage};
  }

  Chapter weights() const {
    Chapter chapter{
        .title = "Largest weights",
        .table = {.columns = {"Size", "Share", "Name", "Used by"}, .screen_rows = 3, .bar = 0}};
    for (const int i : footprint_.weights) {
      const Buffer& buffer = program_.buffers[i];
      chapter.table.rows.push_back(
          {size_cell(buffer.bytes),
           share_cell(buffer.bytes, program_.weight_bytes + program_.streamed_bytes),
           buffer.name + (buffer.space == Space::kStreamed ? " (streamed)" : ""), owner_name(i)});
    }
    return chapter;
  }

  Chapter kept() const {
    Chapter chapter{.title = "Kept in float32",
                    .table = {.columns = {"Layer", "Why"}, .screen_rows = 8}};
    for (const KeptLayer& one : program_.kept)
      chapter.table.rows.push_back({one.layer, one.reason});
    return chapter;
  }

  // A terminal has room for few, so those that cost least time for what they save come first.
  std::vector<Program::Alternative> smaller_plans() const {
    std::vector<Program::Alternative> plans = program_.alternatives;
    std::erase_if(plans, [&](const auto& plan) { return plan.peak >= ledger_.peak(); });
    const auto worth = [&](const Program::Alternative& plan) {
      return (ledger_.peak() - plan.peak) / std::max<double>({plan.seconds, estimate_, 1e-9});
    };
    std::stable_sort(plans.begin(), plans.end(),
                     [&](const auto& a, const auto& b) { return worth(a) > worth(b); });
    return plans;
  }

  Chapter savings() const {
    Chapter chapter{
        .title = "What would save most",
        .table = {.columns = {"Saves", "Peak", "Estimated", "Build with", "Which means"},
                  .screen_rows = 3,
                  .bar = 0}};
    for (const Program::Alternative& plan : smaller_plans()) {
      chapter.table.rows.push_back({size_cell(ledger_.peak() - plan.peak), size_cell(plan.peak),
                                    time_cell(plan.seconds), plan.flags, plan.description});
    }
    if (chapter.table.rows.empty()) {
      chapter.text = "This engine records no smaller plan. `tare plan MODEL` searches for them.";
    }
    std::vector<Tradeoff> points = {{"this engine", "", ledger_.peak(), estimate_, true}};
    for (const Program::Alternative& plan : program_.alternatives) {
      points.push_back({plan.flags, plan.description, plan.peak, plan.seconds,
                        plan.flags.starts_with("--budget ")});
    }
    if (points.size() > 1) chapter.chart = frontier_chart(points);
    return chapter;
  }

  std::vector<std::string> step_names() const {
    std::vector<std::string> names;
    for (const Step& step : program_.steps) names.push_back(step.name);
    return names;
  }

  static std::string rivals_text(const Step& step) {
    std::vector<std::string> lines;
    for (const Step::Rival& rival : step.rivals) {
      const std::string why =
          rival.reason.empty() ? "estimated " + time_text(rival.seconds) : rival.reason;
      lines.push_back(fmt::format("not {}: {}", rival.tactic, why));
    }
    return join(lines, "\n");
  }

  Chapter step_table() const {
    Chapter chapter{.title = "Steps", .shown = Shown::kOnPage};
    Table& table = chapter.table;
    table.columns = {"#", "Step", "Estimated", "Weights", "Scratch", "Alive", "Type", "Tactic"};
    if (!measured_.empty()) table.columns.insert(table.columns.begin() + 2, "Measured");
    table.bar = 2;
    for (int i = 0; i < program_.steps.size(); ++i) {
      const Step& step = program_.steps[i];
      const Footprint::OfStep& use = footprint_.steps[i];
      std::vector<Cell> row = {
          count_cell(i),           join({step.name, fused_text(step)}, "\n"),
          time_cell(step.seconds), size_cell(use.weights + use.streamed),
          size_cell(use.scratch),  size_cell(use.alive),
          precision_of(step),      join({step.tactic, rivals_text(step)}, "\n")};
      if (!measured_.empty()) row.insert(row.begin() + 2, time_cell(measured_[i]));
      table.rows.push_back(std::move(row));
    }
    return chapter;
  }

  static std::string fused_text(const Step& step) {
    std::vector<std::string> others = step.sources;
    std::erase(others, step.name);
    return others.empty() ? "" : "with " + join(others);
  }

  Chapter tactics() const {
    Chapter chapter{.title = "Steps",
                    .table = {.columns = {"#", measured_.empty() ? "Estimated" : "Measured",
                                          "Alive", "Step, its tactic and the runners-up"}},
                    .shown = Shown::kOnScreen};
    for (int i = 0; i < program_.steps.size(); ++i) {
      const Step& step = program_.steps[i];
      chapter.table.rows.push_back(
          {count_cell(i), time_cell(seconds_of(i)), size_cell(footprint_.steps[i].alive),
           join({step.name + ": " + step.tactic, rivals_text(step)}, "\n")});
    }
    return chapter;
  }

  Json step_json(int i) const {
    const Step& step = program_.steps[i];
    const Footprint::OfStep& use = footprint_.steps[i];
    Json::Array rivals;
    for (const Step::Rival& rival : step.rivals) {
      rivals.emplace_back(
          Json::Object{{"tactic", rival.tactic},
                       {"estimated_ms", rival.seconds > 0 ? Json(rival.seconds * 1e3) : Json()},
                       {"reason", rival.reason}});
    }
    Json json = Json::Object{{"name", step.name},
                             {"tactic", step.tactic},
                             {"sources", step.sources},
                             {"precision", precision_of(step)},
                             {"estimated_ms", step.seconds * 1e3},
                             {"weights", use.weights + use.streamed},
                             {"scratch", use.scratch},
                             {"alive", use.alive},
                             {"rivals", rivals}};
    if (!measured_.empty()) json.set("ms", measured_[i] * 1e3);
    return json;
  }

  Json buffers_json(const std::vector<int>& buffers) const {
    Json::Array list;
    for (const int i : buffers) {
      list.emplace_back(
          Json::Object{{"name", program_.buffers[i].name}, {"bytes", program_.buffers[i].bytes}});
    }
    return list;
  }

  Json data(int64_t file_bytes) const {
    Json::Array steps;
    for (int i = 0; i < program_.steps.size(); ++i) steps.push_back(step_json(i));
    Json::Array alternatives;
    for (const Program::Alternative& plan : program_.alternatives) {
      alternatives.emplace_back(Json::Object{{"flags", plan.flags},
                                             {"description", plan.description},
                                             {"peak", plan.peak},
                                             {"estimated_ms", plan.seconds * 1e3}});
    }
    Json::Array kept;
    for (const KeptLayer& one : program_.kept)
      kept.emplace_back(Json::Object{{"layer", one.layer}, {"reason", one.reason}});
    Json json = ledger_json(ledger_);
    json.set("kind", "engine")
        .set("name", program_.name)
        .set("builder", program_.builder)
        .set("file_bytes", file_bytes)
        .set("streamed_bytes", fetched_bytes())
        .set("estimated_ms", estimate_ * 1e3)
        .set("arena", Json::Object{{"bytes", program_.arena_bytes},
                                   {"lower_bound", program_.arena_lower_bound},
                                   {"peak_step", footprint_.peak_step},
                                   {"at_peak", buffers_json(footprint_.at_peak)}})
        .set("weights", buffers_json(footprint_.weights))
        .set("kept_fp32", std::move(kept))
        .set("alternatives", std::move(alternatives))
        .set("steps", std::move(steps));
    return json;
  }

  const Program& program_;
  std::vector<double> measured_;  // or none
  Ledger ledger_;
  Footprint footprint_;
  double estimate_ = 0;
};

class EngineSubject final : public Subject {
 public:
  EngineSubject(Program program, int64_t file_bytes)
      : program_(std::move(program)), file_bytes_(file_bytes) {}

  Report explain(const ExplainOptions& options) const override {
    return Explainer(program_, options.profile).report(file_bytes_, options.steps);
  }
  Inventory inventory() const override { return inventory_of(program_, file_bytes_); }
  bool has_steps() const override { return true; }

 private:
  Program program_;
  int64_t file_bytes_;
};

}  // namespace

std::unique_ptr<Subject> engine_subject(Program program, int64_t file_bytes) {
  return std::make_unique<EngineSubject>(std::move(program), file_bytes);
}

}  // namespace tare::report
