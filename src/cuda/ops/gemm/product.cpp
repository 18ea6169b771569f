#include "cuda/ops/gemm/product.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "cuda/ops/gemm/resampled_conv.h"
#include "cuda/ops/sweep.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "graph/ops/resize.h"

namespace tare::cuda {
namespace {

// Of the kinds that fuse_resampling() lets through.
void describe_resampling(const Op& op, Product& product) {
  for (const Axis a : {kW, kH, kD}) {
    if (const auto* pool = op.as<ops::Pool>()) {
      product.pool[a] = Axes::of(pool->axes).window[a].size;
    } else if (product.axis[a] >= 0) {
      const ops::Sampling& sampling = op.as<ops::Resize>()->axes[product.axis[a]];
      product.copies[a] = sampling.unit.constant() / sampling.step.constant();
      product.skipped[a] = floor_div(sampling.start, sampling.step);
    }
  }
}

void count_rows(const Strided& y, Product& product) {
  for (int a = 0; a < kAxes; ++a) {
    const Dim size = product.size(y, static_cast<Axis>(a));
    const int64_t each = product.cell[a] * product.copies[a];
    product.extent[a] = each == 1 && product.pool[a] == 1
                            ? size
                            : ceil_div(size * product.pool[a] + product.skipped[a], each);
  }
}

// Input i and tap t add to result i * stride - pad + t * dilation. So the cell of row r starts at
// r * stride - pad % stride, and its window ends at input r + pad / stride.
void describe_phases(const Problem& problem, Product& product) {
  for (const Axis a : {kW, kH, kD}) {
    product.cell[a] = product.window[a].stride;
    product.skipped[a] = product.window[a].pad_begin % product.cell[a];
  }
  count_rows(problem.outputs[0], product);
  for (const Axis a : {kW, kH, kD}) {
    const ops::Sliding own = product.window[a];
    ops::Sliding& window = product.window[a];
    window = {.size = product.most_taps(own), .dilation = own.stride == 1 ? own.dilation : 1};
    window.pad_begin = window.reach() - 1 - floor_div(own.pad_begin, own.stride);
    window.pad_end = product.extent[a] - window.positions(product.size(problem.inputs[0], a));
  }
}

Product conv_product(const Problem& problem, const ops::Conv& conv) {
  const Shape& y = problem.outputs[0].shape;
  Product product = {Axes::of(conv.axes), "conv"};
  product.column_axis = 1;
  product.b_column_axis = conv.transposed ? 1 : 0;
  product.b_depth_axis = conv.transposed ? 0 : 1;
  product.parts = Shape(y.size(), 1);
  product.parts[1] = conv.groups;
  product.rows = y;
  product.rows[1] = 1;
  product.columns = floor_div(y[1], conv.groups);
  product.channels = floor_div(problem.inputs[0].shape[1], conv.groups);
  product.filter = conv.axes;
  product.groups = conv.groups;
  product.transposed = conv.transposed;
  if (const auto* fused = problem.op->as<ResampledConv>()) {
    describe_resampling(*fused->resampling, product);
  }
  if (!conv.transposed) {
    count_rows(problem.outputs[0], product);
    return product;
  }
  for (size_t axis = 2; axis < y.size(); ++axis) {
    product.parts[axis] = conv.axes[axis - 2].stride;
    product.rows[axis] = ceil_div(y[axis], product.parts[axis]);
  }
  describe_phases(problem, product);
  return product;
}

Product matmul_product(const Problem& problem) {
  const Shape& y = problem.outputs[0].shape;
  const int last = problem.outputs[0].rank() - 1;
  Product product = {{}, "matmul"};
  for (int a = 0; a < kAxes; ++a) product.axis[a] = std::max(last - a, -1);
  product.column_axis = product.b_column_axis = last;
  product.b_depth_axis = last - 1;
  product.parts = Shape(y.size(), 1);
  product.rows = y;
  product.rows[last] = 1;
  product.columns = y[last];
  product.channels = problem.inputs[0].shape[last];
  for (int axis = 0; axis < last - 1; ++axis) {
    if (problem.inputs[1].shape[axis] != 1) std::swap(product.parts[axis], product.rows[axis]);
  }
  count_rows(problem.outputs[0], product);
  return product;
}

}  // namespace

bool Product::has_even_phases() const {
  return std::all_of(filter.begin(), filter.end(), [&](const ops::Sliding& s) {
    return !transposed || s.stride == 1 || (s.dilation == 1 && s.size % s.stride == 0);
  });
}

bool Product::is_pointwise() const {
  return std::all_of(window.begin(), window.end(), [](const ops::Sliding& s) {
    return s.size == 1 && s.stride == 1 && s.pad_begin == 0 && s.pad_end == 0;
  });
}

int64_t Product::filter_step(const ops::Sliding& sliding) const {
  return transposed ? sliding.stride / std::gcd(sliding.stride, sliding.dilation) : 1;
}

int64_t Product::whole_depth() const {
  int64_t depth = channels.at_max();
  for (const ops::Sliding& sliding : filter) depth *= sliding.size;
  return depth;
}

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
  for (const ops::Sliding& sliding : filter) depth *= static_cast<double>(sliding.size);
  return depth / static_cast<double>(phases());
}

Dim Product::longest_depth(int channel_step) const {
  Dim depth = round_up(channels, channel_step);
  for (const ops::Sliding& sliding : filter) depth *= most_taps(sliding);
  return depth;
}

int Product::result_run(int most) const { return groups == 1 ? most : whole_run(columns, most); }

double moved_bytes(const Problem& problem, const Product& product) {
  double read = 1;
  for (const ops::Sliding& s : product.window) {
    if (s.size < s.stride) read *= static_cast<double>(s.size) / static_cast<double>(s.stride);
  }
  if (read == 1) return problem.bytes();
  const Strided& a = problem.inputs[0];
  return problem.bytes() -
         (1 - read) * static_cast<double>(element_count(a.shape).at_usual() * size_of(a.type));
}

std::vector<int> varying_operands(const Problem& problem) {
  std::vector<int> all;
  for (int i = 0; i < std::ssize(problem.operands); ++i) {
    if (problem.operands[i].shape == problem.outputs[0].shape) all.push_back(i);
  }
  return all;
}

std::optional<Product> product_of(const Problem& problem) {
  if (const auto* conv = without_resampling(problem.op).as<ops::Conv>()) {
    return conv_product(problem, *conv);
  }
  if (problem.op->as<ops::MatMul>() != nullptr) return matmul_product(problem);
  return std::nullopt;
}

}  // namespace tare::cuda
