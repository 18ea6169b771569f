#include "import/onnx/tensors.h"

#include <sys/resource.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "base/failure.h"

namespace tare::onnx {
namespace {

namespace fs = std::filesystem;

int64_t number(const TensorProto& tensor, const std::string& key, int64_t fallback) {
  const auto found = tensor.external.find(key);
  if (found == tensor.external.end()) return fallback;
  const std::string& text = found->second;
  int64_t value = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 0) {
    fail("its external data has the {} '{}'", key, text);
  }
  return value;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

// A model may keep each tensor in a file of its own, and all of them stay open.
void make_room_for_files(size_t count) {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || count < limit.rlim_cur / 2) return;
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, 4 * count);
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

std::shared_ptr<const File> Tensors::open(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;

  std::error_code error;
  const fs::path model = fs::absolute(model_.file()->path(), error);
  const fs::path path = model.parent_path() / location;
  const fs::path real = fs::weakly_canonical(path, error);
  // Download caches link a model and its data into one other folder, so that one counts too.
  const bool inside = is_within(real, fs::weakly_canonical(model.parent_path(), error)) ||
                      is_within(real, fs::weakly_canonical(model, error).parent_path());
  if (error || !inside || fs::path(location).is_absolute() ||
      location.find('\0') != location.npos) {
    fail("its external data '{}' is outside the model's folder; put the file beside the model",
         location);
  }
  if (!fs::is_regular_file(real, error)) {
    fail("its external data {} is missing; copy that file along with the model", path.string());
  }
  make_room_for_files(files_.size());
  return files_[location] = std::make_shared<const File>(real.string());
}

ConstantPtr Tensors::constant(const TensorProto& tensor) {
  return at_place(fmt::format("tensor '{}'", tensor.name), [&] {
    if (!tensor.is_external) return inline_constant(tensor, model_);
    if (!tensor.external.contains("location")) fail("its external data has no location");
    const auto file = open(tensor.external.at("location"));
    const int64_t begin = number(tensor, "offset", 0);
    const int64_t end = checked_add(begin, number(tensor, "length", raw_size(tensor)));
    if (end > file->size()) {
      fail("{} is cut short: it has {} bytes of at least {}; copy or download it again",
           file->path(), file->size(), end);
    }
    return raw_constant(tensor, file, {begin, end});
  });
}

}  // namespace tare::onnx
