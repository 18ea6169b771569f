#include "import/flow/model_folder.h"

#include <array>

#include "base/failure.h"
#include "base/file.h"
#include "base/units.h"

namespace tare {
namespace {

namespace fs = std::filesystem;

// The best first. Optimum writes the first two for the same model, beside a third with no cache.
constexpr std::array<std::string_view, 3> kDecoderStems = {"decoder_model_merged",
                                                           "decoder_with_past_model", "model"};

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

// Null if there is no such file.
Json read_settings(const fs::path& path) {
  constexpr int64_t kLargest = 16 * kMiB;
  if (!is_there(path)) return {};
  const File file(path.string());
  if (file.size() > kLargest) fail("{} is over the limit of {}", file.path(), size_text(kLargest));
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  return at_place(file.path(), [&] { return Json::parse(text); });
}

// One, a list, or none.
Dims tokens_in(const Json& json) {
  Dims tokens;
  for (const Json& item : json.integer() ? Json::Array{json} : json.items()) {
    if (item.integer() >= 0) tokens.push_back(item.integer().value());
  }
  return tokens;
}

}  // namespace

std::string model_file(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return path;
  std::vector<std::string> found;
  for (const fs::path& folder : {fs::path(path), fs::path(path) / "onnx"}) {
    for (const std::string_view stem : kDecoderStems) {
      const fs::path file = folder / (std::string(stem) + ".onnx");
      if (is_there(file)) return file.string();
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      if (entry.path().extension() == ".onnx") found.push_back(entry.path().string());
    }
  }
  if (found.size() == 1) return found[0];
  if (!found.empty()) fail("{} is a folder of {} ONNX files; name one of them", path, found.size());
  fail(
      "{} is a folder with no ONNX file in it. `optimum-cli export onnx` makes one of a "
      "checkpoint.",
      path);
}

ModelFolder::ModelFolder(const std::string& model) : model_(fs::absolute(model)) {
  fs::path folder = model_.parent_path();
  if (folder.filename() == "onnx" && !is_there(folder / "config.json"))
    folder = folder.parent_path();
  const Json config = read_settings(folder / "config.json");
  const Json genai = read_settings(folder / "genai_config.json")["model"];
  settings_ = {read_settings(folder / "generation_config.json"),
               genai,
               genai["decoder"],
               config,
               config["text_config"],
               config["decoder"]};
}

std::string ModelFolder::sibling(const std::string& stem) const {
  const std::string name = model_.filename().string();
  for (const std::string_view own : kDecoderStems) {
    if (!name.starts_with(own)) continue;
    const fs::path path = model_.parent_path() / (stem + name.substr(own.size()));
    return is_there(path) ? path.string() : "";
  }
  return "";
}

const Json& ModelFolder::setting(std::initializer_list<std::string_view> keys) const {
  static const Json none;
  for (const std::string_view key : keys) {
    for (const Json& settings : settings_) {
      if (!settings[key].is_null()) return settings[key];
    }
  }
  return none;
}

std::optional<int64_t> ModelFolder::longest_context() const {
  const std::optional<int64_t> longest =
      setting({"context_length", "max_target_positions", "max_position_embeddings", "n_positions"})
          .integer();
  return longest > 0 ? longest : std::nullopt;
}

void ModelFolder::describe(Decoding& decoding, bool has_encoder) const {
  decoding.end_tokens = tokens_in(setting({"eos_token_id"}));
  decoding.banned = tokens_in(setting({"suppress_tokens"}));
  decoding.banned_first = tokens_in(setting({"begin_suppress_tokens"}));
  Dims& start = decoding.start_tokens;
  const auto add = [&](const Json& json) {
    for (const int64_t token : tokens_in(json)) start.push_back(token);
  };
  add(has_encoder ? setting({"decoder_start_token_id", "bos_token_id"})
                  : setting({"bos_token_id"}));
  if (!has_encoder || start.empty()) return;
  add(setting({"forced_bos_token_id"}));
  // Whisper names the language itself, and is then told to transcribe, with no times.
  if (const Json& task = setting({"task_to_id"})["transcribe"]; !task.is_null()) {
    start.push_back(-1);
    add(task);
  }
  add(setting({"no_timestamps_token_id"}));
}

}  // namespace tare
