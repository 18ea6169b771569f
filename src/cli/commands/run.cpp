// tare run: files in, files out.
#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

#include "base/failure.h"
#include "base/units.h"
#include "cli/commands/interpreter.h"
#include "cli/commands/run_config.h"
#include "cli/common/session.h"
#include "io/tensors/npy.h"

namespace tare::cli {
namespace {

constexpr int64_t kPieceBytes = 128 * kKiB;
constexpr size_t kMaxFileName = 200;

// Unlike any in `taken`, which it joins.
std::string file_name_for(const std::string& output, std::set<std::string>& taken) {
  std::string stem;
  for (const unsigned char c : output.substr(0, kMaxFileName)) {
    if ((c & 0xC0) == 0x80) continue;  // one '_' for all the bytes of a character
    stem += std::isalnum(c) != 0 || c == '.' || c == '-' ? static_cast<char>(c) : '_';
  }
  std::string name = stem + ".npy";
  for (int n = 2; !taken.insert(name).second; ++n) name = fmt::format("{}_{}.npy", stem, n);
  return name;
}

class Run final : public Command {
 public:
  void declare(Options& options) override {
    session_.declare(options);
    options.option("-o,--output", "FOLDER", "Where to write each output, as NAME.npy", folder_);
    interpreter_.declare(options);
    config_.declare(options);
  }

  int run() override {
    if (config_.is_asked_for()) return run_config();
    interpreter_.read_labels();
    session_.open();
    for (const Port* port : session_.fill_inputs()) {
      fail(ErrorCode::kInvalidArgument, "input '{0}' ({1} {2}) needs a file: add --input {0}=FILE",
           port->name, name_of(port->type), text(port->max));
    }
    make_folder();
    unwrap(session_.context().run());

    Json result = Json::Object{{"outputs", save_outputs()}};
    const std::string findings = interpreter_.interpret(session_, json ? &result : nullptr);
    json ? print_json(result) : print("{}", findings);
    return kDone;
  }

 private:
  int run_config() {
    std::set<std::string> taken;
    const auto save = [&](const std::string& name, DataType type, const Dims& dims,
                          std::span<const std::byte> bytes) {
      make_folder();
      NewFile file(std::filesystem::path(folder_) / file_name_for(name, taken));
      const std::string header = npy_header(type, dims);
      file.write(std::as_bytes(std::span(header)));
      file.write(bytes);
      file.commit();
    };
    config_.run(session_.flags().build_options, json, save);
    return kDone;
  }

  void make_folder() const {
    std::error_code error;
    if (!folder_.empty()) std::filesystem::create_directories(folder_, error);
    if (error) fail("cannot make the folder {}: {}", folder_, error.message());
  }

  void save(const Port& port, const Dims& dims, const std::string& path) {
    NewFile file(path);
    const std::string header = npy_header(npy_type(port.type), dims);
    file.write(std::as_bytes(std::span(header)));
    const int64_t bytes = element_count(dims) * size_of(port.type);
    for (int64_t done = 0; done < bytes; done += kPieceBytes) {
      const Array piece(port.type, {std::min(kPieceBytes, bytes - done) / size_of(port.type)});
      unwrap(session_.context().read(port.name, piece.bytes(), done));
      file.write(piece.converted(npy_type(port.type)).bytes());
    }
    file.commit();
  }

  Json::Array save_outputs() {
    Json::Array outputs;
    std::set<std::string> taken;
    for (const Port& port : session_.engine().outputs()) {
      const Dims dims = session_.shape(port.name);
      Json output =
          Json::Object{{"name", port.name}, {"type", name_of(port.type)}, {"shape", dims}};
      std::string line = fmt::format("{}: {} {}", port.name, name_of(port.type), text(dims));
      if (!folder_.empty()) {
        const std::string path = std::filesystem::path(folder_) / file_name_for(port.name, taken);
        save(port, dims, path);
        output.set("file", path);
        line += " in " + path;
      }
      if (!json) print("{}\n", line);
      outputs.push_back(std::move(output));
    }
    return outputs;
  }

  Session session_;
  std::string folder_;
  Interpreter interpreter_;
  ConfigRun config_;
};

const Registration<Run> kRun({
    .name = "run",
    .summary = "Run an engine on tensors, pictures or video",
    .example = "tare run unet.tare --input image.npy --output results\n"
               "tare run yolo11n.onnx --input photo.jpg --draw found.png\n"
               "tare run yolo11n.onnx --input street.mp4 --draw found.mp4\n"
               "tare run resnet50.onnx --input cat.png --mean 0.485,0.456,0.406 "
               "--std 0.229,0.224,0.225 --labels imagenet.txt\n"
               "tare run yolov3.cfg --input dog.jpg --labels coco.names --draw boxes.png\n"
               "tare run --config config_infer_primary.txt --input photo.jpg --draw found.png",
});

}  // namespace
}  // namespace tare::cli
