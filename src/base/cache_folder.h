#pragma once

#include <string>

namespace tare {

// $TARE_CACHE, else tare/ in the user's cache. Empty if there is no home. It may not exist yet.
std::string cache_folder();

}  // namespace tare
