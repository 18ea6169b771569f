#include "cli/commands/status_line.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

namespace tare::cli {
namespace {

int terminal_rows() {
  const char* kind = std::getenv("TERM");
  winsize size = {};
  const bool is_usable = kind != nullptr && std::string_view(kind) != "dumb" &&
                         tcgetpgrp(STDERR_FILENO) == getpgrp() &&
                         ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0;
  return is_usable && size.ws_row > 2 ? size.ws_row : 0;
}

// In one write, with the cursor put back.
void send(std::string_view codes) { fmt::print(stderr, "\0337{}\0338", codes); }

}  // namespace

void StatusLine::show(std::string_view text) {
  if (const int rows = terminal_rows(); rows != rows_) {
    release();
    rows_ = rows;
    if (rows == 0) return;
    fmt::print(stderr, "\033D\033[A");          // make room if the cursor is at the bottom
    send(fmt::format("\033[1;{}r", rows - 1));  // scroll only the lines above
  }
  // Without wrapping, and in reverse video.
  if (rows_ > 0)
    send(fmt::format("\033[{};1H\033[2K\033[?7l\033[7m{}\033[0m\033[?7h", rows_, text));
}

void StatusLine::release() {
  if (rows_ > 0) send(fmt::format("\033[r\033[{};1H\033[2K", rows_));
  rows_ = 0;
}

}  // namespace tare::cli
