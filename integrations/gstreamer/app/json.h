// This header is slow to compile, so no other header includes it.
#pragma once

#include <nlohmann/json.hpp>

namespace tare::gstreamer {

using Json = nlohmann::ordered_json;

// On one line if `indent` is negative. Bytes that are not UTF-8 become U+FFFD.
inline std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tare::gstreamer
