// What a watch saw.
#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"
#include "report/render/charts.h"
#include "report/watch/recorder.h"

namespace tare::report {
namespace {

using Census = Recording::Census;
using Jump = Recording::Jump;

constexpr size_t kScreenRows = 10;

// Most programs load dozens of libraries. Those of a known product are told by its name.
std::string loaded_text(const std::vector<Holder>& libraries) {
  constexpr size_t kMostNames = 4;
  std::vector<std::string> names;
  size_t told = 0;
  for (const Holder& library : libraries) {
    const std::string product(product_of(library));
    told += !product.empty();
    if (!product.empty() && std::count(names.begin(), names.end(), product) == 0)
      names.push_back(product);
  }
  for (const Holder& library : libraries) {
    if (names.size() >= kMostNames || !product_of(library).empty()) continue;
    names.push_back(library.name.substr(0, library.name.find('.')));
    ++told;
  }
  if (names.empty()) return {};
  return "loaded " + join(names) +
         (told < libraries.size() ? fmt::format(" and {} more", libraries.size() - told) : "");
}

std::string cause_of(const Jump& jump) {
  std::vector<std::string> parts;
  for (const auto& [holder, bytes] : jump.changes) {
    if (parts.size() == 3) break;
    parts.push_back(label_of(holder) + ' ' + change_cell(bytes).text);
  }
  return join({join(parts), loaded_text(jump.loaded)}, "\n");
}

std::vector<std::pair<Holder, Census::Entry>> largest_holders(const Census& census) {
  std::vector<std::pair<Holder, Census::Entry>> holders(census.holders.begin(),
                                                        census.holders.end());
  std::erase_if(holders, [](const auto& holder) { return holder.second.resident == 0; });
  std::stable_sort(holders.begin(), holders.end(),
                   [](const auto& a, const auto& b) { return a.second.once > b.second.once; });
  return holders;
}

Chapter over_time(const Recording& recording) {
  const bool has_device = recording.device_peak > 0;
  Timeline timeline{.unit = "s", .end = recording.seconds, .series = {{"host"}}};
  if (has_device) timeline.series.push_back({"device"});
  for (const Recording::Sample& sample : recording.samples) {
    timeline.times.push_back(sample.time);
    timeline.series[0].bytes.push_back(sample.host);
    if (has_device) timeline.series[1].bytes.push_back(sample.device);
  }
  for (const Jump& jump : recording.jumps) timeline.marks.push_back({jump.to.time, cause_of(jump)});
  return {.title = "Memory over time",
          .text = "A dot marks each jump.",
          .chart = timeline_chart(timeline),
          .shown = Shown::kOnPage};
}

Chapter jump_table(std::vector<Jump> jumps, size_t most, bool has_device, Shown shown) {
  Chapter chapter{
      .title = "Jumps",
      .table = {.columns = {"From", "To", "Host", "Device", "What changed on the host"}},
      .shown = shown};
  if (jumps.size() > most) {
    chapter.title = fmt::format("The {} largest of {} jumps", most, jumps.size());
    std::sort(jumps.begin(), jumps.end(),
              [](const Jump& a, const Jump& b) { return a.size() > b.size(); });
    jumps.resize(most);
    std::sort(jumps.begin(), jumps.end(),
              [](const Jump& a, const Jump& b) { return a.to.time < b.to.time; });
  }
  const auto moment = [](double time) { return Cell(fmt::format("{:.2f} s", time), time); };
  for (const Jump& jump : jumps) {
    auto& row = chapter.table.rows.emplace_back();
    row = {moment(jump.from.time), moment(jump.to.time),
           change_cell(jump.to.host - jump.from.host)};
    if (has_device) row.push_back(change_cell(jump.to.device - jump.from.device));
    row.emplace_back(cause_of(jump));
  }
  if (!has_device) std::erase(chapter.table.columns, "Device");
  return chapter;
}

Chapter holder_table(const Census& census) {
  Chapter chapter{.title = fmt::format("Who held the host's {} at {:.2f} s",
                                       size_text(census.at.host), census.at.time),
                  .table = {.columns = {"Resident", "Proportional", "Kind", "Holder"},
                            .screen_rows = kScreenRows,
                            .bar = 0}};
  std::map<std::string_view, int64_t> kinds;
  for (const auto& [holder, entry] : largest_holders(census)) {
    chapter.table.rows.push_back(
        {size_cell(entry.once), size_cell(entry.proportional), holder.kind, label_of(holder)});
    kinds[holder.kind] += entry.once;
  }
  Stack stack{"host"};
  std::vector<std::string> sums;
  for (const char* kind : {"heap", "library", "file", "driver", "shared", "stack", "other"}) {
    stack.amounts.push_back({kind, kinds[kind]});
    if (kinds[kind] >= kMiB) sums.push_back(fmt::format("{} {}", kind, size_text(kinds[kind])));
  }
  chapter.text = join(sums);
  chapter.chart = stack_chart({stack});
  return chapter;
}

Chapter process_table(const Census& census) {
  Table table{
      .columns = {"Resident", "Proportional", "PID", "Name"}, .screen_rows = kScreenRows, .bar = 1};
  for (const auto& [pid, process] : census.processes) {
    table.rows.push_back({size_cell(process.resident), size_cell(process.proportional),
                          count_cell(pid), process.name});
  }
  std::stable_sort(table.rows.begin(), table.rows.end(),
                   [](const auto& a, const auto& b) { return a[1].value > b[1].value; });
  return {.title = "Processes at that moment",
          .text = "Resident sizes overlap where processes share pages. Proportional sizes add up.",
          .table = table};
}

Json jump_json(const Jump& jump) {
  Json::Array changes;
  for (const auto& [holder, bytes] : jump.changes) {
    changes.emplace_back(
        Json::Object{{"name", holder.name}, {"kind", holder.kind}, {"bytes", bytes}});
  }
  Json::Array loaded;
  for (const Holder& library : jump.loaded) loaded.emplace_back(library.name);
  return Json::Object{{"from_ms", jump.from.time * 1e3},
                      {"to_ms", jump.to.time * 1e3},
                      {"host", jump.to.host - jump.from.host},
                      {"device", jump.to.device - jump.from.device},
                      {"changes", changes},
                      {"loaded", loaded}};
}

Json host_json(const Recording& recording) {
  Json::Array holders;
  for (const auto& [holder, entry] : largest_holders(recording.fullest)) {
    holders.emplace_back(Json::Object{{"name", holder.name},
                                      {"kind", holder.kind},
                                      {"product", product_of(holder)},
                                      {"resident", entry.once},
                                      {"proportional", entry.proportional}});
  }
  Json::Array processes;
  for (const auto& [pid, process] : recording.fullest.processes) {
    processes.emplace_back(Json::Object{{"pid", pid},
                                        {"name", process.name},
                                        {"resident", process.resident},
                                        {"proportional", process.proportional}});
  }
  return Json::Object{{"peak", recording.host_peak},
                      {"proportional_peak", recording.proportional_peak},
                      {"holders_ms", recording.fullest.at.time * 1e3},
                      {"holders", holders},
                      {"processes", processes}};
}

Json data_of(const Recording& recording, std::optional<int> status) {
  Json::Array jumps;
  for (const Jump& jump : recording.jumps) jumps.push_back(jump_json(jump));
  Json::Array samples;
  for (const auto& [time, host, device] : recording.samples) {
    samples.emplace_back(Json::Object{{"ms", time * 1e3}, {"host", host}, {"device", device}});
  }
  return Json::Object{{"status", status},
                      {"ms", recording.seconds * 1e3},
                      {"host", host_json(recording)},
                      {"device", Json::Object{{"peak", recording.device_peak},
                                              {"method", recording.device_method}}},
                      {"jumps", jumps},
                      {"samples", samples}};
}

}  // namespace

Report explain_recording(const std::string& title, const Recording& recording,
                         std::optional<int> status) {
  Report report{.title = title,
                .subtitle = join({"watched for " + time_text(recording.seconds),
                                  status ? fmt::format("status {}", *status) : ""}),
                .figures = {{"Host peak", size_text(recording.host_peak)}},
                .chapters = {over_time(recording)},
                .data = data_of(recording, status)};
  const Census& census = recording.fullest;
  auto& chapters = report.chapters;
  if (recording.device_peak)
    report.figures.push_back({"Device peak", size_text(*recording.device_peak)});
  if (!recording.jumps.empty()) {
    chapters.push_back(
        jump_table(recording.jumps, kScreenRows, recording.device_peak > 0, Shown::kOnScreen));
    chapters.push_back(jump_table(recording.jumps, recording.jumps.size(),
                                  recording.device_peak > 0, Shown::kOnPage));
  }
  if (!census.holders.empty()) chapters.push_back(holder_table(census));
  if (census.processes.size() > 1) {
    report.figures.push_back({"Proportional peak", size_text(recording.proportional_peak)});
    chapters.push_back(process_table(census));
  }
  chapters.push_back(
      {.title = "How it was measured",
       .points = {"Host memory is resident pages, children included, with those that they share "
                  "counted once. Heap is all anonymous memory, whichever library allocated it: the "
                  "jump shows who was "
                  "loading then.",
                  std::string(recording.device_meaning)}});
  return report;
}

}  // namespace tare::report
