// Text in any script, set by Pango. The library is opened at run time, so that only a process that
// draws text pays for it and its fonts.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace tare::vision {

struct Lettering {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> coverage = {};  // of each pixel, up to 255
};

class Typesetter {
 public:
  Typesetter();  // fails as unavailable without Pango

  // One line, `size` pixels to the em. Valid until the next call.
  const Lettering& set(std::string_view text, const std::string& family, int size);

 private:
  struct Pango;

  std::shared_ptr<const Pango> pango_;
  std::shared_ptr<void> layout_;
  std::map<std::tuple<std::string, std::string, int>, Lettering> recent_;
  int64_t recent_bytes_ = 0;
};

}  // namespace tare::vision
