// Operators whose results are independent, a thread for each run. See each_output.cuh.
#include <algorithm>

#include "cuda/ops/families.h"
#include "cuda/ops/sweep.h"
#include "graph/ops/conv.h"
#include "graph/ops/gather.h"
#include "graph/ops/grid_sample.h"
#include "graph/ops/pad.h"
#include "graph/ops/pool.h"
#include "graph/ops/resize.h"

namespace tare::cuda {
namespace {

struct Map {
  std::string name;
  std::string file;
  double reads = 1;  // of x, for one result
  // The axis of x that an axis of y is a plain copy of, or -1. Runs can lie only along those.
  std::function<int(int)> source_axis;
  void (*declare)(const Problem&, KernelSource&);
};

template <class Item, class Field>
auto each(const std::vector<Item>& items, Field Item::*field) {
  std::vector<Field> values;
  values.reserve(items.size());
  for (const Item& item : items) values.push_back(item.*field);
  return values;
}

int64_t taps_of(const std::vector<ops::Sliding>& axes) {
  return element_count(each(axes, &ops::Sliding::size));
}

void declare_sliding(const std::vector<ops::Sliding>& axes, KernelSource& source) {
  source.constants("kSize", each(axes, &ops::Sliding::size));
  source.constants("kStride", each(axes, &ops::Sliding::stride));
  source.constants("kDilation", each(axes, &ops::Sliding::dilation));
  source.constant("kWindow", taps_of(axes));
  source.dims("pad", each(axes, &ops::Sliding::pad_begin));
}

void declare_conv(const Problem& problem, KernelSource& source) {
  const auto& conv = *problem.op->as<ops::Conv>();
  declare_sliding(conv.axes, source);
  source.constant("kGroups", conv.groups);
  source.flag("kTransposed", conv.transposed);
  source.tensor("w", 1);
}

void declare_pool(const Problem& problem, KernelSource& source) {
  const auto& pool = *problem.op->as<ops::Pool>();
  const Shape none(pool.axes.size());
  declare_sliding(pool.axes, source);
  source.constant("kKind", static_cast<int>(pool.kind));
  source.dims("counted_begin", pool.counted_begin.empty() ? none : pool.counted_begin);
  source.dims("counted_end", pool.counted_end.empty() ? none : pool.counted_end);
}

void declare_gather(const Problem& problem, KernelSource& source) {
  const auto& gather = *problem.op->as<ops::Gather>();
  source.constant("kPickAxis", gather.axis);
  source.flag("kElements", gather.elements);
  source.checks_indices(gather.checked);
  source.tensor("indices", 1);
}

bool is_padded(const ops::Pad& pad, int axis) {
  return pad.before[axis] != 0 || pad.after[axis] != 0;
}

void declare_pad(const Problem& problem, KernelSource& source) {
  const auto& pad = *problem.op->as<ops::Pad>();
  Dims padded;
  for (int axis = 0; axis < std::ssize(pad.before); ++axis) padded.push_back(is_padded(pad, axis));
  source.constants("kPadded", padded);
  source.constant("kMode", static_cast<int>(pad.mode));
  source.dims("before", pad.before);
  const auto value = static_cast<float>(pad.value);
  if (is_float(problem.inputs[0].type)) {
    source.real("kValue", value);
  } else {
    source.constant("kValue", std::abs(pad.value) < 0x1p63
                                  ? static_cast<int64_t>(pad.value)
                                  : cast_to_integer(value, DataType::kInt64));
  }
}

int taps_of(const ops::Resize& resize) { return 1 << static_cast<int>(resize.mode); }

bool is_resized(const Problem& problem, int axis) {
  const ops::Sampling& sampling = problem.op->as<ops::Resize>()->axes[axis];
  return !sampling.is_identity() || sampling.size != problem.inputs[0].shape[axis];
}

void declare_resize(const Problem& problem, KernelSource& source) {
  const auto& resize = *problem.op->as<ops::Resize>();
  const auto magnitude = [](const Dim& dim) {
    return static_cast<double>(std::max(dim.highest(), -dim.lowest()));
  };
  Dims resized;
  double reach = 0;
  for (const ops::Sampling& axis : resize.axes) {
    resized.push_back(is_resized(problem, static_cast<int>(resized.size())));
    reach = std::max(reach, magnitude(axis.step) * magnitude(axis.size) + magnitude(axis.start) +
                                magnitude(axis.unit));
  }
  source.declare(reach < INT32_MAX / 2 ? "using Scaled = int;" : "using Scaled = i64;");
  source.constants("kResized", resized);
  source.constant("kTaps", taps_of(resize));
  source.real("kCubicA", resize.cubic_a);
  source.flag("kExcludeOutside", resize.exclude_outside);
  source.dims("step", each(resize.axes, &ops::Sampling::step));
  source.dims("start", each(resize.axes, &ops::Sampling::start));
  source.dims("unit", each(resize.axes, &ops::Sampling::unit));
}

// The inputs after x are x1, x2 and so on, and the operator's signature is p.signature(i).
void declare_general(const Problem& problem, KernelSource& source) {
  for (int i = 1; i < std::ssize(problem.inputs); ++i) source.tensor(fmt::format("x{}", i), i);
  source.dims("signature", problem.op->signature());
}

std::optional<Map> map_of(const Problem& problem) {
  const Op& op = *problem.op;
  if (op.as<ops::Conv>() != nullptr) {
    const int64_t results =
        std::max<int64_t>(element_count(problem.outputs[0].shape).at_usual(), 1);
    return Map{"conv/direct", "conv_direct.cu", problem.flops() / static_cast<double>(results),
               [](int) { return -1; }, declare_conv};
  }
  if (const auto* pool = op.as<ops::Pool>()) {
    return Map{"pool/direct", "pool.cu", static_cast<double>(taps_of(pool->axes)),
               [](int axis) { return axis < 2 ? axis : -1; }, declare_pool};
  }
  if (const auto* gather = op.as<ops::Gather>()) {
    const auto source_axis = [gather, picks = problem.inputs[1].rank()](int axis) {
      if (gather->elements) return -1;
      return axis < gather->axis ? axis : axis < gather->axis + picks ? -1 : axis - picks + 1;
    };
    return Map{"gather/direct", "gather.cu", 2, source_axis, declare_gather};
  }
  if (op.as<ops::GridSample>() != nullptr) {
    return Map{"gridsample/direct", "gridsample.cu", 6, [](int axis) { return axis == 1 ? 1 : -1; },
               declare_general};
  }
  if (const auto* pad = op.as<ops::Pad>()) {
    return Map{"pad/direct", "pad.cu", 1,
               [pad](int axis) { return is_padded(*pad, axis) ? -1 : axis; }, declare_pad};
  }
  if (const auto* resize = op.as<ops::Resize>()) {
    double reads = 1;
    for (int axis = 0; axis < std::ssize(resize->axes); ++axis) {
      if (is_resized(problem, axis)) reads *= taps_of(*resize);
    }
    return Map{"resize/direct", "resize.cu", reads,
               [&problem](int axis) { return is_resized(problem, axis) ? -1 : axis; },
               declare_resize};
  }
  return std::nullopt;
}

void offer(const Map& map, const Sweep& sweep, const Problem& problem, const Target& target,
           Offers& offers) {
  const double instructions = 10.0 * problem.outputs[0].rank() + map.reads * (4 + 2 * sweep.run);
  offers.push_back({{.name = fmt::format("plain.{}{}", map.name, sweep.run > 1 ? "-vector" : ""),
                     .seconds = sweep_seconds(problem, target, sweep.count(), instructions) +
                                (sweep.run > 1 ? 0 : 0.5) * memory_seconds(target, problem.bytes()),
                     .may_overwrite = operand_views(problem)},
                    [sweep, file = map.file, declare = map.declare](const Problem& chosen) {
                      KernelSource source(file, chosen);
                      sweep.declare(source);
                      source.tensor("x", 0);
                      declare(chosen, source);
                      source.epilogue();
                      return source.finish(sweep.launch());
                    }});
}

}  // namespace

void offer_general(const Problem& problem, const Target& target, Offers& offers) {
  const std::string name = general_name(*problem.op);
  const Map map{name + "/direct", name + ".cu", 1, {}, declare_general};
  offer(map, sweep_of(problem.outputs[0]), problem, target, offers);
}

void offer_maps(const Problem& problem, const Target& target, Offers& offers) {
  const std::optional<Map> map = map_of(problem);
  if (!map) return;
  const Strided& y = problem.outputs[0];
  Sweep sweep = sweep_of(y);
  offer(*map, sweep, problem, target, offers);

  const int source_axis = y.rank() > 0 ? map->source_axis(sweep.axis) : -1;
  if (source_axis < 0) return;
  const int most = std::max(run_length(y, sweep.axis), run_length(problem.inputs[0], source_axis));
  sweep.run = whole_run(y.shape[sweep.axis], std::min(most, 8));
  if (sweep.run > 1) offer(*map, sweep, problem, target, offers);
}

}  // namespace tare::cuda
