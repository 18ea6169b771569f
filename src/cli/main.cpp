#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/failure.h"
#include "cli/command.h"

namespace tare::cli {
namespace {

int status_of(ErrorCode code) {
  if (code == ErrorCode::kInvalidArgument) return kUsage;
  return code == ErrorCode::kDoesNotFit ? kDoesNotFit : kFailed;
}

// Read from the words themselves, since they may be what cannot be parsed.
bool asks_for_json(int count, const char* const* words) {
  for (int i = 1; i < count && std::strcmp(words[i], "--") != 0; ++i) {
    if (std::strcmp(words[i], "--json") == 0) return true;
  }
  return false;
}

int run(int count, const char* const* words) {
  const Result<int> status = guarded([&] {
    const std::unique_ptr<Command> command = parse_command_line(count, words);
    const int outcome = command ? command->run() : kDone;
    if (std::fflush(stdout) != 0) {
      fail(ErrorCode::kSystem, "cannot write to standard output: {}", std::strerror(errno));
    }
    return outcome;
  });
  if (status) return *status;
  note("error: " + status.error().message);
  if (asks_for_json(count, words)) {
    std::puts(Json(Json::Object{{"error", status.error().message}}).dump().c_str());
  }
  return status_of(status.error().code);
}

}  // namespace
}  // namespace tare::cli

int main(int count, char** words) { return tare::cli::run(count, words); }
