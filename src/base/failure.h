// Inside tare an error is an exception. guarded() turns it into a value at the public API.
#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>
#include <string_view>
#include <type_traits>

#include "tare/result.h"

namespace tare {

class Failure : public std::exception {
 public:
  explicit Failure(Error error) : error_(std::move(error)) {}
  const Error& error() const { return error_; }
  const char* what() const noexcept override { return error_.message.c_str(); }

 private:
  Error error_;
};

[[noreturn]] void throw_failure(ErrorCode code, fmt::string_view text, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> text, Args&&... arguments) {
  throw_failure(code, text, fmt::make_format_args(arguments...));
}

// Bad input, the usual case.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> text, Args&&... arguments) {
  throw_failure(ErrorCode::kBadInput, text, fmt::make_format_args(arguments...));
}

// For our own invariants, never for input.
inline void ensure(bool holds, std::string_view what) {
  if (!holds) fail(ErrorCode::kInternal, "internal error: expected that {}", what);
}

// The exception being handled, of any type, as an Error.
Error current_error();

template <class Body>
Result<std::invoke_result_t<Body>> guarded(Body&& body) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Body>>) {
      body();
      return {};
    } else {
      return body();
    }
  } catch (...) {
    return current_error();
  }
}

// The reverse of guarded(), for our own code that stands on the public API.
template <class T>
T unwrap(Result<T> result) {
  if (!result) throw Failure(result.error());
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

// Runs `body`, and puts "place: " before the message if it fails.
template <class Body>
decltype(auto) at_place(std::string_view place, Body&& body) {
  try {
    return body();
  } catch (const Failure& failure) {
    fail(failure.error().code, "{}: {}", place, failure.error().message);
  }
}

}  // namespace tare
