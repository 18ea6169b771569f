// The sections of a .cfg that tare knows, and the keys of each.
#pragma once

#include <span>

#include "import/darknet/layers.h"

namespace tare::darknet {

// Fails, listing them all, on sections and keys that are unknown or change a result in a way that
// tare does not follow.
void refuse_unsupported(std::span<const Section> sections);

lower::Expr lower_section(Net& net, const Section& section);

}  // namespace tare::darknet
