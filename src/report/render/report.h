// What every report is made of, whatever it is about and however it is shown.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace tare::report {

struct Cell {
  Cell(std::string text = {}, std::optional<double> value = {})
      : text(std::move(text)), value(value) {}
  Cell(const char* text) : text(text) {}
  Cell(std::string_view text) : text(text) {}

  std::string text;
  std::optional<double> value;  // a number is set flush right, and sorted by this
};

Cell count_cell(int64_t count);
Cell size_cell(int64_t bytes);
Cell change_cell(int64_t bytes);  // signed
Cell time_cell(double seconds);
Cell share_cell(double part, double whole);

struct Table {
  std::vector<std::string> columns = {};  // on a terminal the last wraps, and the others are cut
  std::vector<std::vector<Cell>> rows = {};
  int screen_rows = 0;               // the most that a terminal shows; 0: all
  std::vector<Cell> remainder = {};  // stands for the rest there
  int bar = -1;                      // the column that the page draws as bars
};

enum class Shown : uint8_t { kEverywhere, kOnScreen, kOnPage };

// Shown in the order of its members.
struct Chapter {
  std::string title;
  std::string text = {};
  Json chart = {};  // on the page only: see charts.h
  Table table = {};
  std::vector<std::string> points = {};
  Shown shown = Shown::kEverywhere;
};

struct Report {
  struct Figure {
    std::string label;
    std::string value;
  };

  std::string title;
  std::string subtitle = {};
  std::vector<Figure> figures = {};  // the headline
  std::vector<Chapter> chapters = {};
  Json data = {};  // the same facts for scripts, in bytes and milliseconds
};

std::string to_text(const Report& report);
std::string to_html(const Report& report);  // one page that needs nothing else

// The parts that are not empty.
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
std::string count_text(int64_t count, std::string_view noun);  // "1 step", "2 steps"

}  // namespace tare::report
