// The version of TensorRT's API that a program sees. These headers are tare's, not NVIDIA's.
//
// The calls of 8.6 and the name-based calls of 10 are all declared whatever the version. Compile
// with -DNV_TENSORRT_MAJOR=10 for 10's meanings: createNetworkV2(0) has an explicit batch, extents
// and shapes are int64, a model's int64 inputs and outputs stay so, and enumerators have 10's
// values.
#pragma once

#define TARE_NVINFER 1

#ifndef NV_TENSORRT_MAJOR
#define NV_TENSORRT_MAJOR 8
#endif
#if NV_TENSORRT_MAJOR == 8
#define NV_TENSORRT_MINOR 6
#define TARE_IN_8_OR_10(eight, ten) eight
#elif NV_TENSORRT_MAJOR == 10
#define NV_TENSORRT_MINOR 0
#define TARE_IN_8_OR_10(eight, ten) ten
#else
#error "tare's NvInfer.h stands for TensorRT 8 or 10"
#endif
#define NV_TENSORRT_PATCH 1
#define NV_TENSORRT_BUILD 0

#define NV_TENSORRT_VERSION                                                                \
  (NV_TENSORRT_MAJOR * (NV_TENSORRT_MAJOR < 10 ? 1000 : 10000) + NV_TENSORRT_MINOR * 100 + \
   NV_TENSORRT_PATCH)
