#include "cli/trtexec/grammar.h"

#include <algorithm>
#include <cstdlib>

#include "base/failure.h"
#include "base/text.h"
#include "tare/tensorrt_marks.h"

namespace tare::trtexec {

// trtexec takes a separator at the end of a list, and an empty list.
std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string_view> parts = tare::split(text, std::string_view(&separator, 1));
  if (parts.back().empty()) parts.pop_back();
  return {parts.begin(), parts.end()};
}

Named<std::string> parse_list(const std::string& text) {
  Named<std::string> list;
  for (const std::string& item : split(text, ',')) {
    const auto quotes = std::count(item.begin(), item.end(), '\'');
    const size_t colon = quotes == 0 ? item.rfind(':') : item.rfind('\'') + 1;
    if ((quotes != 0 && (quotes != 2 || item[0] != '\'')) || colon >= item.size() ||
        item[colon] != ':') {
      fail("{} is neither name:value nor 'name':value", item);
    }
    list.emplace_back(quotes == 0 ? item.substr(0, colon) : item.substr(1, colon - 2),
                      item.substr(colon + 1));
  }
  return list;
}

Named<Dims> parse_shapes(const std::string& text) {
  Named<Dims> shapes;
  for (const auto& [name, value] : parse_list(text)) {
    Dims& dims = shapes.emplace_back(name, Dims()).second;
    for (const std::string& extent : split(value == "scalar" ? "" : value, 'x')) {
      // Junk is not dropped here: "1X3X224X224" would become a shape of one axis.
      if (extent.empty() || extent.size() > 12 ||
          extent.find_first_not_of("0123456789") != std::string::npos) {
        fail("'{}' is no shape; write it as 1x3x224x224", value);
      }
      dims.push_back(std::stoll(extent));
    }
  }
  return shapes;
}

std::string name_given_to(const std::string& input) {
  const std::string_view tensor = shape_tensor_behind(input);
  return tensor.empty() ? input : std::string(tensor);
}

bool matches(const std::string& pattern, const std::string& name) {
  const size_t star = pattern.find('*');
  if (star == std::string::npos) return pattern == name;
  return name.size() + 1 >= pattern.size() && name.starts_with(pattern.substr(0, star)) &&
         name.ends_with(pattern.substr(star + 1));
}

double leading_number(const std::string& text, double least, double most) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (end == text.c_str() || !(value >= least && value <= most))
    fail("'{}' is not a number from {} to {}", text, least, most);
  return value;
}

}  // namespace tare::trtexec
