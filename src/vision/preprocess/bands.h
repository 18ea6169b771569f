// Cuts the GPU's work on a frame into launches whose rows fit a buffer of fixed size.
#pragma once

#include "vision/preprocess/sampling.h"
#include "vision/preprocess/scaler.h"

namespace tare::vision {

// Rows of one plane, to be copied end to end.
struct Upload {
  const uint8_t* from = nullptr;
  int stride = 0;
  int row_bytes = 0;
  int rows = 0;
  int64_t to = 0;
};

// Addresses on the device.
struct BandMemory {
  int64_t staging = 0;
  int64_t staging_bytes = 0;
  int64_t mean = 0;
  int64_t input = 0;
};

// Each band's uploads overwrite those of the one before. A frame on the GPU needs none.
void for_each_band(const Frame& frame, const Placement& placement, const InputFormat& format,
                   const BandMemory& memory,
                   const std::function<void(std::span<const Upload>, const ScaleJob&)>& launch);

}  // namespace tare::vision
