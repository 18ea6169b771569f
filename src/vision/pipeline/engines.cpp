#include "vision/pipeline/engines.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/child.h"
#include "cuda/runtime/probe.h"

namespace tare::vision {
namespace {

std::string text_in(const Json& json) { return json.string().value_or(""); }

std::vector<std::string> texts_in(const Json& json) {
  std::vector<std::string> texts;
  for (const Json& item : json.items()) texts.push_back(text_in(item));
  return texts;
}

// A budget goes by each line's memory and bytes alone.
Json json_of_lines(const std::vector<Ledger::Line>& lines) {
  Json::Array list;
  for (const Ledger::Line& line : lines) {
    list.emplace_back(Json::Object{{"name", line.name},
                                   {"on_device", line.memory == Ledger::Memory::kDevice},
                                   {"bytes", line.bytes}});
  }
  return list;
}

std::vector<Ledger::Line> lines_in(const Json& json) {
  std::vector<Ledger::Line> lines;
  for (const Json& line : json.items()) {
    lines.push_back({.name = text_in(line["name"]),
                     .memory = line["on_device"].boolean() == true ? Ledger::Memory::kDevice
                                                                   : Ledger::Memory::kHost,
                     .basis = Ledger::Basis::kEstimated,
                     .bytes = line["bytes"].integer().value_or(0)});
  }
  return lines;
}

// In the bin/ of the tree that holds this code, or else on the PATH.
std::string installed_program() {
  static const char kHere = 0;
  Dl_info self = {};
  if (dladdr(&kHere, &self) == 0) return "tare";
  std::error_code error;
  std::filesystem::path folder = std::filesystem::canonical(self.dli_fname, error);
  for (int up = 0; up < 4 && !error; ++up) {  // as far as out of lib/ARCHITECTURE/gstreamer-1.0
    folder = folder.parent_path();
    if (access((folder / "bin/tare").c_str(), X_OK) == 0) return folder / "bin/tare";
  }
  return "tare";
}

// Unlike fork(), this is safe in a process with threads or a CUDA context.
std::string ask(std::string program, std::string request) {
  std::array<int, 2> ends = {-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    fail(ErrorCode::kSystem, "cannot start a process: {}", std::strerror(errno));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  std::string flag = kRequestFlag;
  const std::array<char*, 4> words = {program.data(), flag.data(), request.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string answer = error == 0 ? read_to_end(ends[0]) : "";
  close(ends[0]);
  if (error != 0) {
    fail(ErrorCode::kUnavailable,
         "cannot run {}, which builds the engines: {}. Put it on the PATH.", program,
         std::strerror(error));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    fail(ErrorCode::kDoesNotFit, "the builder was killed, most likely for lack of memory");
  }
  if (WIFSIGNALED(status) || answer.find('\n') == answer.npos) {
    fail(ErrorCode::kSystem, "{} ended with {} while building", program,
         WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "no answer");
  }
  return answer;
}

}  // namespace

Json EngineRequest::json() const {
  Json::Array list;
  for (const InferConfig& config : configs) {
    list.emplace_back(Json::Object{
        {"path", config.path},
        {"overrides", Json::Object(config.overrides.begin(), config.overrides.end())}});
  }
  // A context that tare is yet to make will be as small as an exclusive one.
  const bool is_trimmed = host.exclusive || !host.resources.budget || configs.empty() ||
                          host.resources.target == "cpu" ||
                          !cuda::has_untrimmed_context(configs[0].device);
  return Json::Object{{"version", TARE_VERSION},           {"configs", list},
                      {"budget", host.resources.budget},   {"target", host.resources.target},
                      {"threads", host.resources.threads}, {"others", json_of_lines(host.others)},
                      {"exclusive", is_trimmed},           {"afresh", afresh}};
}

EngineRequest EngineRequest::of(const Json& json) {
  if (text_in(json["version"]) != TARE_VERSION) {
    fail(ErrorCode::kUnavailable, "the tare program is version {}, but its caller is version {}",
         TARE_VERSION, text_in(json["version"]));
  }
  EngineRequest request = {
      .host = {.resources = {json["budget"].integer(), text_in(json["target"]),
                             static_cast<int>(json["threads"].integer().value_or(0))},
               .others = lines_in(json["others"]),
               .exclusive = json["exclusive"].boolean().value_or(false)},
      .afresh = json["afresh"].boolean().value_or(false)};
  for (const Json& each : json["configs"].items()) {
    Overrides overrides;
    for (const auto& [key, value] : each["overrides"].members()) overrides[key] = text_in(value);
    request.configs.push_back(
        read_infer_config(text_in(each["path"]), overrides, [](std::string_view) {}));
  }
  return request;
}

// A line of JSON, and then the kernels' bytes.
std::string answer_of(const Result<EngineReply>& reply) {
  const Json head = reply ? Json::Object{{"engines", reply->engines},
                                         {"warnings", reply->warnings},
                                         {"target", reply->empty.target},
                                         {"lines", json_of_lines(reply->empty.lines)},
                                         {"bounds_host", reply->empty.bounds_host},
                                         {"bounds_device", reply->empty.bounds_device},
                                         {"device_startup", reply->empty.device_startup},
                                         {"cores", reply->cores},
                                         {"scale_bytes", reply->kernels.scale.size()},
                                         {"memory_bytes", reply->memory_bytes}}
                          : Json::Object{{"error", reply.error().message},
                                         {"code", static_cast<int>(reply.error().code)}};
  return head.dump(-1) + "\n" + (reply ? reply->kernels.scale + reply->kernels.score_filter : "");
}

EngineReply request_engines(const EngineRequest& request) {
  const std::string answer =
      ask(request.host.program.empty() ? installed_program() : request.host.program,
          request.json().dump(-1));
  const size_t end = answer.find('\n');
  const Json head = Json::parse(std::string_view(answer).substr(0, end));
  if (const std::optional<int64_t> code = head["code"].integer()) {
    fail(static_cast<ErrorCode>(*code), "{}", text_in(head["error"]));
  }
  const size_t scale = head["scale_bytes"].integer().value_or(0);
  EngineReply reply = {
      texts_in(head["engines"]),
      texts_in(head["warnings"]),
      {answer.substr(end + 1, scale), answer.substr(end + 1 + scale)},
      {text_in(head["target"]), lines_in(head["lines"]), head["bounds_host"].boolean() == true,
       head["bounds_device"].boolean() == true, head["device_startup"].integer().value_or(0)},
      static_cast<int>(head["cores"].integer().value_or(1)),
      head["memory_bytes"].integer().value_or(0)};
  ensure(reply.engines.size() == request.configs.size(), "each config gets an engine");
  return reply;
}

}  // namespace tare::vision
