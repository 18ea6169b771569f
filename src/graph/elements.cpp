#include "graph/elements.h"

#include <algorithm>
#include <cstring>

#include "base/element.h"
#include "base/failure.h"

namespace tare {
namespace {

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
  with_element_type(from.type(), [&]<class Stored>(Stored) {
    const Stored* source = from.as<Stored>().data() + first;
    if (step == 0) return std::fill(to.begin(), to.end(), widened<T>(*source));
    if constexpr (std::is_same_v<Stored, T>) {
      if (step == 1) return void(std::memcpy(to.data(), source, to.size_bytes()));
    }
    for (size_t i = 0; i < to.size(); ++i) to[i] = widened<T>(source[i * step]);
  });
}
template void load(const Array&, int64_t, int64_t, std::span<float>);
template void load(const Array&, int64_t, int64_t, std::span<double>);
template void load(const Array&, int64_t, int64_t, std::span<int64_t>);

template <class T>
void store(std::span<const T> from, const Array& to, int64_t first) {
  with_element_type(to.type(), [&]<class Stored>(Stored) {
    Stored* target = to.as<Stored>().data() + first;
    if constexpr (std::is_same_v<Stored, T>) {
      std::memcpy(target, from.data(), from.size_bytes());
    } else {
      std::transform(from.begin(), from.end(), target, narrowed<Stored, T>);
    }
  });
}
template void store(std::span<const float>, const Array&, int64_t);
template void store(std::span<const double>, const Array&, int64_t);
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
