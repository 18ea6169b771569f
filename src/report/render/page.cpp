// A report as a page. The page's script builds it from JSON and sets only text, never markup.
#include "report/page_source.h"
#include "report/render/report.h"

namespace tare::report {
namespace {

Json table_json(const Table& table) {
  Json::Array rows;
  for (const auto& row : table.rows) {
    Json::Array cells;
    for (const Cell& cell : row) {
      cells.push_back(cell.value ? Json(Json::Array{cell.text, *cell.value}) : Json(cell.text));
    }
    rows.emplace_back(std::move(cells));
  }
  Json json = Json::Object{{"columns", table.columns}, {"bar", table.bar}};
  json.set("rows", std::move(rows));
  return json;
}

Json report_json(const Report& report) {
  Json::Array figures;
  for (const auto& [label, value] : report.figures) figures.emplace_back(Json::Array{label, value});
  Json::Array chapters;
  for (const Chapter& chapter : report.chapters) {
    if (chapter.shown == Shown::kOnScreen) continue;
    chapters.emplace_back(Json::Object{{"title", chapter.title},
                                       {"text", chapter.text},
                                       {"chart", chapter.chart},
                                       {"points", chapter.points}});
    chapters.back().set("table", table_json(chapter.table));
  }
  Json json = Json::Object{{"title", report.title},
                           {"subtitle", report.subtitle},
                           {"version", TARE_VERSION},
                           {"figures", figures}};
  json.set("chapters", std::move(chapters));
  return json;
}

}  // namespace

std::string to_html(const Report& report) {
  std::string page(kPageBeforeData);
  for (const char c : report_json(report).dump(-1)) {
    if (c == '<') {
      page += "\\u003c";  // so that no name can end the script element
    } else {
      page += c;
    }
  }
  return page += kPageAfterData;
}

}  // namespace tare::report
