#include "cli/commands/supervisor.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/failure.h"
#include "base/units.h"
#include "cli/common/command.h"

namespace tare::cli {
namespace {

[[noreturn]] void become(const std::vector<std::string>& command) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int error = errno;
  note(fmt::format("error: cannot run {}: {}", command[0], std::strerror(error)));
  _exit(error == ENOENT ? 127 : 126);
}

}  // namespace

sigset_t Supervisor::block_signals() {
  sigemptyset(&signals_);
  for (const int number :
       {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGCHLD}) {
    sigaddset(&signals_, number);
  }
  sigset_t before;
  sigprocmask(SIG_BLOCK, &signals_, &before);
  return before;
}

Supervisor::Supervisor(const std::vector<std::string>& command, bool output_to_stderr)
    : is_ours_(true) {
  const sigset_t before = block_signals();
  const sighandler_t on_child = signal(SIGCHLD, SIG_DFL);  // ignoring it would lose the status
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // Not posix_spawn: a child that borrows our memory starts its ru_maxrss at our size.
  pid_ = fork();
  if (pid_ < 0) fail(ErrorCode::kSystem, "cannot start {}: {}", command[0], std::strerror(errno));
  if (pid_ > 0) return;
  signal(SIGCHLD, on_child);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (output_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
  become(command);
}

Supervisor::Supervisor(int pid) : pid_(pid) { block_signals(); }

Supervisor::Event Supervisor::wait(double seconds) {
  const timespec patience = {0, static_cast<long>(seconds * 1e9)};
  siginfo_t about = {};
  const int number = sigtimedwait(&signals_, &about, &patience);
  if (number < 0) return Event::kNone;
  if (number == SIGCHLD) {
    reap();
    return status_ ? Event::kEnd : Event::kNone;
  }
  // A terminal's keys signal the whole group, so the command has had those already.
  const bool is_from_keys = about.si_code == SI_KERNEL && number != SIGHUP;
  if (is_ours_ && !is_from_keys) kill(pid_, number);
  if (number == SIGTSTP) return Event::kSuspend;
  return is_ours_ || number == SIGCONT ? Event::kNone : Event::kEnd;
}

void Supervisor::reap() {
  int outcome = 0;
  rusage usage = {};
  for (int pid = 0; (pid = wait4(-1, &outcome, WNOHANG, &usage)) > 0;) {
    largest_resident_ = std::max<int64_t>(largest_resident_, usage.ru_maxrss * kKiB);
    if (pid == pid_) status_ = WIFEXITED(outcome) ? WEXITSTATUS(outcome) : 128 + WTERMSIG(outcome);
  }
}

}  // namespace tare::cli
