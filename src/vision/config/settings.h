// DeepStream's two forms of config file: GLib key files, and YAML of the same two levels.
#pragma once

#include <climits>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/failure.h"
#include "base/units.h"

namespace tare::vision {

using Warn = std::function<void(std::string_view)>;

constexpr int64_t kMaxConfigBytes = kMiB;

// A [group] of keys. It remembers which of them have been asked for, so that it can name the rest.
// A key with no value counts as absent. A bad value fails with its file and line.
class Group {
 public:
  Group(std::string name, std::string file, int line)
      : name_(std::move(name)), file_(std::move(file)), line_(line) {}

  const std::string& name() const { return name_; }  // in lower case, as are the keys
  // N, if the name is the prefix and then a number.
  std::optional<int> number_after(std::string_view prefix) const;

  void set(const std::string& key, std::string value, int line);  // line 0: not from the file
  // Reads `old` as `key`, unless that is given too.
  void rename(const std::string& old, const std::string& key);
  void ignore(std::initializer_list<std::string_view> keys);
  void ignore_starting(std::initializer_list<std::string_view> prefixes);
  void warn_of_the_rest(const Warn& warn) const;

  bool has(std::string_view key) const;
  std::string text(std::string_view key);
  std::string path(std::string_view key) { return resolve(text(key)); }
  std::string resolve(std::string path) const;  // a relative one starts at the file's folder
  bool flag(std::string_view key, bool fallback = false);
  int integer(std::string_view key, int fallback, int least = 0, int most = INT_MAX);
  float real(std::string_view key, float fallback);
  std::vector<std::string> texts(std::string_view key);
  std::vector<int> integers(std::string_view key, int least = 0, int most = INT_MAX);
  std::vector<float> reals(std::string_view key);
  std::optional<int64_t> size(std::string_view key);

  std::string place(std::string_view key) const;  // "config.txt:12: key"
  template <class... Args>
  [[noreturn]] void refuse(std::string_view key, fmt::format_string<Args...> why,
                           Args&&... arguments) const {
    fail("{}: {}", place(key), fmt::format(why, std::forward<Args>(arguments)...));
  }

 private:
  struct Entry {
    std::string value;
    int line = 0;
    bool known = false;
  };

  double number(std::string_view key, std::string_view text) const;
  int whole(std::string_view key, std::string_view text, int least, int most) const;

  std::string name_;
  std::string file_;
  int line_;
  std::map<std::string, Entry, std::less<>> entries_;
};

// In the file's order. Of a repeated key the last counts, and repeated groups are merged.
std::vector<Group> parse_settings(std::string_view bytes, const std::string& file);
Group* find_group(std::vector<Group>& groups, std::string_view name);

// The absolute path of a config with its links resolved, which is where its own paths start.
std::string real_path(const std::string& path);

}  // namespace tare::vision
