#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/failure.h"
#include "base/inputs.h"
#include "cli/common/command.h"
#include "cli/completion.h"
#include "cli/trtexec/trtexec.h"
#include "vision/pipeline/build/engine_cache.h"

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
  if (count == 3 && std::strcmp(words[1], vision::kRequestFlag) == 0) {
    return vision::serve_request(words[2]);
  }
  protect_inputs();
  // It has a grammar, a log and exit statuses of its own.
  const std::string_view called = count > 0 ? words[0] : "";
  if (called.substr(called.rfind('/') + 1) == "trtexec") return trtexec::run(count, words, 1);
  if (count > 1 && std::strcmp(words[1], "trtexec") == 0) return trtexec::run(count, words, 2);
  commands().push_back({"trtexec", "Build and time a model with trtexec's flags and output"});

  const Result<int> status = guarded([&] {
    if (count > 1 && std::strcmp(words[1], "--complete") == 0) {
      print_completions({words + 2, words + count});
      return kDone;
    }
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
