#include "report/subject.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <deque>
#include <map>

#include "base/failure.h"
#include "base/file.h"
#include "base/inputs.h"
#include "base/units.h"
#include "report/scan.h"
#include "report/tensorrt/foreign.h"

namespace tare::report {
namespace {

constexpr int64_t kLargestText = 256 * kMiB;

bool is_text_file(const std::string& path) {
  const File file(path);
  std::string start(std::min<int64_t>(file.size(), 64), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  return looks_like_text(start);
}

std::string read_standard_input() {
  struct stat status = {};
  if (fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode)) note_input(status);
  std::string bytes;
  std::array<char, 4096> piece;
  while (const size_t count = std::fread(piece.data(), 1, piece.size(), stdin)) {
    bytes.append(piece.data(), count);
    if (bytes.size() > kLargestText) fail("standard input is over {}", size_text(kLargestText));
  }
  return bytes;
}

// Blanks the lines of backticks that come with text from a forum.
std::string without_fences(std::string text) {
  for (size_t at = 0; (at = text.find("```", at)) != text.npos; ++at) {
    const size_t length = std::min(text.find('\n', at), text.size()) - at;
    constexpr size_t kLongestFence = 12;  // "```console"
    if ((at == 0 || text[at - 1] == '\n') && length <= kLongestFence)
      text.replace(at, length, length, ' ');
    at += length - 1;
  }
  return text;
}

std::string read_text(const std::string& path) {
  return without_fences(
      plain_text(path == "-" ? read_standard_input() : read_file(path, kLargestText)));
}

}  // namespace

std::unique_ptr<Subject> read_foreign(const std::string& path) {
  const bool is_piped = path == "-";
  if (!is_piped && !is_text_file(path)) return nullptr;
  const std::string text = read_text(path);
  const std::string name = is_piped ? "standard input" : path.substr(path.rfind('/') + 1);
  // Logs come first, since a container's has a JSON object on each line.
  for (const auto read : {read_tensorrt_log, read_tegrastats, read_tensorrt_json}) {
    if (auto subject = at_place(name, [&] { return read(name, text); })) return subject;
  }
  const bool is_darknet = contains(text, "[net]") || contains(text, "[network]");
  if (is_darknet && !is_piped) return nullptr;
  fail(
      "{} is {}. tare reads its own engines, ONNX and Darknet models, TensorRT's logs, trtexec's "
      "--exportLayerInfo and --exportProfile files, and tegrastats' logs.",
      is_piped ? name : path, text.empty() ? "empty" : "text that tare does not recognise");
}

std::vector<Timing> read_profile(const std::string& path) {
  const std::string text = read_text(path);
  std::vector<Timing> profile = at_place(path, [&] { return parse_profile(text); });
  if (profile.empty()) {
    fail(
        "{} holds no times of steps. Make one with `tare bench ENGINE --profile --json` or "
        "`trtexec --exportProfile=FILE`.",
        path);
  }
  return profile;
}

std::vector<double> times_of(const std::vector<std::string>& steps,
                             const std::vector<Timing>& profile) {
  if (profile.empty()) return {};
  std::map<std::string_view, std::deque<double>> by_name;
  for (const Timing& timing : profile) by_name[timing.name].push_back(timing.seconds);
  std::vector<double> times;
  for (const std::string& step : steps) {
    std::deque<double>& left = by_name[step];
    if (left.empty()) {
      fail(
          "the profile, of {} steps, has no time for '{}', one of these {}. Profile the same "
          "engine.",
          profile.size(), step, steps.size());
    }
    times.push_back(left.front());
    left.pop_front();
  }
  return times;
}

}  // namespace tare::report
