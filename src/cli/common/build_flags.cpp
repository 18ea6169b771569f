#include "cli/common/build_flags.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/child.h"
#include "base/failure.h"
#include "base/numbers.h"
#include "base/temporary_path.h"
#include "base/units.h"
#include "engine/engine_file.h"
#include "import/flow/model_folder.h"

namespace tare::cli {
namespace {

// "NAME=VALUE", with the name empty if there is no '=' at `at`.
std::pair<std::string, std::string> split_at(const std::string& text, size_t at) {
  if (at == text.npos) return {"", text};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::pair<std::string, std::string> named(const std::string& text, size_t at) {
  if (at == text.npos || at == 0) fail("'{}' does not start with a name and '='", text);
  return split_at(text, at);
}

// "1..8x3x224x224" or "1,3,224,224".
ShapeRange parse_range(const std::string& text) {
  ShapeRange range;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find_first_of("xX,", begin), text.size());
    const std::string extent = text.substr(begin, end - begin);
    const size_t dots = extent.find("..");
    range.min.push_back(parse_integer(extent.substr(0, dots)));
    range.max.push_back(parse_integer(extent.substr(dots == extent.npos ? 0 : dots + 2)));
    if (range.min.back() < 0 || range.max.back() < range.min.back()) {
      fail("'{}' is no extent", extent);
    }
    begin = end + 1;
  }
  return range;
}

std::pair<std::string, ShapeRange> parse_shape(const std::string& text) {
  const auto [name, extents] = split_at(text, text.rfind('='));
  const Result<ShapeRange> range = guarded([&extents = extents] { return parse_range(extents); });
  if (!range) {
    fail("{}; write a shape as NAME=1x3x224x224, and a range as NAME=1..8x3x224x224",
         range.error().message);
  }
  return {name, *range};
}

DataType parse_among(const std::string& text, std::initializer_list<DataType> types) {
  const Result<DataType> type = guarded([&] { return parse_data_type(text); });
  std::string names;
  for (const DataType one : types) {
    if (type && *type == one) return one;
    names += fmt::format("{}{}", names.empty() ? "" : " nor ", name_of(one));
  }
  fail("'{}' is neither {}", text, names);
}

// A bar that is drawn over itself on a terminal; in a log, a line for each step.
void show_tuning(size_t done, size_t total) {
  constexpr size_t kWidth = 30;
  const bool redraws = isatty(STDERR_FILENO) != 0 && done < total;
  print(stderr, "Tuning [{:<{}}] {} of {} kinds of layer{}",
        std::string(kWidth * done / total, '#'), kWidth, done, total, redraws ? '\r' : '\n');
}

}  // namespace

bool is_same_file(const std::string& a, const std::string& b) {
  struct stat first = {};
  struct stat second = {};
  return stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

BuildFlags::BuildFlags() {
  import_options.on_warning = warn;
  build_options.on_warning = warn;
  build_options.on_tuning = show_tuning;
}

void BuildFlags::declare_machine(Options& options) {
  options.option("--target", "TARGET",
                 "cpu, cuda, a board from `tare target --list`, sm_NN or a target file (default: "
                 "this machine's GPU, else its CPU)",
                 build_options.target);
  options.count("--device", "Which of this machine's GPUs (default: 0)", build_options.device, 0);
  options.count("--threads", "Of a CPU engine (default: the target's cores)",
                build_options.threads);
  options.option("--tactics", "PATTERN", "Prefer tactics with such names, as in 'mma*'",
                 build_options.tactics);
  options.option("--nvrtc", "PATH", "The NVRTC library that compiles GPU kernels",
                 build_options.nvrtc);
  options.option("--tune", "FILE", "Time GPU tactics on the device, and keep the times in FILE",
                 build_options.tune);
  options.option("--tune-seconds", "N", "Stop timing after this long; the next build goes on",
                 [this](const std::string& text) {
                   build_options.tune_seconds = parse_number(text);
                   if (*build_options.tune_seconds < 0) fail("it must not be negative");
                 });
}

void BuildFlags::declare_memory(Options& options) {
  options.size("--budget", "A hard limit on the whole process's memory, as in 96MiB or 1.5GB",
               build_options.budget);
  options.option("--reserve", "SIZE", "The part of the budget that is left to the application",
                 [this](const std::string& text) { build_options.reserve = parse_size(text); });
  options.size("--host-budget", "A limit on host memory beside a discrete GPU",
               build_options.host_budget);
}

void BuildFlags::declare_precision(Options& options) {
  const auto set_precision = [this](const std::string& text) {
    const DataType type =
        parse_among(text, {DataType::kFloat32, DataType::kTf32, DataType::kFloat16,
                           DataType::kBfloat16, DataType::kInt8, DataType::kFloat8});
    const DataType before = build_options.precision.value_or(type);
    // Beside a type of eight bits, another is that of the remaining layers.
    if (before != type && (size_of(before) == 1) == (size_of(type) == 1))
      fail("it contradicts --precision");
    if (before != type) build_options.unquantised = size_of(type) == 1 ? before : type;
    build_options.precision = size_of(before) == 1 ? before : type;
  };
  options.option("--precision", "fp32|tf32|fp16|bf16|int8|fp8",
                 "Of weights and activations (default: the model's)", set_precision);
  options.option("--fp16", "", "The same as --precision fp16",
                 [set_precision](const std::string&) { set_precision("fp16"); });
  options.option("--int8", "", "The same as --precision int8; on a GPU, other layers are fp16",
                 [set_precision](const std::string&) { set_precision("int8"); });
  calibrating.declare(options, build_options.calibration);
  options.option("--keep-fp32", "PATTERN", "Layers that stay in fp32, as in '*softmax*'",
                 build_options.keep_fp32);
  options.option("--weight-type", "fp16|int8|int4", "Store weights smaller than the arithmetic",
                 [this](const std::string& text) {
                   build_options.weight_type =
                       parse_among(text, {DataType::kFloat16, DataType::kInt8, DataType::kInt4});
                 });
  const auto add_io_type = [this](const std::string& text) {
    const auto [name, type] = named(text, text.rfind('='));
    build_options.io_types[name] = parse_data_type(type);
  };
  options.option("--io-type", "NAME=TYPE", "The type of an input or output", add_io_type).repeats =
      true;
}

void BuildFlags::declare_shapes(Options& options) {
  const auto add_shape = [this](const std::string& text) {
    if (!import_options.shapes.insert(parse_shape(text)).second) {
      fail("that input has been given a shape already");
    }
  };
  const auto add_usual = [this](const std::string& text) {
    const auto [name, usual] = parse_shape(text);
    if (usual.min != usual.max) fail("it takes one shape, not a range");
    if (!import_options.shapes.contains(name)) fail("it needs a --shape with the same name");
    import_options.shapes[name].usual = usual.max;
  };
  const auto add_constant = [this](const std::string& text) {
    import_options.constants.insert(named(text, text.find('=')));
  };
  options
      .option("--shape", "NAME=DIMS", "An input's shape, 1x3x224x224, or range, 1..8x3x224x224",
              add_shape)
      .repeats = true;
  options
      .option("--opt-shape", "NAME=DIMS", "The shape in that range to tune for (default: its top)",
              add_usual)
      .repeats = true;
  options
      .option("--constant", "NAME=FILE", "Fix an input to the tensor in a .npy or .pb file",
              add_constant)
      .repeats = true;
  const auto add_bound = [this](const std::string& text) {
    const auto [name, most] = named(text, text.rfind('='));
    if ((import_options.bounds[name] = parse_integer(most)) < 0) fail("it must not be negative");
  };
  options
      .option("--bound", "NAME=N", "The most that the data may make a size, or a loop's turns",
              add_bound)
      .repeats = true;
  options.option("--weights", "FILE", "Of a Darknet .cfg (default: the .weights file beside it)",
                 import_options.weights);
}

void BuildFlags::declare_state(Options& options) {
  options.option("--context", "N",
                 "The most tokens that a decoder holds (default: the model's, up to 2048)",
                 [this](const std::string& text) { import_options.context = parse_integer(text); });
  const auto add_state = [this](const std::string& text) {
    if (!import_options.states.insert(named(text, text.find('='))).second) {
      fail("that input is state already");
    }
  };
  options
      .option("--state", "INPUT=OUTPUT", "Keep an output as that input of the next run", add_state)
      .repeats = true;
  options.option(
      "--state-type", "fp32|fp16", "How state, such as a decoder's cache, is stored",
      [this](const std::string& text) {
        build_options.state_type = parse_among(text, {DataType::kFloat32, DataType::kFloat16});
      });
}

void BuildFlags::declare(Options& options) {
  const size_t first = options.entries.size();
  declare_memory(options);
  declare_shapes(options);
  declare_precision(options);
  declare_state(options);
  declare_machine(options);
  for (Options::Entry& entry : std::span(options.entries).subspan(first)) {
    entry.group = "Options for building a model";
    entry.take = [this, name = entry.names, take = entry.take](const std::string& text) {
      given_.push_back(name);
      take(text);
    };
  }
  pictures.declare(options, build_options.calibration);
}

Network BuildFlags::import(const std::string& model) const {
  const File file(model_file(model));
  if (is_engine(file)) fail("{} is an engine already; name the model that it came from", model);
  refuse_vendor_format(file);
  return unwrap(Network::import(model, import_options));
}

std::shared_ptr<const File> BuildFlags::engine_file(
    const std::string& path, std::initializer_list<std::string_view> allowed) {
  auto file = std::make_shared<const File>(model_file(path));
  if (!is_engine(*file) && !path.ends_with(".tare")) {
    const TemporaryPath engine;
    calibrating.restore(run_in_child([&] {
      const Ledger ledger = unwrap(build(import(path), engine.path(), build_options));
      note(fmt::format("Built {} for {}.", path, ledger.target));
      return calibrating.saved();
    }));
    return std::make_shared<const File>(engine.path());
  }
  for (const std::string& flag : given_) {
    if (flag == "--device" || std::count(allowed.begin(), allowed.end(), flag) > 0) continue;
    fail(ErrorCode::kInvalidArgument,
         "{} applies when a model is built, and {} is an engine already; name the model instead",
         flag, path);
  }
  return file;
}

}  // namespace tare::cli
