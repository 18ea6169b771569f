// tare's stand-in for TensorRT's basic types. Valid as C++14; see docs/migration.md.
//
// What a program overrides is declared without noexcept, so that overrides compile either way.
#pragma once

#include <cstddef>
#include <cstdint>

#include "NvInferVersion.h"

// Programs count on this header for CUDA's runtime API. tare itself uses none of it.
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#else
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
#endif

struct cudnnContext;
struct cublasContext;

#define TENSORRTAPI __attribute__((visibility("default")))
#define TRTNOEXCEPT noexcept
#define TRT_DEPRECATED

// Declares setName(), getName() and the value behind them. The class has a changed().
#define TARE_SETTING(Type, Name, ...)          \
 private:                                      \
  Type Name##_ = __VA_ARGS__;                  \
                                               \
 public:                                       \
  void set##Name(Type const& value) noexcept { \
    Name##_ = value;                           \
    changed();                                 \
  }                                            \
  Type get##Name() const noexcept { return Name##_; }

// The same for extents, which the library holds in 64 bits whatever the program's version.
#define TARE_DIMS_SETTING(Name, ...)           \
 private:                                      \
  Dims64 Name##_ = __VA_ARGS__;                \
                                               \
 public:                                       \
  void set##Name(Dims const& value) noexcept { \
    Name##_ = value;                           \
    changed();                                 \
  }                                            \
  Dims get##Name() const noexcept { return detail::own(Name##_); }

namespace nvinfer1 {

using char_t = char;
using AsciiChar = char;

enum class DataType : int32_t {
  kFLOAT,
  kHALF,
  kINT8,
  kINT32,
  kBOOL,
  kUINT8,
  kFP8,
  kBF16,
  kINT64,
  kINT4
};
enum class TensorIOMode : int32_t { kNONE, kINPUT, kOUTPUT };
enum class TensorLocation : int32_t { kDEVICE, kHOST };
// Inputs, outputs and a plugin's tensors are always kLINEAR.
enum class TensorFormat : int32_t {
  kLINEAR,
  kCHW2,
  kHWC8,
  kCHW4,
  kCHW16,
  kCHW32,
  kDHWC8,
  kCDHW32,
  kHWC,
  kDLA_LINEAR,
  kDLA_HWC4,
  kHWC16,
  kDHWC,
  kNCHW = kLINEAR,
};
using TensorFormats = uint32_t;

class Dims64 {
 public:
  enum : int32_t { MAX_DIMS = 8 };
  int32_t nbDims;
  int64_t d[MAX_DIMS];
};

class Dims32 {
 public:
  enum : int32_t { MAX_DIMS = 8 };
  operator Dims64() const noexcept {
    return {nbDims, {d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7]}};
  }
  int32_t nbDims;
  int32_t d[MAX_DIMS];
};

using Dims = TARE_IN_8_OR_10(Dims32, Dims64);

namespace detail {

using Extent = TARE_IN_8_OR_10(int32_t, int64_t);

// nbDims is -1 if an extent does not fit.
inline Dims32 narrowed(Dims64 const& wide) noexcept {
  Dims32 narrow = {wide.nbDims, {}};
  for (int32_t i = 0; i < wide.nbDims && i < Dims64::MAX_DIMS; ++i) {
    narrow.d[i] = static_cast<int32_t>(wide.d[i]);
    if (narrow.d[i] != wide.d[i]) narrow.nbDims = -1;
  }
  return narrow;
}

// The library's extents, as the program's version has them.
inline Dims own(Dims64 const& wide) noexcept { return TARE_IN_8_OR_10(narrowed(wide), wide); }

}  // namespace detail

class Dims2 : public Dims {
 public:
  Dims2() : Dims2(0, 0) {}
  Dims2(int64_t a, int64_t b)
      : Dims{2, {static_cast<detail::Extent>(a), static_cast<detail::Extent>(b)}} {}
};

class Dims3 : public Dims2 {
 public:
  Dims3() : Dims3(0, 0, 0) {}
  Dims3(int64_t a, int64_t b, int64_t c) : Dims2(a, b) {
    d[nbDims++] = static_cast<detail::Extent>(c);
  }
};

class Dims4 : public Dims3 {
 public:
  Dims4() : Dims4(0, 0, 0, 0) {}
  Dims4(int64_t a, int64_t b, int64_t c, int64_t last) : Dims3(a, b, c) {
    d[nbDims++] = static_cast<detail::Extent>(last);
  }
};

class DimsHW : public Dims2 {
 public:
  using Dims2::Dims2;
  detail::Extent& h() { return d[0]; }
  detail::Extent h() const { return d[0]; }
  detail::Extent& w() { return d[1]; }
  detail::Extent w() const { return d[1]; }
};

using DimsCHW = Dims3;
using DimsNCHW = Dims4;

// `count` elements, which are not copied: they must stay as they are until the build has ended.
class Weights {
 public:
  DataType type;
  void const* values;
  int64_t count;
};

class TENSORRTAPI ILogger {
 public:
  enum class Severity : int32_t { kINTERNAL_ERROR, kERROR, kWARNING, kINFO, kVERBOSE };
  virtual void log(Severity severity, char const* message) = 0;
  virtual ~ILogger() = default;
};

class IPluginFactory;  // of TensorRT 7; only null is taken

// Only for plugins' signatures: tare has no allocator to hand them.
class IGpuAllocator {
 public:
  virtual void* allocate(uint64_t size, uint64_t alignment, uint32_t flags) = 0;
  virtual void free(void* memory) = 0;
  virtual ~IGpuAllocator() = default;
};

namespace detail {

// An object that the program owns, and ends with either delete or destroy().
class TENSORRTAPI Owned {
 public:
  Owned() = default;
  Owned(Owned const&) = delete;
  Owned& operator=(Owned const&) = delete;
  virtual ~Owned() = default;
  void destroy() noexcept { delete this; }
};

}  // namespace detail

class TENSORRTAPI IHostMemory : public detail::Owned {
 public:
  virtual void* data() const noexcept = 0;
  virtual size_t size() const noexcept = 0;
  DataType type() const noexcept { return DataType::kINT8; }
};

}  // namespace nvinfer1

inline int32_t getInferLibVersion() noexcept { return NV_TENSORRT_VERSION; }
