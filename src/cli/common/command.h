// The frame of the command line. A command is one file that ends with a Registration:
//
//   class Greet final : public Command {
//     void declare(Options& options) override { options.argument("NAME", "Whom to greet", name_); }
//     int run() override { print("Hello, {}\n", name_); return 0; }
//     std::string name_;
//   };
//   const Registration<Greet> kGreet({.name = "greet", .summary = "...", .example = "tare greet
//   X"});
//
// To fail, call fail(): the frame prints the message and chooses the exit status by its code.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace tare::cli {

// Exit statuses.
constexpr int kDone = 0;
constexpr int kFailed = 1;      // bad input or a failed check
constexpr int kUsage = 2;       // ErrorCode::kInvalidArgument
constexpr int kDoesNotFit = 3;  // ErrorCode::kDoesNotFit

// What a command takes, as data. The parser and --help are made from it.
class Options {
 public:
  using Take = std::function<void(const std::string&)>;  // may fail, which is a usage error

  struct Entry {
    std::string names;  // "-o,--output", or an argument's "MODEL"
    std::string value;  // what help calls the value; empty for a flag or an argument
    std::string help;
    Take take;
    bool required = false;
    bool repeats = false;
    std::string group = {};  // a heading in help

    bool is_argument() const { return !names.starts_with('-'); }
  };

  // Words without a flag, which are required. All words after "--" are such words.
  Entry& argument(std::string name, std::string help, std::string& to);
  Entry& argument(std::string name, std::string help, std::vector<std::string>& to);

  Entry& flag(std::string names, std::string help, bool& to);
  Entry& option(std::string names, std::string value, std::string help, Take take);
  Entry& option(std::string names, std::string value, std::string help, std::string& to);
  Entry& option(std::string names, std::string value, std::string help,
                std::vector<std::string>& to);  // may be repeated
  Entry& count(std::string names, std::string help, int& to, int least = 1);
  Entry& number(std::string names, std::string value, std::string help, double& to);  // above 0
  Entry& size(std::string names, std::string help, std::optional<int64_t>& to);

  std::vector<Entry> entries;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Options& options) = 0;
  virtual int run() = 0;  // gives the exit status

  // Every command has --json, and then prints one object with print_json() and nothing else.
  bool json = false;
};

struct CommandInfo {
  std::string_view name;
  std::string_view summary;
  std::string_view example;  // one command line, or several lines
  std::unique_ptr<Command> (*make)() = nullptr;
};
std::vector<CommandInfo>& commands();

template <class T>
struct Registration {
  explicit Registration(CommandInfo info) {
    info.make = []() -> std::unique_ptr<Command> { return std::make_unique<T>(); };
    commands().push_back(info);
  }
};

// Gives the command that the words ask for, with its options taken. Null if they ask for help or
// the version, which has then been printed.
std::unique_ptr<Command> parse_command_line(int count, const char* const* words);

using fmt::print;  // to standard output
void print_json(const Json& json);
// These go to standard error.
void note(std::string_view message);
void warn(std::string_view message);

// A finite number, or a failure that quotes the text.
double parse_number(std::string_view text);
int64_t parse_integer(std::string_view text);

}  // namespace tare::cli
