// A Darknet .cfg and its .weights become a graph.
#pragma once

#include "import/composer.h"

namespace tare::darknet {

// The input is "image". A detector's outputs are "boxes" and "scores" (see Detections), and any
// other network's is "output".
void import_model(const std::string& path, const ImportOptions& options, lower::Composer& composer);

}  // namespace tare::darknet
