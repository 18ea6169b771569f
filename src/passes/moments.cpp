#include "passes/moments.h"

#include <algorithm>
#include <numeric>

#include "graph/ops/elementwise.h"
#include "graph/ops/moments.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"
#include "graph/ops/slice.h"
#include "graph/rules.h"
#include "passes/composer.h"
#include "passes/each.h"
#include "passes/views.h"

namespace tare::passes {
namespace {

std::vector<int> axes_between(size_t begin, size_t end) {
  std::vector<int> axes(end - begin);
  std::iota(axes.begin(), axes.end(), static_cast<int>(begin));
  return axes;
}

// The tensor of which a norm over its last axes sees a reshape, unless its epilogue counts
// positions.
Replacement reshaped_source(const Editor& editor, const Node& node) {
  const auto* norm = node.op->as<ops::Normalize>();
  if (norm == nullptr || norm->axes.empty()) return {};
  const Node* reshape = editor.plain<ops::Reshape>(node.inputs[0]);
  const std::vector<Term>& terms = node.epilogue.terms;
  if (reshape == nullptr ||
      norm->axes != axes_between(norm->axes[0], editor[node.inputs[0]].rank()) ||
      std::any_of(terms.begin(), terms.end(), [](const Term& t) { return t.fn == Fn::kIndex; })) {
    return {};
  }
  return reshape->inputs[0];
}

Replacement unmerged(Editor& editor, const Node& node) {
  const Replacement x = reshaped_source(editor, node);
  if (!x) return {};
  ops::NormalizeAttributes norm = node.op->as<ops::Normalize>()->attributes();
  const Shape merged = editor.shape(node.inputs[0]);
  const Shape image = editor.shape(*x);
  Shape apart(merged.begin(), merged.begin() + norm.axes[0]);
  const Dim groups = element_count(apart);
  Dim channels = 1;
  auto space = image.begin();
  while (space != image.end() && channels.at_max() < groups.at_max()) channels *= *space++;
  if (space == image.end() || groups.lowest() < 1 || channels % groups != 0) return {};
  if (channels != groups) apart.push_back(floor_div(channels, groups));
  apart.insert(apart.end(), space, image.end());
  if (apart.size() <= merged.size() || apart.size() > kMaxRank) return {};

  std::vector<Shape> operands;
  for (const ValueId id : node.operands) {
    const std::optional<Shape> shape = reshaped_operand(editor.shape(id), merged, apart);
    if (!shape) return {};
    operands.push_back(*shape);
  }
  norm.axes = axes_between(norm.axes[0], apart.size());
  Node wider{make_op<ops::Normalize>(norm), {reshaped(editor, *x, apart)}, node.epilogue};
  for (size_t i = 0; i < operands.size(); ++i) {
    wider.operands.push_back(reshaped(editor, node.operands[i], operands[i]));
  }
  return reshaped(editor, editor.add(std::move(wider), editor[node.outputs[0]].type), merged);
}

// How many of a norm's axes are the last ones of its source too, if it takes others as well.
size_t spatial_axes(const Editor& editor, const Node& node) {
  const Replacement x = reshaped_source(editor, node);
  if (!x) return 0;
  const Shape& own = editor[node.inputs[0]].shape;
  const Shape& image = editor[*x].shape;
  const size_t same =
      std::mismatch(own.rbegin(), own.rend(), image.rbegin(), image.rend()).first - own.rbegin();
  return same < node.op->as<ops::Normalize>()->axes.size() ? same : 0;
}

// One norm on its way to moments and a formula.
class NormSplitter {
 public:
  NormSplitter(Editor& editor, const Node& node)
      : editor_(editor),
        node_(node),
        norm_(*node.op->as<ops::Normalize>()),
        shape_(editor.shape(node.inputs[0])),
        x_(node.inputs[0]),
        space_(norm_.axes) {
    const size_t spatial = spatial_axes(editor, node);
    if (spatial == 0) return;
    const ValueId x = reshaped_source(editor, node).value();
    const std::vector<int> members(norm_.axes.begin(), norm_.axes.end() - spatial);
    for (const ValueId id : node.operands) {
      if (!reshaped_operand(by_channel(id, members), shape_, editor.shape(x))) return;
    }
    x_ = x;
    members_ = members;
    space_ = axes_between(editor[x].rank() - spatial, editor[x].rank());
  }

  Replacement split() {
    if (node_.operands.size() + 3 > Formula::kMaxOperands ||
        node_.epilogue.terms.size() + 5 > Formula::kMaxTerms) {
      return {};
    }
    const ValueId moments = editor_.add({make_op<ops::Moments>({space_}), {x_}});
    mean_ = moment(moments, 0);
    variance_ = moment(moments, 1);
    Shape statistic = shape_;
    for (const int axis : norm_.axes) {
      if (std::count(members_.begin(), members_.end(), axis) == 0) statistic[axis] = 1;
    }
    if (!members_.empty()) join_members(statistic);
    const ValueId scale = formula(statistic, [&](Composer& c) {
      int square = c.operand(variance_);
      if (!norm_.centred) square = c.apply(Fn::kAdd, square, squared(c, c.operand(mean_)));
      const int deviation = c.apply(Fn::kSqrt, c.apply(Fn::kAdd, square, c.real(norm_.epsilon)));
      return c.apply(Fn::kDiv, c.real(1), deviation);
    });
    return reshaped(editor_, apply(over_x(scale)), shape_);
  }

 private:
  static int squared(Composer& composer, int term) { return composer.apply(Fn::kMul, term, term); }

  template <class Compose>
  ValueId formula(const Shape& shape, Compose compose, DataType type = DataType::kFloat32) {
    Composer composer(editor_);
    const int last = compose(composer);
    return editor_.add(composer.finish(make_op<ops::Elementwise>({shape}), {}, last).value(), type);
  }

  ValueId moment(ValueId moments, int number) {
    Box window = whole(editor_.shape(moments));
    window[space_[0]] = {number, number + 1};
    return editor_.add({ops::slice_of(window), {moments}});
  }

  // The variance of a group is its channels' mean variance, and the variance of their means.
  void join_members(const Shape& statistic) {
    const auto mean_of = [&](ValueId id) {
      return editor_.add({make_op<ops::Reduce>({ops::Reduce::Kind::kMean, members_}), {id}});
    };
    const ValueId means = reshaped(editor_, mean_, statistic);
    const ValueId variances = reshaped(editor_, variance_, statistic);
    mean_ = mean_of(means);
    variance_ = mean_of(formula(statistic, [&](Composer& c) {
      const int gap = c.apply(Fn::kSub, c.operand(means), c.operand(mean_));
      return c.apply(Fn::kAdd, c.operand(variances), squared(c, gap));
    }));
  }

  // An operand's shape, with a value for each channel if it has one for each group.
  Shape by_channel(ValueId id, const std::vector<int>& members) const {
    Shape shape = editor_.shape(id);
    if (members[0] == 0 || shape[members[0] - 1] == 1) return shape;
    for (const int axis : members) shape[axis] = shape_[axis];
    return shape;
  }

  // An operand of the norm as one of x.
  ValueId over_x(ValueId id) {
    if (members_.empty()) return id;
    const Shape shape = by_channel(id, members_);
    if (shape != editor_.shape(id)) {
      id = formula(
          shape, [&](Composer& c) { return c.operand(id); }, editor_[id].type);
    }
    return reshaped(editor_, id, reshaped_operand(shape, shape_, editor_.shape(x_)).value());
  }

  ValueId apply(ValueId scale) {
    const ValueId mean = norm_.centred ? over_x(mean_) : -1;
    Node node = node_;
    for (ValueId& id : node.operands) id = over_x(id);
    const auto compose = [&](Composer& c) {
      int y = c.operand(x_);
      if (norm_.centred) y = c.apply(Fn::kSub, y, c.operand(mean));
      y = c.apply(Fn::kMul, y, c.operand(scale));
      return c.epilogue_of(node, [&](int, const Term& term) {
        return term.fn == Fn::kResult ? std::optional(y) : std::nullopt;
      });
    };
    return formula(editor_.shape(x_), compose, editor_[node_.outputs[0]].type);
  }

  Editor& editor_;
  const Node& node_;
  const ops::Normalize& norm_;
  const Shape shape_;         // the norm's own
  ValueId x_;                 // whose moments are taken
  std::vector<int> space_;    // those of its axes that they are taken over
  std::vector<int> members_;  // the norm's other axes, which count the channels of a group
  ValueId mean_ = -1;
  ValueId variance_ = -1;
};

}  // namespace

bool unmerge_norms(Graph& graph) {
  bool changed = false;
  Editor::sweep(graph, [&](Editor& editor, const Node& node) {
    const Replacement value = unmerged(editor, node);
    changed |= value.has_value();
    return value;
  });
  return changed;
}

bool is_group_norm(const Editor& editor, const Node& norm) {
  return spatial_axes(editor, norm) > 0 && norm.op->as<ops::Normalize>()->axes[0] > 1;
}

void split_norms(Graph& graph, const NormTest& test) {
  bool changed = false;
  Editor::sweep(graph, [&](Editor& editor, const Node& node) -> Replacement {
    const auto* norm = node.op->as<ops::Normalize>();
    if (norm == nullptr || norm->axes.empty() || !test(editor, node)) return {};
    changed = true;
    return NormSplitter(editor, node).split();
  });
  if (changed) simplify_views(graph);
}

}  // namespace tare::passes
