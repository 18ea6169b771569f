#include "cuda/ops/gemm/product_source.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "cuda/ops/sweep.h"

namespace tare::cuda {
namespace {

constexpr int kFixedBits = 2;  // of a row's mask, before those of the taps

Dim stride_of(const Strided& tensor, int axis) {
  return tensor.shape[axis] == 1 ? Dim(0) : tensor.strides[axis];
}

// The x below `modulus` for which x * number leaves 1. The two have no common factor.
int64_t inverse_of(int64_t number, int64_t modulus) {
  int64_t x = 0;
  while (modulus > 1 && x * number % modulus != 1) ++x;
  return x;
}

void declare_a(const Strided& a, const Product& product, KernelSource& source) {
  Shape row_strides;
  Shape part_strides;
  for (int axis = 0; axis < a.rank(); ++axis) {
    row_strides.push_back(stride_of(a, axis));
    const bool is_phase = !product.filter.empty() && axis >= 2;
    const Dim length = axis == product.column_axis ? product.channels : Dim(is_phase ? 0 : 1);
    part_strides.push_back(product.parts[axis] == 1 ? Dim(0) : row_strides.back() * length);
  }
  source.tensor("a", 0);
  source.dims("a_row_stride", row_strides);
  source.dims("a_part_stride", part_strides);
  source.dim("a_depth_stride", row_strides[product.column_axis]);
}

void declare_b(const Strided& b, const Product& product, const ProductFormat& format,
               KernelSource& source) {
  const bool is_conv = !product.filter.empty();
  Shape part_strides(b.rank());
  Shape filter_strides(product.filter.size());
  Dim column_stride = stride_of(b, product.b_column_axis);
  if (b.constant) {
    int64_t stride = round_up(product.channels.constant(), format.channel_step);
    for (size_t i = product.filter.size(); i-- > 0; stride *= product.filter[i].size) {
      filter_strides[i] = stride;
    }
    column_stride = format.column_length(product);
    stride = column_stride.constant() * product.columns.constant();
    for (int axis = is_conv ? 1 : b.rank() - 3; axis >= 0; --axis) {
      part_strides[axis] = stride;
      stride *= product.parts[axis].at_max();
    }
  } else if (is_conv) {
    part_strides[1] = stride_of(b, 0) * (product.transposed ? product.channels : product.columns);
    for (int axis = 2; axis < b.rank(); ++axis) filter_strides[axis - 2] = stride_of(b, axis);
  } else {
    for (int axis = 0; axis < b.rank() - 2; ++axis) part_strides[axis] = stride_of(b, axis);
  }
  source.tensor("b", 1);
  source.dims("b_filter_stride", filter_strides);
  source.dims("b_part_stride", part_strides);
  source.dim("b_column_stride", column_stride);
  source.dim("b_depth_stride", b.constant ? Dim(1) : stride_of(b, product.b_depth_axis));
}

void declare_filter(const Product& product, KernelSource& source) {
  using Sliding = ops::Sliding;
  const auto table = [&](const char* name, auto field) {
    Dims values;
    for (const Sliding& sliding : product.filter) values.push_back(std::invoke(field, sliding));
    source.constants(name, values);
  };
  const auto is_checked = [&](const Sliding& s) {
    return product.transposed || s.pad_begin.highest() > 0 || s.pad_end.highest() > 0;
  };
  const auto spacing = [](const Sliding& s) { return s.dilation / std::gcd(s.stride, s.dilation); };
  table("kFilterSize", &Sliding::size);
  table("kFilterDilation", &Sliding::dilation);
  table("kFilterStep", [&](const Sliding& s) { return product.filter_step(s); });
  table("kMostTaps", [&](const Sliding& s) { return product.most_taps(s); });
  table("kPhases", [&](const Sliding& s) { return product.transposed ? s.stride : 1; });
  table("kInputStep", [&](const Sliding& s) { return product.transposed ? 1 : s.stride; });
  table("kTapStep",
        [&](const Sliding& s) { return product.transposed ? -spacing(s) : s.dilation; });
  table("kInverse",
        [&](const Sliding& s) { return inverse_of(spacing(s), product.filter_step(s)); });
  table("kIsChecked", is_checked);
  int64_t bits = kFixedBits;
  table("kFirstBit", [&](const Sliding& s) {
    return std::exchange(bits, bits + (is_checked(s) ? product.most_taps(s) : 0));
  });
  source.flag("kMasksTaps", bits <= 32);
  source.flag("kTransposed", product.transposed);
  source.flag("kEvenPhases", product.has_even_phases());
  source.constant("kSpatialAxes", std::ssize(product.filter));
  Shape pads;
  for (const Sliding& sliding : product.filter) pads.push_back(sliding.pad_begin);
  source.dims("pad", pads);
}

}  // namespace

int64_t ProductFormat::column_length(const Product& product) const {
  int64_t length = round_up(product.channels.constant(), channel_step);
  for (const ops::Sliding& sliding : product.filter) length *= sliding.size;
  return round_up(length, column_step);
}

void declare_product(const Problem& problem, const Product& product, const ProductFormat& format,
                     KernelSource& source) {
  const auto varies = [](const Dim& extent) { return extent != 1; };
  const auto outermost = std::find_if(product.rows.begin(), product.rows.end(), varies);
  source.constant("kOutermostRowAxis", outermost - product.rows.begin());
  source.constant("kColumnAxis", product.column_axis);
  source.constant("kChunk", format.chunk);
  source.constant("kChannelStep", format.channel_step);
  source.flag("kPackedB", problem.inputs[1].constant != nullptr);
  source.dims("parts", at_least_one(product.parts));
  source.dims("rows", at_least_one(product.rows));
  source.dim("part_count", max(element_count(product.parts), 1));
  source.dim("row_count", element_count(product.rows));
  source.dim("columns", product.columns);
  source.dim("channels", product.channels);
  declare_filter(product, source);
  declare_a(problem.inputs[0], product, source);
  declare_b(problem.inputs[1], product, format, source);
  source.epilogue();
}

int channel_run(const Strided& tensor, int axis, const Product& product, int most) {
  return whole_run(product.channels, std::min(most, run_length(tensor, axis)));
}

}  // namespace tare::cuda
