// The files beside a model, as Optimum and onnxruntime-genai write them.
#pragma once

#include <filesystem>
#include <optional>

#include "base/json.h"
#include "base/state.h"

namespace tare {

// The path itself, unless it is a folder: then the ONNX file in it that is the model, or its
// decoder.
std::string model_file(const std::string& path);

class ModelFolder {
 public:
  explicit ModelFolder(const std::string& model);

  // Of an encoder-decoder, "encoder_model" gives encoder_model_fp16.onnx beside
  // decoder_model_merged_fp16.onnx. Empty if there is no such file.
  std::string sibling(const std::string& stem) const;

  // The first of these that generation_config.json, config.json or genai_config.json has.
  const Json& setting(std::initializer_list<std::string_view> keys) const;
  std::optional<int64_t> longest_context() const;
  // The tokens that mean something to generation.
  void describe(Decoding& decoding, bool has_encoder) const;

 private:
  std::filesystem::path model_;
  std::vector<Json> settings_;
};

}  // namespace tare
