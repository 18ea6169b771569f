// A model file of any kind that tare reads becomes a graph.
#pragma once

#include "import/composer.h"

namespace tare {

// Fills an empty composer. A file of another kind fails with what it is and what to bring instead.
void import_model(const std::string& path, const ImportOptions& options, lower::Composer& composer);

}  // namespace tare
