#include "plan/random_graph.h"

#include <random>

#include "graph/ops/attention.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/normalize.h"
#include "graph/ops/pad.h"

namespace tare::test {
namespace {

class Grower {
 public:
  explicit Grower(uint32_t seed) : random_(seed) {}

  Net grow() && {
    const Dim batch = pick({0, 0, 0, 1}) == 1 ? net_.symbol(1, 3) : Dim(pick({1, 1, 2, 3}));
    const int64_t kind = pick({0, 0, 0, 1, 2});
    if (kind == 0) x_ = net_.input({batch, pick({1, 3, 4}), pick({24, 31, 40}), pick({6, 9})});
    if (kind == 1) x_ = net_.input({batch, 2, pick({8, 11}), 8, 4});
    if (kind == 2) x_ = net_.input({batch, pick({7, 16}), 32});
    for (int64_t layers = pick({3, 6, 9, 12}); layers > 0; --layers) {
      earlier_.push_back(x_);
      kind == 2 ? add_sequence_layer() : add_image_layer();
      if (pick({0, 0, 0, 0, 0, 0, 0, 1}) == 1) net_.output(x_);
    }
    if (kind != 2 && pick({0, 0, 1}) == 1) add_classifier();
    net_.output(x_);
    return std::move(net_);
  }

 private:
  int64_t pick(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  Shape shape() const { return net_[x_].shape; }
  int64_t extent(int axis) const { return shape()[axis].at_max(); }
  int64_t volume() const { return element_count(shape()).at_max() / extent(0) / extent(1); }
  int64_t channels() { return volume() < 64 ? pick({24, 48}) : pick({3, 4, 8}); }

  // The earliest value like the present one but for its channels, and perhaps in those too.
  ValueId relative(bool same_channels) const {
    for (ValueId value : earlier_) {
      Shape other = net_[value].shape;
      if (!same_channels) other[1] = shape()[1];
      if (other == shape()) return value;
    }
    return x_;
  }

  ValueId shifted() {  // by the row's number, which a stripe must not count from its own start
    Formula formula;
    const int row = formula.cast(formula.position(2), DataType::kFloat32);
    const int shift = formula.apply(Fn::kMul, row, formula.real(0.01F));
    formula.apply(Fn::kAdd, formula.operand(0), shift);
    return net_.node(make_op<ops::Elementwise>({shape()}), {}, formula, {x_});
  }

  ValueId padded() {
    Shape before(shape().size(), 0);
    Shape after = before;
    before[2] = std::min(pick({0, 1, 2}), extent(2) - 1);
    after[2] = std::min<int64_t>(1, extent(2) - 1);
    const auto mode = static_cast<ops::Pad::Mode>(pick({0, 1, 2}));
    return net_.op<ops::Pad>({mode, before, after}, {x_});
  }

  ValueId shuffled() {
    if (extent(1) % 2 != 0 || shape().size() != 4) return x_;
    const Shape s = shape();
    const ValueId groups = net_.reshape(x_, {s[0], 2, extent(1) / 2, s[2], s[3]});
    return net_.reshape(net_.transpose(groups, {0, 2, 1, 3, 4}), s);
  }

  ValueId enlarged() {
    if (volume() > 200) return net_.conv(x_, channels(), {.size = 3, .stride = 2, .pad = 1});
    if (pick({0, 1}) == 1) return net_.upsample(x_, 2, pick({0, 1}) == 1);
    const int64_t size = pick({2, 4});
    return net_.conv(x_, 4, {.size = size, .stride = 2, .pad = size / 4, .transposed = true});
  }

  void add_image_layer() {
    const int64_t gap = pick({1, 1, 2});
    const Window halving = {.size = 3, .stride = 2, .pad = 1};
    switch (random_() % 15) {
      case 0: x_ = net_.conv(x_, channels()); break;
      case 1: x_ = net_.conv(x_, extent(1), {.size = 3, .pad = 1, .groups = extent(1)}); break;
      case 2: x_ = net_.conv(x_, channels(), halving); break;
      case 3: x_ = gap == 1 ? net_.max_pool(x_, halving) : net_.average_pool(x_, halving); break;
      case 4: x_ = enlarged(); break;
      case 5: x_ = net_.apply(Fn::kAdd, {net_.conv(x_, extent(1)), relative(true)}); break;
      case 6:
      case 7: x_ = net_.conv(net_.concat({x_, relative(false)}, 1), channels()); break;
      case 8: x_ = net_.slice(x_, static_cast<int>(gap), extent(gap) / 4, extent(gap)); break;
      case 9: x_ = gap == 1 ? shuffled() : shifted(); break;
      case 10: x_ = padded(); break;
      case 11:
        x_ = net_.apply(Fn::kMul, {x_, net_.apply(Fn::kSigmoid, {net_.mean(x_, {2})})});
        break;
      default:
        x_ = net_.conv(x_, channels(), {.size = 3, .pad = gap, .dilation = gap});
        x_ = net_.apply(Fn::kTanh, {net_.bias(x_)});
    }
  }

  void add_classifier() {
    x_ = net_.reshape(x_, {shape()[0], extent(1) * volume()});
    x_ = net_.softmax(net_.bias(net_.dense(x_, pick({10, 70}))), 1);
  }

  ValueId attended() {
    const Shape s = shape();
    const ValueId all = net_.dense(x_, 96);
    std::vector<ValueId> heads;
    for (int i = 0; i < 3; ++i) {
      const ValueId part = net_.slice(all, 2, 32 * i, 32 * i + 32);
      heads.push_back(net_.transpose(net_.reshape(part, {s[0], s[1], 2, 16}), {0, 2, 1, 3}));
    }
    return net_.reshape(net_.transpose(net_.op<ops::Attention>({0.25F}, heads), {0, 2, 1, 3}), s);
  }

  void add_sequence_layer() {
    const ValueId branch =
        pick({0, 1}) == 0
            ? attended()
            : net_.dense(net_.relu(net_.bias(net_.dense(x_, pick({160, 256})), 2)), 32);
    x_ = net_.op<ops::Normalize>({.axes = {2}}, {net_.apply(Fn::kAdd, {x_, branch})});
  }

  std::mt19937 random_;
  Net net_;
  ValueId x_ = 0;
  std::vector<ValueId> earlier_;
};

}  // namespace

Net random_graph(uint32_t seed) { return Grower(seed).grow(); }

Net small_unet(const Dim& batch, int64_t side, int64_t channels, Net net) {
  const auto block = [&](ValueId x, int64_t width) {
    for (int i = 0; i < 2; ++i) x = net.relu(net.conv(x, width, {.size = 3, .pad = 1}));
    return x;
  };
  const Window halving = {.size = 2, .stride = 2};
  const Window doubling = {.size = 2, .stride = 2, .transposed = true};
  const ValueId first = block(net.input({batch, 3, side, side}), channels);
  const ValueId second = block(net.max_pool(first, halving), 2 * channels);
  ValueId x = block(block(net.max_pool(second, halving), 4 * channels), 4 * channels);
  x = block(net.concat({net.conv(x, 2 * channels, doubling), second}, 1), 2 * channels);
  x = block(net.concat({net.conv(x, channels, doubling), first}, 1), channels);
  net.output(net.conv(x, 2));
  return net;
}

}  // namespace tare::test
