// Giving a layer weights of eight or four bits, which kernels read as they are.
#pragma once

#include <map>

#include "passes/composer.h"
#include "passes/quantised/forms.h"

namespace tare::passes {

// `node` as `op` on `inputs`, with result(composer) standing for its result. A formula that has no
// room for that becomes a node of its own; nothing if even that is too long.
Replacement with_result(Editor& editor, const Node& node, const OpPtr& op,
                        const std::vector<ValueId>& inputs,
                        const std::function<int(Composer&)>& result);

// Each method gives what replaces the node, if anything does. Layers that shared weights still do.
class Narrower {
 public:
  using Form = std::optional<QuantisedWeights>;

  // A product's weights, with their scales in its epilogue. `form` has flat steps.
  Replacement by_channel(Editor& editor, const Node& node, const Weights& weights,
                         const std::function<Form()>& form);
  // A 2-D matrix product, as a BlockMatMul.
  Replacement in_blocks(Editor& editor, const Node& node, const std::function<Form()>& form);
  // A Gather of a table's rows, which are dequantised once they are picked.
  Replacement table(Editor& editor, const Node& node, const std::function<Form()>& form);

 private:
  struct Parts {
    ValueId integers = -1;  // -1: the weights have no such form
    ValueId steps = -1;
    ValueId zeros = -1;
    int64_t block = 0;
  };
  using Key = std::pair<ValueId, Dims>;

  Parts parts(Editor& editor, const Key& key, const std::function<Form()>& form);

  std::map<Key, Parts> known_;
};

}  // namespace tare::passes
