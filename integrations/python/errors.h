// The exception that becomes one of tare._errors.
#pragma once

#include <fmt/core.h>

#include <type_traits>

#include "tare/result.h"

namespace tare::python {

struct Raised {
  Error error;
};

template <class T>
T checked(Result<T> result) {
  if (!result) throw Raised{result.error()};
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> text, Args&&... arguments) {
  throw Raised{{ErrorCode::kInvalidArgument, fmt::format(text, std::forward<Args>(arguments)...)}};
}

}  // namespace tare::python
