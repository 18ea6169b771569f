// The constants that are stored somewhere: in an array or in a file.
#include "graph/constant.h"

#include <algorithm>

#include "base/units.h"
#include "graph/elements.h"
#include "graph/rules.h"

namespace tare {
namespace {

class Held final : public Constant {
 public:
  explicit Held(Array array) : Constant(array.type(), array.dims()), array_(std::move(array)) {}
  Array read(const Box& window) const override { return cropped(array_, window); }

 private:
  Array array_;
};

class InFile final : public Constant {
 public:
  InFile(std::shared_ptr<const File> file, int64_t offset, DataType type, const Dims& dims)
      : Constant(type, dims), file_(std::move(file)), offset_(offset), strides_(strides_of(dims)) {}

  Array read(const Box& window) const override {
    Array result(type(), dims_at_max(shape_of(window)));
    if (result.count() > 0) read_from(0, walk_of(dims(), window).offset, result, 0);
    return result;
  }

 private:
  // A system call costs as much as copying this many bytes, so smaller gaps are read through.
  static constexpr int64_t kGap = 2 * kKiB;
  static constexpr int64_t kChunk = 256 * kKiB;

  // Fills the part of `result` at element `to` that spans the axes from `axis` inwards.
  void read_from(size_t axis, int64_t from, const Array& result, int64_t to) const {
    const Dims& extents = result.dims();
    const int64_t size = size_of(type());
    const int64_t count = element_count(std::span(extents).subspan(axis));
    if (extents.empty() || count == extents[axis] * strides_[axis]) {
      return file_->read(offset_ + from * size, result.bytes().subspan(to * size, count * size));
    }
    const int64_t inner = count / extents[axis];
    if ((strides_[axis] - inner) * size <= kGap && strides_[axis] * size <= kChunk) {
      return read_through(axis, from, result, to);
    }
    for (int64_t i = 0; i < extents[axis]; ++i) {
      read_from(axis + 1, from + i * strides_[axis], result, to + i * inner);
    }
  }

  void read_through(size_t axis, int64_t from, const Array& result, int64_t to) const {
    Dims part(result.dims().begin() + axis, result.dims().end());
    const Walk source{Dims(strides_.begin() + axis, strides_.end())};
    const Dims dense = strides_of(part);
    const int64_t rows = part[0];
    const int64_t step = std::min(rows, kChunk / (strides_[axis] * size_of(type())));
    const Array buffer(type(), {step * strides_[axis]});
    for (int64_t row = 0; row < rows; row += step) {
      part[0] = std::min(step, rows - row);
      int64_t reach = 1;
      for (size_t i = 0; i < part.size(); ++i) reach += (part[i] - 1) * source.strides[i];
      file_->read(offset_ + (from + row * strides_[axis]) * size_of(type()),
                  buffer.bytes().first(reach * size_of(type())));
      copy(part, buffer, source, result, {dense, to + row * dense[0]});
    }
  }

  std::shared_ptr<const File> file_;
  int64_t offset_;
  Dims strides_;
};

}  // namespace

ConstantPtr Constant::of(Array array) { return std::make_shared<Held>(std::move(array)); }

ConstantPtr Constant::in_file(std::shared_ptr<const File> file, int64_t offset, DataType type,
                              Dims dims) {
  const int64_t bytes = checked_multiply(element_count(dims), size_of(type));
  if (offset < 0 || bytes < 0 || checked_add(offset, bytes) > file->size()) {
    fail("{} is cut short: a {} tensor of {} needs {} bytes at {}, but the file has {}",
         file->path(), name_of(type), text(dims), bytes, offset, file->size());
  }
  return std::make_shared<InFile>(std::move(file), offset, type, dims);
}

Array Constant::read(int axis, int64_t begin, int64_t end) const {
  Box window = whole(to_shape(dims_));
  window[axis] = {begin, end};
  return read(window);
}

}  // namespace tare
