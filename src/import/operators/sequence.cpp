// Lists of tensors, as exporters write split(), unbind() and stack(). They exist only while
// importing, so their lengths and the positions in them are fixed.
#include "import/operators/families.h"

namespace tare::lower {
namespace {

constexpr int64_t kMaxItems = 4096;

// A position may count from the end. `slack` is 1 where the end itself is one.
int64_t position(const Layer& layer, int input, int64_t slack) {
  const int64_t count = std::ssize(layer[0].items());
  const int64_t given = layer.optional(input) ? dim_in(layer[input]).constant() : count - 1 + slack;
  if (given < -count || given >= count + slack || count + slack == 0) {
    fail("position {} is outside a sequence of {}", given, count);
  }
  return given < 0 ? given + count : given;
}

Outputs construct(const Layer& layer) { return layer.composer.sequence(layer.inputs); }
Outputs item(const Layer& layer) { return layer[0].items()[position(layer, 1, 0)]; }

Outputs length(const Layer& layer) {
  return layer.composer.number(std::ssize(layer[0].items()), DataType::kInt64);
}

Outputs insert(const Layer& layer) {
  Exprs items = layer[0].items();
  items.insert(items.begin() + position(layer, 2, 1), layer[1]);
  return layer.composer.sequence(items);
}

Outputs erase(const Layer& layer) {
  Exprs items = layer[0].items();
  items.erase(items.begin() + position(layer, 1, 0));
  return layer.composer.sequence(items);
}

Outputs split_to_sequence(const Layer& layer) {
  const Expr& x = layer[0];
  const int axis = x.axis(layer.integer("axis", 0));
  const Expr given = layer.optional(1);
  Shape sizes = given ? dims_in(given) : Shape{1};
  if (!given || given.rank() == 0) {
    const Dim each = sizes[0];
    const int64_t count = ceil_div(x[axis], each).constant();
    if (count < 0 || count > kMaxItems) {
      fail(ErrorCode::kUnsupported, "it makes {} parts; the limit is {}", count, kMaxItems);
    }
    sizes.clear();
    for (int64_t i = 0; i < count; ++i) sizes.push_back(min(each, x[axis] - each * i));
  }
  Exprs items = split_into(x, axis, sizes);
  if (!given && !layer.flag("keepdims", true)) {
    for (Expr& one : items) one = squeeze(one, {axis});
  }
  return layer.composer.sequence(items);
}

Outputs join(const Layer& layer) {
  const Exprs& items = layer[0].items();
  if (items.empty()) fail("its sequence is empty");
  const bool stacks = layer.flag("new_axis");
  const int axis = sorted_axes({layer.integer("axis")}, items[0].rank() + (stacks ? 1 : 0))[0];
  return stacks ? stack(items, axis) : concat(items, axis);
}

// An optional is its tensor or sequence, or else an input that is left out.
Outputs element(const Layer& layer) {
  if (!layer.optional(0)) fail(ErrorCode::kUnsupported, "an empty optional is not supported");
  return layer[0];
}

Outputs has_element(const Layer& layer) {
  return layer.composer.number(layer.optional(0) ? 1 : 0, DataType::kBool);
}

}  // namespace

Family sequence_family() {
  return {"Sequences, inside a model",
          {
              {"ConcatFromSequence", 1, "axis new_axis", join},
              {"Optional", 1, "type", element, "it holds an element"},
              {"OptionalGetElement", 1, "", element},
              {"OptionalHasElement", 1, "", has_element},
              {"SequenceAt", 2, "", item, "`position` is fixed"},
              {"SequenceConstruct", kAnyCount, "", construct},
              {"SequenceEmpty", 0, "dtype", construct},
              {"SequenceErase", 2, "", erase, "`position` is fixed"},
              {"SequenceInsert", 3, "", insert, "`position` is fixed"},
              {"SequenceLength", 1, "", length},
              {"SplitToSequence", 2, "axis keepdims", split_to_sequence, "`split` is fixed"},
          }};
}

}  // namespace tare::lower
