// How trtexec writes values. These fail with the text that they cannot read.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tare/types.h"

namespace tare::trtexec {

std::vector<std::string> split(const std::string& text, char separator);

// Values in the order given, by a name that may hold a '*'.
template <class T>
using Named = std::vector<std::pair<std::string, T>>;

// "a:x,'b:0':y". A name without quotes ends at the last colon.
Named<std::string> parse_list(const std::string& text);
Named<Dims> parse_shapes(const std::string& text);  // "a:1x3x8x8,b:scalar"
// What flags call an engine's input: a shape tensor has a mark there.
std::string name_given_to(const std::string& input);
bool matches(const std::string& pattern, const std::string& name);

// The last value for exactly that name, else the last that matches it, else null.
template <class T>
const T* find(const Named<T>& list, const std::string& name) {
  const T* found = nullptr;
  for (const auto& [pattern, value] : list) {
    if (matches(pattern, name)) found = &value;
  }
  for (const auto& [pattern, value] : list) {
    if (pattern == name) found = &value;
  }
  return found;
}

// As with trtexec, whatever follows the number is dropped: "3s" is 3.
double leading_number(const std::string& text, double least, double most = 1e9);

}  // namespace tare::trtexec
