// What `run`, `bench` and `check` share: an engine, loaded as the process's only tenant, and its
// inputs.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/common/build_flags.h"
#include "cli/common/headroom.h"
#include "engine/program.h"
#include "io/pictures/export.h"
#include "io/pictures/image_tensor.h"
#include "tare/generate.h"

namespace tare::cli {

class Session {
 public:
  void declare(Options& options, bool takes_engines = true);

  // Builds the model if it is one, loads the engine and makes a context.
  void open(std::initializer_list<std::string_view> allowed_build_flags = {});
  // The same for a decoder, whose context is the generator's.
  Generator& open_generator();

  // Frees the engine and its context. The picture stays.
  void close();

  // Fills the inputs that --input names, and gives the others.
  std::vector<const Port*> fill_inputs();
  // Fills an input with seeded values: floats from -1 to 1, or ones. Its shape is --shape's, or
  // else the one that the engine was tuned for.
  void make_up_input(const Port& port);
  void fill_input(const Port& port, const Array& values);

  // Keeps a copy of each input that is filled from now on, in `copies` by its name.
  void copy_inputs_to(std::map<std::string, Array>& copies) { copies_ = &copies; }

  const std::string& path() const { return path_; }
  BuildFlags& flags() { return flags_; }
  const Engine& engine() const { return *engine_; }
  const Program& program() const;
  Context& context() { return generator_ ? generator_->context() : *context_; }
  Dims shape(const std::string& port);
  int device() const { return flags_.build_options.device; }

  // The first picture among the inputs.
  const std::optional<ImageTensor>& picture() const { return picture_; }
  const std::optional<Export>& exported() const { return exported_; }
  Headroom headroom() const { return Headroom(engine_->ledger()); }
  double load_seconds() const { return load_seconds_; }

 private:
  void load(std::initializer_list<std::string_view> allowed_build_flags);
  std::map<std::string, std::string> files_by_input() const;
  void fill_input(const Port& port, const std::string& path);
  void fill_picture(const Port& port, const Image& image, const TakePiece& write);
  void fit_model_to_picture();
  void set_shape(const Port& port, const Dims& dims);
  void write(const Port& port, int64_t offset, std::span<const std::byte> bytes);

  std::string path_;
  std::vector<std::string> inputs_;
  bool skip_memory_check_ = false;
  BuildFlags flags_;

  std::optional<Engine> engine_;
  std::optional<Context> context_;
  std::optional<Export> exported_;
  std::optional<Generator> generator_;
  std::optional<ImageTensor> picture_;
  std::map<std::string, Array>* copies_ = nullptr;
  double load_seconds_ = 0;
};

Array read_output(Context& context, const std::string& name, DataType type);
std::string quoted_names(const std::vector<Port>& ports);

}  // namespace tare::cli
