// Readers of other tools' output. Each takes plain text, and gives null if it is not of its kind.
#pragma once

#include <string_view>

#include "report/subject.h"

namespace tare::report {

std::unique_ptr<Subject> read_tensorrt_log(const std::string& name, std::string_view text);
std::unique_ptr<Subject> read_tensorrt_json(const std::string& name, std::string_view text);
std::unique_ptr<Subject> read_tegrastats(const std::string& name, std::string_view text);

std::vector<Timing> parse_profile(std::string_view text);

// The model's nodes behind one of TensorRT's layers, which it names "a + b".
std::vector<std::string> tensorrt_sources(std::string_view layer);

// From any of TensorRT's words for a type, such as "Half" or "Channel major FP16 format".
struct Precision {
  std::string name;  // as tare has it; empty if unknown
  double bytes = 0;
};
Precision tensorrt_precision(std::string_view words);

}  // namespace tare::report
