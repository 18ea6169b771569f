#include "report/render/charts.h"

namespace tare::report {

Json stack_chart(const std::vector<Stack>& stacks) {
  Json::Array bars;
  for (const Stack& stack : stacks) {
    Json::Array amounts;
    for (const auto& [name, bytes] : stack.amounts) {
      if (bytes > 0) amounts.emplace_back(Json::Object{{"name", name}, {"bytes", bytes}});
    }
    if (!amounts.empty())
      bars.emplace_back(Json::Object{{"name", stack.name}, {"amounts", amounts}});
  }
  if (bars.empty()) return {};
  return Json::Object{{"kind", "stacks"}, {"stacks", bars}};
}

Json timeline_chart(const Timeline& timeline) {
  if (timeline.times.empty()) return {};
  Json::Array series;
  for (const auto& [name, bytes] : timeline.series) {
    series.emplace_back(Json::Object{{"name", name}, {"bytes", bytes}});
  }
  Json::Array marks;
  for (const auto& [time, text] : timeline.marks) {
    marks.emplace_back(Json::Object{{"time", time}, {"text", text}});
  }
  return Json::Object{{"kind", "timeline"},  {"unit", timeline.unit},
                      {"end", timeline.end}, {"times", timeline.times},
                      {"series", series},    {"captions", timeline.captions},
                      {"marks", marks}};
}

Json arena_chart(const std::vector<Block>& blocks, const std::vector<std::string>& steps,
                 int64_t bytes, int peak_step) {
  Json::Array rows;
  for (const Block& b : blocks) {
    rows.emplace_back(Json::Array{b.name, b.shape, b.offset, b.bytes, b.first, b.last});
  }
  return Json::Object{
      {"kind", "arena"}, {"blocks", rows}, {"steps", steps}, {"bytes", bytes}, {"peak", peak_step}};
}

Json frontier_chart(const std::vector<Tradeoff>& points) {
  Json::Array rows;
  for (const Tradeoff& point : points) {
    rows.emplace_back(Json::Object{{"name", point.name},
                                   {"description", point.description},
                                   {"bytes", point.bytes},
                                   {"seconds", point.seconds},
                                   {"frontier", point.on_frontier}});
  }
  return Json::Object{{"kind", "frontier"}, {"points", rows}};
}

}  // namespace tare::report
