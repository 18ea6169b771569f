// tare generate: tokens from a decoder. Text is the Python package's business.
#include "tare/generate.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>

#include "base/failure.h"
#include "cli/common/clock.h"
#include "cli/common/session.h"
#include "import/flow/model_folder.h"

namespace tare::cli {
namespace {

constexpr std::string_view kSeparators = " ,[]\t\r\n";

// "1,2,3", "1 2 3" or "[1, 2, 3]".
Dims parse_tokens(std::string_view text) {
  Dims tokens;
  for (size_t at = 0; (at = text.find_first_not_of(kSeparators, at)) != text.npos;) {
    const size_t end = std::min(text.find_first_of(kSeparators, at), text.size());
    tokens.push_back(parse_integer(text.substr(at, end - at)));
    at = end;
  }
  return tokens;
}

// The Python that has started this program, or that pip installed it with, if any.
std::string package_python() {
  if (const char* python = std::getenv("TARE_PYTHON")) return python;
  std::error_code error;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  for (const auto& lib : std::filesystem::directory_iterator(folder.parent_path() / "lib", error)) {
    const auto python = folder / lib.path().filename();
    const bool has_package = exists(lib.path() / "site-packages/tare/_text.py", error);
    if (has_package && exists(python, error)) return python.string();
  }
  return "";
}

// Becomes the Python that `words` name, and passes it this program's own words after them.
[[noreturn]] void hand_over(std::vector<std::string> words) {
  std::ifstream own("/proc/self/cmdline");
  std::string word;
  for (std::getline(own, word, '\0'); std::getline(own, word, '\0');) words.push_back(word);
  std::vector<char*> pointers(words.size() + 1);
  std::transform(words.begin(), words.end(), pointers.begin(),
                 [](auto& one) { return one.data(); });
  execv(pointers[0], pointers.data());
  fail(ErrorCode::kSystem, "cannot run {}", words[0]);
}

class Generate final : public Command {
 public:
  void declare(Options& options) override {
    session_.declare(options);
    options.option("--prompt", "TEXT", "The text to answer or continue; needs the Python package",
                   [this](const std::string& text) { prompt_ = text; });
    options.option("--tokens", "IDS", "The prompt as token ids, as in 464,3290; - reads them in",
                   [this](const std::string& text) {
                     using Reader = std::istreambuf_iterator<char>;
                     tokens_ = parse_tokens(text == "-" ? std::string(Reader(std::cin), {}) : text);
                   });
    options.option("--tokenizer", "FOLDER",
                   "With tokenizer.json (default: the model's or the engine's)", tokenizer_);
    options.flag("--raw", "Continue the text as it is, with no chat template", raw_);
    options.count("--max-tokens", "Stop after this many (default: 256)", most_);
    options.flag("--ignore-end", "Go on past a token that ends the text", ignore_end_);
    options.option("--temperature", "X", "Sample; 0 takes the likeliest token (default: 0)",
                   [this](const std::string& text) {
                     sampling_.temperature = static_cast<float>(parse_number(text));
                   });
    options.option("--top-k", "N", "Sample among this many of the likeliest",
                   [this](const std::string& text) { sampling_.top_k = parse_integer(text); });
    options.option("--top-p", "X", "Sample among the fewest whose probabilities add up to this",
                   [this](const std::string& text) {
                     sampling_.top_p = static_cast<float>(parse_number(text));
                   });
    options.option("--seed", "N", "Of the sampling (default: 0)",
                   [this](const std::string& text) { sampling_.seed = parse_integer(text); });
  }

  int run() override {
    if (!tokens_) take_text();
    fit_context();
    Generator& generator = session_.open_generator();
    unwrap(generator.set_sampling(sampling_));
    fill_other_inputs(generator);

    const Clock reading;
    unwrap(generator.takes_source() ? generator.encode(*tokens_) : generator.feed(*tokens_));
    int64_t token = unwrap(generator.next());
    const double prompt_seconds = reading.seconds();
    const Clock writing;
    Dims made;
    std::string_view stop;
    while (true) {
      made.push_back(token);
      if (!json) {
        print("{}\n", token);
        std::fflush(stdout);
      }
      stop = generator.is_end(token) && !ignore_end_ ? "end"
             : std::ssize(made) == most_             ? "max_tokens"
             : generator.room() == 0                 ? "context"
                                                     : "";
      if (!stop.empty()) break;
      token = unwrap(generator.next());
    }
    report(made, stop, prompt_seconds, writing.seconds());
    return kDone;
  }

 private:
  // The package runs this command again with --tokens, and turns what it prints into text.
  void take_text() {
    if (const std::string python = package_python(); !python.empty()) {
      const Json request =
          Json::Object{{"tokenizer", tokenizer_.empty() ? session_.path() : tokenizer_},
                       {"prompt", prompt_},
                       {"raw", raw_},
                       {"json", json}};
      hand_over({python, "-m", "tare._text_command", request.dump(-1)});
    }
    const Result<Dims> ids = guarded([&] { return parse_tokens(prompt_.value_or("")); });
    if (!ids || raw_ || !tokenizer_.empty()) {
      fail(ErrorCode::kInvalidArgument,
           "this program has no tokenizer. Give token ids with --tokens, or install the Python "
           "package with its extra 'text' and run `python -m tare generate`.");
    }
    tokens_ = *ids;
  }

  // An engine that is built for this one text holds no more than that.
  void fit_context() {
    constexpr int64_t kLongestStart = 8;  // tokens that a model may put first by itself
    ImportOptions& options = session_.flags().import_options;
    const std::string model = model_file(session_.path());
    if (options.context || !options.shapes.empty() || !model.ends_with(".onnx")) return;
    const int64_t needed = std::ssize(*tokens_) + most_ + kLongestStart;
    const int64_t longest = ModelFolder(model).longest_context().value_or(needed);
    options.context = std::max<int64_t>(std::min(needed, longest), 2);
  }

  void fill_other_inputs(const Generator& generator) {
    int for_tokens = generator.takes_source() ? 2 : 1;
    for (const Port* port : session_.fill_inputs()) {
      --for_tokens;
      if (port->name == session_.program().decoding.tokens || port->name == "input_ids") continue;
      fail(ErrorCode::kInvalidArgument, "input '{0}' ({1} {2}) needs a file: add --input {0}=FILE",
           port->name, name_of(port->type), text(port->max));
    }
    if (for_tokens > 0) {
      fail(ErrorCode::kInvalidArgument,
           "give tokens with --prompt or --tokens, and other inputs as --input NAME=FILE");
    }
  }

  // The first token comes of the prompt's run, and counts with that.
  void report(const Dims& made, std::string_view stop, double prompt_seconds,
              double seconds) const {
    const double prompt_rate = static_cast<double>(tokens_->size()) / prompt_seconds;
    const double rate =
        made.size() > 1 ? static_cast<double>(made.size() - 1) / seconds : 1 / prompt_seconds;
    // Text that was made of the tokens has not ended its line.
    if (!json && isatty(STDOUT_FILENO) == 0 && isatty(STDERR_FILENO) != 0) note("");
    if (stop == "context") warn("the context is full; for more, build with a larger --context");
    if (!json) {
      return note(fmt::format("Read {} tokens at {:.1f} a second, and made {} at {:.1f}.",
                              tokens_->size(), prompt_rate, made.size(), rate));
    }
    print_json(Json::Object{{"text", Json()},
                            {"tokens", made},
                            {"tokens_per_second", rate},
                            {"prompt_tokens", tokens_->size()},
                            {"prompt_tokens_per_second", prompt_rate},
                            {"stop", stop},
                            {"ledger_peak", session_.engine().ledger().peak()}});
  }

  Session session_;
  std::optional<std::string> prompt_;
  std::string tokenizer_;
  bool raw_ = false;
  std::optional<Dims> tokens_;
  int most_ = 256;
  bool ignore_end_ = false;
  Sampling sampling_;
};

const Registration<Generate> kGenerate({
    .name = "generate",
    .summary = "Generate text or tokens with a language or speech model",
    .example = "tare generate smollm2/ --prompt 'Why is the sky blue?' --state-type fp16\n"
               "tare generate gpt2.tare --tokens 464,3290 --max-tokens 50 --temperature 0.8",
});

}  // namespace
}  // namespace tare::cli
