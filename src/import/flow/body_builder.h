// A body in the making. It is composed in the graph around it, from which its nodes are then taken.
#pragma once

#include <set>

#include "graph/ops/control.h"
#include "import/composer.h"

namespace tare::lower {

class BodyBuilder {
 public:
  explicit BodyBuilder(Composer& composer)
      : composer_(composer), graph_(composer.graph), first_symbol_(graph_.symbols.size()) {}

  // Whether it depends on what is decided inside.
  bool is_local(const Dim& dim) const;

  Expr input(const TensorType& type);
  // Puts before the other inputs this many integers, which nothing reads.
  void lead_with(int64_t integers);
  // The nodes that this adds are the body's.
  void compose(const std::function<void()>& add_nodes);
  // Adds to `outer` the values that the body reads from around it, and its layers' names.
  ops::Body finish(const Exprs& results, Node& outer);

 private:
  bool needs_nothing(const Node& node) const;

  Composer& composer_;
  Graph& graph_;
  size_t first_symbol_;
  std::vector<ValueId> inputs_;
  std::vector<Node> nodes_;
  std::vector<Requirement> requirements_;
  std::set<ValueId> spelled_out_;
};

}  // namespace tare::lower
