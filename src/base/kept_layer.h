// A layer whose results stay in float32 although half precision was asked for.
#pragma once

#include <string>

namespace tare {

struct KeptLayer {
  std::string layer;
  std::string reason;
};

}  // namespace tare
