#include "vision/pipeline/build/source_model.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "engine/checksum.h"
#include "engine/engine_file.h"
#include "import/onnx/model.h"
#include "tare/calibration.h"

namespace tare::vision {
namespace {

namespace fs = std::filesystem;

bool is_onnx(const std::string& path) {
  const File file(path);
  std::string head(std::min<int64_t>(file.size(), 4096), '\0');
  file.read(0, std::as_writable_bytes(std::span(head)));
  return onnx::starts_like_model(head);
}

void add_external_files(const onnx::Body& body, std::set<std::string>& names) {
  const auto add = [&](const TensorProto& tensor) {
    if (tensor.external.contains("location")) names.insert(tensor.external.at("location"));
  };
  std::for_each(body.initializers.begin(), body.initializers.end(), add);
  for (const onnx::Node& node : body.nodes) {
    for (const onnx::Attribute& attribute : node.attributes) {
      if (attribute.tensor) add(*attribute.tensor);
      if (attribute.graph) add_external_files(*attribute.graph, names);
    }
  }
}

// Those that the importer would look for.
std::vector<fs::path> files_beside(const InferConfig& config) {
  const fs::path model = config.model;
  if (!is_onnx(model)) {
    return {config.weights.empty() ? fs::path(model).replace_extension(".weights").string()
                                   : config.weights};
  }
  std::set<std::string> names;
  WireFile file(std::make_shared<const File>(model));
  at_place(config.model, [&] { add_external_files(onnx::Model::parse(file).graph, names); });
  std::vector<fs::path> files;
  for (const std::string& name : names) files.push_back(model.parent_path() / name);
  return files;
}

uint64_t checksum_of_file(const File& file) {
  Checksum sum;
  std::vector<std::byte> buffer(256 * kKiB);
  for (int64_t done = 0; done < file.size(); done += std::ssize(buffer)) {
    const auto piece = std::span(buffer).first(std::min(std::ssize(buffer), file.size() - done));
    file.read(done, piece);
    sum.add(piece);
  }
  return sum.value();
}

ShapeRange shape_for(const InferConfig& config, Dims dims, int batch) {
  Dims given = config.dims.empty() ? Dims{config.channels(), -1, -1} : config.dims;
  if (config.dims.empty() && config.exported && config.exported->width > 0) {
    given = {config.channels(), config.exported->height, config.exported->width};
  }
  if (config.channels_last) std::rotate(given.begin(), given.begin() + 1, given.end());
  for (size_t axis = 1; axis < 4; ++axis) {
    if (dims[axis] < 0) dims[axis] = given[axis - 1];
    if (dims[axis] < 0) fail("its size is open; give infer-dims=CHANNELS;HEIGHT;WIDTH");
  }
  ShapeRange range = {dims, dims};
  if (dims[0] < 0) std::tie(range.min[0], range.max[0]) = std::pair(1, batch);
  return range;
}

std::vector<Port> ports_of(const std::vector<std::pair<std::string, Tensor>>& tensors) {
  std::vector<Port> ports;
  for (const auto& [name, tensor] : tensors) {
    ports.push_back({name, tensor.type(), tensor.range().min, tensor.range().max});
  }
  return ports;
}

Network import_network(const InferConfig& config, int batch, const Warn& warn) {
  ImportOptions options = {.weights = config.weights, .on_warning = warn};
  options.choose_shape = [&](const std::string&, const Dims& declared) {
    return declared.size() == 4 ? std::optional(shape_for(config, declared, batch)) : std::nullopt;
  };
  Network network = unwrap(Network::import(config.model, options));
  if (is_onnx(config.model) || (batch == 1 && config.dims.empty())) return network;

  // A Darknet .cfg states a size, but takes any.
  const Dims own = network.inputs()[0].second.dims();
  options.shapes[""] = shape_for(
      config, config.dims.empty() ? Dims{-1, own[1], own[2], own[3]} : Dims(4, -1), batch);
  options.on_warning = {};
  return unwrap(Network::import(config.model, options));
}

SourceModel import_with_batch(const InferConfig& config, int batch, const Warn& warn) {
  const Network network = import_network(config, batch, warn);
  std::vector<Port> inputs = ports_of(network.inputs());
  std::vector<Port> outputs = ports_of(network.outputs());
  BuildOptions options;
  options.precision =
      config.precision == InferConfig::Precision::kFp32 ? DataType::kFloat32 : DataType::kFloat16;
  if (config.has_ranges()) {
    options.precision = DataType::kInt8;
    options.calibration.ranges = at_place(config.calibration, [&] {
      return unwrap(read_calibration_cache(unwrap(read_text(config.calibration)))).ranges;
    });
  }
  const auto make_float = [&](Port& port) {
    if (port.type != DataType::kFloat32)
      port.type = options.io_types[port.name] = DataType::kFloat32;
  };
  std::for_each(inputs.begin(), inputs.end(), make_float);
  for (Port& port : outputs) {
    if (port.type == DataType::kFloat16) make_float(port);
  }
  return {network, Ports(config, inputs, outputs), options};
}

}  // namespace

std::string fingerprint_of(const InferConfig& config) {
  const File model(config.model);
  if (is_engine(model)) fail("{} is an engine; name it with model-engine-file", config.model);
  refuse_vendor_format(model);
  std::string print = fmt::format("{:x} {} {} {} {} {}", checksum_of_file(model), text(config.dims),
                                  config.channels(), config.channels_last, config.batch,
                                  config.precision == InferConfig::Precision::kFp32);
  if (config.has_ranges())
    print += fmt::format(" int8 {:x}", checksum_of_file(File(config.calibration)));
  for (const fs::path& path : files_beside(config)) {
    const Result<uint64_t> sum = guarded([&] { return checksum_of_file(File(path)); });
    print += sum ? fmt::format(" {:x}", *sum) : " missing";  // the importer has words for that
  }
  return print;
}

// Many exports declare a dynamic batch, and then reshape to a batch of one.
SourceModel import_model(const InferConfig& config, const Warn& warn) {
  if (config.batch > 1) {
    Result<SourceModel> batched =
        guarded([&] { return import_with_batch(config, config.batch, warn); });
    if (batched) return *std::move(batched);
  }
  return import_with_batch(config, 1, warn);
}

}  // namespace tare::vision
