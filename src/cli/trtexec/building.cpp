#include "cli/trtexec/building.h"

#include <unistd.h>

#include <algorithm>

#include "base/dim.h"
#include "base/failure.h"
#include "base/file.h"
#include "base/units.h"
#include "builder/builder.h"
#include "cli/trtexec/log.h"
#include "graph/ops/quantise.h"
#include "quantise/samples.h"
#include "tare/composing.h"
#include "tare/onnx_model.h"
#include "tare/tensorrt_marks.h"

namespace tare::trtexec {
namespace {

using Ports = std::vector<std::pair<std::string, Tensor>>;

ShapeRange range_of(const Flags& flags, const std::string& input, Dims declared) {
  std::optional<ShapeRange> all;
  for (const auto& [number, profile] : flags.profiles) {
    const std::optional<ShapeRange> range = range_in(profile, input);
    if (!range) continue;
    if (!all) all = range;
    if (range->min.size() != all->min.size() || range->max.size() != all->min.size() ||
        all->max.size() != all->min.size()) {
      fail("the shapes of input '{}' differ in rank", input);
    }
    for (size_t axis = 0; axis < all->min.size(); ++axis) {
      all->min[axis] = std::min(all->min[axis], range->min[axis]);
      all->max[axis] = std::max(all->max[axis], range->max[axis]);
    }
  }
  if (all) return *all;
  if (const Dims* given = find(flags.shapes, input)) return {*given};
  if (std::count(declared.begin(), declared.end(), -1) > 0) {
    std::replace(declared.begin(), declared.end(), -1, 1);
    warning(
        "Input {} has dynamic dimensions and no shape flag. Automatically overriding shape to: {}",
        input, text(declared));
  }
  return {declared};
}

// For a short list of integers, what cannot be its shape is its values.
bool gives_values(const Result<OnnxModel>& model, const std::string& name,
                  const ShapeRange& range) {
  return model &&
         std::any_of(model->inputs().begin(), model->inputs().end(), [&](const auto& input) {
           if (input.name != name || !input.dims || input.dims->size() > 1) return false;
           const bool is_integer = input.type == DataType::kInt32 || input.type == DataType::kInt64;
           const bool is_shape =
               range.min == *input.dims && (range.max.empty() || range.max == range.min);
           return is_integer && !is_shape &&
                  std::ssize(range.min) == (input.dims->empty() ? 1 : input.dims->front());
         });
}

void store_profiles(const Flags& flags, Network& network) {
  std::vector<std::map<std::string, ShapeRange>> all;
  for (const auto& [number, profile] : flags.profiles) {
    auto& ranges = all.emplace_back();
    for (const auto& [port, tensor] : network.inputs()) {
      const std::string name = name_given_to(port);
      if (const std::optional<ShapeRange> range = range_in(profile, name)) ranges[name] = *range;
    }
  }
  if (all.size() > 1) note_profiles(network, all);
}

Network import_model(const Flags& flags) {
  const Result<OnnxModel> model = OnnxModel::open(flags.onnx);
  ImportOptions options;
  options.on_warning = [](std::string_view message) { log('W', message); };
  options.choose_shape = [&](const std::string& input, const Dims& declared) {
    return range_of(flags, input, declared);
  };
  // Naming inputs outright has the importer refuse a misspelt one, and serves one of unknown rank.
  const auto name_all = [&](const Named<Dims>& shapes) {
    for (const auto& [name, dims] : shapes) {
      if (name.find('*') != std::string::npos) continue;
      const ShapeRange range = range_of(flags, name, {});
      options.shapes[name + std::string(gives_values(model, name, range) ? kValuesMark : "")] =
          range;
    }
  };
  name_all(flags.shapes);
  for (const auto& [number, profile] : flags.profiles) {
    for (const auto* shapes : {&profile.min, &profile.opt, &profile.max}) name_all(*shapes);
  }
  Network network = unwrap(Network::import(flags.onnx, options));
  store_profiles(flags, network);
  return network;
}

// "fp16:chw,fp32:chw+chw4", with an entry for each port or one for all. Version 11 has no types.
void set_io_types(const std::string& formats, const Ports& ports, BuildOptions& options) {
  const std::vector<std::string> entries = split(formats, ',');
  if (entries.size() > 1 && entries.size() != ports.size())
    fail("it has {} entries for {} tensors", entries.size(), ports.size());
  for (size_t i = 0; i < ports.size() && !entries.empty(); ++i) {
    const std::string& entry = entries[entries.size() == 1 ? 0 : i];
    const size_t colon = entry.find(':');
    const std::vector<std::string> layouts = split(entry.substr(colon + 1), '+');
    if (std::count(layouts.begin(), layouts.end(), "chw") == 0) {
      fail(ErrorCode::kUnsupported, "'{}' is refused: tare's inputs and outputs are always chw",
           entry);
    }
    if (colon == std::string::npos) continue;
    const DataType type = parse_data_type(entry.substr(0, colon));
    if (type == DataType::kInt8 && is_float(ports[i].second.type())) {
      fail(ErrorCode::kUnsupported,
           "'{}' is refused: '{}' would need a scale; put a QuantizeLinear or DequantizeLinear in "
           "the model",
           entry, ports[i].first);
    }
    options.io_types[ports[i].first] = type;
  }
}

// TensorRT's cache cannot be read, and may still be wanted.
std::string cache_path(const std::string& path) {
  if (path.empty() || access(path.c_str(), F_OK) != 0) return path;
  const std::string content = read_file(path, kGiB);
  if (content.empty() || content.find("\"tare_tuning\"") != std::string::npos) return path;
  warning("{0} is not a timing cache of tare's. It is left as it is, and {0}.tare is used.", path);
  return path + ".tare";
}

// Gives what the log says of int8.
std::string_view ask_for_int8(const Flags& flags, const Network& network, BuildOptions& options) {
  const auto& nodes = graph_of(network).nodes;
  if (std::any_of(nodes.begin(), nodes.end(),
                  [](const Node& node) { return node.op->as<ops::Dequantise>() != nullptr; }))
    return ", and INT8 where the model has scales";
  const std::string& path = flags.calibration;
  if (!flags.int8 && !(flags.best && !path.empty())) {
    if (!path.empty()) warning("--calib applies only with --int8.");
    return "";
  }
  if (path.empty() || access(path.c_str(), F_OK) != 0) {
    warning(
        "--int8 has quantised only the weights, since {}. Activations and arithmetic are floating "
        "point.",
        path.empty() ? "there is no --calib" : path + " does not exist");
    options.weight_type = DataType::kInt8;
    return ", with weights stored as INT8";
  }
  if (quantise::names_samples(path)) {
    options.calibration.path = path;
  } else {
    const std::string cache = read_file(path, 64 * kMiB);
    options.calibration.ranges =
        at_place(path, [&] { return unwrap(read_calibration_cache(cache)).ranges; });
  }
  options.unquantised = options.precision.value_or(DataType::kFloat32);
  options.precision = DataType::kInt8;
  return ", and INT8 where there are scales";
}

// Gives its name for the log.
std::string_view ask_for_floats(const Flags& flags, BuildOptions& options) {
  const Capabilities can = unwrap(capabilities_of(options.target, options.device));
  if (can.device == Device::kCpu) return "FP32, as always on a CPU";
  if (flags.fp16 || flags.best) return options.precision = DataType::kFloat16, "FP16";
  if (flags.bf16) return options.precision = DataType::kBfloat16, "BF16";
  if (flags.tf32 && can.tf32)
    return options.precision = DataType::kTf32, "the model's own, with TF32";
  return "the model's own";
}

}  // namespace

std::optional<ShapeRange> range_in(const Flags::Profile& profile, const std::string& input) {
  const Dims* least = find(profile.min, input);
  const Dims* usual = find(profile.opt, input);
  const Dims* most = find(profile.max, input);
  // Those that are left out are filled in as NVIDIA's does.
  if (usual == nullptr) usual = most != nullptr ? most : least;
  if (usual == nullptr) return std::nullopt;
  return ShapeRange{least != nullptr ? *least : *usual, most != nullptr ? *most : *usual, *usual};
}

void build_engine(const Flags& flags, const std::string& path) {
  const Network network = import_model(flags);
  BuildOptions options = flags.build;
  options.on_warning = [](std::string_view message) { log('W', message); };
  options.on_tuning = [](size_t done, size_t total) {
    info("Timed {} of {} kinds of layer", done, total);
  };
  options.tune = cache_path(flags.timing_cache);
  const std::string_view floats = ask_for_floats(flags, options);
  const std::string_view integers = ask_for_int8(flags, network, options);
  for (const auto& [layer, type] : flags.layer_types) {
    const bool is_higher =
        type == "fp32" || (type == "fp16" && options.precision == DataType::kInt8);
    if (flags.obeys_precisions && is_higher) options.keep_fp32.push_back(layer);
  }
  if (!flags.obeys_precisions && !flags.layer_types.empty())
    warning("Layers' precisions apply only with --precisionConstraints=obey or prefer.");
  at_place("--inputIOFormats",
           [&] { set_io_types(flags.input_formats, network.inputs(), options); });
  at_place("--outputIOFormats",
           [&] { set_io_types(flags.output_formats, network.outputs(), options); });

  unwrap(build(network, path, options));
  info("Precision: {}{}", floats, integers);
}

}  // namespace tare::trtexec
