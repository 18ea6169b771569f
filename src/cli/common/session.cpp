#include "cli/common/session.h"

#include <malloc.h>

#include <algorithm>

#include "base/failure.h"
#include "base/numbers.h"
#include "base/units.h"
#include "cli/common/clock.h"
#include "runtime/loaded.h"

namespace tare::cli {
namespace {

Dims usual_dims(const Program& program, const Port& port) {
  Dims usual;
  for (const Symbol& symbol : program.symbols) usual.push_back(symbol.usual);
  const auto planned = std::find_if(program.inputs.begin(), program.inputs.end(),
                                    [&](const auto& input) { return input.name == port.name; });
  return dims_at(planned->shape, usual);
}

}  // namespace

Array read_output(Context& context, const std::string& name, DataType type) {
  const std::span<const int64_t> dims = unwrap(context.shape(name));
  Array array(type, {dims.begin(), dims.end()});
  unwrap(context.read(name, array.bytes()));
  return array;
}

std::string quoted_names(const std::vector<Port>& ports) {
  std::string names;
  for (const Port& port : ports)
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", port.name);
  return names.empty() ? "none" : names;
}

void Session::declare(Options& options, bool takes_engines) {
  options.argument(
      takes_engines ? "ENGINE" : "MODEL",
      takes_engines ? "An engine, or a model to build first" : "An ONNX file or a Darknet .cfg",
      path_);
  options.option("-i,--input", "[NAME=]FILE",
                 "A .npy, ONNX .pb, JPEG or PNG file; those with no name go to the inputs in order",
                 inputs_);
  options.flag("--no-memory-check", "Load even what does not seem to fit", skip_memory_check_);
  flags_.declare(options);
}

// Ultralytics' predictor pads a picture only to a multiple of the stride, where the model allows
// that.
void Session::fit_model_to_picture() {
  if (inputs_.size() != 1) return;
  flags_.import_options.choose_shape = [this](const std::string& name,
                                              Dims dims) -> std::optional<ShapeRange> {
    const std::string path =
        inputs_[0].substr(inputs_[0].starts_with(name + "=") ? name.size() + 1 : 0);
    if (dims.size() != 4 || dims[2] >= 0 || dims[3] >= 0 || !is_image(File(path)))
      return std::nullopt;
    const std::optional<Export> facts =
        Export::of(export_metadata(std::make_shared<const File>(path_)));
    if (!facts || facts->width == 0 || facts->fit() != Fit::kLetterbox) return std::nullopt;
    const Image image(path);
    const Rect size =
        fitted({0, 0, image.width(), image.height()}, facts->width, facts->height, Fit::kLetterbox)
            .to;
    return ShapeRange{{std::max<int64_t>(dims[0], 1), facts->channels,
                       round_up(size.height, facts->stride), round_up(size.width, facts->stride)}};
  };
}

void Session::close() {
  context_.reset();
  engine_.reset();
}

void Session::load(std::initializer_list<std::string_view> allowed_build_flags) {
  std::shared_ptr<const File> file = flags_.engine_file(path_, allowed_build_flags);
  const Clock clock;
  engine_ = Engine::Impl::load(
      std::move(file),
      {.device = device(), .exclusive = true, .check_free_memory = !skip_memory_check_});
  load_seconds_ = clock.seconds();
  const Status described = guarded([&] { exported_ = Export::of(program().metadata); });
  if (!described) warn(described.error().message);
}

Generator& Session::open_generator() {
  load({});
  return generator_.emplace(unwrap(Generator::create(*engine_)));
}

void Session::open(std::initializer_list<std::string_view> allowed_build_flags) {
  fit_model_to_picture();
  load(allowed_build_flags);
  context_ = unwrap(engine_->create_context());
  for (const auto& [name, range] : flags_.import_options.shapes) {
    const auto& inputs = engine_->inputs();
    const auto is_named = [&name = name](const Port& port) { return port.name == name; };
    if (name.empty() ? inputs.size() == 1 : std::any_of(inputs.begin(), inputs.end(), is_named)) {
      continue;
    }
    fail(ErrorCode::kInvalidArgument, "--shape must name one of the inputs: {}",
         quoted_names(inputs));
  }
}

const Program& Session::program() const { return Engine::Impl::of(*engine_).program(); }

Dims Session::shape(const std::string& port) {
  const std::span<const int64_t> dims = unwrap(context().shape(port));
  return {dims.begin(), dims.end()};
}

// Names and paths may both hold '=', so a word is named only if it starts with an input's name.
std::map<std::string, std::string> Session::files_by_input() const {
  const std::vector<Port>& ports = engine_->inputs();
  std::map<std::string, std::string> files;
  std::vector<std::string> unnamed;
  for (const std::string& word : inputs_) {
    const auto port = std::find_if(ports.begin(), ports.end(),
                                   [&](const Port& p) { return word.starts_with(p.name + "="); });
    if (port != ports.end()) {
      if (files.emplace(port->name, word.substr(port->name.size() + 1)).second) continue;
      fail(ErrorCode::kInvalidArgument, "--input names '{}' twice", port->name);
    }
    if (word.find('=') != word.npos && !guarded([&] { File{word}; })) {
      fail("the engine has no input called '{}'; it has {}", word.substr(0, word.find('=')),
           quoted_names(ports));
    }
    unnamed.push_back(word);
  }
  auto next = unnamed.begin();
  for (const Port& port : ports) {
    if (next != unnamed.end() && files.emplace(port.name, *next).second) ++next;
  }
  if (next != unnamed.end()) {
    fail(ErrorCode::kInvalidArgument, "no input is left for {}; the engine has {}", *next,
         quoted_names(ports));
  }
  return files;
}

// To the library a wrong shape is a wrong call. Here it is what a file holds.
void Session::set_shape(const Port& port, const Dims& dims) {
  const Status status = context().set_shape(port.name, dims);
  if (!status) fail("{}", status.error().message);
  if (copies_ != nullptr) (*copies_)[port.name] = Array(port.type, dims);
}

void Session::write(const Port& port, int64_t offset, std::span<const std::byte> bytes) {
  unwrap(context().write(port.name, bytes, offset));
  if (copies_ == nullptr) return;
  std::copy(bytes.begin(), bytes.end(), copies_->at(port.name).bytes().begin() + offset);
}

void Session::fill_input(const Port& port, const Array& values) {
  set_shape(port, values.dims());
  write(port, 0, values.converted(port.type).bytes());
}

void Session::fill_picture(const Port& port, const Image& image, const TakePiece& write) {
  const auto accepts = [&](const Dims& dims) {
    return engine_->inputs().size() > 1 ||
           (context_->set_shape(port.name, dims) && context_->shape(engine_->outputs()[0].name));
  };
  const ImageTensor tensor(image, port, exported_ ? exported_->fit() : Fit::kStretch, accepts);
  const auto is_even = [](const std::array<float, 3>& values) {
    return values[0] == values[1] && values[1] == values[2];
  };
  for (const std::string& flag : flags_.pictures.given) {
    if (!is_float(port.type) && flag != "--bgr") {
      fail(ErrorCode::kInvalidArgument,
           "{} cannot apply, since the input is {} and takes the pixels as they are", flag,
           name_of(port.type));
    }
    if (tensor.channels() == 1 &&
        !is_even(flag == "--mean" ? flags_.pictures.normalization.mean
                                  : flags_.pictures.normalization.deviation)) {
      fail(ErrorCode::kInvalidArgument,
           "--mean and --std take one number each for an input of one channel");
    }
  }
  if (image.is_deep() && traits_of(port.type).highest < 65535 && !is_float(port.type)) {
    warn(fmt::format("{} has 16 bits a sample, and is cut to 8 for an input of {}", image.path(),
                     name_of(port.type)));
  }
  if (const int64_t held = tensor.reading_bytes(); held > 0) {
    headroom().claim(held + kMiB,
                     image.decoding_bytes() > 0
                         ? "a progressive JPEG or an interlaced PNG is held whole, and this one"
                         : "turning it upright");
  }
  set_shape(port, tensor.dims());
  tensor.read(flags_.pictures.normalization, write);
  malloc_trim(0);  // the run needs the room
  if (!picture_) picture_ = tensor;
}

void Session::fill_input(const Port& port, const std::string& path) {
  const TakePiece write = [&](int64_t offset, std::span<const std::byte> bytes) {
    this->write(port, offset, bytes);
  };
  const std::string place = fmt::format("{} as input '{}'", path, port.name);
  if (is_image(File(path))) {
    const Image image(path);
    return at_place(place, [&] { fill_picture(port, image, write); });
  }
  const TensorFile tensor(path);
  at_place(path, [&] { set_shape(port, tensor.dims()); });
  at_place(place, [&] { tensor.read(port.type, write); });
}

std::vector<const Port*> Session::fill_inputs() {
  const std::map<std::string, std::string> files = files_by_input();
  std::vector<const Port*> left;
  for (const Port& port : engine_->inputs()) {
    const auto file = files.find(port.name);
    file == files.end() ? left.push_back(&port) : fill_input(port, file->second);
  }
  if (!picture_ && !flags_.pictures.given.empty() && !flags_.calibrating.has_samples()) {
    fail(ErrorCode::kInvalidArgument, "{} is for JPEG and PNG inputs, and there is none",
         flags_.pictures.given[0]);
  }
  return left;
}

void Session::make_up_input(const Port& port) {
  const auto& shapes = flags_.import_options.shapes;
  const auto given = shapes.find(shapes.contains(port.name) ? port.name : "");
  const bool is_fixed = given != shapes.end() && given->second.min == given->second.max;
  set_shape(port, is_fixed ? given->second.max : usual_dims(program(), port));

  // Not zeros: a processor that multiplies them draws less power, and may run faster.
  const Array values(DataType::kFloat32, {4099});
  uint32_t state = 1;
  for (float& value : values.as<float>()) {
    state = state * 1664525 + 1013904223;
    value = is_float(port.type) ? static_cast<float>(state >> 8) * 0x1p-23F - 1 : 1;
  }
  const Array typed = values.converted(port.type);
  const std::span<const std::byte> piece = typed.bytes();
  const int64_t bytes = element_count(shape(port.name)) * size_of(port.type);
  for (int64_t done = 0; done < bytes; done += std::ssize(piece)) {
    write(port, done, piece.first(std::min(std::ssize(piece), bytes - done)));
  }
}

}  // namespace tare::cli
