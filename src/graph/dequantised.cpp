#include "graph/dequantised.h"

#include <algorithm>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare {
namespace {

class Dequantised final : public Constant {
 public:
  Dequantised(QuantisedWeights parts, DataType type)
      : Constant(type, parts.integers->dims()), parts_(std::move(parts)) {}

  const QuantisedWeights& parts() const { return parts_; }

  Array read(const Box& window) const override {
    const Array integers = parts_.integers->read(window).converted(DataType::kFloat32);
    if (integers.count() == 0) return integers.converted(type());
    const Dims& blocks = parts_.blocks;
    Box covered;
    for (size_t axis = 0; axis < window.size(); ++axis) {
      covered.push_back(
          {floor_div(window[axis].begin, blocks[axis]), ceil_div(window[axis].end, blocks[axis])});
    }
    const Array steps = parts_.steps->read(covered).converted(DataType::kFloat32);
    const Array zeros = parts_.zeros ? parts_.zeros->read(covered).converted(DataType::kFloat32)
                                     : Array(DataType::kFloat32, steps.dims());

    // For each position of each axis, how far its block is into those two.
    std::vector<Dims> offsets;
    const Dims strides = strides_of(steps.dims());
    for (size_t axis = 0; axis < window.size(); ++axis) {
      const int64_t begin = window[axis].begin.constant();
      Dims& own = offsets.emplace_back(integers.dims()[axis]);
      for (int64_t i = 0; i < std::ssize(own); ++i) {
        own[i] = ((begin + i) / blocks[axis] - begin / blocks[axis]) * strides[axis];
      }
    }
    if (offsets.empty()) offsets.push_back({0});
    Dims rows = integers.dims();
    rows.resize(offsets.size() - 1);
    const Array result(DataType::kFloat32, integers.dims());
    const float* from = integers.as<float>().data();
    float* to = result.as<float>().data();
    for_each_index(rows, [&](const Dims& index, int64_t) {
      int64_t row = 0;
      for (size_t axis = 0; axis < index.size(); ++axis) row += offsets[axis][index[axis]];
      const float* step = steps.as<float>().data() + row;
      const float* zero = zeros.as<float>().data() + row;
      for (const int64_t at : offsets.back()) *to++ = (*from++ - zero[at]) * step[at];
    });
    return result.converted(type());
  }

 private:
  QuantisedWeights parts_;
};

// Unsigned integers, less a number.
class Recentred final : public Constant {
 public:
  Recentred(ConstantPtr source, int less, DataType type)
      : Constant(type, source->dims()), source_(std::move(source)), less_(less) {}

  Array read(const Box& window) const override {
    const Array from = source_->read(window);
    Array to(type(), from.dims());
    std::transform(from.as<uint8_t>().begin(), from.as<uint8_t>().end(), to.as<int8_t>().begin(),
                   [less = less_](uint8_t value) { return static_cast<int8_t>(value - less); });
    return to;
  }

 private:
  ConstantPtr source_;
  int less_;
};

class UnpackedBytes final : public Constant {
 public:
  UnpackedBytes(ConstantPtr bytes, int bits, const Dims& dims)
      : Constant(bits <= 4 ? DataType::kUint4 : DataType::kUint8, dims),
        bytes_(std::move(bytes)),
        bits_(bits) {}

  Array read(const Box& window) const override {
    Array result(type(), dims_at_max(shape_of(window)));
    if (result.count() == 0) return result;
    const int64_t first = window.back().begin.constant() * bits_;
    const int64_t end = window.back().end.constant() * bits_;
    Box covered = window;
    covered.back() = {first / 8, ceil_div(end, 8)};
    const Array bytes = bytes_->read(covered);
    const int bits = bits_;
    uint8_t* to = result.as<uint8_t>().data();
    for (int64_t row = 0; row < bytes.count(); row += bytes.dims().back()) {
      const uint8_t* from = bytes.as<uint8_t>().data() + row;
      for (int64_t bit = first % 8; bit < end - first / 8 * 8; bit += bits) {
        *to++ = from[bit >> 3] >> (bit & 7) & ((1 << bits) - 1);
      }
    }
    return result;
  }

 private:
  ConstantPtr bytes_;
  int bits_;
};

}  // namespace

Dims blocks_of(const Dims& dims, const Dims& steps) {
  Dims blocks;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    blocks.push_back(steps[axis] == 1 ? std::max<int64_t>(dims[axis], 1) : 1);
  }
  return blocks;
}

ConstantPtr dequantised(QuantisedWeights weights, DataType type) {
  auto& [integers, steps, zeros, blocks] = weights;
  Dims counts = integers->dims();
  for (size_t axis = 0; axis < counts.size(); ++axis)
    counts[axis] = ceil_div(counts[axis], blocks[axis]);
  for (const ConstantPtr& part : {steps, zeros}) {
    if (!part || part->dims() == counts || element_count(counts) == 0) continue;
    fail("weights of {} in blocks of {} need {} scales and zero points, not {}",
         text(integers->dims()), text(blocks), text(counts), text(part->dims()));
  }
  if (const TypeTraits& traits = traits_of(integers->type()); traits.lowest == 0) {
    const int half = 1 << (traits.bits - 1);
    if (!zeros) zeros = Constant::of({DataType::kUint8, steps->dims()});
    integers = std::make_shared<Recentred>(integers, half,
                                           traits.bits == 4 ? DataType::kInt4 : DataType::kInt8);
    zeros = std::make_shared<Recentred>(zeros, half, DataType::kInt8);
  }
  if (zeros) {
    const Array all = zeros->read();
    const auto is_zero = [](std::byte byte) { return byte == std::byte(); };
    if (std::all_of(all.bytes().begin(), all.bytes().end(), is_zero)) zeros = nullptr;
  }
  if (zeros && zeros->type() == DataType::kInt4)
    zeros = std::make_shared<Recentred>(zeros, 0, DataType::kInt8);
  return std::make_shared<Dequantised>(std::move(weights), type);
}

const QuantisedWeights* parts_of(const Constant& constant) {
  const auto* own = dynamic_cast<const Dequantised*>(&constant);
  return own == nullptr ? nullptr : &own->parts();
}

bool shows_dequantised(const Constant& constant) {
  const Derivation* how = constant.derivation();
  return how != nullptr ? how->op->is_view() && shows_dequantised(*how->inputs[0])
                        : parts_of(constant) != nullptr;
}

ConstantPtr unpacked(ConstantPtr bytes, int bits, int64_t extent) {
  Dims dims = bytes->dims();
  ensure(size_of(bytes->type()) == 1 && 8 % bits == 0 && extent * bits <= dims.back() * 8,
         "the bytes hold what is unpacked");
  dims.back() = extent;
  return std::make_shared<UnpackedBytes>(std::move(bytes), bits, dims);
}

}  // namespace tare
