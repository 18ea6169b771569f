// Folded constants. A window of one is computed from windows of its sources, by the tiling rules.
#include <algorithm>

#include "base/units.h"
#include "graph/dequantised.h"
#include "graph/elements.h"
#include "graph/evaluate.h"
#include "graph/ops/concat.h"
#include "graph/ops/reshape.h"
#include "graph/rules.h"
#include "graph/tiling.h"

namespace tare {
namespace {

std::vector<Shape> shapes_of(const std::vector<ConstantPtr>& constants) {
  std::vector<Shape> shapes;
  for (const ConstantPtr& constant : constants) shapes.push_back(to_shape(constant->dims()));
  return shapes;
}

std::vector<Array> read_all(const std::vector<ConstantPtr>& constants,
                            const std::vector<Box>& windows) {
  std::vector<Array> arrays;
  for (size_t i = 0; i < constants.size(); ++i) arrays.push_back(constants[i]->read(windows[i]));
  return arrays;
}

int64_t count_of(const Box& box) { return element_count(shape_of(box)).constant(); }

int64_t elements_read(const NodeTile& tile) {
  int64_t count = 0;
  for (const Box& box : tile.inputs) count += count_of(box);
  for (const Box& box : tile.operands) count += count_of(box);
  return count;
}

class Derived final : public Constant {
 public:
  Derived(Derivation how, DataType type, const Dims& dims)
      : Constant(type, dims),
        how_(std::move(how)),
        shape_(to_shape(dims)),
        inputs_(shapes_of(how_.inputs)),
        operands_(shapes_of(how_.operands)) {
    // Each element of a Concat comes from only one of its inputs.
    const bool joins = how_.op->as<ops::Concat>() != nullptr;
    for (const ConstantPtr& input : how_.inputs) {
      steps_ = joins ? std::max(steps_, 1 + input->steps()) : steps_ + input->steps();
    }
    for (const ConstantPtr& operand : how_.operands) steps_ += operand->steps();
  }

  const Derivation* derivation() const override { return &how_; }
  int steps() const override { return steps_; }

  Array read(const Box& window) const override {
    if (count_of(window) == 0) return {type(), dims_at_max(shape_of(window))};
    if (const auto tile = tile_of(window)) return read_in_parts(*tile, window);
    if (how_.op->as<ops::Reshape>() != nullptr) return read_run(window);
    // Take whole axes, innermost first, until the operator can do it.
    Box wider = window;
    Box within = whole(shape_of(window));
    std::optional<NodeTile> tile;
    for (size_t axis = window.size(); axis-- > 0 && !tile;) {
      wider[axis] = {0, shape_[axis]};
      within[axis] = window[axis];
      tile = tile_of(wider);
    }
    return cropped(compute(tile ? *tile : untiled(), wider), within);
  }

 private:
  static constexpr int64_t kPart = 1 << 20;  // elements read at once, where there is a choice

  std::optional<NodeTile> tile_of(const Box& window) const {
    return tile_node(*how_.op, inputs_, how_.epilogue, operands_, shape_, window);
  }

  NodeTile untiled() const {
    NodeTile tile{how_.op, {}, how_.epilogue, {}};
    for (const Shape& shape : inputs_) tile.inputs.push_back(whole(shape));
    for (const Shape& shape : operands_) tile.operands.push_back(whole(shape));
    return tile;
  }

  Array compute(const NodeTile& tile, const Box& window) const {
    const std::vector<Array> inputs = read_all(how_.inputs, tile.inputs);
    std::vector<TensorType> types;
    for (const Array& input : inputs) types.push_back({input.type(), to_shape(input.dims())});
    Requirements none;
    const auto results = evaluate(*tile.op, inputs, tile.op->infer(types, none), {});
    return evaluate(tile.epilogue, results[how_.output], read_all(how_.operands, tile.operands),
                    {type(), shape_of(window)}, {});
  }

  // Windows that together make `window` and read little each, found by halving.
  void split(const NodeTile& tile, const Box& window,
             std::vector<std::pair<NodeTile, Box>>& parts) const {
    const int64_t elements = elements_read(tile);
    for (size_t axis = 0; axis < window.size() && elements > 2 * kPart; ++axis) {
      if (window[axis].size() == 1) continue;
      Box first = window;
      Box second = window;
      first[axis].end = second[axis].begin = floor_div(window[axis].begin + window[axis].end, 2);
      const auto a = tile_of(first);
      const auto b = tile_of(second);
      if (!a || !b || elements_read(*a) + elements_read(*b) > elements + elements / 8) continue;
      split(*a, first, parts);
      return split(*b, second, parts);
    }
    parts.emplace_back(tile, window);
  }

  Array read_in_parts(const NodeTile& tile, const Box& window) const {
    std::vector<std::pair<NodeTile, Box>> parts;
    if (how_.op->as<ops::Reshape>() == nullptr) split(tile, window, parts);
    if (parts.size() <= 1) return compute(tile, window);
    Array result(type(), dims_at_max(shape_of(window)));
    for (auto& [part, box] : parts) {
      const Array array = compute(part, box);
      for (size_t axis = 0; axis < box.size(); ++axis) {
        box[axis] = {box[axis].begin - window[axis].begin, box[axis].end - window[axis].begin};
      }
      paste(array, result, box);
    }
    return result;
  }

  // A window of a Reshape that is no window of its input lies within a run of the input's rows.
  Array read_run(const Box& window) const {
    const Constant& input = *how_.inputs[0];
    const Array result(input.type(), dims_at_max(shape_of(window)));
    Walk source = walk_of(dims(), window);
    int64_t last = source.offset;
    for (int i = 0; i < result.rank(); ++i) last += (result.dims()[i] - 1) * source.strides[i];
    Box run = whole(inputs_[0]);
    const Dims strides = strides_of(input.dims());
    for (size_t axis = 0; axis < run.size(); ++axis) {
      const int64_t begin = source.offset / strides[axis];
      run[axis] = {begin, last / strides[axis] + 1};
      source.offset -= begin * strides[axis];
      last -= begin * strides[axis];
      if (run[axis].size() != 1) break;
    }
    copy(result.dims(), input.read(run), source, result, {strides_of(result.dims())});
    return result.converted(type());
  }

  Derivation how_;
  Shape shape_;
  std::vector<Shape> inputs_;
  std::vector<Shape> operands_;
  int steps_ = 1;
};

}  // namespace

ConstantPtr Constant::derived(Derivation how, DataType type, Dims dims) {
  const int64_t count = element_count(dims);
  const ConstantPtr lazy = std::make_shared<Derived>(std::move(how), type, dims);
  if ((count > kSmall || shows_dequantised(*lazy)) && lazy->steps() <= kMaxSteps) return lazy;
  if (count * size_of(type) > kMaxHeldBytes) {
    fail(ErrorCode::kUnsupported,
         "a constant of {} is computed in over {} steps, which tare does only up to {}; fold it "
         "before exporting the model",
         size_text(count * size_of(type)), kMaxSteps, size_text(kMaxHeldBytes));
  }
  return of(lazy->read());
}

}  // namespace tare
