// The bottom line of a terminal, kept apart while a program's output scrolls above it.
#pragma once

#include <string_view>

namespace tare::cli {

// Does nothing unless standard error is a terminal, and we are in its foreground.
class StatusLine {
 public:
  StatusLine() = default;
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { release(); }

  void show(std::string_view text);
  void release();  // until the next show()

 private:
  int rows_ = 0;  // of the terminal when the line was taken
};

}  // namespace tare::cli
