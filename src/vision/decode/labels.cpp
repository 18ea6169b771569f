#include "vision/decode/labels.h"

#include <algorithm>

#include "base/failure.h"
#include "base/file.h"
#include "base/units.h"

namespace tare {
namespace {

std::string trimmed(std::string_view text, std::string_view ends) {
  const size_t first = text.find_first_not_of(ends);
  if (first == text.npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(ends) + 1 - first));
}

// Pieces that are not blank.
std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, begin), text.size());
    std::string piece = trimmed(text.substr(begin, end - begin), " \t");
    if (!piece.empty()) pieces.push_back(std::move(piece));
    begin = end + 1;
  }
  return pieces;
}

void drop_numbers(std::vector<std::string>& labels) {
  constexpr std::string_view kAfterNumber = ",:; \t";
  std::vector<std::string> names;
  for (const std::string& label : labels) {
    const size_t end = label.find_first_of(kAfterNumber);
    if (end == label.npos || label.substr(0, end) != std::to_string(names.size())) return;
    names.push_back(trimmed(label.substr(end), kAfterNumber));
  }
  labels = std::move(names);
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) {
  std::string text = read_file(path, 16 * kMiB);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\0') != text.npos) fail("{} is not UTF-8 text; save it as that", path);
  std::vector<std::string> labels = split(text, "\r\n");
  if (labels.size() == 1) labels = split(std::string(labels[0]), ";");
  if (labels.empty()) fail("{} holds no labels; write a name on each line", path);
  drop_numbers(labels);
  return labels;
}

}  // namespace tare
