// How `tare run` shows what was found: as text, and on the picture.
#pragma once

#include "cli/common/headroom.h"
#include "io/pictures/image.h"
#include "tare/vision/findings.h"

namespace tare::cli {

std::string table_of_objects(const vision::Regions& regions);  // empty if there are none

// Reads the picture again and writes it as a PNG, a band of rows at a time.
void draw_findings(const Image& image, const vision::Regions& regions, const std::string& path,
                   const Headroom& headroom);

}  // namespace tare::cli
