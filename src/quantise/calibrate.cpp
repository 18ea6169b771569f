// The samples go once through a CPU engine in which a custom layer looks at each site. So memory is
// that of one run, and of the first few batches, which are kept to measure each site's harm on.
#include "quantise/calibrate.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/failure.h"
#include "base/units.h"
#include "graph/ops/conv.h"
#include "graph/ops/custom.h"
#include "graph/ops/reduce.h"
#include "graph/ops/transpose.h"
#include "passes/weights.h"
#include "quantise/histogram.h"

namespace tare::quantise {
namespace {

constexpr auto kObserver = "tare.observer";
constexpr size_t kMostHeldBatches = 16;
constexpr size_t kMostHarmBatches = 6;
constexpr int64_t kMostHeldBytes = 32 * kMiB;
constexpr double kMostHarmFlops = 1.3e12;  // unless even one batch for each site takes more

struct Observed {
  std::vector<float> tops;  // of the channels, while those are being measured
  std::vector<float> shares;
  Histogram histogram;
};

class Observer final : public CustomLayer {
 public:
  Observer(Observed& site, const bool& counts) : site_(site), counts_(counts) {}

  Status run(const Arguments& arguments) override {
    const Tensor& x = arguments.inputs[0];
    const std::span values(static_cast<const float*>(x.data), element_count(x.dims));
    if (counts_) {
      site_.histogram.add(values, site_.shares);
    } else if (!site_.tops.empty()) {
      raise_tops(values, site_.tops);
    }
    *static_cast<float*>(arguments.outputs[0].data) = 0;
    return {};
  }

 private:
  Observed& site_;
  const bool& counts_;
};

// Feature maps are seen with their channels last, as they lie.
Graph with_observers(Graph graph, const std::vector<Site>& sites) {
  std::vector<std::vector<size_t>> watchers(graph.values.size());
  for (size_t i = 0; i < sites.size(); ++i) {
    for (const ValueId id : sites[i].values) watchers[id].push_back(i);
  }
  graph.outputs.clear();
  const auto observe = [&](ValueId id) {
    for (const size_t site : watchers[id]) {
      std::vector<int> order(graph[id].rank());
      std::iota(order.begin(), order.end(), 0);
      if (order.size() > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
      const ValueId seen = graph.add({make_op<ops::Transpose>({order}), {id}});
      const OpPtr op = make_op<ops::Custom>(
          {kObserver, std::to_string(site), {DataType::kFloat32}, {{DataType::kFloat32, {1}}}});
      graph.add_output(fmt::format("tare.seen.{}", graph.outputs.size()),
                       graph.add({.op = op, .inputs = {seen}, .sources = {sites[site].name}}));
    }
  };
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (const Graph::Port& port : graph.inputs) observe(port.value);
  for (const Node& node : nodes) {
    graph.nodes.push_back(node);
    std::for_each(node.outputs.begin(), node.outputs.end(), observe);
  }
  return graph;
}

// How much each input channel matters to a product: its largest weight. Each channel of a depthwise
// convolution is alone in its output, and so counts against its own size.
std::vector<float> importance(const Graph& graph, const Node& node,
                              const std::vector<float>& tops) {
  const auto* conv = node.op->as<ops::Conv>();
  std::vector<float> sizes = tops;
  if (conv != nullptr && conv->groups > 1) {
    for (float& size : sizes) size = 1 / size;
    return sizes;
  }
  const ConstantPtr& weights = graph[node.inputs[1]].constant;
  const int axis = conv != nullptr ? 1 : 0;
  std::vector<int> others;
  Dims dims = weights->dims();
  for (int i = 0; i < std::ssize(dims); ++i) {
    if (i == axis) continue;
    others.push_back(i);
    dims[i] = 1;
  }
  Formula size;
  size.apply(Fn::kAbs, size.operand(0));
  const Derivation largest{make_op<ops::Reduce>({ops::Reduce::Kind::kMax, others}),
                           {passes::computed(size, {weights}, DataType::kFloat32)}};
  const Array found = Constant::derived(largest, DataType::kFloat32, dims)->read();
  return {found.as<float>().begin(), found.as<float>().end()};
}

void raise_floor(std::vector<float>& values) {
  constexpr float kWidestRatio =
      64;  // a channel that was quiet on these samples may not be on others
  const float floor = *std::max_element(values.begin(), values.end()) / kWidestRatio;
  for (float& value : values) value = std::max(value, floor);
}

// Where a few channels are far larger than the rest, activations and weights meet half way. That
// costs a multiplication for each element, so there are factors only where they cut the noise much.
std::vector<float> even_factors(const Graph& graph, const Site& site, std::vector<float> tops) {
  constexpr double kLeastGain = 2.5;
  raise_floor(tops);
  std::vector<float> weights(tops.size());
  for (const size_t i : site.products) {
    const std::vector<float> own = importance(graph, graph.nodes[i], tops);
    for (size_t c = 0; c < own.size(); ++c) weights[c] = std::max(weights[c], own[c]);
  }
  raise_floor(weights);
  std::vector<float> factors(tops.size());
  for (size_t c = 0; c < tops.size(); ++c) factors[c] = std::sqrt(tops[c] / weights[c]);
  if (!std::all_of(factors.begin(), factors.end(), [](float x) { return std::isnormal(x); }))
    return {};

  const auto noise = [&](const auto& factor) {
    double top = 0;
    double gain = 0;
    for (size_t c = 0; c < tops.size(); ++c) {
      top = std::max<double>(top, tops[c] / factor(c));
      gain += static_cast<double>(weights[c] * factor(c)) * (weights[c] * factor(c));
    }
    return top * top * gain;
  };
  if (noise([](size_t) { return 1.0F; }) < kLeastGain * noise([&](size_t c) { return factors[c]; }))
    return {};
  const float largest = *std::max_element(factors.begin(), factors.end());
  for (float& factor : factors) factor /= largest;
  return factors;
}

std::optional<TensorRange> range_of(const Site& site, const Histogram& seen, DataType type,
                                    Calibration::Method method) {
  constexpr float kLopsided = 0.6F;
  if (!seen.is_finite() || seen.low() == seen.high()) return {};
  if (is_float(type)) method = Calibration::Method::kMinMax;  // which has range to spare
  const bool is_lopsided =
      std::min(-seen.low(), seen.high()) < kLopsided * std::max(-seen.low(), seen.high());
  if (method == Calibration::Method::kLeastError &&
      (site.is_unsigned || (site.takes_zero && is_lopsided)))
    return seen.closest_range();
  // A cache holds a 127th of it.
  const float top = seen.top(method, site.is_unsigned ? 255 : 127) / 127 * 127;
  return TensorRange{-top, top};
}

class Calibrator {
 public:
  Calibrator(const Graph& graph, const std::vector<Site>& sites, DataType type,
             const Calibration& options, const MakeEngine& make)
      : graph_(graph),
        sites_(sites),
        type_(type),
        options_(options),
        make_(make),
        ranges_(given_ranges(sites, options.ranges)) {}

  CalibrationResult run() {
    const SiteRanges given = ranges_;
    observe();
    const std::vector<double> harms = measure_harms();
    keep_worst(harms, given);
    for (size_t i = 0; i < sites_.size(); ++i) {
      result_.tensors.push_back({sites_[i].name, harms[i], !ranges_[i]});
      if (ranges_[i]) result_.ranges[sites_[i].name] = ranges_[i].value();
    }
    std::stable_sort(result_.tensors.begin(), result_.tensors.end(),
                     [](const auto& a, const auto& b) { return a.harm > b.harm; });

    Graph quantised = judged(graph_);
    quantise_sites(quantised, sites_, ranges_, type_);
    Trial trial(make_, quantised);
    result_.error = error_of(trial, {}, held_.size());
    return result_;
  }

 private:
  void show(std::string_view stage, size_t done, size_t total) const {
    if (options_.on_progress) options_.on_progress(stage, done, total);
  }

  void hold_first(Samples& samples) {
    for (int64_t bytes = 0; held_.size() < kMostHeldBatches && bytes < kMostHeldBytes;) {
      std::optional<Batch> batch = samples.next();
      is_exhausted_ = !batch;
      if (!batch) break;
      for (const Array& input : *batch) bytes += std::ssize(input.bytes());
      held_.push_back(*std::move(batch));
    }
    if (held_.empty()) fail(ErrorCode::kInvalidArgument, "there is no batch to calibrate on");
  }

  void observe() {
    const std::unique_ptr<Samples> samples = open_samples(graph_, options_);
    hold_first(*samples);
    std::vector<Observed> seen(sites_.size());
    bool counts = false;
    const auto make_observer = [&](std::string_view state,
                                   Device) -> Result<std::unique_ptr<CustomLayer>> {
      return std::unique_ptr<CustomLayer>(
          std::make_unique<Observer>(seen[std::stoul(std::string(state))], counts));
    };
    Trial trial(make_, with_observers(graph_, sites_), {{kObserver, make_observer}});

    std::vector<std::vector<float>> factors(sites_.size());
    if (options_.method == Calibration::Method::kLeastError) {
      for (size_t i = 0; i < sites_.size(); ++i) {
        if (sites_[i].channel_axis >= 0)
          seen[i].tops.resize(graph_[sites_[i].values[0]].shape[sites_[i].channel_axis].constant());
      }
      for (const Batch& batch : held_) trial.run(batch);
      for (size_t i = 0; i < sites_.size(); ++i) {
        if (!seen[i].tops.empty()) factors[i] = even_factors(graph_, sites_[i], seen[i].tops);
        for (const float factor : factors[i]) seen[i].shares.push_back(1 / factor);
      }
    }

    counts = true;
    const auto count = [&](const Batch& batch) {
      at_place(fmt::format("calibration batch {}", result_.batches + 1), [&] { trial.run(batch); });
      show("Calibrating", ++result_.batches, samples->total());
    };
    std::for_each(held_.begin(), held_.end(), count);
    while (const std::optional<Batch> batch = is_exhausted_ ? std::nullopt : samples->next())
      count(*batch);
    for (size_t i = 0; i < sites_.size(); ++i) {
      if (ranges_[i]) continue;
      ranges_[i] = range_of(sites_[i], seen[i].histogram, type_, options_.method);
      if (ranges_[i]) ranges_[i].value().factors = factors[i];
    }
  }

  // On the first batches, with `switches` as a last input if it has any.
  double error_of(Trial& trial, const std::vector<float>& switches, size_t batches) const {
    ErrorSum sum;
    for (size_t i = 0; i < batches; ++i)
      sum.add(trial.run(with_last(held_[i], switches)), expected_[i]);
    return sum.value();
  }

  static Batch with_last(Batch batch, const std::vector<float>& switches) {
    if (!switches.empty()) batch.push_back(Array::of({std::ssize(switches)}, switches));
    return batch;
  }

  size_t affordable_batches() const {
    std::vector<int64_t> symbols = symbols_for(graph_, held_[0]);
    double flops = 0;
    for (const Node& node : graph_.nodes) {
      if (node.op->is_view()) continue;
      const Shape& shape = graph_[node.outputs[0]].shape;
      const auto usual = static_cast<double>(element_count(shape).at_usual());
      const auto now = static_cast<double>(element_count(shape).at(symbols));
      // An element that is only moved takes as long as many operations.
      flops += node.op->flops(graph_.shapes_of(node.inputs), shape) * now / std::max(usual, 1.0) +
               100 * now;
    }
    return static_cast<size_t>(
        std::clamp(kMostHarmFlops / (flops * static_cast<double>(sites_.size()) + 1), 1.0,
                   static_cast<double>(std::min(held_.size(), kMostHarmBatches))));
  }

  std::vector<double> measure_harms() {
    Graph switched = judged(graph_);
    add_switches(switched, sites_, ranges_, type_);
    Trial trial(make_, switched);
    std::vector<float> switches(sites_.size());
    for (int64_t bytes = 0; expected_.size() < held_.size() && bytes < kMostHeldBytes;) {
      expected_.push_back(trial.run(with_last(held_[expected_.size()], switches)));
      for (const Array& output : expected_.back()) bytes += std::ssize(output.bytes());
    }
    held_.resize(expected_.size());

    const size_t batches = affordable_batches();
    std::vector<double> harms(sites_.size());
    for (size_t i = 0; i < sites_.size(); ++i) {
      switches[i] = 1;
      if (ranges_[i]) harms[i] = error_of(trial, switches, batches);
      switches[i] = 0;
      show("Measuring", i + 1, sites_.size());
    }
    return harms;
  }

  // Errors add up as squares. Those that cost the least time to remove go first, and the more time
  // has been given up, the more error is borne.
  void keep_worst(const std::vector<double>& harms, const SiteRanges& given) {
    constexpr double kPatience = 4;
    std::vector<size_t> order(sites_.size());
    std::iota(order.begin(), order.end(), 0);
    const auto worth = [&](size_t i) { return harms[i] * harms[i] / (sites_[i].share + 1e-3); };
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return worth(a) > worth(b); });
    double left = std::inner_product(harms.begin(), harms.end(), harms.begin(), 0.0);
    double spent = 0;
    for (const size_t i : order) {
      if (std::sqrt(std::max(left, 0.0)) <= options_.tolerance * (1 + kPatience * spent)) return;
      if (given[i] || !ranges_[i]) continue;
      ranges_[i].reset();
      left -= harms[i] * harms[i];
      spent += sites_[i].share;
    }
  }

  const Graph& graph_;
  const std::vector<Site>& sites_;
  DataType type_;
  const Calibration& options_;
  const MakeEngine& make_;
  SiteRanges ranges_;
  std::vector<Batch> held_;
  std::vector<std::vector<Array>> expected_;
  bool is_exhausted_ = false;
  CalibrationResult result_;
};

}  // namespace

CalibrationResult calibrate(const Graph& graph, const std::vector<Site>& sites, DataType type,
                            const Calibration& options, const MakeEngine& make) {
  if (!graph.states.empty()) {
    fail(ErrorCode::kUnsupported,
         "a model with state cannot be calibrated; --weight-type int8 or int4 makes it smaller");
  }
  if (!(options.tolerance >= 0))
    fail(ErrorCode::kInvalidArgument, "a calibration's tolerance cannot be {}", options.tolerance);
  return sites.empty() ? CalibrationResult() : Calibrator(graph, sites, type, options, make).run();
}

}  // namespace tare::quantise
