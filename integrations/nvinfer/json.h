// The texts in JSON. The library that reads and writes them is slow to compile, and stays in one
// file.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "tare/engine.h"

namespace nvinfer1::detail {

bool is_tuning_cache(const std::string& text);
// Nothing if the two are of different GPUs. Where both have a problem, the first one's times stay.
std::optional<std::string> combined_caches(const std::string& first, const std::string& second);

std::string step_json(const tare::Engine::Step& step);
std::string engine_json(std::span<const tare::Engine::Step> steps,
                        std::span<const std::string> names);

}  // namespace nvinfer1::detail
