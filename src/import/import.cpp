#include "import/import.h"

#include <array>
#include <cctype>

#include "engine/engine_file.h"
#include "import/darknet/config.h"
#include "import/darknet/import.h"
#include "import/flow/model_folder.h"
#include "import/flow/state.h"
#include "import/onnx/import.h"
#include "import/onnx/model.h"

namespace tare {
namespace {

// A kind of file that people bring by mistake.
struct Foreign {
  std::string_view mark;  // its first bytes, or the end of its name
  std::string_view advice;
};

constexpr std::string_view kPyTorch =
    "it is an archive or a PyTorch checkpoint; bring an ONNX file, as torch.onnx.export() writes";
constexpr std::string_view kOther = "it is a model of another framework; convert it to ONNX";

constexpr std::array<Foreign, 11> kByContent = {{
    {"TARE\r\n", "it is an engine already, not a model"},
    {"PK\x03\x04", kPyTorch},
    {"\x80\x02", kPyTorch},
    {"\x89HDF", kOther},
    {"GGUF", kOther},
    {"\x1f\x8b", "it is compressed; unpack it first"},
    {"\x93NUMPY", "it is a NumPy array, not a model"},
    {"\x89PNG", "it is an image, not a model"},
    {"\xff\xd8\xff", "it is an image, not a model"},
    {"version https://git-lfs", "it is a Git LFS pointer; run `git lfs pull` to get the model"},
    {"<!DOCTYPE", "it is a web page, not a model; download the raw file"},
}};

constexpr std::array<Foreign, 5> kByName = {{
    {".weights", "it holds only Darknet's weights; name the .cfg, and give this with --weights"},
    {".caffemodel", kOther},
    {".uff", kOther},
    {".tflite", kOther},
    {".safetensors", kOther},
}};

[[noreturn]] void fail_foreign(std::string_view name, std::string_view head) {
  head.remove_prefix(std::min(head.find_first_not_of(" \r\n"), head.size()));
  if (head.empty()) fail("the file is empty");
  for (const auto& [mark, advice] : kByContent) {
    if (head.starts_with(mark)) fail("{}", advice);
  }
  for (const auto& [mark, advice] : kByName) {
    if (name.ends_with(mark)) fail("{}", advice);
  }
  fail("it is not an ONNX model or a Darknet .cfg");
}

}  // namespace

void import_model(const std::string& file_or_folder, const ImportOptions& options,
                  lower::Composer& composer) {
  const std::string path = model_file(file_or_folder);
  const auto file = std::make_shared<const File>(path);
  std::string head(std::min<int64_t>(file->size(), 4096), '\0');
  file->read(0, std::as_writable_bytes(std::span(head)));
  std::string name = path.substr(path.rfind('/') + 1);
  composer.graph.name = name.substr(0, name.rfind('.'));
  composer.on_warning = options.on_warning;
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));

  const bool is_onnx = onnx::starts_like_model(head);
  if (!is_onnx) refuse_vendor_format(*file);
  at_place(path, [&] {
    if (!is_onnx && (name.ends_with(".cfg") || darknet::starts_like_config(head))) {
      return darknet::import_model(path, options, composer);
    }
    if (!is_onnx) fail_foreign(name, head);
    if (!options.weights.empty()) {
      fail(ErrorCode::kInvalidArgument, "--weights is for Darknet; an ONNX model names its own");
    }
    const std::unique_ptr<lower::Source> model = onnx::open_model(file, options, composer);
    if (!lower::keeps_cache(*model, options)) return model->add_whole();
    lower::add_decoder(*model, path, options, composer);
  });
  if (options.context && !composer.graph.decoding.is_decoder()) {
    fail(ErrorCode::kInvalidArgument,
         "{} is no decoder, and so has no --context. A decoder has input_ids, logits, and a cache "
         "in past_key_values.* and present.*, as Optimum exports it with --task "
         "text-generation-with-past. Name other state with --state.",
         path);
  }
  lower::keep_states(composer, options.states);
  composer.on_warning = nullptr;
}

}  // namespace tare
