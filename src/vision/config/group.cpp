#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "base/failure.h"
#include "base/text.h"
#include "base/units.h"
#include "tare/vision/settings.h"

namespace tare::vision {

std::optional<int> Group::number_after(std::string_view prefix) const {
  if (!name_.starts_with(prefix)) return std::nullopt;
  const char* last = name_.data() + name_.size();
  int number = -1;
  const bool is_whole = std::from_chars(name_.data() + prefix.size(), last, number).ptr == last;
  return is_whole && number >= 0 ? std::optional(number) : std::nullopt;
}

std::vector<std::string> Group::keys(std::string_view prefix) const {
  std::multimap<int, std::string> by_line;
  for (const auto& [key, entry] : entries_) {
    if (key.starts_with(lower_case(prefix))) by_line.emplace(entry.line, entry.key);
  }
  std::vector<std::string> keys;
  for (const auto& [line, key] : by_line) keys.push_back(key);
  return keys;
}

void Group::set(std::string_view key, std::string value, int line) {
  entries_[lower_case(key)] = {std::string(key), std::move(value), line};
}

void Group::rename(std::string_view old, std::string_view key) {
  auto entry = entries_.extract(lower_case(old));
  if (entry && !has(key)) set(key, std::move(entry.mapped().value), entry.mapped().line);
}

void Group::ignore(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) text(key);
}

void Group::ignore_starting(std::initializer_list<std::string_view> prefixes) {
  for (auto& [key, entry] : entries_) {
    for (const std::string_view prefix : prefixes) entry.known |= key.starts_with(prefix);
  }
}

void Group::warn_of_the_rest(const Warn& warn) const {
  for (const auto& [key, entry] : entries_) {
    if (warn && !entry.known)
      warn(fmt::format("{}: unknown key in [{}], ignored", place(key), name_));
  }
}

bool Group::has(std::string_view key) const {
  const auto found = entries_.find(lower_case(key));
  return found != entries_.end() && !found->second.value.empty();
}

std::string Group::text(std::string_view key) {
  const auto found = entries_.find(lower_case(key));
  if (found == entries_.end()) return "";
  found->second.known = true;
  return found->second.value;
}

std::string Group::resolve(std::string path) const {
  if (path.empty()) return path;
  std::replace(path.begin(), path.end(), '\\', '/');
  return std::filesystem::path(file_).parent_path() / path;
}

bool Group::flag(std::string_view key, bool fallback) {
  const std::string word = lower_case(text(key));
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  if (!word.empty()) refuse(key, fmt::format("'{}' is neither 0 nor 1", text(key)));
  return fallback;
}

std::optional<double> Group::number(std::string_view key, std::string_view text) {
  text = trimmed(text);
  const char* last = text.data() + text.size();
  double value = 0;
  const auto [end, error] = std::from_chars(text.data() + text.starts_with('+'), last, value);
  if (error == std::errc() && end == last && std::abs(value) < 1e30) return value;
  refuse(key, fmt::format("'{}' is not a number{}", text,
                          text.find(',') == text.npos
                              ? ""
                              : "; write '.' in a number, and ';' between numbers"));
  return std::nullopt;
}

std::optional<int> Group::whole(std::string_view key, std::string_view text, int least, int most) {
  const std::optional<double> value = number(key, text);
  if (!value) return std::nullopt;
  if (*value != std::floor(*value)) {
    refuse(key, fmt::format("'{}' is not a whole number", text));
  } else if (*value < least || *value > most) {
    refuse(key, fmt::format("{} is outside {}..{}", text, least, most));
  } else {
    return static_cast<int>(*value);
  }
  return std::nullopt;
}

int Group::integer(std::string_view key, int fallback, int least, int most) {
  const std::string value = text(key);
  return value.empty() ? fallback : whole(key, value, least, most).value_or(fallback);
}

float Group::real(std::string_view key, float fallback) {
  const std::string value = text(key);
  return value.empty() ? fallback : static_cast<float>(number(key, value).value_or(fallback));
}

std::vector<std::string> Group::texts(std::string_view key) {
  const std::string list = text(key);
  std::vector<std::string> items;
  for (const std::string_view item : split(list, ";")) items.emplace_back(trimmed(item));
  if (items.back().empty()) items.pop_back();
  return items;
}

std::vector<int> Group::integers(std::string_view key, int least, int most) {
  std::vector<int> values;
  for (const std::string& item : texts(key)) {
    const std::optional<int> value = whole(key, item, least, most);
    if (!value) return {};
    values.push_back(*value);
  }
  return values;
}

std::vector<float> Group::reals(std::string_view key) {
  std::vector<float> values;
  for (const std::string& item : texts(key)) {
    const std::optional<double> value = number(key, item);
    if (!value) return {};
    values.push_back(static_cast<float>(*value));
  }
  return values;
}

std::optional<int64_t> Group::size(std::string_view key) {
  const std::string value = text(key);
  if (value.empty()) return std::nullopt;
  const Result<int64_t> bytes = guarded([&] { return parse_size(value); });
  if (bytes) return *bytes;
  refuse(key, bytes.error().message);
  return std::nullopt;
}

std::string Group::place(std::string_view key) const {
  const auto found = entries_.find(lower_case(key));
  const int line = found == entries_.end() ? line_ : found->second.line;
  return line == 0 ? std::string(key) : fmt::format("{}:{}: {}", file_, line, key);
}

void Group::refuse(std::string_view key, std::string_view why) {
  if (status_ && *status_)
    *status_ = Error{ErrorCode::kBadInput, fmt::format("{}: {}", place(key), why)};
}

}  // namespace tare::vision
