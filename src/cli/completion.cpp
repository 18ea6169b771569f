#include "cli/completion.h"

#include <algorithm>

#include "base/text.h"
#include "builder/targets.h"
#include "cli/common/command.h"
#include "cli/trtexec/flags.h"

namespace tare::cli {
namespace {

using Words = std::vector<std::string>;

Words command_names() {
  Words names = {"--help", "--version"};
  for (const CommandInfo& info : commands()) names.emplace_back(info.name);
  return names;
}

// Its help lists the flags that have an effect, in lines such as "  --a, --b=VALUE   Does this".
Words trtexec_flags() {
  Words flags;
  const std::string help = trtexec::help_text();
  for (const std::string_view line : split(help, "\n")) {
    if (!line.starts_with("  --")) continue;
    for (const std::string_view word : split(line.substr(2), " ")) {
      if (!word.starts_with("--")) break;
      const size_t end = word.find_first_of("=,");
      flags.emplace_back(word.substr(0, end != word.npos && word[end] == '=' ? end + 1 : end));
    }
  }
  return flags;
}

Words values_of(const Options::Entry& entry) {
  if (entry.value.find('|') != std::string::npos) {
    const std::vector<std::string_view> choices = split(entry.value, "|");
    return {choices.begin(), choices.end()};
  }
  if (entry.value != "TARGET") return {};
  Words targets = target_names();
  targets.insert(targets.end(), {"cpu", "cuda"});
  return targets;
}

Words options_or_values(const CommandInfo& info, std::string_view previous, std::string_view last) {
  const std::unique_ptr<Command> command = info.make();
  Options options;
  command->declare(options);
  Words flags = {"--help", "--json"};
  for (const Options::Entry& entry : options.entries) {
    if (entry.is_argument()) continue;
    for (const std::string_view spelling : split(entry.names, ",")) {
      const std::string name(spelling);
      if (name == previous && !entry.value.empty()) return values_of(entry);
      flags.push_back(name);
      if (!last.starts_with(name + "=")) continue;
      for (const std::string& value : values_of(entry)) flags.push_back(name + "=" + value);
    }
  }
  return last.starts_with('-') ? flags : Words();
}

Words candidates(std::span<const char* const> words) {
  if (words.size() == 1) return command_names();
  // What follows "--" is another program's.
  if (std::count(words.begin(), words.end() - 1, std::string_view("--")) > 0) return {};
  const std::string_view name = words[0];
  if (name == "trtexec") return trtexec_flags();
  for (const CommandInfo& info : commands()) {
    if (info.name == name) return options_or_values(info, words[words.size() - 2], words.back());
  }
  return {};
}

}  // namespace

void print_completions(std::span<const char* const> words) {
  if (words.empty()) return;
  const std::string_view last = words.back();
  Words offered = candidates(words);
  std::sort(offered.begin(), offered.end());
  for (const std::string& word : offered) {
    const bool is_stray_flag = words.size() == 1 && last.empty() && word.starts_with('-');
    const bool wants_value = word == last && word.ends_with('=');
    if (word.starts_with(last) && !is_stray_flag && !wants_value) print("{}\n", word);
  }
}

}  // namespace tare::cli
