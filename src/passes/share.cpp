#include <bit>
#include <map>

#include "passes/each.h"
#include "passes/editor.h"

namespace tare::passes {
namespace {

// Equal for nodes that do the same, and seldom for others.
Dims key_of(const Node& node) {
  Dims key = dims_at_max(node.op->signature());
  key.insert(key.end(), node.inputs.begin(), node.inputs.end());
  key.insert(key.end(), node.operands.begin(), node.operands.end());
  for (const Term& term : node.epilogue.terms) {
    key.insert(key.end(), {static_cast<int>(term.fn), std::bit_cast<int32_t>(term.real),
                           term.integer.at_max()});
  }
  return key;
}

bool same(const Editor& editor, const Node& a, const Node& b) {
  return a.op->name() == b.op->name() && a.op->signature() == b.op->signature() &&
         a.inputs == b.inputs && a.operands == b.operands && a.epilogue == b.epilogue &&
         editor[a.outputs[0]].type == editor[b.outputs[0]].type;
}

}  // namespace

void share_results(Graph& graph) {
  std::map<Dims, std::vector<const Node*>> seen;
  Editor::sweep(graph, [&](Editor& editor, const Node& node) -> Replacement {
    std::vector<const Node*>& alike = seen[key_of(node)];
    for (const Node* earlier : alike) {
      if (same(editor, *earlier, node)) return earlier->outputs[0];
    }
    alike.push_back(&node);
    return {};
  });
}

}  // namespace tare::passes
