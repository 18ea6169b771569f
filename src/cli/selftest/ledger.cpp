#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/failure.h"
#include "base/file.h"
#include "base/temporary_path.h"
#include "base/units.h"
#include "builder/targets.h"
#include "cli/selftest/checks.h"
#include "cli/selftest/layers.h"
#include "engine/accounting.h"

namespace tare::cli {
namespace {

// What a new tare process prints. A forked one would start with this one's pages.
Json run_tare(std::vector<std::string> words, int device, const std::string& input = "/dev/null") {
  words.insert(words.begin(), "tare");
  words.insert(words.end(), {"--device", std::to_string(device), "--json"});
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const TemporaryPath output;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, input.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, output.path().c_str(), O_WRONLY, 0);
  pid_t child = 0;
  int status = posix_spawn(&child, "/proc/self/exe", &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (status != 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status)) {
    fail(ErrorCode::kSystem, "`tare {}` did not start, or ended with a signal", words[1]);
  }
  Json answer = Json::parse(read_file(output.path(), kMiB));
  if (const auto error = answer["error"].string()) fail("`tare {}`: {}", words[1], *error);
  return answer;
}

// `slack` is how much more may rightly show.
Finding held_against(const char* name, const Json& memory, int64_t slack) {
  const int64_t predicted = memory["predicted"].integer().value_or(0);
  const int64_t measured = memory["measured"].integer().value_or(0);
  const int64_t margin = ledger_margin(predicted);
  return {name, measured >= predicted - margin && measured <= predicted + margin + slack,
          fmt::format("{} predicted, {} measured", size_text(predicted), size_text(measured)),
          memory};
}

Finding platform_finding(const Target& measured, const Target& built_in) {
  const auto cost = [](const Target& target) {
    return size_text(make_ledger({.target = target}).peak());
  };
  return {"platform", true,
          fmt::format("{} {}, {} built in", cost(measured),
                      measured.platform.measured ? "measured" : "estimated", cost(built_in)),
          Json::Object{{"measured", target_json(measured)}, {"built_in", target_json(built_in)}}};
}

void measure_ledger(BuildOptions options, const OnFinding& found) {
  const TemporaryPath measured;
  const TemporaryPath built_in;
  const TemporaryPath engine;
  write_file(measured.path(),
             run_tare({"target", "--target", options.target}, options.device).dump());
  run_in_child([&] {
    write_file(built_in.path(), target_json(find_target(options.target, options.device)).dump());
    options.target = measured.path();
    unwrap(build(heavy_network(), engine.path(), options));
    return std::string();
  });
  const Target target = read_target(measured.path());
  found(platform_finding(target, read_target(built_in.path())));

  const Json memory = run_tare({"bench", "/proc/self/fd/0", "--samples", "1"}, options.device,
                               engine.path())["memory"];
  // Where RAM is shared, the device's pages may count as the process's too.
  const int64_t device = memory["device"]["predicted"].integer().value_or(0);
  found(held_against("ledger of the host", memory["host"], target.gpu.shared_ram ? device : 0));
  if (device > 0 && !memory["device"]["measured"].is_null()) {
    found(held_against("ledger of the device", memory["device"], 0));
  }
}

}  // namespace

void check_ledger(const BuildOptions& options, const OnFinding& found) {
  const Status status = guarded([&] { measure_ledger(options, found); });
  if (!status) found({"ledger", false, status.error().message});
}

}  // namespace tare::cli
