// Decodes the heads of YOLO networks.
#pragma once

#include "import/darknet/config.h"
#include "import/expr.h"

namespace tare::darknet {

struct Detections {
  lower::Expr boxes;   // [batch, box, 4]: left, top, right, bottom, as fractions of the image
  lower::Expr scores;  // [batch, box, class]: objectness times the class's probability
};

// For a [yolo] or [region] section, whose input is `head`.
Detections decode(const Section& section, const lower::Expr& head, const lower::Expr& image);

// Of a [detection], as the first YOLO ends.
Detections decode_grid(const Section& section, const lower::Expr& head);

}  // namespace tare::darknet
