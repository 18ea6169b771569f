#include "cli/trtexec/building.h"

#include <unistd.h>

#include <algorithm>

#include "base/dim.h"
#include "base/failure.h"
#include "base/file.h"
#include "base/units.h"
#include "cli/trtexec/log.h"

namespace tare::trtexec {
namespace {

using Ports = std::vector<std::pair<std::string, Tensor>>;

std::optional<ShapeRange> range_in(const Flags::Profile& profile, const std::string& input) {
  const Dims* least = find(profile.min, input);
  const Dims* usual = find(profile.opt, input);
  const Dims* most = find(profile.max, input);
  if (least != nullptr && usual != nullptr && most != nullptr)
    return ShapeRange{*least, *most, *usual};
  if (least != nullptr || most != nullptr)
    fail("input '{}' needs all of --minShapes, --optShapes and --maxShapes, or --optShapes alone",
         input);
  return usual != nullptr ? std::optional(ShapeRange{*usual, *usual}) : std::nullopt;
}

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

Network import_model(const Flags& flags) {
  ImportOptions options;
  options.on_warning = [](std::string_view message) { log('W', message); };
  options.choose_shape = [&](const std::string& input, const Dims& declared) {
    return range_of(flags, input, declared);
  };
  // Naming inputs outright has the importer refuse a misspelt one, and serves one of unknown rank.
  const auto name_all = [&](const Named<Dims>& shapes) {
    for (const auto& [name, dims] : shapes) {
      if (name.find('*') == std::string::npos) options.shapes[name] = range_of(flags, name, {});
    }
  };
  name_all(flags.shapes);
  for (const auto& [number, profile] : flags.profiles) {
    for (const auto* shapes : {&profile.min, &profile.opt, &profile.max}) name_all(*shapes);
  }
  return unwrap(Network::import(flags.onnx, options));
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
    if (colon != std::string::npos)
      options.io_types[ports[i].first] = parse_data_type(entry.substr(0, colon));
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

}  // namespace

void build_engine(const Flags& flags, const std::string& path) {
  const Network network = import_model(flags);
  BuildOptions options = flags.build;
  options.on_warning = [](std::string_view message) { log('W', message); };
  options.on_tuning = [](size_t done, size_t total) {
    info("Timed {} of {} kinds of layer", done, total);
  };
  options.tune = cache_path(flags.timing_cache);
  if (flags.fp16 || flags.int8 || flags.best) options.precision = DataType::kFloat16;
  if (flags.int8) options.weight_type = DataType::kInt8;
  for (const auto& [layer, type] : flags.layer_types) {
    if (flags.obeys_precisions && type == "fp32") options.keep_fp32.push_back(layer);
  }
  if (!flags.obeys_precisions && !flags.layer_types.empty())
    warning("Layers' precisions apply only with --precisionConstraints=obey or prefer.");
  at_place("--inputIOFormats",
           [&] { set_io_types(flags.input_formats, network.inputs(), options); });
  at_place("--outputIOFormats",
           [&] { set_io_types(flags.output_formats, network.outputs(), options); });

  const Ledger ledger = unwrap(build(network, path, options));
  const char* arithmetic = !ledger.bounds_device ? "FP32, as always on a CPU"
                           : options.precision   ? "FP16"
                                                 : "the model's own";
  info("Precision: {}{}", arithmetic, flags.int8 ? ", with weights stored as INT8" : "");
  if (flags.int8)
    warning(
        "--int8 has quantised only the weights. Activations and arithmetic are floating point, and "
        "nothing is calibrated.");
}

}  // namespace tare::trtexec
