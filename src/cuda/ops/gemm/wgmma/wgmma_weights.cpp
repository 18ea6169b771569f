// Packs weights as [slice of channels][tap][column][channel], each slab as a stage will hold it.
#include "cuda/ops/gemm/wgmma/wgmma_weights.h"

#include <algorithm>
#include <cstring>

#include "base/units.h"
#include "graph/elements.h"

namespace tare::cuda {
namespace {

struct SlabPacking {
  ConstantPtr source;
  WgmmaLayer layer;
  int64_t slice;    // channels
  int64_t columns;  // rounded up to the rows of the swizzle's pattern, and of a shuffle

  int64_t slice_elements() const { return layer.product.taps() * columns * slice; }

  // The tap and the phase of each place in the filter. A transposed one is read backwards.
  std::vector<std::pair<int64_t, int64_t>> places() const {
    const Product& product = layer.product;
    Dims sizes;
    for (const ops::Sliding& sliding : product.filter) sizes.push_back(sliding.size);
    std::vector<std::pair<int64_t, int64_t>> all;
    for_each_index(sizes, [&](const Dims& at, int64_t /*flat*/) {
      auto& [tap, phase] = all.emplace_back();
      for (size_t i = 0; i < at.size(); ++i) {
        const size_t a = at.size() - i;
        const int64_t taps = product.window[a].size;
        tap = tap * taps + (product.transposed ? taps - 1 - at[i] / product.cell[a] : at[i]);
        phase = phase * product.cell[a] + at[i] % product.cell[a];
      }
    });
    return all;
  }

  // The reverse of column_of() in wgmma_results.cuh.
  int64_t row_of(int64_t column) const {
    if (!layer.has_quads()) return column;
    return column / 16 * 16 + column / 2 % 2 * 8 + column / 4 % 4 * 2 + column % 2;
  }
};

// Channels [first, first + slice) of `part`, as far as it has them.
template <class Element>
void pack_slice(const SlabPacking& packing, const Array& part, int64_t first, Element* to) {
  const Product& product = packing.layer.product;
  const Dims strides = strides_of(part.dims());
  const int64_t in_stride = strides[product.b_depth_axis];
  const int64_t out_channels = packing.layer.out_channels;
  const int64_t count = std::min(packing.slice, part.dims()[product.b_depth_axis] - first);
  const auto places = packing.places();
  for (int64_t out = 0; out < out_channels; ++out) {
    const Element* from =
        part.as<Element>().data() + first * in_stride + out * strides[product.b_column_axis];
    for (const auto& [tap, phase] : places) {
      const int64_t row = tap * packing.columns + packing.row_of(phase * out_channels + out);
      Element* line = to + row * packing.slice;
      for (int64_t c = 0; c < count; ++c) line[c] = from[c * in_stride];
      ++from;
    }
  }
}

// A piece is what becomes 16 bytes of shared memory.
template <int kPieceBytes>
void swizzle(std::span<const std::byte> from, int64_t row_pieces, std::byte* to) {
  for (int64_t piece = 0; piece < std::ssize(from) / kPieceBytes; ++piece) {
    std::memcpy(to + (piece ^ (piece / 8 & (row_pieces - 1))) * kPieceBytes,
                from.data() + piece * kPieceBytes, kPieceBytes);
  }
}

template <class Element>
void write_packed(const SlabPacking& packing, Sink& sink) {
  const WgmmaLayer& layer = packing.layer;
  const int64_t batch = std::max<int64_t>(1, 2 * kMiB / packing.slice_elements()) * packing.slice;
  std::vector<Element> packed;
  std::vector<std::byte> swizzled(packing.slice_elements() * sizeof(Element));
  for (int64_t begin = 0; begin < layer.in_channels; begin += batch) {
    const int64_t end = std::min(begin + batch, layer.in_channels);
    const Array part = packing.source->read(layer.product.b_depth_axis, begin, end);
    for (int64_t first = 0; first < end - begin; first += packing.slice) {
      packed.assign(packing.slice_elements(), 0);
      pack_slice(packing, part, first, packed.data());
      const std::span<std::byte> bytes = std::as_writable_bytes(std::span(packed));
      if (layer.multiplier.rounds()) round_to_tf32(bytes);
      if (layer.multiplier.splits) split_to_bfloat16(bytes, 16);
      (layer.byte_weights ? swizzle<8> : swizzle<16>)(bytes,
                                                      packing.slice * layer.element_bytes / 16,
                                                      swizzled.data());
      sink.write(swizzled);
    }
  }
}

}  // namespace

PackedWeight pack_for_wgmma(const Problem& problem, const WgmmaLayer& layer) {
  const auto packing = std::make_shared<const SlabPacking>(
      SlabPacking{problem.inputs[1].constant, layer, layer.slice_channels(),
                  round_up(layer.columns(), layer.has_quads() ? 16 : 8)});
  const int64_t bytes = size_of(packing->source->type());
  const auto write = bytes == 1   ? write_packed<uint8_t>
                     : bytes == 2 ? write_packed<uint16_t>
                                  : write_packed<uint32_t>;
  const PerAxis<int64_t>& cell = layer.product.cell;
  return {
      .view = 1,
      .layout = fmt::format("wgmma {}in {} by {} of {}, cells {} {} {}, quads {}",
                            layer.multiplier.label(), layer.product.b_depth_axis, packing->slice,
                            layer.element_bytes, cell[kW], cell[kH], cell[kD], layer.has_quads()),
      .bytes = bytes * ceil_div(layer.in_channels, packing->slice) * packing->slice_elements(),
      .write = [=](Sink& sink) { write(*packing, sink); }};
}

}  // namespace tare::cuda
