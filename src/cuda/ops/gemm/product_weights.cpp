// Packs a product's constant weights as [part][column][tap][channel], a few columns at a time.
#include <algorithm>
#include <array>

#include "cuda/ops/gemm/atoms.h"
#include "cuda/ops/gemm/product_source.h"
#include "graph/elements.h"

namespace tare::cuda {
namespace {

constexpr int64_t kPieceElements = int64_t{1} << 20;

struct Packing {
  enum class Source : uint8_t { kConv, kTransposedConv, kMatMul };

  ConstantPtr weights;
  Source source;
  int64_t parts;  // with weights of their own; the groups of a forward convolution count as columns
  int64_t columns;
  int64_t taps;
  int64_t channels;
  int64_t padded_channels;
  int64_t column_length;
  ProductFormat::Weights arrangement;

  Box window(int64_t part, const Range& some_columns) const {
    Box box = whole(to_shape(weights->dims()));
    if (source == Source::kConv) {
      box[0] = some_columns;
    } else if (source == Source::kTransposedConv) {
      box[0] = {part * channels, (part + 1) * channels};
      box[1] = some_columns;
    } else {
      box.back() = some_columns;
      for (size_t axis = box.size() - 2; axis-- > 0; part /= weights->dims()[axis]) {
        const int64_t at = part % weights->dims()[axis];
        box[axis] = {at, at + 1};
      }
    }
    return box;
  }

  // Of a column, a tap and a channel, within a window of `count` columns.
  Dims strides(int64_t count) const {
    if (source == Source::kConv) return {channels * taps, 1, taps};
    return {taps, 1, count * taps};
  }
};

// A thread loads four neighbouring bytes, and multiplies them as depths t, t + 1, t + 8 and t + 9.
void interleave(std::span<std::byte> bytes) {
  for (size_t start = 0; start < bytes.size(); start += 16) {
    std::array<std::byte, 16> plain = {};
    std::copy_n(&bytes[start], plain.size(), plain.begin());
    for (size_t i = 0; i < plain.size(); ++i) {
      bytes[start + i] = plain[i / 4 * 2 + i % 2 + i / 2 % 2 * 8];
    }
  }
}

void write(const Packing& packing, Sink& sink) {
  using Weights = ProductFormat::Weights;
  if (packing.column_length == 0) return;
  const int64_t step = std::max<int64_t>(kPieceElements / packing.column_length, 1);
  for (int64_t part = 0; part < packing.parts; ++part) {
    for (int64_t first = 0; first < packing.columns; first += step) {
      const int64_t count = std::min(step, packing.columns - first);
      const Array piece = packing.weights->read(packing.window(part, {first, first + count}));
      const Array packed(piece.type(), {count, packing.column_length});
      copy({count, packing.taps, packing.channels}, piece, {packing.strides(count)}, packed,
           {{packing.column_length, packing.padded_channels, 1}});
      if (packing.arrangement == Weights::kInterleaved) interleave(packed.bytes());
      if (packing.arrangement == Weights::kRounded) round_to_tf32(packed.bytes());
      if (packing.arrangement == Weights::kSplit) split_to_bfloat16(packed.bytes(), 8);
      sink.write(packed.bytes());
    }
  }
}

}  // namespace

std::vector<PackedWeight> packed_weights(const Problem& problem, const Product& product,
                                         const ProductFormat& format) {
  using Source = Packing::Source;
  const ConstantPtr& weights = problem.inputs[1].constant;
  if (!weights) return {};
  const Dims& dims = weights->dims();
  const int64_t channels = product.channels.constant();
  Packing packing = {.weights = weights,
                     .source = Source::kMatMul,
                     .parts = element_count(std::span(dims).first(dims.size() - 2)),
                     .columns = dims[product.b_column_axis],
                     .taps = 1,
                     .channels = channels,
                     .padded_channels = round_up(channels, format.channel_step),
                     .column_length = format.column_length(product),
                     .arrangement = format.weights};
  if (!product.filter.empty()) {
    packing.source = product.transposed ? Source::kTransposedConv : Source::kConv;
    packing.parts = product.transposed ? product.groups : 1;
    packing.taps = element_count(std::span(dims).subspan(2));
  }
  return {
      {.view = 1,
       .layout = fmt::format("columns {} {} {} {} {}", static_cast<int>(packing.source),
                             packing.parts, packing.padded_channels, packing.column_length,
                             static_cast<int>(packing.arrangement)),
       .bytes = packing.parts * packing.columns * packing.column_length * size_of(weights->type()),
       .write = [packing](Sink& sink) { write(packing, sink); }}};
}

}  // namespace tare::cuda
