#include "nvinfer/support.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "tare/stored_engine.h"

namespace nvinfer1::detail {
namespace {

// In the order of tare::DataType.
constexpr std::array kTypes = {DataType::kFLOAT, DataType::kHALF, DataType::kINT64,
                               DataType::kINT32, DataType::kINT8, DataType::kUINT8,
                               DataType::kBOOL,  DataType::kBF16};

class HostMemory final : public IHostMemory {
 public:
  explicit HostMemory(std::string bytes) : bytes_(std::move(bytes)) {}
  void* data() const noexcept override { return bytes_.data(); }
  size_t size() const noexcept override { return bytes_.size(); }

 private:
  mutable std::string bytes_;
};

// The driver's status, or -1 if there is no driver.
template <class... Arguments>
int call_driver(const char* name, Arguments... arguments) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return -1;
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
  dlclose(driver);
  return function != nullptr ? function(arguments...) : -1;
}

void check_driver(int status, const char* what) {
  if (status != 0) fail(tare::ErrorCode::kSystem, "cannot {}: CUDA error {}", what, status);
}

}  // namespace

void log(ILogger& logger, Severity severity, std::string_view message) {
  logger.log(severity, fmt::format("tare: {}", message).c_str());
}

void log_ledger(ILogger& logger, const tare::Ledger& ledger) {
  log(logger, Severity::kINFO, fmt::format("memory on {}\n{}", ledger.target, ledger.text()));
}

tare::TemporaryFile temporary_file(std::string_view content) {
  return unwrap(tare::TemporaryFile::create(std::as_bytes(std::span(content))));
}

std::string text(std::span<const int64_t> dims) {
  return dims.empty() ? "scalar" : fmt::format("{}", fmt::join(dims, "x"));
}

int64_t element_count(std::span<const int64_t> dims) {
  int64_t count = 1;
  for (const int64_t extent : dims) {
    if (__builtin_mul_overflow(count, extent, &count)) fail("{} is too large", text(dims));
  }
  return count;
}

tare::DataType to_tare(DataType type) {
  if (type == DataType::kFP8) return tare::DataType::kFloat8;
  const auto* found = std::find(kTypes.begin(), kTypes.end(), type);
  if (found == kTypes.end()) {
    fail(tare::ErrorCode::kUnsupported,
         "DataType {} is not supported; kINT4 weights can come from ONNX", number(type));
  }
  return static_cast<tare::DataType>(found - kTypes.begin());
}

DataType from_tare(tare::DataType type) {
  if (type == tare::DataType::kFloat8) return DataType::kFP8;
  if (number(type) >= std::ssize(kTypes))
    fail(tare::ErrorCode::kUnsupported, "TensorRT has no DataType for {}", name_of(type));
  return kTypes[number(type)];
}

DataType nearest_to(tare::DataType type) {
  if (type == tare::DataType::kFloat8 || number(type) < std::ssize(kTypes)) return from_tare(type);
  if (is_float(type)) return DataType::kFLOAT;
  return traits_of(type).bits < 32 ? DataType::kINT32 : DataType::kINT64;
}

tare::Dims to_tare(const Dims& dims) {
  if (dims.nbDims < 0 || dims.nbDims > Dims::MAX_DIMS) {
    fail("nbDims is {}, and must be from 0 to {}", dims.nbDims, number(Dims::MAX_DIMS));
  }
  return {dims.d, dims.d + dims.nbDims};
}

Dims from_tare(std::span<const int64_t> dims) {
  if (dims.size() > Dims::MAX_DIMS) fail("the shape {} has too many axes for Dims", text(dims));
  Dims all = {static_cast<int32_t>(dims.size()), {}};
  std::copy(dims.begin(), dims.end(), all.d);
  return all;
}

IHostMemory* host_memory(std::string bytes) { return new HostMemory(std::move(bytes)); }

std::optional<int64_t> budget_from_environment() {
  const std::string_view text = text_of(std::getenv("TARE_BUDGET"));
  if (text.empty()) return std::nullopt;
  const tare::Result<int64_t> size = tare::size_from_text(text);
  if (!size) fail("TARE_BUDGET: {}", size.error().message);
  return *size;
}

int current_device() {
  int device = 0;
  return call_driver("cuCtxGetDevice", &device) == 0 ? device : 0;
}

void record_event(cudaEvent_t event, cudaStream_t stream) {
  check_driver(call_driver("cuEventRecord", event, stream), "record the event");
}

void await_stream(cudaStream_t stream) {
  check_driver(call_driver("cuStreamSynchronize", stream), "wait for the stream");
}

void copy_to_host(std::span<std::byte> to, const void* from) {
  constexpr int kMemoryTypeAttribute = 2;
  constexpr unsigned kDeviceMemory = 2;
  unsigned memory = 0;
  call_driver("cuPointerGetAttribute", &memory, kMemoryTypeAttribute, from);
  if (memory != kDeviceMemory) return void(std::memcpy(to.data(), from, to.size()));
  check_driver(call_driver("cuCtxSynchronize"), "wait for the GPU");
  check_driver(call_driver("cuMemcpyDtoH_v2", to.data(), from, to.size()), "copy from the GPU");
}

}  // namespace nvinfer1::detail
