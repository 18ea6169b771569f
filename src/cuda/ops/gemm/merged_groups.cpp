#include "cuda/ops/gemm/merged_groups.h"

#include <algorithm>

#include "graph/elements.h"
#include "graph/ops/conv.h"

namespace tare::cuda {
namespace {

// A convolution's weights, whose first axis runs through the groups and whose second lies in one.
class MergedGroups final : public Constant {
 public:
  MergedGroups(const ConstantPtr& weights, int64_t groups, int64_t merged)
      : Constant(weights->type(), widened(weights->dims(), merged)),
        weights_(weights),
        group_length_(weights->dims()[0] / groups),
        merged_(merged) {}

  Array read(const Box& window) const override {
    const int64_t first = window[0].begin.constant();
    const Array blocks = weights_->read(0, first, window[0].end.constant());
    const Array all(type(), widened(blocks.dims(), merged_));
    const int64_t length = strides_of(blocks.dims())[0] * size_of(type());
    for (int64_t i = 0; i < blocks.dims()[0]; ++i) {
      const int64_t place = (first + i) / group_length_ % merged_;
      std::copy_n(&blocks.bytes()[i * length], length,
                  &all.bytes()[(i * merged_ + place) * length]);
    }
    Box rest = window;
    rest[0] = {0, window[0].size()};
    return cropped(all, rest);
  }

  const ConstantPtr& weights() const { return weights_; }
  int64_t merged() const { return merged_; }

 private:
  static Dims widened(Dims dims, int64_t merged) {
    dims[1] *= merged;
    return dims;
  }

  ConstantPtr weights_;
  int64_t group_length_;
  int64_t merged_;
};

const MergedGroups* merged_groups_of(const Problem& problem) {
  return dynamic_cast<const MergedGroups*>(problem.inputs[1].constant.get());
}

}  // namespace

Problem with_merged_groups(Problem problem, int64_t merged) {
  ops::ConvAttributes conv = problem.op->as<ops::Conv>()->attributes();
  Strided& weights = problem.inputs[1];
  weights.constant = std::make_shared<MergedGroups>(weights.constant, conv.groups, merged);
  weights.shape = to_shape(weights.constant->dims());
  weights.strides = dense_strides(weights.shape);
  conv.groups /= merged;
  problem.op = make_op<ops::Conv>(std::move(conv));
  return problem;
}

bool mixes_groups(const Problem& problem) {
  return merged_groups_of(problem) != nullptr && is_float(problem.arithmetic.sum);
}

PackedWeight with_own_weights(const Problem& problem, PackedWeight packed) {
  const MergedGroups& groups = *merged_groups_of(problem);
  packed.layout +=
      fmt::format(" merged {} into {}", groups.merged(), problem.op->as<ops::Conv>()->groups);
  if (!mixes_groups(problem)) return packed;
  const ConstantPtr& own = groups.weights();
  packed.layout += " and whole";
  packed.bytes += element_count(own->dims()) * size_of(own->type());
  packed.write = [own, write = std::move(packed.write)](Sink& sink) {
    write(sink);
    sink.write(own->read().bytes());
  };
  return packed;
}

void declare_own_groups(const Problem& problem, int64_t packed_bytes, KernelSource& source) {
  const MergedGroups& merged = *merged_groups_of(problem);
  const ops::Conv& conv = *problem.op->as<ops::Conv>();
  const Dims& w = merged.weights()->dims();
  const int64_t groups = conv.groups * merged.merged();
  Dims strides;
  Dims dilations;
  Shape pads;
  for (const ops::Sliding& sliding : conv.axes) {
    strides.push_back(sliding.stride);
    dilations.push_back(sliding.dilation);
    pads.push_back(sliding.pad_begin);
  }
  source.declare("#define MIXES_GROUPS");
  source.tensor("own_x", 0);
  source.pointer("own_weights", 1, fmt::format("const {}", cuda_type(merged.type())));
  source.constant("kOwnWeightsAt", packed_bytes / size_of(merged.type()));
  source.constant("kOwnChannels", conv.transposed ? w[0] / groups : w[1]);
  source.constant("kOwnColumns", conv.transposed ? w[1] : w[0] / groups);
  source.constant("kOwnTaps", element_count(std::span(w).subspan(2)));
  source.constants("kOwnFilter", std::span(w).subspan(2));
  source.constants("kOwnStride", strides);
  source.constants("kOwnDilation", dilations);
  source.dims("own_pad", pads);
  source.flag("kOwnTransposed", conv.transposed);
}

}  // namespace tare::cuda
