// Inside this library an error is an exception. attempt() hands it to the program's logger.
#pragma once

#include <fmt/format.h>

#include <exception>
#include <optional>
#include <type_traits>

#include "NvInferRuntimeBase.h"
#include "tare/result.h"

namespace nvinfer1::detail {

using Severity = ILogger::Severity;

struct Refusal : std::exception {
  explicit Refusal(tare::Error why) : error(std::move(why)) {}
  const char* what() const noexcept override { return error.message.c_str(); }
  tare::Error error;
};

template <class... Args>
[[noreturn]] void fail(tare::ErrorCode code, fmt::format_string<Args...> text, Args&&... values) {
  throw Refusal({code, fmt::vformat(text, fmt::make_format_args(values...))});
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> text, Args&&... values) {
  throw Refusal({tare::ErrorCode::kBadInput, fmt::vformat(text, fmt::make_format_args(values...))});
}

template <class T>
T unwrap(tare::Result<T> result) {
  if (!result) throw Refusal(result.error());
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

// Why `body` failed, if it did.
template <class Body>
std::optional<tare::Error> failure_of(Body&& body) {
  try {
    body();
    return std::nullopt;
  } catch (const Refusal& refusal) {
    return refusal.error;
  } catch (const std::exception& other) {
    return tare::Error{tare::ErrorCode::kSystem, other.what()};
  }
}

template <class Body>
void at_place(std::string_view place, Body&& body) {
  if (const auto error = failure_of(body)) fail(error->code, "{}: {}", place, error->message);
}

// For a message about a temporary file, of which the program knows nothing.
inline tare::Error without_path(tare::Error error, const std::string& path, const char* name) {
  if (const size_t at = error.message.find(path); at != std::string::npos)
    error.message.replace(at, path.size(), name);
  return error;
}

void log(ILogger& logger, Severity severity, std::string_view message);

// Whether `body` succeeds. If not, the logger has been told why.
template <class Body>
bool attempt(ILogger& logger, Body&& body) {
  const std::optional<tare::Error> error = failure_of(body);
  if (error) log(logger, Severity::kERROR, error->message);
  return !error;
}

// What `body` gives, or else `fallback`.
template <class T, class Body>
T attempt(ILogger& logger, T fallback, Body&& body) {
  attempt(logger, [&] { fallback = body(); });
  return fallback;
}

}  // namespace nvinfer1::detail
