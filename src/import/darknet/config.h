// A Darknet .cfg: sections of keys and values.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tare/types.h"

namespace tare::darknet {

struct Section {
  std::string type;  // in lower case, as are the keys
  int line = 0;
  std::map<std::string, std::string, std::less<>> values = {};

  bool has(std::string_view key) const { return values.contains(key); }
  std::string text(std::string_view key, std::string_view fallback) const;
  std::vector<float> reals(std::string_view key) const;  // separated by commas
  float real(std::string_view key, float fallback) const;
  Dims integers(std::string_view key) const;
  int64_t integer(std::string_view key, int64_t fallback) const;
  int64_t positive(std::string_view key, int64_t fallback) const;
};

// Blanks, comments, CRLF and a byte-order mark make no difference. Of a repeated key, the first
// value counts, as in Darknet.
std::vector<Section> parse_config(std::string_view text);

// Whether a file's first bytes open a [net] section.
bool starts_like_config(std::string_view head);

}  // namespace tare::darknet
