// kINT8: the scales come from the tensors' ranges, and from a calibrator or its cache.
#pragma once

#include "nvinfer/config.h"
#include "nvinfer/network/definition.h"
#include "tare/calibration.h"

namespace nvinfer1::detail {

// The program's calibrator is called while the result is used. What then goes wrong is left in
// `refusal`.
tare::Calibration calibration_of(const Definition& network, const Config& config,
                                 std::optional<tare::Error>& refusal);

}  // namespace nvinfer1::detail
