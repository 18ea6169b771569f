#include "cuda/ops/gemm/wgmma/wgmma_weights.h"

#include <algorithm>

#include "base/units.h"
#include "cuda/ops/gemm/wgmma/wgmma_tiling.h"

namespace tare::cuda {
namespace {

struct SlabPacking {
  ConstantPtr source;
  int in_axis;
  int out_axis;
  int64_t slice;    // channels
  int64_t taps;     // in K
  int64_t phases;   // in the columns
  int64_t columns;  // rounded up to the eight rows of the swizzle's pattern

  int64_t slice_elements() const { return taps * columns * slice; }
};

// Channels [first, first + slice) of `part`, as far as it has them.
template <class Element>
void pack_slice(const SlabPacking& packing, const Array& part, int64_t first, Element* to) {
  const Dims strides = dims_at_max(dense_strides(to_shape(part.dims())));
  const int64_t in_stride = strides[packing.in_axis];
  const int64_t out_channels = part.dims()[packing.out_axis];
  const int64_t count = std::min(packing.slice, part.dims()[packing.in_axis] - first);
  const Element* source = part.as<Element>().data() + first * in_stride;
  for (int64_t out = 0; out < out_channels; ++out) {
    // One of the two counts is 1, so `place` is the tap or the phase.
    for (int64_t place = 0; place < packing.taps * packing.phases; ++place) {
      const int64_t row = out + place * (packing.phases > 1 ? out_channels : packing.columns);
      const int64_t start = row * packing.slice;
      const int64_t flip = start >> 3 & (packing.slice - 8);
      const Element* from = source + out * strides[packing.out_axis] + place;
      for (int64_t c = 0; c < count; ++c) to[start + (c ^ flip)] = from[c * in_stride];
    }
  }
}

template <class Element>
void write_packed(const SlabPacking& packing, Sink& sink) {
  const int64_t channels = packing.source->dims()[packing.in_axis];
  const int64_t batch = std::max<int64_t>(1, 2 * kMiB / packing.slice_elements()) * packing.slice;
  std::vector<Element> packed;
  for (int64_t begin = 0; begin < channels; begin += batch) {
    const int64_t end = std::min(begin + batch, channels);
    const Array part = packing.source->read(packing.in_axis, begin, end);
    for (int64_t first = 0; first < end - begin; first += packing.slice) {
      packed.assign(packing.slice_elements(), 0);
      pack_slice(packing, part, first, packed.data());
      sink.write(std::as_bytes(std::span(packed)));
    }
  }
}

}  // namespace

PackedWeight pack_for_wgmma(const Problem& problem, const ImplicitGemm& gemm) {
  const SlabPacking packing = {
      problem.inputs[1].constant, gemm.weight_in_axis, gemm.weight_out_axis,
      slice_channels(gemm),       gemm.taps(),         gemm.phases(),
      round_up(gemm.columns(), 8)};
  const auto write = gemm.byte_weights ? write_packed<int8_t> : write_packed<uint16_t>;
  return {.view = 1,
          .layout = fmt::format("wgmma.in{}.taps{}", packing.in_axis, packing.taps),
          .bytes = size_of(packing.source->type()) * ceil_div(gemm.in_channels, packing.slice) *
                   packing.slice_elements(),
          .write = [=](Sink& sink) { write(packing, sink); }};
}

}  // namespace tare::cuda
