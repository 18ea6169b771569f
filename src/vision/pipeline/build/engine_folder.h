// The folder of the cache in which pipelines' engines are kept, within a limit.
#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace tare::vision {

std::filesystem::path engine_folder();  // makes it, or fails

void mark_as_used(const std::filesystem::path& engine);

// Removes those used longest ago, until the rest are within $TARE_CACHE_SIZE. `needed` stay.
void trim_engines(std::span<const std::string> needed);

}  // namespace tare::vision
