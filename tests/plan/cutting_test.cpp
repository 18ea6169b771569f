// Regions that no search would choose, cut all the same, run, and compared with the references.
#include <random>

#include "builder/job.h"
#include "graph/ops/attention.h"
#include "graph/ops/normalize.h"
#include "graph/ops/pad.h"
#include "graph/ops/reduce.h"
#include "graph/ops/resize.h"
#include "plan/cut/cutter.h"
#include "plan/cut/schedule.h"
#include "plan/cut/sums.h"
#include "plan/search/decompose.h"
#include "plan/search/order.h"
#include "support/harness.h"

namespace tare::test {
namespace {

// Images whose height, and maybe width and batch, are chosen at run time, under layers that reduce.
class ImageGrower {
 public:
  explicit ImageGrower(uint32_t seed) : random_(seed) {}

  Net grow() && {
    const Dim batch = pick(4) == 0 ? net_.symbol(1, 2) : Dim(1);
    const Dim height = pick(3) > 0 ? net_.symbol(6, 37) : Dim(24 + pick(9));
    const Dim width = pick(3) == 0 ? net_.symbol(6, 11) : Dim(10);
    x_ = net_.conv(net_.input({batch, 2, height, width}), 4, {.size = 3, .pad = 1});
    for (int64_t layers = 2 + pick(4); layers > 0; --layers) add_layer();
    if (pick(3) == 0) {
      const auto kind = static_cast<ops::Reduce::Kind>(std::array{0, 1, 3, 4}[pick(4)]);
      x_ = net_.relu(net_.bias(net_.op<ops::Reduce>({kind, {2, 3}}, {x_})));
    }
    net_.output(x_);
    return std::move(net_);
  }

 private:
  int64_t pick(int64_t choices) { return static_cast<int64_t>(random_() % choices); }
  Shape shape() const { return net_[x_].shape; }
  ValueId blurred(ValueId x) {
    const int64_t gap = 1 + pick(2);
    return net_.apply(Fn::kTanh, {net_.conv(x, 4, {.size = 3, .pad = gap, .dilation = gap})});
  }

  ValueId grouped() {
    const Shape image = shape();
    const ValueId rest = net_.reshape(x_, {image[0], 2, image[2] * image[3] * 2});
    return net_.bias(net_.reshape(net_.op<ops::Normalize>({{2}}, {rest}), image));
  }

  ValueId padded() {
    const auto mode = static_cast<ops::Pad::Mode>(pick(4));
    return net_.conv(net_.op<ops::Pad>({mode, {0, 0, 2, 1}, {0, 0, 2, 1}}, {x_}), 4, {.size = 3});
  }

  // Down and up again, to the size of the skip, whatever that is.
  ValueId skipped() {
    const Shape high = shape();
    const Window halving = {.size = 3, .stride = 2, .pad = 1};
    ValueId low = blurred(pick(2) == 0 ? net_.max_pool(x_, halving) : net_.conv(x_, 4, halving));
    if (pick(2) == 0) {
      ops::ResizeAttributes resize{ops::Resize::Mode::kLinear};
      for (size_t axis = 0; axis < high.size(); ++axis) {
        resize.axes.push_back({high[axis], net_[low].shape[axis], 0, high[axis]});
      }
      low = net_.op<ops::Resize>(resize, {low});
    } else {
      low = pick(2) == 0
                ? net_.upsample(low, 2, pick(2) == 0)
                : net_.conv(low, 4, {.size = 4, .stride = 2, .pad = 1, .transposed = true});
      low = net_.slice(net_.slice(low, 2, 0, high[2]), 3, 0, high[3]);
    }
    return net_.conv(net_.concat({x_, low}, 1), 4);
  }

  ValueId rolled() {
    const Dim height = shape()[2];
    const Dim split = pick(2) == 0 ? Dim(2) : height - 2;
    return net_.concat({net_.slice(x_, 2, split, height), net_.slice(x_, 2, 0, split)}, 2);
  }

  void add_layer() {
    switch (pick(9)) {
      case 0: x_ = net_.bias(net_.op<ops::Normalize>({{2, 3}}, {blurred(x_)})); break;
      case 1: x_ = blurred(grouped()); break;
      case 2:
        x_ = net_.apply(Fn::kMul,
                        {x_, net_.apply(Fn::kSigmoid, {net_.conv(net_.mean(x_, {2, 3}), 4)})});
        break;
      case 3: x_ = padded(); break;
      case 4: x_ = skipped(); break;
      case 5: x_ = blurred(rolled()); break;
      case 6: x_ = net_.average_pool(x_, {.size = 3, .pad = 1}); break;
      default: x_ = net_.apply(Fn::kAdd, {x_, blurred(blurred(x_))});
    }
  }

  std::mt19937 random_;
  Net net_;
  ValueId x_ = 0;
};

struct Tally {
  int regions = 0;
  int open = 0;
  int in_passes = 0;
};

// From the end backwards, each as long as it can be or as chance has it.
std::vector<plan::Region> random_regions(const Graph& graph, std::mt19937& random, Tally& tally) {
  const plan::Flow flow(graph);
  std::vector<plan::Region> regions;
  for (int end = static_cast<int>(graph.nodes.size()); end > 0;) {
    const Node& last = graph.nodes[end - 1];
    const std::vector<int> summed = plan::summed_axes(graph, last);
    plan::Region region{.begin = end, .end = end, .sums = !summed.empty()};
    const Shape& lead = graph[plan::lead_of(graph, region)].shape;
    region.axis = region.sums ? summed[0] : std::max(static_cast<int>(lead.size()) - 2, 0);
    region.step = 1 + static_cast<int64_t>(random() % 9);
    region.carries = random() % 2 == 0;
    region.overwrites = random() % 2 == 0;
    if (!region.carries && region.axis + 1 < lead.size() && random() % 3 == 0) region.columns = 2;
    plan::Schedule schedule(graph, flow, region);
    const int first = end - 1 - static_cast<int>(random() % 40);
    while (schedule.grid().rows() > 1 && region.begin > std::max(first, 0) &&
           schedule.add(region.begin - 1)) {
      --region.begin;
    }
    end = std::min(region.begin, end - 1);
    if (region.begin == region.end) continue;
    regions.insert(regions.begin(), region);
    ++tally.regions;
    tally.open += static_cast<int>(schedule.grid().is_clipped());
    tally.in_passes += static_cast<int>(schedule.passes() > 1);
  }
  return regions;
}

void check_cuts(const Net& net, const BuildOptions& options, uint32_t seed, Tally& tally) {
  SCOPED_TRACE(fmt::format("seed {}", seed));
  std::mt19937 random(seed);
  Job job(net, options);
  const Graph graph = plan::decompose(job.graph(), false).value_or(job.graph());
  job.replace_graph(plan::cut_regions(graph, random_regions(graph, random, tally)));
  const TempFolder folder;
  write_plan(folder / "cut.tare", job.finish([](plan::Planner& p) { return p.unbudgeted(); }));
  const Engine engine = unwrap(Engine::load(folder / "cut.tare"));
  std::vector<Dims> trials = trial_symbols(net);
  for (int i = 0; i < 2 && !net.symbols.empty(); ++i) {
    Dims& values = trials.emplace_back();
    for (const Symbol& s : net.symbols) values.push_back(s.min + random() % (s.max - s.min + 1));
  }
  for (const Dims& symbols : trials) {
    const std::vector<Array> inputs = random_inputs(net, symbols);
    EXPECT_TRUE(
        matches(run_poisoned(engine, inputs), evaluate(net, inputs),
                options.precision == DataType::kFloat16 ? 3 * kFp16Tolerance : kFp32Tolerance))
        << text(symbols);
  }
}

void check_images(const BuildOptions& options, uint32_t count) {
  const char* more = std::getenv("TARE_RANDOM_GRAPHS");
  Tally tally;
  for (uint32_t seed = 0; seed < (more != nullptr ? std::atoi(more) : count); ++seed) {
    EXPECT_EQ(failure_of([&] { check_cuts(ImageGrower(seed).grow(), options, seed, tally); }), "")
        << "seed " << seed;
  }
  EXPECT_GT(tally.open, tally.regions / 4);
  EXPECT_GT(tally.in_passes, 0);
}

TEST(RandomCuts, MatchTheReferenceAtEveryShape) {
  check_images({.target = "cpu", .threads = 2}, 60);
}

TEST(RandomCuts, MatchOnTheGpu) {
  TARE_NEEDS_TARGET("cuda");
  check_images({.target = "cuda"}, 6);
}

TEST(RandomCuts, MatchOnTheGpuInHalfPrecision) {
  TARE_NEEDS_TARGET("cuda");
  check_images({.target = "cuda", .precision = DataType::kFloat16}, 6);
}

TEST(RandomCuts, GatherAttentionAndSoftmaxOverALongAxis) {
  Net net;
  const ValueId tokens = net.input({1, 2, 96, 4});
  const auto projected = [&] { return net.matmul(tokens, net.random({1, 2, 4, 16})); };
  // One query sees no key at all.
  const Array mask(DataType::kFloat32, {1, 1, 2, 96});
  std::fill_n(mask.as<float>().begin() + 30, 96 + 66, -std::numeric_limits<float>::infinity());
  net.output(net.bias(net.op<ops::Attention>(
      {0.25F}, {net.input({1, 2, 2, 16}), projected(), projected(), net.constant(mask)})));
  net.output(net.softmax(net.matmul(tokens, net.random({1, 2, 4, 2})), 2));
  Tally tally;
  for (uint32_t seed = 0; seed < 8; ++seed) check_cuts(net, {.target = "cpu"}, seed, tally);
  EXPECT_GT(tally.in_passes, 0);
}

TEST(Order, FinishesOneWideBranchBeforeItStartsTheNext) {
  Net net;
  const ValueId x = net.input({1, 2, 16, 16});
  std::vector<ValueId> branches;
  for (int i = 0; i < 4; ++i) branches.push_back(net.conv(x, 32));
  for (ValueId& branch : branches) branch = net.conv(branch, 2);
  net.output(net.concat(branches, 1));
  const Graph reordered = plan::reorder(net).value();
  for (size_t i = 0; i + 1 < reordered.nodes.size(); i += 2) {
    EXPECT_EQ(reordered.nodes[i + 1].inputs[0], reordered.nodes[i].outputs[0]);
  }
  EXPECT_FALSE(plan::reorder(reordered));
}

}  // namespace
}  // namespace tare::test
