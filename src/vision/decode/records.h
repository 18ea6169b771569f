// Regions as JSON. docs/vision.md has the fields.
#pragma once

#include "base/json.h"
#include "tare/vision/findings.h"

namespace tare::vision {

// Adds the regions to a record.
Json describe(Json record, const Regions& regions);

}  // namespace tare::vision
