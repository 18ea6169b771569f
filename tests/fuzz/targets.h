// A fuzz target hands its input to one of tare's readers, and then uses what was read. It may throw
// any Failure but an internal error.
#pragma once

#include <string>
#include <string_view>

namespace tare::fuzz {

void onnx(std::string_view input);
void darknet(std::string_view input);
void engine(std::string_view input);

void config(std::string_view input);
void tensor(std::string_view input);
void picture(std::string_view input);
void labels(std::string_view input);
void log(std::string_view input);
void tuning(std::string_view input);
void target(std::string_view input);

// The path of a file of this name and content, in the process's own folder.
std::string stored(std::string_view name, std::string_view content);

}  // namespace tare::fuzz
