// What the whole library shares: conversions and the environment.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "NvInfer.h"
#include "nvinfer/errors.h"
#include "tare/ledger.h"
#include "tare/temporary_file.h"
#include "tare/tensorrt_marks.h"
#include "tare/types.h"

namespace nvinfer1::detail {

using tare::kImplicitBatchMark;

void log_ledger(ILogger& logger, const tare::Ledger& ledger);
tare::TemporaryFile temporary_file(std::string_view content = {});

inline std::string values_key(const std::string& input) {
  return input + std::string(tare::kValuesMark);
}
inline bool is_float(tare::DataType type) { return traits_of(type).is_float; }
std::string text(std::span<const int64_t> dims);       // "1x3x224x224"
int64_t element_count(std::span<const int64_t> dims);  // fails if it overflows

tare::DataType to_tare(DataType type);
tare::Dims to_tare(const Dims& dims);
DataType from_tare(tare::DataType type);
Dims from_tare(std::span<const int64_t> dims);
// The type of TensorRT's that stands for one that it may lack.
DataType nearest_to(tare::DataType type);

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
void copy_to_host(std::span<std::byte> to, const void* from);  // from either memory

}  // namespace nvinfer1::detail
