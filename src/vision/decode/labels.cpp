#include "vision/decode/labels.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/failure.h"
#include "base/text.h"
#include "io/pictures/export.h"
#include "tare/vision/settings.h"

namespace tare::vision {
namespace {

// An empty one keeps its place, unless it is among the last.
Names fields_of(std::string_view line) {
  Names fields;
  for (const std::string_view field : split(line, ";")) fields.emplace_back(trimmed(field));
  while (fields.size() > 1 && fields.back().empty()) fields.pop_back();
  return fields;
}

struct NumberedLine {
  std::string_view whole;
  std::string_view name;
};

// Empty unless every line has a number of its own, and then a name.
std::map<int, NumberedLine> by_their_numbers(const std::vector<std::string>& lines) {
  constexpr std::string_view kBetween = ",:;=.) \t";
  std::map<int, NumberedLine> numbered;
  for (const std::string_view line : lines) {
    int number = -1;
    const size_t end = std::from_chars(line.begin(), line.end(), number).ptr - line.begin();
    const size_t name = line.find_first_not_of(kBetween, end);
    const bool is_fraction = name == end + 1 && line[end] == '.';
    if (number < 0 || name == end || name == line.npos || is_fraction ||
        !numbered.emplace(number, NumberedLine{line, line.substr(name)}).second) {
      return {};
    }
  }
  return numbered;
}

}  // namespace

LabelFile::LabelFile(const std::string& path) {
  const std::string text = unwrap(read_text(path));
  if (!is_utf8(text)) fail("{} is not UTF-8 text; save it as that", path);
  if (trimmed(text).starts_with('{') || trimmed(text).starts_with('[')) {
    literal_ = names_in_literal(text).value_or(Names());
  }
  for (const std::string_view line : split(text, "\n")) {
    if (!line.empty()) lines_.emplace_back(trimmed(line));
  }
  while (!lines_.empty() && lines_.back().empty()) lines_.pop_back();
  if (lines_.empty()) fail("{} holds no labels; write a name on each line", path);
}

Names LabelFile::names(int64_t classes) const {
  if (!literal_.empty()) return literal_;
  const std::map<int, NumberedLine> numbered = by_their_numbers(lines_);
  const int64_t count = std::ssize(numbered);
  const int64_t last = numbered.empty() ? INT_MAX : numbered.rbegin()->first;
  if (lines_.size() == 1 && (classes > 1 || last != 0)) return fields_of(lines_[0]);
  Names names;
  if (last == count - 1 || last < classes) {  // from 0, or with gaps
    names.resize(std::max(last + 1, last == count - 1 ? 0 : classes));
    for (const auto& [number, line] : numbered) names[number] = fields_of(line.name)[0];
  } else if (last == count && !numbered.contains(0)) {  // from 1, or names such as "2 euros"
    for (const auto& [number, line] : numbered) names.emplace_back(line.whole);
  } else {
    for (const std::string& line : lines_) names.push_back(fields_of(line)[0]);
  }
  return names;
}

std::vector<Names> LabelFile::names_of_outputs(std::span<const int64_t> classes) const {
  const auto is_list = [](const std::string& line) { return fields_of(line).size() > 1; };
  const bool has_a_line_each = lines_.size() > classes.size() && std::ssize(lines_) == classes[0];
  if (has_a_line_each || !literal_.empty() || std::none_of(lines_.begin(), lines_.end(), is_list)) {
    return {names(classes[0])};
  }
  std::vector<Names> lists;
  for (const std::string& line : lines_) lists.push_back(fields_of(line));
  return lists;
}

}  // namespace tare::vision
