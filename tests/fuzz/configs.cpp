// DeepStream's configs, as key files and as YAML.
#include "base/failure.h"
#include "fuzz/targets.h"
#include "vision/config/app_config.h"

namespace tare::fuzz {

void config(std::string_view input) {
  const vision::Warn ignore = [](std::string_view) {};
  const Status model = guarded([&] { vision::parse_infer_config(input, "config", {}, ignore); });
  if (!model && model.error().code == ErrorCode::kInternal) unwrap(model);
  vision::parse_app_config(input, "config", ignore);
}

}  // namespace tare::fuzz
