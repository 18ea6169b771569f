#include "graph/elements.h"

#include <algorithm>
#include <cstring>

#include "base/failure.h"
#include "base/formula.h"

namespace tare {
namespace {

template <class From, class To, class Convert>
void load_as(const Array& from, int64_t first, int64_t step, std::span<To> to, Convert convert) {
  const From* source = from.as<From>().data() + first;
  if (step == 0) return std::fill(to.begin(), to.end(), convert(*source));
  if constexpr (std::is_same_v<From, To>) {
    if (step == 1) return void(std::memcpy(to.data(), source, to.size_bytes()));
  }
  for (size_t i = 0; i < to.size(); ++i) to[i] = convert(source[i * step]);
}

template <class To, class From, class Convert>
void store_as(std::span<const From> from, const Array& to, int64_t first, Convert convert) {
  To* target = to.as<To>().data() + first;
  if constexpr (std::is_same_v<From, To>) {
    std::memcpy(target, from.data(), from.size_bytes());
  } else {
    for (size_t i = 0; i < from.size(); ++i) target[i] = static_cast<To>(convert(from[i]));
  }
}

struct Axis {
  int64_t extent = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Without axes of extent 1, with neighbours merged where both sides allow, and at least two.
std::vector<Axis> merged_axes(const Dims& dims, const Walk& source, const Walk& target) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < dims.size(); ++i) {
    const Axis axis{dims[i], source.strides[i], target.strides[i]};
    if (axis.extent == 1) continue;
    if (!axes.empty() && axes.back().from == axis.from * axis.extent &&
        axes.back().to == axis.to * axis.extent) {
      axes.back() = {axes.back().extent * axis.extent, axis.from, axis.to};
    } else {
      axes.push_back(axis);
    }
  }
  while (axes.size() < 2) axes.insert(axes.begin(), Axis{});
  // A transpose is copied by planes of the two axes along which either side is contiguous.
  const auto contiguous =
      std::find_if(axes.begin(), axes.end() - 1, [](const Axis& axis) { return axis.from == 1; });
  if (contiguous != axes.end() - 1) std::iter_swap(contiguous, axes.end() - 2);
  return axes;
}

template <class T>
void copy_plane(const T* from, T* to, Axis rows, Axis columns) {
  if (columns.from == 1 && columns.to == 1) {
    for (int64_t r = 0; r < rows.extent; ++r) {
      std::copy_n(from + r * rows.from, columns.extent, to + r * rows.to);
    }
    return;
  }
  constexpr int64_t kBand = 16;  // columns whose cache lines are read to the end before moving on
  constexpr int64_t kRows = 256;
  for (int64_t top = 0; top < rows.extent; top += kRows) {
    for (int64_t left = 0; left < columns.extent; left += kBand) {
      const int64_t right = std::min(left + kBand, columns.extent);
      for (int64_t r = top; r < std::min(top + kRows, rows.extent); ++r) {
        for (int64_t c = left; c < right; ++c) {
          to[r * rows.to + c * columns.to] = from[r * rows.from + c * columns.from];
        }
      }
    }
  }
}

template <class T>
void copy_axes(const T* from, T* to, std::span<const Axis> axes) {
  if (axes.size() == 2) return copy_plane(from, to, axes[0], axes[1]);
  for (int64_t i = 0; i < axes[0].extent; ++i) {
    copy_axes(from + i * axes[0].from, to + i * axes[0].to, axes.subspan(1));
  }
}

Dims offsets(const Dims& dims, const Dims& strides) {
  Dims result(element_count(dims));
  for_each_index(dims, [&](const Dims& index, int64_t i) { result[i] = dot(index, strides); });
  return result;
}

}  // namespace

template <class T>
void load(const Array& from, int64_t first, int64_t step, std::span<T> to) {
  const auto same = [](auto value) { return static_cast<T>(value); };
  switch (from.type()) {
    case DataType::kFloat32: return load_as<float>(from, first, step, to, same);
    case DataType::kFloat16:
      return load_as<uint16_t>(from, first, step, to,
                               [&](uint16_t bits) { return same(from_half(bits)); });
    case DataType::kInt64: return load_as<int64_t>(from, first, step, to, same);
    case DataType::kInt32: return load_as<int32_t>(from, first, step, to, same);
    case DataType::kInt8: return load_as<int8_t>(from, first, step, to, same);
    case DataType::kUint8: return load_as<uint8_t>(from, first, step, to, same);
    case DataType::kBool:
      return load_as<uint8_t>(from, first, step, to, [&](uint8_t b) { return same(b != 0); });
  }
}
template void load(const Array&, int64_t, int64_t, std::span<float>);
template void load(const Array&, int64_t, int64_t, std::span<int64_t>);

template <class T>
void store(std::span<const T> from, const Array& to, int64_t first) {
  const auto real = [](T value) { return static_cast<float>(value); };
  const auto integer = [type = to.type()](T value) { return cast_to_integer(value, type); };
  switch (to.type()) {
    case DataType::kFloat32: return store_as<float>(from, to, first, real);
    case DataType::kFloat16:
      return store_as<uint16_t>(from, to, first, [&](T value) { return to_half(real(value)); });
    case DataType::kInt64: return store_as<int64_t>(from, to, first, integer);
    case DataType::kInt32: return store_as<int32_t>(from, to, first, integer);
    default: return store_as<uint8_t>(from, to, first, integer);
  }
}
template void store(std::span<const float>, const Array&, int64_t);
template void store(std::span<const int64_t>, const Array&, int64_t);

Dims strides_of(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (size_t i = dims.size(); i-- > 1;) strides[i - 1] = checked_multiply(strides[i], dims[i]);
  return strides;
}

Walk walk_of(const Dims& dims, const Box& window) {
  Walk walk{strides_of(dims)};
  for (size_t i = 0; i < dims.size(); ++i) {
    walk.offset += window[i].begin.constant() * walk.strides[i];
  }
  return walk;
}

void copy(const Dims& dims, const Array& from, const Walk& source, const Array& to,
          const Walk& target) {
  ensure(from.type() == to.type(), "a copy keeps its type");
  if (element_count(dims) == 0) return;
  const std::vector<Axis> axes = merged_axes(dims, source, target);
  const auto copy_as = [&]<class T>(T) {
    copy_axes<T>(from.as<T>().data() + source.offset, to.as<T>().data() + target.offset, axes);
  };
  switch (size_of(from.type())) {
    case 1: return copy_as(uint8_t{});
    case 2: return copy_as(uint16_t{});
    case 4: return copy_as(uint32_t{});
    default: return copy_as(uint64_t{});
  }
}

Array cropped(const Array& array, const Box& window) {
  const Dims dims = dims_at_max(shape_of(window));
  if (dims == array.dims()) return array;
  Array part(array.type(), dims);
  copy(dims, array, walk_of(array.dims(), window), part, {strides_of(dims)});
  return part;
}

void paste(const Array& part, const Array& to, const Box& window) {
  copy(part.dims(), part, {strides_of(part.dims())}, to, walk_of(to.dims(), window));
}

Groups::Groups(const Dims& dims, std::span<const int> axes) {
  Dims outer = dims;
  Dims inner(dims.size(), 1);
  for (const int axis : axes) std::swap(outer[axis], inner[axis]);
  starts = offsets(outer, strides_of(dims));
  members = offsets(inner, strides_of(dims));
}

}  // namespace tare
