#include "graph/ops/matmul.h"

#include <algorithm>

#include "graph/elements.h"
#include "graph/rules.h"

namespace tare::ops {
namespace {

// The matrix of `array` that meets position `batch` of the output.
const float* matrix(const Array& array, const Dims& batch) {
  const Dims strides = strides_of(array.dims());
  int64_t offset = 0;
  for (size_t i = 0; i < batch.size(); ++i) offset += batch[i] % array.dims()[i] * strides[i];
  return array.as<float>().data() + offset;
}

}  // namespace

Shape MatMul::signature() const { return {}; }

std::vector<TensorType> MatMul::infer(std::span<const TensorType> inputs,
                                      Requirements& require) const {
  expect_inputs(inputs, 2, 2);
  const DataType type =
      sum_type(inputs, "the left side of a matrix product", "the right side of a matrix product");
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  const size_t rank = a.size();
  if (rank < 2 || b.size() != rank) {
    fail("a matrix product needs two sides of one rank, at least 2, not {} and {}", text(a),
         text(b));
  }
  require.equal(a[rank - 1], b[rank - 2], "the left side's columns and the right side's rows");
  Shape shape = a;
  shape.back() = b.back();
  for (size_t i = 0; i + 2 < rank; ++i) shape[i] = broadcast(a[i], b[i], require, "batch extents");
  return {{type, shape}};
}

void MatMul::reference(std::span<const Array> inputs, std::span<const Array> outputs,
                       SymbolValues /*symbols*/) const {
  const Array left = inputs[0].converted(DataType::kFloat32);
  const Array right = inputs[1].converted(DataType::kFloat32);
  const Dims& dims = outputs[0].dims();
  const int64_t rows = dims[dims.size() - 2];
  const int64_t columns = dims.back();
  const int64_t depth = inputs[0].dims().back();
  std::vector<double> sums(columns);
  for_each_index(Dims(dims.begin(), dims.end() - 2), [&](const Dims& batch, int64_t flat) {
    const float* a = matrix(left, batch);
    const float* b = matrix(right, batch);
    for (int64_t m = 0; m < rows; ++m) {
      std::fill(sums.begin(), sums.end(), 0);
      for (int64_t k = 0; k < depth; ++k) {
        const double factor = a[m * depth + k];
        for (int64_t n = 0; n < columns; ++n) sums[n] += factor * b[k * columns + n];
      }
      store_sums(sums, outputs[0], (flat * rows + m) * columns);
    }
  });
}

std::optional<Tile> MatMul::tile(std::span<const Shape> inputs, const Shape& /*output*/,
                                 const Box& window) const {
  const int batch = static_cast<int>(window.size()) - 2;
  Box a = broadcast_window(inputs[0], window, batch);
  Box b = broadcast_window(inputs[1], window, batch);
  a[batch] = window[batch];
  b[batch + 1] = window[batch + 1];
  return Tile{shared_from_this(), {a, b}};
}

double MatMul::flops(std::span<const Shape> inputs, const Shape& output) const {
  return 2 * usual(element_count(output)) * usual(inputs[0].back());
}

}  // namespace tare::ops
