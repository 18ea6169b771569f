// The one file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "base/failure.h"
#include "cli/common/command.h"
#include "tare/types.h"

namespace tare::cli {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;

// Help lists the commands in the order that people meet them; any others follow.
size_t rank_of(const CommandInfo& info) {
  static constexpr std::array<std::string_view, 6> kFirst = {"build",   "run",  "bench",
                                                             "explain", "plan", "check"};
  return std::find(kFirst.begin(), kFirst.end(), info.name) - kFirst.begin();
}

void print_overview() {
  std::vector<CommandInfo> sorted = commands();
  std::sort(sorted.begin(), sorted.end(), [](const CommandInfo& a, const CommandInfo& b) {
    return std::pair(rank_of(a), a.name) < std::pair(rank_of(b), b.name);
  });
  print(
      "tare builds a trained network into an engine that states its memory and keeps to a budget.\n"
      "\nUsage: tare COMMAND [OPTIONS]\n\nCommands:\n");
  for (const CommandInfo& info : sorted) print("  {:<10}{}\n", info.name, info.summary);
  print(
      "\nExample:\n  tare build unet.onnx -o unet.tare --budget 96MiB\n\n"
      "`tare COMMAND --help` lists a command's options, and `tare --version` gives the version.\n"
      "Exit status: 0 done, 1 bad input or a failed check, 2 usage, 3 does not fit.\n");
}

std::string example_text(std::string_view example) {
  std::string text = "Example:\n  ";
  for (const char c : example) text += c == '\n' ? "\n  " : std::string(1, c);
  return text;
}

CLI::Option* add(CLI::App& app, const Options::Entry& entry) {
  if (entry.value.empty() && !entry.is_argument()) {
    return app.add_flag(entry.names, entry.help)->disable_flag_override();
  }
  CLI::Option* option = app.add_option(entry.names, CLI::callback_t(), entry.help);
  option->option_text(entry.is_argument() ? " " : entry.value)->required(entry.required);
  option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (entry.repeats && entry.is_argument()) option->expected(1, -1)->allow_extra_args();
  return option;
}

void take(const Options::Entry& entry, const CLI::Option& option) {
  if (!entry.repeats && !entry.value.empty() && option.count() > 1) {
    fail(kInvalid, "{} is given more than once", option.get_name());
  }
  for (const std::string& text : option.results()) {
    const Status taken = guarded([&] { entry.take(text); });
    if (!taken) fail(kInvalid, "{}: {}", option.get_name(), taken.error().message);
  }
}

// False if it printed help instead.
bool parse(const CommandInfo& info, Command& command, int count, const char* const* words) {
  Options options;
  command.declare(options);
  options.flag("--json", "Print one JSON object instead of text", command.json);

  // The parser would read a word such as "[a, b]" as a list, so those after "--" go round it.
  const auto list = std::find_if(
      options.entries.begin(), options.entries.end(),
      [](const Options::Entry& entry) { return entry.is_argument() && entry.repeats; });
  std::vector<std::string> verbatim;
  if (const auto* dashes = std::find(words, words + count, std::string_view("--"));
      list != options.entries.end() && dashes + 1 < words + count) {
    verbatim.assign(dashes + 1, words + count);
    count = static_cast<int>(dashes - words);
    list->required = false;
  }

  CLI::App app(std::string(info.summary), fmt::format("tare {}", info.name));
  app.footer(example_text(info.example));
  std::vector<CLI::Option*> added;
  for (const Options::Entry& entry : options.entries) {
    added.push_back(add(app, entry));
    if (!entry.group.empty()) added.back()->group(entry.group);
  }
  try {
    app.parse(count, words);
  } catch (const CLI::CallForHelp&) {
    print("{}", app.help());
    return false;
  } catch (const CLI::ParseError& error) {
    fail(kInvalid, "{}. See `tare {} --help`.", error.what(), info.name);
  }
  for (size_t i = 0; i < added.size(); ++i) take(options.entries[i], *added[i]);
  for (const std::string& word : verbatim) list->take(word);
  return true;
}

}  // namespace

std::unique_ptr<Command> parse_command_line(int count, const char* const* words) {
  const std::string_view name = count > 1 ? words[1] : "";
  if (name == "--version") {
    print("tare {}\n", version());
    return nullptr;
  }
  if (name == "--help" || name == "-h" || name == "help" || count < 2) {
    print_overview();
    if (count < 2) fail(kInvalid, "name a command");
    return nullptr;
  }
  for (const CommandInfo& info : commands()) {
    if (info.name != name) continue;
    std::unique_ptr<Command> command = info.make();
    return parse(info, *command, count - 1, words + 1) ? std::move(command) : nullptr;
  }
  fail(kInvalid, "there is no command called '{}'. See `tare --help`.", name);
}

}  // namespace tare::cli
