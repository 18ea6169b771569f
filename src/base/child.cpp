#include "base/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/failure.h"

namespace tare {
namespace {

// The child's answer is one of these, or an ErrorCode, and then the text.
constexpr char kSuccess = '+';

[[noreturn]] void answer(int pipe, const std::function<std::string()>& work) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // nobody would want the result
  const Result<std::string> result = guarded(work);
  const std::string text =
      result ? kSuccess + *result : static_cast<char>(result.error().code) + result.error().message;
  for (std::string_view left = text; !left.empty();) {
    const ssize_t written = write(pipe, left.data(), left.size());
    if (written < 0 && errno != EINTR) break;
    if (written > 0) left.remove_prefix(written);
  }
  _exit(0);
}

}  // namespace

std::string read_to_end(int pipe) {
  std::string text;
  std::array<char, 1024> piece = {};
  for (ssize_t got = 0; (got = read(pipe, piece.data(), piece.size())) != 0;) {
    if (got < 0 && errno != EINTR) break;
    if (got > 0) text.append(piece.data(), got);
  }
  return text;
}

std::string run_in_child(const std::function<std::string()>& work) {
  std::fflush(nullptr);
  std::array<int, 2> ends = {-1, -1};
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) fail(ErrorCode::kSystem, "cannot start a process: {}", std::strerror(errno));
  if (child == 0) answer(ends[1], work);

  close(ends[1]);
  const std::string text = read_to_end(ends[0]);
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    fail(ErrorCode::kDoesNotFit, "a child process was killed, most likely for lack of memory");
  }
  if (text.empty() || status != 0) {
    fail(ErrorCode::kInternal, "internal error: a child process ended with {}",
         WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no answer");
  }
  if (text[0] != kSuccess) fail(static_cast<ErrorCode>(text[0]), "{}", text.substr(1));
  return text.substr(1);
}

}  // namespace tare
