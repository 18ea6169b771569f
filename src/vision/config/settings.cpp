#include "tare/vision/settings.h"

#include <ini.h>
#include <yaml.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "base/failure.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

namespace tare::vision {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr int kMostKeys = 1 << 16;      // YAML's aliases could otherwise multiply them
constexpr int kMostBrackets = 1 << 12;  // libyaml takes the square of their depth
constexpr int64_t kLargestText = 16 * kMiB;

// Without its quotes, or else without a comment after it.
std::string bare(std::string_view value) {
  if (value.starts_with('=')) value.remove_prefix(1);  // one of NVIDIA's samples has "onnx-file:="
  const size_t closing =
      value.starts_with('"') || value.starts_with('\'') ? value.find(value[0], 1) : kNone;
  if (closing != kNone) {
    const std::string_view after = trimmed(value.substr(closing + 1));
    if (after.empty() || after.starts_with('#')) return std::string(value.substr(1, closing - 1));
  }
  return std::string(trimmed(value.substr(0, value.starts_with("# ") ? 0 : value.find(" #"))));
}

void read_key_file(std::span<const std::string_view> lines, Settings& settings) {
  struct Reading {
    std::span<const std::string_view> lines;
    Settings& settings;
    int line = 0;
  } reading = {lines, settings};
  const ini_reader next_line = [](char* to, int room, void* state) -> char* {
    Reading& self = *static_cast<Reading*>(state);
    if (self.line == std::ssize(self.lines)) return nullptr;
    to[self.lines[self.line++].copy(to, room - 1)] = '\0';
    return to;
  };
  const ini_handler take = [](void* state, const char* group, const char* key, const char* value) {
    Reading& self = *static_cast<Reading*>(state);
    const auto add = [&] {
      self.settings.group(group, self.line).set(key, bare(value), self.line);
    };
    return *group != '\0' && guarded(add) ? 1 : 0;
  };
  static std::once_flag once;
  std::call_once(once, [] {
    ini_allow_multiline = ini_allow_inline_comments = ini_use_stack = false;
    ini_stop_on_first_error = true;
    ini_initial_alloc = ini_max_line = 2 * Settings::kMaxBytes;
  });
  const int wrong = ini_parse_stream(next_line, &reading, take, &reading);
  if (wrong < 0) throw std::bad_alloc();
  if (wrong == 0) return;
  fail("{}:{}: expected key=value under a [group], not '{:.80}'", settings.path(), wrong,
       trimmed(lines[wrong - 1]));
}

void read_yaml(std::string text, Settings& settings) {
  const std::string& path = settings.path();
  if (std::count_if(text.begin(), text.end(), [](char c) { return c == '[' || c == '{'; }) >
      kMostBrackets) {
    fail("{}: the limit is {} brackets", path, kMostBrackets);
  }
  // OpenCV's first line, which NVIDIA's trackers have, is not YAML.
  if (const size_t at = text.find("%YAML:"); at != kNone) text[at] = '#';
  yaml_parser_t parser;
  yaml_document_t document;
  if (yaml_parser_initialize(&parser) == 0) throw std::bad_alloc();
  const std::shared_ptr<yaml_parser_t> parsing(&parser, yaml_parser_delete);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const uint8_t*>(text.data()), text.size());
  if (yaml_parser_load(&parser, &document) == 0) {
    fail("{}:{}: this is not YAML: {}", path, parser.problem_mark.line + 1,
         parser.problem != nullptr ? parser.problem : "out of memory");
  }
  const std::shared_ptr<yaml_document_t> loaded(&document, yaml_document_delete);
  if (yaml_document_get_root_node(&document) == nullptr) return;

  int64_t visits = 0;
  const auto line_of = [&](int id) {
    return static_cast<int>(document.nodes.start[id - 1].start_mark.line) + 1;
  };
  const auto node = [&](int id, yaml_node_type_t type, std::string_view what) -> const auto& {
    if (++visits > 2 * kMostKeys) fail("{}: the limit is {} keys and values", path, kMostKeys);
    if (document.nodes.start[id - 1].type != type)
      fail("{}:{}: expected {}", path, line_of(id), what);
    return document.nodes.start[id - 1].data;
  };
  int64_t bytes = 0;
  const auto scalar = [&](int id) {
    const auto& word =
        node(id, YAML_SCALAR_NODE, "a value or a list, with no further level").scalar;
    bytes += static_cast<int64_t>(word.length);
    if (bytes > kLargestText)
      fail("{}: its aliases come to over {}", path, size_text(kLargestText));
    return std::string(reinterpret_cast<const char*>(word.value));
  };
  const auto pairs = [&](int id) {
    const auto& all =
        node(id, YAML_MAPPING_NODE, "groups of indented 'key: value', or a [group]").mapping.pairs;
    return std::span(all.start, all.top);
  };
  const auto is = [&](int id, yaml_node_type_t type) {
    return document.nodes.start[id - 1].type == type;
  };
  for (const auto [name, keys] : pairs(1)) {
    Group& group = settings.group(scalar(name), line_of(name));
    if (is(keys, YAML_SCALAR_NODE) && scalar(keys).empty()) continue;
    for (const auto [key, value] : pairs(keys)) {
      std::string list = is(value, YAML_SEQUENCE_NODE) ? "" : scalar(value);
      if (is(value, YAML_SEQUENCE_NODE)) {
        const auto& items = node(value, YAML_SEQUENCE_NODE, "").sequence.items;
        for (const int item : std::span(items.start, items.top)) list += scalar(item) + ";";
      }
      group.set(scalar(key), list, line_of(key));
    }
  }
}

}  // namespace

Result<std::string> read_text(const std::string& path) {
  return guarded([&] {
    const std::string text = plain_text(read_file(path, kLargestText));
    if (text.find('\0') != kNone) fail("{} is not text; save it as UTF-8", path);
    return text;
  });
}

Result<Settings> Settings::read(const std::string& path) {
  const Result<std::string> bytes = guarded([&] { return read_file(path, kMaxBytes); });
  if (!bytes) return bytes.error();
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return parse(*bytes, error ? path : real.string());
}

Result<Settings> Settings::parse(std::string_view bytes, const std::string& path) {
  return guarded([&] {
    if (std::ssize(bytes) > kMaxBytes)
      fail("{}: the limit for a config is {}", path, size_text(kMaxBytes));
    std::string text = plain_text(bytes);
    std::replace(text.begin(), text.end(), '\t', ' ');  // YAML would refuse one as an indent
    if (text.find('\0') != kNone) fail("{} is not UTF-8 text, so it is not a config", path);
    const std::vector<std::string_view> lines = split(text, "\n");
    const auto first = std::find_if(lines.begin(), lines.end(), [](std::string_view line) {
      return !trimmed(line).empty() && trimmed(line)[0] != '#' && trimmed(line)[0] != ';';
    });
    if (first == lines.end()) fail("{} holds no settings", path);
    if (trimmed(*first).starts_with("infer_config")) {
      fail(ErrorCode::kUnsupported,
           "{} is for nvinferserver, DeepStream's element for Triton. Write a config for nvinfer "
           "that names the model with onnx-file.",
           path);
    }
    Settings settings;
    settings.path_ = path;
    if (trimmed(*first).starts_with('[') || first->find('=') < first->find(':')) {
      read_key_file(lines, settings);
    } else {
      read_yaml(text, settings);
    }
    unwrap(settings.status());
    return settings;
  });
}

Group* Settings::find(std::string_view name) {
  const std::string wanted = lower_case(trimmed(name));
  const auto is_named = [&](const Group& group) { return group.name() == wanted; };
  const auto found = std::find_if(groups_.begin(), groups_.end(), is_named);
  return found == groups_.end() ? nullptr : &*found;
}

Group& Settings::group(std::string_view name, int line) {
  if (Group* group = find(name)) return *group;
  if (groups_.size() == kMaxGroups) {
    groups_.back().refuse(name, fmt::format("the limit is {} groups", kMaxGroups));
    return groups_.back();
  }
  Group& group = groups_.emplace_back();
  group.name_ = lower_case(trimmed(name));
  group.file_ = path_;
  group.line_ = line;
  group.status_ = status_;
  return group;
}

}  // namespace tare::vision
