// Errors are values: every call that can fail returns a Result, and none throws or aborts on input.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>

#define TARE_API __attribute__((visibility("default")))

namespace tare {

enum class ErrorCode {
  kInvalidArgument,  // the call or option makes no sense
  kBadInput,         // a model, engine or data file is missing, damaged or of the wrong kind
  kUnsupported,      // valid, but tare cannot do it
  kDoesNotFit,       // over the budget, or more than is free
  kUnavailable,      // no GPU, no NVRTC, or not the GPU that the engine was built for
  kSystem,           // the operating system or the driver failed
  kInternal,         // a fault in tare
};

struct Error {
  ErrorCode code = ErrorCode::kInternal;
  std::string message;  // the place, the numbers and the way out
};

// A value or the reason why there is none. Test it before taking either.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  const Error& error() const { return std::get<1>(state_); }

  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &std::get<0>(state_); }
  const T* operator->() const { return &std::get<0>(state_); }

 private:
  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return !error_.has_value(); }
  const Error& error() const { return error_.value(); }

 private:
  std::optional<Error> error_;
};

using Status = Result<void>;

}  // namespace tare
