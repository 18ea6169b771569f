#include "passes/equal_weights.h"

#include <algorithm>
#include <cstring>

#include "base/units.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/transpose.h"

namespace tare {
namespace {

constexpr int64_t kSmallestShared = 16 * kKiB;
constexpr int64_t kComparedAtOnce = 1 << 18;  // elements
constexpr int64_t kSampled = 8;               // elements at each of three places
constexpr size_t kMostAlike = 8;              // constants with one sample that are told apart

bool is_large(const Value& value) {
  return value.constant &&
         element_count(value.constant->dims()) * size_of(value.type) >= kSmallestShared;
}

// The type, the extents and a few elements.
std::string sample_of(const Constant& constant) {
  const Dims& dims = constant.dims();
  std::string sample = fmt::format("{} {} ", name_of(constant.type()), text(dims));
  for (const int64_t place : {0, 1, 2}) {
    Box window;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const int64_t count = axis + 1 == dims.size() ? std::min(kSampled, dims[axis]) : 1;
      const int64_t begin = (dims[axis] - count) * place / 2;
      window.push_back({begin, begin + count});
    }
    const Array elements = constant.read(window);
    sample.append(reinterpret_cast<const char*>(elements.bytes().data()), elements.bytes().size());
  }
  return sample;
}

// Of two with the same type and extents.
bool are_equal(const Constant& a, const Constant& b) {
  const Dims& dims = a.dims();
  const auto axis = static_cast<int>(
      std::find_if(dims.begin(), dims.end(), [](int64_t n) { return n > 1; }) - dims.begin());
  const int64_t step = std::max<int64_t>(kComparedAtOnce / (element_count(dims) / dims[axis]), 1);
  for (int64_t begin = 0; begin < dims[axis]; begin += step) {
    const int64_t end = std::min(begin + step, dims[axis]);
    const Array left = a.read(axis, begin, end);
    const Array right = b.read(axis, begin, end);
    if (std::memcmp(left.bytes().data(), right.bytes().data(), left.bytes().size()) != 0)
      return false;
  }
  return true;
}

bool is_transpose_of(const ConstantPtr& matrix, const ConstantPtr& table, const OpPtr& transpose) {
  const Dims& dims = table->dims();
  if (matrix->type() != table->type() || matrix->dims() != Dims{dims[1], dims[0]}) return false;
  const Derivation* how = matrix->derivation();
  if (how != nullptr && how->op->as<ops::Transpose>() != nullptr && how->inputs[0] == table) {
    return how->op->signature() == transpose->signature();
  }
  const ConstantPtr turned = Constant::derived({transpose, {matrix}}, table->type(), dims);
  return sample_of(*turned) == sample_of(*table) && are_equal(*turned, *table);
}

// A product by the transpose of a table that is looked up too reads that table through a view, and
// so has no packed copy of its own.
void tie_embeddings(Graph& graph) {
  std::vector<ValueId> tables;
  for (const Node& node : graph.nodes) {
    if (node.op->as<ops::Gather>() == nullptr) continue;
    const Value& table = graph[node.inputs[0]];
    if (is_large(table) && table.rank() == 2 && is_float(table.type))
      tables.push_back(node.inputs[0]);
  }
  if (tables.empty()) return;
  const OpPtr transpose = make_op<ops::Transpose>({{1, 0}});
  for (Node& node : std::exchange(graph.nodes, {})) {
    for (const ValueId table : tables) {
      if (node.op->as<ops::MatMul>() == nullptr || node.inputs.size() != 2) break;
      Value weights = graph[node.inputs[1]];
      if (!weights.constant ||
          !is_transpose_of(weights.constant, graph[table].constant, transpose)) {
        continue;
      }
      weights.constant = nullptr;
      node.inputs[1] = static_cast<ValueId>(graph.values.size());
      graph.values.push_back(std::move(weights));
      graph.nodes.push_back({.op = transpose,
                             .inputs = {table},
                             .outputs = {node.inputs[1]},
                             .sources = node.sources});
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace

ConstantPtr EqualWeights::first_equal(const ConstantPtr& constant) {
  ConstantPtr& first = known_[constant];
  if (first) return first;
  std::vector<ConstantPtr>& alike = by_sample_[sample_of(*constant)];
  const auto equal = std::find_if(alike.begin(), alike.end(), [&](const ConstantPtr& other) {
    return are_equal(*constant, *other);
  });
  if (equal != alike.end()) return first = *equal;
  if (alike.size() < kMostAlike) alike.push_back(constant);
  return first = constant;
}

void EqualWeights::share(Graph& graph) {
  for (const Node& node : graph.nodes) {
    for (const std::vector<ValueId>* reads : {&node.inputs, &node.operands}) {
      for (const ValueId read : *reads) {
        if (is_large(graph[read])) graph[read].constant = first_equal(graph[read].constant);
      }
    }
  }
  tie_embeddings(graph);
}

}  // namespace tare
