// What the functions of the C APIs have in common.
#pragma once

#include <span>

#include "base/failure.h"
#include "tare/c_api.h"
#include "tare/ledger.h"

namespace tare {

inline std::string& last_error() {
  thread_local std::string message;
  return message;
}

template <class Body>
tare_status attempt(Body&& body) {
  try {
    body();
    return TARE_OK;
  } catch (...) {
    Error error = current_error();
    last_error() = std::move(error.message);
    return static_cast<tare_status>(1 + static_cast<int>(error.code));
  }
}

template <class T>
T* given(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorCode::kInvalidArgument, "the argument `{}` is NULL", name);
  return pointer;
}

// No items need no address.
template <class T>
std::span<T> given(T* first, size_t count, const char* name) {
  return {count == 0 ? first : given(first, name), count};
}

inline tare_ledger totals(const Ledger& ledger) {
  return {ledger.peak(), ledger.total(Ledger::Memory::kHost), ledger.total(Ledger::Memory::kDevice),
          ledger.device_startup};
}

}  // namespace tare
