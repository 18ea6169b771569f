// In the integration an Error is thrown, and caught before it can reach GStreamer.
#pragma once

#include <fmt/core.h>

#include <functional>

#include "tare/result.h"

namespace tare::gstreamer {

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> text, Args&&... arguments) {
  throw Error{code, fmt::vformat(text, fmt::make_format_args(arguments...))};
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> text, Args&&... arguments) {
  fail(ErrorCode::kBadInput, text, std::forward<Args>(arguments)...);
}

inline void check(const Status& status) {
  if (!status) throw Error(status.error());
}

template <class T>
T checked(Result<T> result) {
  if (!result) throw Error(result.error());
  return *std::move(result);
}

Status attempt(const std::function<void()>& body);
// Puts "place: " before the message if `body` fails.
void at_place(std::string_view place, const std::function<void()>& body);

}  // namespace tare::gstreamer
