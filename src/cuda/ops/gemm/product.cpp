#include "cuda/ops/gemm/product.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "cuda/ops/sweep.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"

namespace tare::cuda {
namespace {

constexpr int kFixedBits = 2;  // of a row's mask, before those of the taps
constexpr int kMostPhases = 32;

Product::Axis forward_axis(const ops::Sliding& sliding) {
  return {.phases = {{sliding.size, 0, -sliding.pad_begin}},
          .size = sliding.size,
          .input_step = sliding.stride,
          .tap_step = sliding.dilation,
          .is_checked = sliding.pad_begin.highest() > 0 || sliding.pad_end.highest() > 0};
}

// Result r * stride + phase takes tap t from input r + (phase + pad - t * dilation) / stride, where
// that is a whole number.
Product::Axis transposed_axis(const ops::Sliding& sliding) {
  const int64_t common = std::gcd(sliding.stride, sliding.dilation);
  Product::Axis axis = {.phases = std::vector<Product::Axis::Phase>(sliding.stride),
                        .size = sliding.size,
                        .tap_step = -sliding.dilation / common,
                        .filter_step = sliding.stride / common};
  for (int64_t phase = 0; phase < sliding.stride; ++phase) {
    for (int64_t tap = 0; tap < std::min(sliding.size, axis.filter_step); ++tap) {
      const int64_t spread = phase + sliding.pad_begin.constant() - tap * sliding.dilation;
      if (spread % sliding.stride != 0) continue;
      axis.phases[phase] = {ceil_div(sliding.size - tap, axis.filter_step), tap,
                            spread / sliding.stride};
    }
  }
  return axis;
}

int64_t mask_bits(const Product& product) {
  int64_t bits = kFixedBits;
  for (const Product::Axis& axis : product.axes) bits += axis.is_checked ? axis.most_taps() : 0;
  return bits;
}

Product conv_product(const Problem& problem, const ops::Conv& conv) {
  const Shape& y = problem.outputs[0].shape;
  Product product = {.operation = "conv",
                     .column_axis = 1,
                     .depth_axis = 1,
                     .parts = Shape(y.size(), 1),
                     .rows = y,
                     .columns = floor_div(y[1], conv.groups),
                     .channels = floor_div(problem.inputs[0].shape[1], conv.groups)};
  product.parts[1] = conv.groups;
  product.rows[1] = 1;
  for (size_t axis = 2; axis < y.size(); ++axis) {
    const ops::Sliding& sliding = conv.axes[axis - 2];
    if (!conv.transposed) {
      product.axes.push_back(forward_axis(sliding));
    } else if (!sliding.pad_begin.is_constant() || sliding.stride > kMostPhases) {
      product.declined = fmt::format("needs fixed padding and strides up to {}", kMostPhases);
    } else {
      product.axes.push_back(transposed_axis(sliding));
      product.parts[axis] = sliding.stride;
      product.rows[axis] = ceil_div(y[axis], sliding.stride);
    }
  }
  if (mask_bits(product) > 64) product.declined = "the filter is too long";
  if (!problem.inputs[1].constant) product.declined = "needs constant weights";
  return product;
}

Product matmul_product(const Problem& problem) {
  const Shape& y = problem.outputs[0].shape;
  const int last = problem.outputs[0].rank() - 1;
  Product product = {.operation = "matmul",
                     .column_axis = last,
                     .depth_axis = last,
                     .parts = Shape(y.size(), 1),
                     .rows = y,
                     .columns = y[last],
                     .channels = problem.inputs[0].shape[last]};
  product.rows[last] = 1;
  for (int axis = 0; axis < last - 1; ++axis) {
    if (problem.inputs[1].shape[axis] != 1) std::swap(product.parts[axis], product.rows[axis]);
  }
  return product;
}

Dim stride_of(const Strided& tensor, int axis) {
  return tensor.shape[axis] == 1 ? Dim(0) : tensor.strides[axis];
}

void declare_a(const Strided& a, const Product& product, KernelSource& source) {
  Shape row_strides;
  Shape part_strides;
  for (int axis = 0; axis < a.rank(); ++axis) {
    row_strides.push_back(stride_of(a, axis));
    const bool is_phase = !product.axes.empty() && axis >= 2;
    const Dim length = axis == product.column_axis ? product.channels : Dim(is_phase ? 0 : 1);
    part_strides.push_back(product.parts[axis] == 1 ? Dim(0) : row_strides.back() * length);
  }
  source.tensor("a", 0);
  source.dims("a_row_stride", row_strides);
  source.dims("a_part_stride", part_strides);
  source.dim("a_depth_stride", row_strides[product.depth_axis]);
}

void declare_b(const Strided& b, const Product& product, const ProductFormat& format,
               KernelSource& source) {
  const int rank = b.rank();
  Shape part_strides(rank);
  Dims filter_strides(product.axes.size());
  Dim column_stride = stride_of(b, rank - 1);
  if (b.constant) {
    int64_t stride = round_up(product.channels.constant(), format.channel_step);
    for (size_t i = product.axes.size(); i-- > 0; stride *= product.axes[i].size) {
      filter_strides[i] = stride;
    }
    column_stride = stride;
    stride *= product.columns.constant();
    for (int axis = product.axes.empty() ? rank - 3 : 1; axis >= 0; --axis) {
      part_strides[axis] = stride;
      stride *= product.parts[axis].at_max();
    }
  } else {
    for (int axis = 0; axis < rank - 2; ++axis) part_strides[axis] = stride_of(b, axis);
  }
  source.tensor("b", 1);
  source.constants("kFilterStride", filter_strides);
  source.dims("b_part_stride", part_strides);
  source.dim("b_column_stride", column_stride);
  source.dim("b_depth_stride", b.constant ? Dim(1) : stride_of(b, rank - 2));
}

void declare_axes(const Product& product, KernelSource& source) {
  const auto table = [&](const char* name, auto field) {
    Dims values;
    for (const Product::Axis& axis : product.axes) values.push_back(std::invoke(field, axis));
    source.constants(name, values);
  };
  table("kMostTaps", &Product::Axis::most_taps);
  table("kInputStep", &Product::Axis::input_step);
  table("kTapStep", &Product::Axis::tap_step);
  table("kFilterStep", &Product::Axis::filter_step);
  table("kIsChecked", &Product::Axis::is_checked);
  int64_t bits = kFixedBits;
  table("kFirstBit", [&](const Product::Axis& axis) {
    return std::exchange(bits, bits + (axis.is_checked ? axis.most_taps() : 0));
  });
  source.declare(bits > 32 ? "using Mask = u64;" : "using Mask = u32;");
  source.constant("kSpatialAxes", std::ssize(product.axes));
}

void declare_phases(const Product& product, KernelSource& source) {
  size_t most = 1;
  for (const Product::Axis& axis : product.axes) most = std::max(most, axis.phases.size());
  Dims taps;
  Dims first_taps;
  Shape first_inputs;
  bool even = true;
  for (const Product::Axis& axis : product.axes) {
    for (size_t i = 0; i < most; ++i) {
      const Product::Axis::Phase& phase = axis.phases[std::min(i, axis.phases.size() - 1)];
      taps.push_back(phase.taps);
      first_taps.push_back(phase.first_tap);
      first_inputs.push_back(phase.first_input);
      even &= phase.taps == axis.most_taps();
    }
  }
  source.constant("kMostPhases", static_cast<int64_t>(most));
  source.flag("kEvenPhases", even);
  source.constants("kPhaseTaps", taps);
  source.constants("kPhaseFirstTap", first_taps);
  source.dims("first_input", first_inputs);
}

}  // namespace

Dim Product::tiles(int tile_rows, int tile_columns) const {
  return element_count(parts) * ceil_div(element_count(rows), tile_rows) *
         ceil_div(columns, tile_columns);
}

double Product::usual_tiles(int tile_rows, int tile_columns) const {
  int64_t part_count = 1;
  int64_t row_count = 1;
  for (size_t axis = 0; axis < rows.size(); ++axis) {
    part_count *= parts[axis].at_usual();
    row_count *= rows[axis].at_usual();
  }
  return static_cast<double>(part_count * ceil_div(row_count, tile_rows) *
                             ceil_div(columns.at_usual(), tile_columns));
}

double Product::usual_depth(int channel_step) const {
  auto depth = static_cast<double>(round_up(channels.at_usual(), channel_step));
  for (const Axis& axis : axes) {
    depth *= static_cast<double>(axis.size) / static_cast<double>(axis.phases.size());
  }
  return depth;
}

Dim Product::longest_depth(int channel_step) const {
  Dim depth = round_up(channels, channel_step);
  for (const Axis& axis : axes) depth *= axis.most_taps();
  return depth;
}

int Product::result_run(int most) const {
  return parts[column_axis] == 1 ? most : whole_run(columns, most);
}

std::optional<Product> product_of(const Problem& problem) {
  if (const auto* conv = problem.op->as<ops::Conv>()) return conv_product(problem, *conv);
  if (problem.op->as<ops::MatMul>() != nullptr) return matmul_product(problem);
  return std::nullopt;
}

void declare_product(const Problem& problem, const ProductFormat& format, KernelSource& source) {
  const Product product = product_of(problem).value();
  const auto varies = [](const Dim& extent) { return extent != 1; };
  const auto outermost = std::find_if(product.rows.begin(), product.rows.end(), varies);
  source.constant("kOutermostRowAxis", outermost - product.rows.begin());
  source.constant("kColumnAxis", product.column_axis);
  source.constant("kChunk", format.chunk);
  source.constant("kChannelStep", format.channel_step);
  source.dims("parts", at_least_one(product.parts));
  source.dims("rows", at_least_one(product.rows));
  source.dim("part_count", max(element_count(product.parts), 1));
  source.dim("row_count", element_count(product.rows));
  source.dim("columns", product.columns);
  source.dim("channels", product.channels);
  declare_axes(product, source);
  declare_phases(product, source);
  declare_a(problem.inputs[0], product, source);
  declare_b(problem.inputs[1], product, format, source);
  source.epilogue();
}

}  // namespace tare::cuda
