// Choosing each site's range from samples, and the sites that stay in floats.
#pragma once

#include "quantise/sites.h"
#include "quantise/trial.h"

namespace tare::quantise {

CalibrationResult calibrate(const Graph& graph, const std::vector<Site>& sites, DataType type,
                            const Calibration& options, const MakeEngine& make);

}  // namespace tare::quantise
