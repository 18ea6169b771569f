#include "import/darknet/weights.h"

#include <unistd.h>

#include <array>

#include "graph/elements.h"
#include "import/views.h"

namespace tare::darknet {
namespace {

constexpr int64_t kWidth = size_of(DataType::kFloat32);

// All different, so that nothing is folded or shared. Filters have both signs, as trained ones do;
// vectors are positive, as a variance must be.
class StandIn final : public Constant {
 public:
  StandIn(Dims dims, int64_t first)
      : Constant(DataType::kFloat32, std::move(dims)), first_(first) {}

  Array read(const Box& window) const override {
    const Array result(type(), dims_at_max(shape_of(window)));
    const Walk walk = walk_of(dims(), window);
    for_each_index(result.dims(), [&](const Dims& at, int64_t flat) {
      const auto mixed =
          static_cast<uint32_t>(first_ + walk.offset + dot(at, walk.strides)) * 2654435769U;
      result.as<float>()[flat] =
          (dims().size() > 1 ? -0.01F : 0.5F) + 0.02F * static_cast<float>(mixed) * 0x1p-32F;
    });
    return result;
  }

 private:
  int64_t first_;
};

}  // namespace

Weights::Weights(const std::string& path, bool may_stand_in, lower::Composer& composer)
    : composer_(composer) {
  if (may_stand_in && access(path.c_str(), F_OK) != 0) return;
  const auto opened = guarded([&] { return std::make_shared<const File>(path); });
  if (!opened) fail("{}; name the weights with --weights FILE", opened.error().message);
  file_ = *opened;
  std::array<int32_t, 2> version = {};
  if (file_->size() >= 8) file_->read(0, std::as_writable_bytes(std::span(version)));
  const auto [major, minor] = version;
  dense_transposed_ = major > 1000 || minor > 1000;
  // Three numbers of the version, then a count of images that grew to 64 bits in 0.2.
  header_ = int64_t{major} * 10 + minor >= 2 && !dense_transposed_ ? 20 : 16;
}

lower::Expr Weights::take(const Shape& shape, std::string_view role) {
  const int64_t offset = header_ + checked_multiply(taken_, kWidth);
  const int64_t count = element_count(shape).constant();
  taken_ = checked_add(taken_, count);
  const std::string name = fmt::format("{}.{}", composer_.layer, role);
  if (!file_)
    return composer_.constant(std::make_shared<StandIn>(dims_at_max(shape), offset), name);
  if (count > (file_->size() - offset) / kWidth) {
    return lower::filled(composer_, 0, DataType::kFloat32, shape);
  }
  return composer_.constant(
      Constant::in_file(file_, offset, DataType::kFloat32, dims_at_max(shape)), name);
}

void Weights::finish() const {
  const int64_t needed = header_ + checked_multiply(taken_, kWidth);
  if (!file_ || needed == file_->size()) return;
  fail("it calls for {} weights ({} bytes), but {} holds {} ({} bytes); that file is {}", taken_,
       needed, file_->path(), std::max<int64_t>(file_->size() - header_, 0) / kWidth, file_->size(),
       needed > file_->size() ? "cut short, or for another .cfg" : "for another .cfg");
}

}  // namespace tare::darknet
