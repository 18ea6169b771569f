// DeepStream's two forms of config file: key files, and YAML of the same two levels.
#pragma once

#include <climits>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tare/result.h"

namespace tare::vision {

using Warn = std::function<void(std::string_view)>;  // may be empty

// A [group] of keys. It remembers which of them have been asked for, so that it can name the rest.
// A key with no value counts as absent. A bad value reads as absent too, and the first such mistake
// in a file is kept for Settings::status(), with its file and line.
class TARE_API Group {
 public:
  const std::string& name() const { return name_; }  // in lower case
  // N, if the name is the prefix and then a number.
  std::optional<int> number_after(std::string_view prefix) const;
  // Those that start so, in the file's order and as they were written. A key's case is immaterial.
  std::vector<std::string> keys(std::string_view prefix = "") const;

  void set(std::string_view key, std::string value, int line = 0);  // 0: not from the file
  // Reads `old` as `key`, unless that is given too.
  void rename(std::string_view old, std::string_view key);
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
  std::vector<std::string> texts(std::string_view key);  // between semicolons, or YAML's list
  std::vector<int> integers(std::string_view key, int least = 0, int most = INT_MAX);
  std::vector<float> reals(std::string_view key);
  std::optional<int64_t> size(std::string_view key);  // such as 96MiB

  std::string place(std::string_view key) const;            // "config.txt:12: key"
  void refuse(std::string_view key, std::string_view why);  // notes a mistake, and returns

 private:
  friend class Settings;
  struct Entry {
    std::string key;
    std::string value;
    int line = 0;
    bool known = false;
  };

  std::optional<double> number(std::string_view key, std::string_view text);
  std::optional<int> whole(std::string_view key, std::string_view text, int least, int most);

  std::string name_;
  std::string file_;
  int line_ = 0;
  std::map<std::string, Entry> entries_;
  std::shared_ptr<Status> status_;
};

class TARE_API Settings {
 public:
  static constexpr int64_t kMaxBytes = 1 << 20;
  static constexpr size_t kMaxGroups = 1024;

  static Result<Settings> read(const std::string& path);
  // Opens no file. `path` is for messages, and is where relative paths start.
  static Result<Settings> parse(std::string_view bytes, const std::string& path);

  const std::string& path() const { return path_; }  // after read(): absolute, with no links
  // In the file's order. Of a repeated key the last counts, and repeated groups are merged.
  std::vector<Group>& groups() { return groups_; }
  Group* find(std::string_view name);
  // Finds or adds one. Adding moves the others.
  Group& group(std::string_view name, int line = 0);

  Status status() const { return *status_; }  // the first bad value that was asked for

 private:
  std::string path_;
  std::vector<Group> groups_;
  std::shared_ptr<Status> status_ = std::make_shared<Status>();
};

// A small text file, as UTF-8 with "\n" at the ends of its lines. It may have been saved as UTF-16.
TARE_API Result<std::string> read_text(const std::string& path);

}  // namespace tare::vision
