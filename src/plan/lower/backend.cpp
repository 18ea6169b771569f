#include "plan/lower/backend.h"

#include <algorithm>
#include <numeric>

#include "graph/ops/gather.h"

namespace tare {

std::vector<int> row_major(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::vector<int> channels_last(int rank) {
  std::vector<int> order = row_major(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

const Strided& Problem::view(int index) const {
  if (index < operand_view(0)) return inputs[index];
  if (index < output_view()) return operands[index - operand_view(0)];
  return outputs.at(index - output_view());
}

double Problem::flops() const {
  std::vector<Shape> shapes;
  for (const Strided& input : inputs) shapes.push_back(input.shape);
  return op->flops(shapes, outputs.front().shape);
}

double Problem::bytes() const {
  double total = 0;
  for (int i = 0; i < scratch_view(); ++i) {
    int64_t count = element_count(view(i).shape).at_usual();
    if (i == 0 && op->as<ops::Gather>() != nullptr) {  // only what it picks
      count = std::min(count, element_count(outputs[0].shape).at_usual());
    }
    total += static_cast<double>(count * size_of(view(i).type));
  }
  return total;
}

}  // namespace tare
