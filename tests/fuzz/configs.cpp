// DeepStream's configs, as key files and as YAML.
#include "base/failure.h"
#include "fuzz/targets.h"
#include "vision/config/infer_config.h"

namespace tare::fuzz {

void config(std::string_view input) {
  vision::parse_infer_config(input, "config", {}, [](std::string_view) {});
}

}  // namespace tare::fuzz
