// All that comes before and after a network: pictures in, findings out. This is libtare_vision.
// See docs/vision.md.
#pragma once

#include "tare/vision/analytics.h"
#include "tare/vision/findings.h"
#include "tare/vision/frame.h"
#include "tare/vision/overlay.h"
#include "tare/vision/pipeline.h"
#include "tare/vision/settings.h"
#include "tare/vision/tracker.h"
