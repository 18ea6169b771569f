#include "import/flow/causality.h"

#include <algorithm>
#include <map>

namespace tare::lower {
namespace {

bool is_causal(const Array& mask) {
  const Dims& dims = mask.dims();
  if (dims.size() < 2 || mask.count() < 4 || dims.back() != 2 || dims.end()[-2] != 2) return false;
  const Array floats = mask.converted(DataType::kFloat32);
  const std::span<const float> m = floats.as<float>();
  return m[0] == m[2] && m[2] == m[3] && m[1] != m[0];
}

}  // namespace

bool has_causal_mask(const Graph& decoder) {
  constexpr int64_t kLargestTable = 1 << 22;  // elements; GPT-2 cuts its mask from one
  std::vector<int64_t> symbols;
  for (const Symbol& symbol : decoder.symbols) {
    symbols.push_back(std::clamp<int64_t>(2, symbol.min, symbol.max));
  }
  std::map<ValueId, Array> known;
  const auto is_known = [&](ValueId id) {
    const ConstantPtr& constant = decoder[id].constant;
    return constant ? element_count(constant->dims()) <= kLargestTable : known.contains(id);
  };
  const auto read = [&](const std::vector<ValueId>& ids) {
    std::vector<Array> arrays;
    for (const ValueId id : ids) {
      arrays.push_back(decoder[id].constant ? decoder[id].constant->read() : known.at(id));
    }
    return arrays;
  };
  for (const Node& node : decoder.nodes) {
    if (node.op->is_control() || !std::all_of(node.inputs.begin(), node.inputs.end(), is_known) ||
        !std::all_of(node.operands.begin(), node.operands.end(), is_known)) {
      continue;
    }
    const Array result =
        evaluate(decoder, node, read(node.inputs), read(node.operands), symbols)[0];
    if (is_causal(result)) return true;
    known[node.outputs[0]] = result;
  }
  return false;
}

}  // namespace tare::lower
