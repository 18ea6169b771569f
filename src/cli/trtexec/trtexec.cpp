#include "cli/trtexec/trtexec.h"

#include <algorithm>

#include "base/child.h"
#include "base/failure.h"
#include "base/temporary_path.h"
#include "base/units.h"
#include "cli/common/clock.h"
#include "cli/trtexec/building.h"
#include "cli/trtexec/log.h"
#include "cli/trtexec/reports.h"

namespace tare::trtexec {
namespace {

// The ledger is for one context, and each further stream has its own. Gives what the budget leaves
// on the host.
int64_t check_budget(const Ledger& ledger, const Flags& flags) {
  Ledger all = ledger;
  for (Ledger::Line& line : all.lines)
    line.bytes *= line.scope == Ledger::Scope::kContext ? flags.streams : 1;
  if (flags.streams > 1)
    info("With {} streams the peak is {}.", flags.streams, size_text(all.peak()));
  const std::optional<int64_t> budget = flags.build.budget ? flags.build.budget : ledger.budget;
  if (!budget || all.peak() <= *budget) {
    return budget && all.bounds_host ? *budget - all.peak() : INT64_MAX;
  }
  fail(ErrorCode::kDoesNotFit, "this run would take {}, over the budget of {}. {}",
       size_text(all.peak()), size_text(*budget),
       ledger.peak() <= *budget ? "Use fewer streams."
                                : "Build the engine again from --onnx, with that --budget.");
}

void measure(const std::string& path, const Flags& flags, int64_t room) {
  const cli::Clock clock;
  const Engine engine =
      unwrap(Engine::load(path, {.device = flags.build.device, .exclusive = true}));
  info("Engine deserialized in {:g} sec.", clock.seconds());
  report_layers(engine, flags);
  if (flags.skip_inference) return;
  if (engine.device() == Device::kCpu)
    info("This engine runs on the CPU. Lines that speak of the GPU give the CPU's times.");
  Runner runner(engine, flags, room);
  info("Starting inference");
  Trace trace;
  runner.time(trace);
  report_times(trace, flags);
  report_tensors(engine, runner, flags);
  report_profile(engine, runner, flags);
}

void work(std::span<const std::string> words) {
  info("This is tare {}, not TensorRT. Its engines load only in tare.", version());
  const Flags flags = parse_flags(words);
  std::string path = flags.load_engine.empty() ? flags.save_engine : flags.load_engine;
  std::optional<TemporaryPath> unsaved;
  if (path.empty()) path = unsaved.emplace().path();
  if (flags.load_engine.empty()) {
    const cli::Clock clock;
    // In a child, so that the ledger holds for this process.
    run_in_child([&] { return build_engine(flags, path), std::string(); });
    info("Engine built in {:g} sec.", clock.seconds());
  }
  const Ledger ledger = unwrap(read_ledger(path));
  info("{} engine with size: {:g} MiB", flags.load_engine.empty() ? "Created" : "Loaded",
       static_cast<double>(File(path).size()) / kMiB);
  info("=== Memory of the whole process, on {} ===\n{}", ledger.target, ledger.text());
  const int64_t room = check_budget(ledger, flags);
  if (!flags.skip_inference || flags.dump_layers || !flags.export_layers.empty())
    measure(path, flags, room);
}

}  // namespace

int run(int count, const char* const* words, int first_flag) {
  const std::vector<std::string> flags(words + first_flag, words + count);
  if (std::any_of(flags.begin(), flags.end(),
                  [](const std::string& flag) { return flag == "--help" || flag == "-h"; })) {
    fmt::print("{}", help_text());
    return 0;
  }
  const auto announce = [&](std::string_view state) {
    std::string line = fmt::format("&&&& {} TensorRT.trtexec [tare {}] #", state, version());
    for (int i = 0; i < count; ++i) line += fmt::format(" {}", words[i]);
    fmt::print("{}\n", line);
  };
  announce("RUNNING");
  const Status status = guarded([&] { work(flags); });
  if (!status) log('E', status.error().message);
  announce(status ? "PASSED" : "FAILED");
  return status ? 0 : 1;
}

}  // namespace tare::trtexec
