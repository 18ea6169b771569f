// The ONNX parser. It checks the model and notes its inputs and outputs; the shapes are known only
// at the build, which imports it again.
#include "NvOnnxParser.h"
#include "nvinfer/definition.h"

namespace nvonnxparser {
namespace {

using namespace nvinfer1::detail;

struct ParserError final : IParserError {
  explicit ParserError(tare::Error error) : error(std::move(error)) {}
  ErrorCode code() const override {
    return error.code == tare::ErrorCode::kUnsupported ? ErrorCode::kUNSUPPORTED_NODE
                                                       : ErrorCode::kINVALID_GRAPH;
  }
  const char* desc() const override { return error.message.c_str(); }

  tare::Error error;
};

class Parser final : public IParser {
 public:
  Parser(Definition& network, nvinfer1::ILogger& logger, bool keeps_int64)
      : network_(network), logger_(logger), keeps_int64_(keeps_int64) {}

  bool parseFromFile(const char* path, int32_t /*verbosity*/) override {
    return recorded([&] { read(std::string(text_of(path))); });
  }

  bool parse(const void* data, size_t size, const char* path) override {
    return recorded([&] {
      if (data == nullptr) fail("parse was given null");
      const tare::TemporaryFile copy = temporary_file({static_cast<const char*>(data), size});
      const auto error = failure_of([&] { read(copy.path()); });
      if (error && path != nullptr) return read(path);  // its weights lie beside that
      if (error) throw Refusal(*error);
      network_.model_copy = copy;
    });
  }

  int32_t getNbErrors() const override { return static_cast<int32_t>(errors_.size()); }
  const IParserError* getError(int32_t index) const override {
    return index >= 0 && index < getNbErrors() ? &errors_[index] : nullptr;
  }
  void clearErrors() override { errors_.clear(); }

 private:
  template <class Body>
  bool recorded(Body body) {
    const auto error = failure_of(body);
    if (error) log(logger_, Severity::kERROR, errors_.emplace_back(*error).desc());
    return !error;
  }

  TensorState& add_port(const std::string& name, const tare::Tensor& value) {
    TensorState& tensor = network_.add_tensor(name);
    tensor.parsed_name = name;
    const bool narrows = value.type() == tare::DataType::kInt64 && !keeps_int64_;
    tensor.type = narrows ? nvinfer1::DataType::kINT32 : from_tare(value.type());
    return tensor;
  }

  void read(const std::string& path) {
    if (!network_.model.empty() || !network_.inputs.empty()) {
      fail(tare::ErrorCode::kUnsupported, "a model can be parsed only into an empty network");
    }
    std::map<std::string, tare::Dims> declared;
    std::optional<tare::Network> model;
    with_trial_ranges([&](const Guess& guess) {
      const auto choose = [&](const std::string& name, const tare::Dims& dims) {
        return guess(declared[name] = dims);
      };
      model = unwrap(tare::Network::import(path, {.choose_shape = choose}));
    });
    for (const auto& [name, value] : model->inputs()) {
      network_.inputs.push_back(&add_port(name, value));
      network_.inputs.back()->dims =
          from_tare(declared.contains(name) ? declared[name] : value.dims());
    }
    for (const auto& [name, value] : model->outputs()) {
      network_.model_outputs.push_back(&add_port(name, value));
      network_.markOutput(*network_.model_outputs.back());
    }
    network_.model = path;
    network_.implicit_batch = false;  // programs for TensorRT 10 make the network with no flags
    network_.changed_input();
  }

  Definition& network_;
  nvinfer1::ILogger& logger_;
  bool keeps_int64_;
  std::deque<ParserError> errors_;
};

}  // namespace

IParser* create_parser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger,
                       bool keeps_int64) noexcept {
  return new Parser(Definition::of(network), logger, keeps_int64);
}

}  // namespace nvonnxparser
