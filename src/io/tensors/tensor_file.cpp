#include "io/tensors/tensor_file.h"

#include <algorithm>

#include "base/failure.h"
#include "base/formula.h"
#include "io/tensors/npy.h"
#include "io/tensors/runs.h"
#include "io/tensors/tensor_proto.h"

namespace tare {
namespace {

constexpr int64_t kSide = 128;  // a window holds about this number squared of elements

// Widens a window from its last axis backwards, or its first onwards, to runs of `count` elements.
void widen(Dims& window, const Dims& dims, int64_t count, bool from_first) {
  for (size_t i = 0; i < dims.size() && count > 1; ++i) {
    const size_t axis = from_first ? i : dims.size() - 1 - i;
    window[axis] = std::max(window[axis], std::min(dims[axis], count));
    count /= window[axis];
  }
}

// A column-major file is read in squares, whose runs are long both in the file and in the tensor.
Dims window_for(const Dims& dims, bool column_major) {
  Dims window(dims.size(), 1);
  widen(window, dims, column_major ? kSide : kSide * kSide, false);
  if (column_major) widen(window, dims, kSide, true);
  return window;
}

Array converted_exactly(const Array& array, DataType type) {
  if (!is_float(type) && type != array.type()) {
    const Array wide = array.converted(DataType::kInt64);
    for (const int64_t value : wide.as<int64_t>()) {
      if (value < 0 && array.type() == DataType::kUint64) {
        fail("the value {} does not fit in {}", static_cast<uint64_t>(value), name_of(type));
      }
      if (cast_to_integer(value, type) == value && (value >= 0 || type != DataType::kUint64))
        continue;
      fail("it holds {}, which does not fit in {}", value, name_of(type));
    }
  }
  return array.converted(type);
}

}  // namespace

TensorFile::TensorFile(const std::string& path) {
  auto file = std::make_shared<const File>(path);
  if (is_npy(*file)) {
    const Npy npy = open_npy(std::move(file));
    elements_ = npy.elements;
    column_major_ = npy.column_major;
  } else if (path.ends_with(".pb") || path.ends_with(".PB")) {
    elements_ = open_tensor_proto(std::move(file));
  } else if (path.ends_with(".npz")) {
    fail("{} is an archive of arrays; save each with numpy.save, or unzip it", path);
  } else {
    fail("{} is neither a NumPy .npy file nor an ONNX .pb tensor; pictures are read as JPEG or PNG",
         path);
  }
}

void TensorFile::read(DataType type, const TakePiece& take) const {
  if (is_float(type) != is_float(this->type())) {
    fail("it holds {} where {} is needed; convert it, as with NumPy's astype",
         name_of(this->type()), name_of(type));
  }
  if (element_count(dims()) == 0) return;
  const Dims extents = window_for(dims(), column_major_);
  Dims counts;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    counts.push_back(ceil_div(dims()[axis], extents[axis]));
  }
  const int64_t size = size_of(type);
  for_each_index(counts, [&](const Dims& index, int64_t /*flat*/) {
    Box window;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      const int64_t begin = index[axis] * extents[axis];
      window.push_back({begin, std::min(begin + extents[axis], dims()[axis])});
    }
    const Array part = converted_exactly(elements_->read(window), type);
    for_each_run(dims(), window, [&](int64_t to, int64_t from, int64_t count) {
      take(to * size, part.bytes().subspan(from * size, count * size));
    });
  });
}

}  // namespace tare
