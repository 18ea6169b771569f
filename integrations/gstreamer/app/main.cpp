// tare-app TARE CONFIG RESULTS OPTIONS: the program that `tare app` becomes
// (src/cli/commands/app.cpp).
#include <malloc.h>

#include <csignal>

#include "cuda/runtime/probe.h"
#include "gstreamer/app/application.h"

namespace tare::gstreamer {
namespace {

std::atomic<bool> stop_requested = false;

void warn(std::string_view message) {
  std::fflush(stdout);
  std::fprintf(stderr, "warning: %.*s\n", static_cast<int>(message.size()), message.data());
}

// The first signal ends the run in good order, and a second ends the process.
void catch_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int) { stop_requested = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  struct sigaction inherited = {};
  sigaction(SIGHUP, nullptr, &inherited);
  if (inherited.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // but not under nohup
  std::signal(SIGPIPE, SIG_IGN);
}

int run(const std::string& program, const std::string& path, const std::string& results,
        const Json& options) {
  vision::AppConfig config = vision::read_app_config(path, warn);
  if (!results.empty()) config.results_file = results;
  vision::Resources& resources = config.resources;
  if (const auto budget = options["budget"].integer()) resources.budget = budget;
  if (const auto target = options["target"].string(); target > "") resources.target = *target;
  if (const auto threads = options["threads"].integer(); threads > 0) {
    resources.threads = static_cast<int>(*threads);
  }
  const bool json = options["json"].boolean() == true;

  // Left to itself, malloc keeps a freed frame for the one thread that freed it.
  mallopt(M_ARENA_MAX, 1);
  cuda::claim_process();
  gst_init(nullptr, nullptr);
  std::FILE* report = config.results_file == "-" ? stderr : stdout;
  Application application(std::move(config), program, json ? nullptr : report, warn);
  catch_signals();
  application.run(stop_requested);
  if (json) fmt::print("{}\n", application.summary().dump());
  return application.has_failed_source() ? 1 : 0;
}

}  // namespace
}  // namespace tare::gstreamer

int main(int count, char** words) {
  using namespace tare;
  const Result<Json> options = guarded([&] { return Json::parse(count == 5 ? words[4] : ""); });
  if (!options) {
    std::fputs("error: run this as `tare app`\n", stderr);
    return 2;
  }
  const Result<int> status =
      guarded([&] { return gstreamer::run(words[1], words[2], words[3], *options); });
  if (status) return *status;
  const Error& error = status.error();
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", error.message.c_str());
  if ((*options)["json"].boolean() == true) {
    std::puts(Json(Json::Object{{"error", error.message}}).dump().c_str());
  }
  if (error.code == ErrorCode::kInvalidArgument) return 2;
  return error.code == ErrorCode::kDoesNotFit ? 3 : 1;
}
