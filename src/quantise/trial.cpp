#include "quantise/trial.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/failure.h"
#include "graph/ops/reduce.h"
#include "graph/ops/suppress.h"
#include "graph/ops/top_k.h"
#include "passes/editor.h"

namespace tare::quantise {
namespace {

bool ranks(const Node& node) {
  const auto* reduce = node.op->as<ops::Reduce>();
  return node.op->as<ops::TopK>() != nullptr || node.op->as<ops::Suppress>() != nullptr ||
         (reduce != nullptr && reduce->kind >= ops::Reduce::Kind::kArgMax);
}

// The axis along which an output holds different kinds of number: the shorter of a detector's last
// two.
int field_axis(const Dims& dims) {
  constexpr int64_t kMostFields = 2048;
  if (dims.size() < 3) return -1;
  const int last = static_cast<int>(dims.size()) - 1;
  const int axis = dims[1] < dims[last] ? 1 : last;
  return dims[axis] <= kMostFields ? axis : -1;
}

}  // namespace

Trial::Trial(const MakeEngine& make, const Graph& graph, const CustomLayers& layers)
    : engine_(make(graph, layers)), context_(unwrap(engine_.create_context())) {}

std::vector<Array> Trial::run(const Batch& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i)
    unwrap(context_.set_shape(engine_.inputs()[i].name, inputs[i].dims()));
  for (size_t i = 0; i < inputs.size(); ++i)
    unwrap(context_.write(engine_.inputs()[i].name, inputs[i].bytes()));
  unwrap(context_.run());
  std::vector<Array> outputs;
  for (const Port& port : engine_.outputs()) {
    const std::span<const int64_t> dims = unwrap(context_.shape(port.name));
    const Array output(port.type, {dims.begin(), dims.end()});
    unwrap(context_.read(port.name, output.bytes()));
    outputs.push_back(output.converted(DataType::kFloat32));
  }
  return outputs;
}

Graph judged(Graph graph) {
  std::vector<bool> is_ranked(graph.values.size());
  std::set<ValueId> values;
  for (const Node& node : graph.nodes) {
    const std::vector<ValueId> read = passes::values_read(node);
    if (!ranks(node) &&
        std::none_of(read.begin(), read.end(), [&](ValueId id) { return is_ranked[id]; }))
      continue;
    for (const ValueId id : node.outputs) is_ranked[id] = true;
    for (const ValueId id : read) {
      if (!is_ranked[id] && !graph[id].constant && is_float(graph[id].type)) values.insert(id);
    }
  }
  for (const Graph::Port& port : graph.outputs) {
    if (!is_ranked[port.value] && !graph[port.value].constant) values.insert(port.value);
  }
  graph.outputs.clear();
  for (const ValueId id : values) graph.outputs.push_back({fmt::format("tare.judged.{}", id), id});
  return graph;
}

void ErrorSum::add(const std::vector<Array>& actual, const std::vector<Array>& expected) {
  outputs_.resize(expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    const Dims& dims = expected[i].dims();
    if (actual[i].dims() != dims) continue;  // the data decides them
    const int axis = field_axis(dims);
    const int64_t fields = axis < 0 ? 1 : dims[axis];
    const int64_t run =
        axis < 0 ? expected[i].count() : element_count(std::span(dims).subspan(axis + 1));
    outputs_[i].resize(std::max<size_t>(outputs_[i].size(), fields));
    const float* got = actual[i].as<float>().data();
    const float* wanted = expected[i].as<float>().data();
    for (int64_t start = 0; start < expected[i].count(); start += run) {
      Field& field = outputs_[i][start / run % fields];
      for (int64_t k = start; k < start + run; ++k) {
        const double size = wanted[k];
        if (!std::isfinite(size)) continue;
        const double error = std::isfinite(got[k]) ? got[k] - size : size;
        field.error += error * error;
        field.size += size * size;
        field.sum += size;
        ++field.count;
        field.is_small = field.is_small && size >= 0 && size <= 1;
      }
    }
  }
}

double ErrorSum::value() const {
  constexpr double kLeastCentred = 8;
  double worst = 0;
  for (const std::vector<Field>& fields : outputs_) {
    for (const bool small : {false, true}) {
      Field sum;
      for (const Field& field : fields) {
        if (field.is_small != small) continue;
        // Numbers that hardly vary are still judged by a part of their size.
        const double spread = std::max(
            field.size - field.sum * field.sum / std::max(field.count, 1.0), field.size / 100);
        sum = {sum.error + field.error,
               sum.size + (small || field.count < kLeastCentred ? field.size : spread)};
      }
      if (sum.size > 0) worst = std::max(worst, std::sqrt(sum.error / sum.size));
    }
  }
  return worst;
}

}  // namespace tare::quantise
