#include "vision/config/settings.h"

#include <yaml.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "report/scan.h"

namespace tare::vision {
namespace {

using report::split;
using report::trimmed;

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kMaxGroups = 1024;

std::string lower(std::string_view text) {
  std::string letters(trimmed(text));
  for (char& c : letters) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return letters;
}

std::string_view without_comment(std::string_view text) {
  return trimmed(text.substr(0, text.find(" #")));
}

// "text" or 'text', with no such mark inside.
std::string_view without_quotes(std::string_view text) {
  const bool quoted = text.size() > 1 && (text[0] == '"' || text[0] == '\'') &&
                      text.find(text[0], 1) == text.size() - 1;
  return quoted ? text.substr(1, text.size() - 2) : text;
}

bool is_blank(std::string_view line) {
  return line.empty() || line.starts_with('#') || line.starts_with(';');
}

Group& open_group(std::vector<Group>& groups, std::string_view name, const std::string& file,
                  int line) {
  const std::string key = lower(name);
  if (Group* group = find_group(groups, key)) return *group;
  if (groups.size() == kMaxGroups) fail("{}: the limit is {} groups", file, kMaxGroups);
  return groups.emplace_back(key, file, line);
}

std::vector<Group> parse_key_file(std::string_view text, const std::string& file) {
  std::vector<Group> groups;
  Group* group = nullptr;
  int number = 0;
  for (std::string_view line : split(text, "\n")) {
    ++number;
    line = trimmed(line);
    if (is_blank(line)) continue;
    if (const std::string_view head = without_comment(line);
        head.starts_with('[') && head.ends_with(']')) {
      group = &open_group(groups, head.substr(1, head.size() - 2), file, number);
      continue;
    }
    const size_t equals = line.find('=');
    if (equals == kNone || group == nullptr) {
      fail("{}:{}: expected {}, not '{:.80}'", file, number,
           group == nullptr ? "a [group]" : "key=value or a [group]", line);
    }
    std::string key = lower(line.substr(0, equals));
    if (key.ends_with(':')) key.pop_back();  // one of NVIDIA's own samples has "onnx-file:="
    const std::string_view whole = trimmed(line.substr(equals + 1));
    const bool is_quoted = without_quotes(whole) != whole;
    const std::string_view value = is_quoted ? whole : without_comment(line.substr(equals + 1));
    group->set(key, std::string(without_quotes(value)), number);
  }
  return groups;
}

class YamlReader {
 public:
  YamlReader(std::string_view text, const std::string& file) : file_(file) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()),
                                 text.size());
  }
  YamlReader(const YamlReader&) = delete;
  YamlReader& operator=(const YamlReader&) = delete;
  ~YamlReader() { yaml_parser_delete(&parser_); }

  std::vector<Group> read() {
    std::vector<Group> groups;
    next();  // the start of the stream
    next();  // and of the document
    expect(next() == YAML_MAPPING_START_EVENT, "a group, as '[name]' or 'name:'");
    while (next() != YAML_MAPPING_END_EVENT) {
      expect(type_ == YAML_SCALAR_EVENT, "the name of a group");
      Group& group = open_group(groups, scalar_, file_, line_);
      if (next() == YAML_SCALAR_EVENT && scalar_.empty()) continue;
      expect(type_ == YAML_MAPPING_START_EVENT, "indented lines of 'key: value' under a group");
      while (next() != YAML_MAPPING_END_EVENT) read_entry(group);
    }
    return groups;
  }

 private:
  void read_entry(Group& group) {
    expect(type_ == YAML_SCALAR_EVENT, "a key");
    const std::string key = lower(scalar_);
    const int line = line_;
    if (next() == YAML_SCALAR_EVENT) return group.set(key, scalar_, line);
    expect(type_ == YAML_SEQUENCE_START_EVENT, "a value or a list, with no alias or further level");
    std::string list;
    while (next() != YAML_SEQUENCE_END_EVENT) {
      expect(type_ == YAML_SCALAR_EVENT, "a list of plain values");
      list += scalar_ + ";";
    }
    group.set(key, list, line);
  }

  yaml_event_type_t next() {
    yaml_event_t event;
    if (yaml_parser_parse(&parser_, &event) == 0) {
      fail("{}:{}: this is not YAML: {}", file_, parser_.problem_mark.line + 1,
           parser_.problem != nullptr ? parser_.problem : "out of memory");
    }
    type_ = event.type;
    line_ = static_cast<int>(event.start_mark.line) + 1;
    if (type_ == YAML_SCALAR_EVENT) scalar_ = reinterpret_cast<char*>(event.data.scalar.value);
    yaml_event_delete(&event);
    return type_;
  }

  void expect(bool holds, std::string_view what) const {
    if (!holds) fail("{}:{}: expected {}", file_, line_, what);
  }

  const std::string& file_;
  yaml_parser_t parser_ = {};
  yaml_event_type_t type_ = YAML_NO_EVENT;
  std::string scalar_;
  int line_ = 0;
};

}  // namespace

std::vector<Group> parse_settings(std::string_view bytes, const std::string& file) {
  if (std::ssize(bytes) > kMaxConfigBytes) {
    fail("{}: the limit for a config is {}", file, size_text(kMaxConfigBytes));
  }
  std::string text = report::plain_text(bytes);
  std::replace(text.begin(), text.end(), '\t', ' ');  // YAML would refuse one as an indent
  if (text.find('\0') != kNone) fail("{} is not text, so it is not a config", file);
  for (std::string_view line : split(text, "\n")) {
    line = trimmed(line);
    if (is_blank(line)) continue;
    const bool is_key_file = line.starts_with('[') || line.find('=') < line.find(':');
    return is_key_file ? parse_key_file(text, file) : YamlReader(text, file).read();
  }
  fail("{} holds no settings", file);
}

Group* find_group(std::vector<Group>& groups, std::string_view name) {
  const auto is_named = [&](const Group& group) { return group.name() == name; };
  const auto found = std::find_if(groups.begin(), groups.end(), is_named);
  return found == groups.end() ? nullptr : &*found;
}

std::string real_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return error ? path : real.string();
}

std::optional<int> Group::number_after(std::string_view prefix) const {
  if (!name_.starts_with(prefix)) return std::nullopt;
  const char* last = name_.data() + name_.size();
  int number = -1;
  const bool is_whole = std::from_chars(name_.data() + prefix.size(), last, number).ptr == last;
  return is_whole && number >= 0 ? std::optional(number) : std::nullopt;
}

void Group::set(const std::string& key, std::string value, int line) {
  entries_[key] = {std::move(value), line};
}

void Group::rename(const std::string& old, const std::string& key) {
  auto entry = entries_.extract(old);
  if (entry && !has(key)) entries_[key] = std::move(entry.mapped());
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
    if (!entry.known) warn(fmt::format("{}: unknown key in [{}], ignored", place(key), name_));
  }
}

bool Group::has(std::string_view key) const {
  const auto found = entries_.find(key);
  return found != entries_.end() && !found->second.value.empty();
}

std::string Group::text(std::string_view key) {
  const auto found = entries_.find(key);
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
  const std::string word = lower(text(key));
  if (word.empty()) return fallback;
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  refuse(key, "'{}' is neither 0 nor 1", text(key));
}

double Group::number(std::string_view key, std::string_view text) const {
  text = trimmed(text);
  const char* last = text.data() + text.size();
  double value = 0;
  const auto [end, error] = std::from_chars(text.data() + text.starts_with('+'), last, value);
  if (error != std::errc() || end != last || !(std::abs(value) < 1e30)) {
    refuse(key, "'{}' is not a number{}", text,
           text.find(',') == kNone ? "" : "; write '.' in a number, and ';' between numbers");
  }
  return value;
}

int Group::whole(std::string_view key, std::string_view text, int least, int most) const {
  const double value = number(key, text);
  if (value != std::floor(value)) refuse(key, "'{}' is not a whole number", text);
  if (value < least || value > most) refuse(key, "{} is outside {}..{}", text, least, most);
  return static_cast<int>(value);
}

int Group::integer(std::string_view key, int fallback, int least, int most) {
  const std::string value = text(key);
  return value.empty() ? fallback : whole(key, value, least, most);
}

float Group::real(std::string_view key, float fallback) {
  const std::string value = text(key);
  return value.empty() ? fallback : static_cast<float>(number(key, value));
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
  for (const std::string& item : texts(key)) values.push_back(whole(key, item, least, most));
  return values;
}

std::vector<float> Group::reals(std::string_view key) {
  std::vector<float> values;
  for (const std::string& item : texts(key))
    values.push_back(static_cast<float>(number(key, item)));
  return values;
}

std::optional<int64_t> Group::size(std::string_view key) {
  const std::string value = text(key);
  if (value.empty()) return std::nullopt;
  const Result<int64_t> bytes = guarded([&] { return parse_size(value); });
  if (!bytes) refuse(key, "{}", bytes.error().message);
  return *bytes;
}

std::string Group::place(std::string_view key) const {
  const auto found = entries_.find(key);
  const int line = found == entries_.end() ? line_ : found->second.line;
  return line == 0 ? std::string(key) : fmt::format("{}:{}: {}", file_, line, key);
}

}  // namespace tare::vision
