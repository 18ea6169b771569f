#include "cli/common/command.h"

#include <charconv>
#include <cmath>
#include <cstdio>
#include <limits>

#include "base/failure.h"
#include "base/units.h"

namespace tare::cli {
namespace {

template <class T>
T parse(std::string_view text, std::string_view what) {
  std::string_view digits = text;
  while (digits.starts_with(' ') || digits.starts_with('+')) digits.remove_prefix(1);
  while (digits.ends_with(' ')) digits.remove_suffix(1);
  T value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(value)) {
    fail(ErrorCode::kInvalidArgument, "'{}' is not {}", text, what);
  }
  return value;
}

}  // namespace

double parse_number(std::string_view text) { return parse<double>(text, "a number"); }
int64_t parse_integer(std::string_view text) { return parse<int64_t>(text, "a whole number"); }

Options::Entry& Options::option(std::string names, std::string value, std::string help, Take take) {
  entries.push_back({std::move(names), std::move(value), std::move(help), std::move(take)});
  return entries.back();
}

Options::Entry& Options::option(std::string names, std::string value, std::string help,
                                std::string& to) {
  return option(std::move(names), std::move(value), std::move(help),
                [&to](const std::string& text) { to = text; });
}

Options::Entry& Options::option(std::string names, std::string value, std::string help,
                                std::vector<std::string>& to) {
  Entry& entry = option(std::move(names), std::move(value), std::move(help),
                        [&to](const std::string& text) { to.push_back(text); });
  entry.repeats = true;
  return entry;
}

Options::Entry& Options::argument(std::string name, std::string help, std::string& to) {
  Entry& entry = option(std::move(name), "", std::move(help), to);
  entry.required = true;
  return entry;
}

Options::Entry& Options::argument(std::string name, std::string help,
                                  std::vector<std::string>& to) {
  Entry& entry = option(std::move(name), "", std::move(help), to);
  entry.required = true;
  return entry;
}

Options::Entry& Options::flag(std::string names, std::string help, bool& to) {
  return option(std::move(names), "", std::move(help), [&to](const std::string&) { to = true; });
}

Options::Entry& Options::count(std::string names, std::string help, int& to, int least) {
  return option(std::move(names), "N", std::move(help), [&to, least](const std::string& text) {
    const int64_t value = parse_integer(text);
    if (value < least || value > std::numeric_limits<int>::max()) {
      fail("{} is outside {}..{}", value, least, std::numeric_limits<int>::max());
    }
    to = static_cast<int>(value);
  });
}

Options::Entry& Options::number(std::string names, std::string value, std::string help,
                                double& to) {
  return option(std::move(names), std::move(value), std::move(help),
                [&to](const std::string& text) {
                  to = parse_number(text);
                  if (to <= 0) fail("{} is not above 0", text);
                });
}

Options::Entry& Options::size(std::string names, std::string help, std::optional<int64_t>& to) {
  return option(std::move(names), "SIZE", std::move(help),
                [&to](const std::string& text) { to = parse_size(text); });
}

std::vector<CommandInfo>& commands() {
  static std::vector<CommandInfo> all;
  return all;
}

void print_json(const Json& json) { print("{}\n", json.dump()); }

void note(std::string_view message) {
  std::fflush(stdout);  // keeps the order where both streams go to one place
  std::fprintf(stderr, "%.*s\n", static_cast<int>(message.size()), message.data());
}

void warn(std::string_view message) { note(fmt::format("warning: {}", message)); }

}  // namespace tare::cli
