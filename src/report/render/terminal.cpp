// A report as plain text.
#include <fmt/core.h>

#include <algorithm>

#include "report/render/report.h"

namespace tare::report {
namespace {

constexpr int kWidth = 100;
constexpr int kWidestName = 48;
constexpr int kNarrowestWrap = 36;

bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

int width_of(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), continues_character);
}

// Names come from files, and must not move the cursor.
std::string printable(std::string text) {
  const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7F; };
  std::replace_if(text.begin(), text.end(), is_control, '?');
  return text;
}

// Without its middle, since exporters' names differ at either end.
std::string shortened(std::string text) {
  std::replace(text.begin(), text.end(), '\n', ' ');
  if (width_of(text) <= kWidestName) return text;
  size_t head = (kWidestName - 3) / 2;
  size_t tail = text.size() - (kWidestName - 3 - head);
  while (head > 0 && continues_character(text[head])) --head;
  while (tail < text.size() && continues_character(text[tail])) ++tail;
  return text.substr(0, head) + "..." + text.substr(tail);
}

// A size stays on one line with its unit.
size_t end_of_word(std::string_view text, size_t at) {
  const size_t end = std::min(text.find_first_of(" \n", at), text.size());
  const bool has_unit =
      end + 4 <= text.size() && text[end] == ' ' && text.substr(end + 2, 2) == "iB";
  return has_unit ? std::min(text.find_first_of(" \n", end + 1), text.size()) : end;
}

// `text`, which starts in column `indent`, broken at spaces.
std::string wrapped(std::string_view text, int indent) {
  const int room = std::max(kWidth - indent, kNarrowestWrap);
  std::string out;
  int used = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t end = end_of_word(text, at);
    const std::string_view word = text.substr(at, end - at);
    if (at > 0) {
      const bool breaks = text[at - 1] == '\n' || used + 1 + width_of(word) > room;
      out += breaks ? '\n' + std::string(indent, ' ') : " ";
      used = breaks ? 0 : used + 1;
    }
    out += word;
    used += width_of(word);
    at = end + 1;
  }
  return out;
}

struct Column {
  int width = 0;
  bool numeric = false;
};

std::string row_text(const std::vector<Cell>& row, const std::vector<Column>& columns) {
  std::string line;
  for (size_t i = 0; i < row.size(); ++i) {
    line += "  ";
    if (i + 1 == columns.size() && !columns[i].numeric) {
      line += wrapped(row[i].text, width_of(line));
      break;
    }
    const std::string text = shortened(row[i].text);
    const std::string padding(columns[i].width - width_of(text), ' ');
    line += columns[i].numeric ? padding + text : text + padding;
  }
  return line.erase(line.find_last_not_of(' ') + 1) + '\n';
}

std::string table_text(const Table& table) {
  if (table.rows.empty()) return {};
  const size_t shown = table.screen_rows > 0
                           ? std::min<size_t>(table.screen_rows, table.rows.size())
                           : table.rows.size();
  std::vector<std::vector<Cell>> rows = {{table.columns.begin(), table.columns.end()}};
  rows.insert(rows.end(), table.rows.begin(), table.rows.begin() + shown);
  if (!table.remainder.empty()) rows.push_back(table.remainder);

  std::vector<Column> columns(table.columns.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      columns[i].width = std::max(columns[i].width, width_of(shortened(row[i].text)));
      columns[i].numeric |= row[i].value.has_value();
    }
  }
  std::string text;
  for (const auto& row : rows) text += row_text(row, columns);
  if (shown < table.rows.size() && table.remainder.empty()) {
    text += fmt::format("  and {} more\n", table.rows.size() - shown);
  }
  return text;
}

std::string chapter_text(const Chapter& chapter) {
  std::string text = '\n' + chapter.title + '\n';
  if (!chapter.text.empty()) text += "  " + wrapped(chapter.text, 2) + '\n';
  text += table_text(chapter.table);
  for (const std::string& point : chapter.points) text += "  - " + wrapped(point, 4) + '\n';
  return text;
}

}  // namespace

std::string to_text(const Report& report) {
  std::string text = wrapped(join({report.title, report.subtitle}, ": "), 0) + '\n';
  std::vector<std::string> figures;
  for (const auto& [label, value] : report.figures) figures.push_back(label + ": " + value);
  if (!figures.empty()) text += join(figures, "   ") + '\n';
  for (const Chapter& chapter : report.chapters) {
    if (chapter.shown != Shown::kOnPage) text += chapter_text(chapter);
  }
  return printable(std::move(text));
}

}  // namespace tare::report
