// What the whole library shares: errors for the logger, conversions, and the environment.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "NvInfer.h"
#include "base/failure.h"
#include "engine/implicit_batch.h"
#include "tare/ledger.h"
#include "tare/types.h"

namespace nvinfer1::detail {

using tare::fail;
using tare::unwrap;
using Severity = ILogger::Severity;

void log(ILogger& logger, Severity severity, std::string_view message);
void log_ledger(ILogger& logger, const tare::Ledger& ledger);

// What `body` gives; or `fallback`, once the logger has been told why it failed.
template <class T, class Body>
T attempt(ILogger& logger, T fallback, Body&& body) {
  tare::Result<T> result = tare::guarded([&]() -> T { return body(); });
  if (result) return *std::move(result);
  log(logger, Severity::kERROR, result.error().message);
  return fallback;
}

// Whether `body` succeeds.
template <class Body>
bool attempt(ILogger& logger, Body&& body) {
  return attempt(logger, false, [&] { return body(), true; });
}

tare::DataType to_tare(DataType type);
tare::Dims to_tare(const Dims& dims);
DataType from_tare(tare::DataType type);
Dims from_tare(std::span<const int64_t> dims);

inline std::string_view text_of(const char* text) { return text != nullptr ? text : ""; }

template <class Enum>
int number(Enum value) {
  return static_cast<int>(value);
}

// The entry of a table that follows an enumeration's order.
template <class Table, class Enum>
auto entry(const Table& table, Enum value) {
  if (number(value) < 0 || number(value) >= std::ssize(table)) {
    fail("{} is not a value of its enumeration", number(value));
  }
  return table[number(value)];
}

IHostMemory* host_memory(std::string bytes);

std::optional<int64_t> budget_from_environment();

// The program's CUDA state, by way of the driver if it has loaded that.
int current_device();
void record_event(cudaEvent_t event, cudaStream_t stream);
void await_stream(cudaStream_t stream);

}  // namespace nvinfer1::detail
