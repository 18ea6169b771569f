// A libcuda.so.1 that computes nothing, counts what it hands out, and fails when it is told to.
// It takes the place of the real one in a program that links it. Its GPU is an H100.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "tare/result.h"

namespace tare::test {

struct StandIn {
  int64_t calls_until_failure = -1;  // below 0: none is to come, or it has come
  CUresult failure = CUDA_ERROR_UNKNOWN;
  bool lasting = false;      // every later call fails too, as after a fault in a kernel
  bool has_context = false;  // the application has made it
  int spilt_bytes = 0;       // by each thread of every kernel

  bool started = false;
  size_t stack_bytes = 1024;
  bool broken = false;
  int64_t objects = 0;  // memory, streams, events, modules and graphs that have not been freed
  int64_t pushed_contexts = 0;
  int64_t launches = 0;
};

TARE_API StandIn& stand_in();

}  // namespace tare::test
