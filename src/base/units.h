// Sizes and times as people write and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tare {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;
constexpr int64_t kGiB = 1024 * kMiB;

// "96MiB", "96M" and "96" are the same; "1.5GB" is decimal; "512B" is bytes. Any case.
int64_t parse_size(std::string_view text);
std::string size_text(int64_t bytes);   // "96.0 MiB"
std::string time_text(double seconds);  // "1.25 ms"

}  // namespace tare
