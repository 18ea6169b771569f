#include "quantise/samples.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/failure.h"
#include "io/pictures/export.h"
#include "io/pictures/image_tensor.h"
#include "io/tensors/npz.h"

namespace tare::quantise {
namespace {

constexpr size_t kMostFiles = 1'000'000;

Dims dims_where(const Graph& graph, const Shape& shape, int64_t Symbol::*which) {
  Dims symbols;
  for (const Symbol& symbol : graph.symbols) symbols.push_back(symbol.*which);
  return dims_at(shape, symbols);
}

std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

class CallersSamples final : public Samples {
 public:
  CallersSamples(const Graph& graph, const Calibration& calibration)
      : graph_(graph), calibration_(calibration) {}

  std::optional<Batch> next() override {
    std::vector<Calibration::Input> inputs;
    for (const Graph::Port& port : graph_.inputs) {
      const Value& value = graph_[port.value];
      const Dims dims = dims_where(graph_, value.shape, &Symbol::usual);
      inputs.push_back({port.name, value.type, dims,
                        std::vector<std::byte>(element_count(dims) * size_of(value.type))});
    }
    if (!calibration_.next_batch(inputs)) return {};
    if (inputs.size() != graph_.inputs.size())
      fail(ErrorCode::kInvalidArgument, "a batch has {} inputs, and the network {}", inputs.size(),
           graph_.inputs.size());
    Batch batch;
    for (const Calibration::Input& input : inputs) {
      if (std::ssize(input.bytes) != element_count(input.dims) * size_of(input.type)) {
        fail(ErrorCode::kInvalidArgument, "input '{}' of {} was given {} bytes", input.name,
             text(input.dims), input.bytes.size());
      }
      const Array array(input.type, input.dims);
      std::copy(input.bytes.begin(), input.bytes.end(), array.bytes().begin());
      batch.push_back(array.converted(graph_[graph_.inputs[batch.size()].value].type));
    }
    return batch;
  }

 private:
  const Graph& graph_;
  const Calibration& calibration_;
};

// A batch has as few pictures as the input takes, at its usual size. The last is filled up from the
// start.
class PictureSamples final : public Samples {
 public:
  PictureSamples(const Graph& graph, const Calibration::Pictures& how,
                 std::vector<std::string> paths)
      : how_{how.scale, how.mean, how.deviation, how.bgr}, paths_(std::move(paths)) {
    if (graph.inputs.size() != 1) {
      fail(
          "pictures can calibrate a network with one input, and this has {}; give a .npz file with "
          "an array for each",
          graph.inputs.size());
    }
    const Value& input = graph[graph.inputs[0].value];
    Dims dims = dims_where(graph, input.shape, &Symbol::usual);
    if (input.rank() == 4) {
      images_ = std::max<int64_t>(dims_where(graph, input.shape, &Symbol::min)[0], 1);
      dims[0] = 1;
    }
    port_ = {graph.inputs[0].name, input.type, dims, dims};
    if (const std::optional<Export> exported = Export::of(graph.metadata)) fit_ = exported->fit();
  }

  size_t total() const override { return ceil_div(std::ssize(paths_), images_); }

  std::optional<Batch> next() override {
    if (next_ >= paths_.size()) return {};
    Array batch;
    for (int64_t i = 0; i < images_; ++i) {
      const ImageTensor picture(Image(paths_[next_++ % paths_.size()]), port_, fit_);
      Dims dims = picture.dims();
      dims[0] *= images_;
      if (i == 0) batch = Array(port_.type, dims);
      std::byte* const to = batch.bytes().data() + batch.bytes().size() / images_ * i;
      picture.read(how_, [&](int64_t offset, std::span<const std::byte> bytes) {
        std::memcpy(to + offset, bytes.data(), bytes.size());
      });
    }
    return Batch{batch};
  }

 private:
  Normalization how_;
  std::vector<std::string> paths_;
  Port port_;
  Fit fit_ = Fit::kStretch;
  int64_t images_ = 1;
  size_t next_ = 0;
};

// One input's samples in a file: whole inputs along an axis more, or items along the input's first.
class Stack {
 public:
  Stack(const Graph& graph, const Graph::Port& port, const Npy& npy)
      : elements_(npy.elements), type_(graph[port.value].type) {
    const Shape& shape = graph[port.value].shape;
    const Dims least = dims_where(graph, shape, &Symbol::min);
    const Dims& given = elements_->dims();
    if (given.size() == least.size() + 1) {
      dims_.assign(given.begin() + 1, given.end());
    } else if (given.size() == least.size() && !given.empty()) {
      dims_ = given;
      items_ = dims_[0] = std::max<int64_t>(least[0], 1);
    }
    bool fits = dims_.size() == least.size() && element_count(given) > 0 && !given.empty();
    for (size_t axis = 0; fits && axis < least.size(); ++axis)
      fits = dims_[axis] >= least[axis] && dims_[axis] <= shape[axis].at_max();
    if (!fits)
      fail("it is {}, which is no stack of samples for input '{}' of {}", text(given), port.name,
           text(shape));
    if (is_float(elements_->type()) != is_float(type_)) {
      fail("it is {}, and input '{}' is {}", name_of(elements_->type()), port.name, name_of(type_));
    }
  }

  int64_t batches() const { return ceil_div(elements_->dims()[0], items_); }

  Array batch(int64_t number) const {
    Array batch(type_, dims_);
    for (int64_t i = 0; i < items_; ++i) {
      const int64_t item = (number * items_ + i) % elements_->dims()[0];
      const Array part = elements_->read(0, item, item + 1).converted(type_);
      std::copy(part.bytes().begin(), part.bytes().end(),
                batch.bytes().data() + i * part.bytes().size());
    }
    return batch;
  }

 private:
  ConstantPtr elements_;
  DataType type_;
  Dims dims_;
  int64_t items_ = 1;  // of the file's first axis in a batch
};

class FileSamples final : public Samples {
 public:
  FileSamples(const Graph& graph, std::vector<std::string> paths)
      : graph_(graph), paths_(std::move(paths)) {
    open_next();
  }

  size_t total() const override { return paths_.size() == 1 ? stacks_[0].batches() : 0; }

  std::optional<Batch> next() override {
    if (number_ == stacks_[0].batches()) {
      if (opened_ == paths_.size()) return {};
      open_next();
    }
    Batch batch;
    for (const Stack& stack : stacks_) batch.push_back(stack.batch(number_));
    ++number_;
    return batch;
  }

 private:
  void open_next() {
    const std::string& path = paths_[opened_++];
    std::map<std::string, Npy> arrays;
    if (extension_of(path) == ".npz") {
      arrays = open_npz(path);
    } else {
      const auto file = std::make_shared<const File>(path);
      arrays[""] = is_npy(*file) ? open_npy(file) : Npy{Constant::of(read_array(path))};
    }
    stacks_.clear();
    number_ = 0;
    for (const Graph::Port& port : graph_.inputs) {
      const auto found =
          arrays.size() == 1 && graph_.inputs.size() == 1 ? arrays.begin() : arrays.find(port.name);
      if (found == arrays.end())
        fail("{} has no array for input '{}'; a .npz file needs one named after each input", path,
             port.name);
      stacks_.push_back(at_place(path, [&] { return Stack(graph_, port, found->second); }));
      if (stacks_.back().batches() == stacks_[0].batches()) continue;
      fail("{} has {} batches for '{}', but {} for '{}'", path, stacks_[0].batches(),
           graph_.inputs[0].name, stacks_.back().batches(), port.name);
    }
  }

  const Graph& graph_;
  std::vector<std::string> paths_;
  size_t opened_ = 0;
  std::vector<Stack> stacks_;
  int64_t number_ = 0;
};

bool names_picture(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

bool names_sample(const std::string& path) {
  const std::string extension = extension_of(path);
  return names_picture(path) || extension == ".npy" || extension == ".npz" || extension == ".pb";
}

// In it and its subfolders, in the order of their names. Hidden ones and other kinds are passed
// over.
std::vector<std::string> samples_in(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  size_t seen = 0;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end;
       !error && entry != end; entry.increment(error)) {
    if (++seen > kMostFiles)
      fail("{} has over {} files; a few hundred samples are enough", folder, kMostFiles);
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (names_sample(entry->path())) {
      paths.push_back(entry->path());
    }
  }
  if (error) fail("cannot read {}: {}", folder, error.message());
  if (paths.empty()) fail("{} has no JPEG, PNG, .npy, .npz or .pb files to calibrate on", folder);
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

bool names_samples(const std::string& path) {
  std::error_code ignored;
  return names_sample(path) || std::filesystem::is_directory(path, ignored);
}

std::unique_ptr<Samples> open_samples(const Graph& graph, const Calibration& calibration) {
  if (calibration.next_batch) return std::make_unique<CallersSamples>(graph, calibration);
  const std::string& path = calibration.path;
  std::error_code ignored;
  std::vector<std::string> paths =
      std::filesystem::is_directory(path, ignored) ? samples_in(path) : std::vector{path};
  const auto pictures =
      static_cast<size_t>(std::count_if(paths.begin(), paths.end(), names_picture));
  if (pictures == paths.size())
    return std::make_unique<PictureSamples>(graph, calibration.pictures, std::move(paths));
  if (pictures > 0) fail("{} has both pictures and tensor files; calibrate on one kind", path);
  return std::make_unique<FileSamples>(graph, std::move(paths));
}

}  // namespace tare::quantise
