#include "cuda/ops/attention/attention.h"

#include <algorithm>

#include "graph/ops/attention.h"

namespace tare::cuda {

AttentionSizes AttentionSizes::of(const Problem& problem) {
  const Shape& q = problem.inputs[0].shape;
  const Shape& v = problem.inputs[2].shape;
  const bool masked = problem.inputs.size() > 3;
  return {(q[0] * q[1]).at_usual(),
          q[2].at_usual(),
          v[2].at_usual(),
          q[3].at_max(),
          v[3].at_max(),
          masked,
          masked && run_length(problem.inputs[3], 2) != 0};
}

void declare_attention(KernelSource& source, const Problem& problem) {
  source.tensor("q", 0);
  source.tensor("k", 1);
  source.tensor("v", 2);
  if (problem.inputs.size() > 3) {
    source.declare("#define MASKED");
    source.tensor("mask", 3);
  }
  source.epilogue();
  source.real("kScale", problem.op->as<ops::Attention>()->scale);
  source.constant("kGroup",
                  ops::Attention::group(problem.inputs[0].shape, problem.inputs[1].shape));
}

void declare_fragments(KernelSource& source, const Problem& problem, int keys, int columns) {
  const AttentionSizes sizes = AttentionSizes::of(problem);
  declare_attention(source, problem);
  source.constant("kKeys", keys);
  source.constant("kColumns", columns);
  source.constant("kKeyFeatures", sizes.key_features);
  source.constant("kValueFeatures", sizes.value_features);
  source.flag("kScaledLate", !sizes.masked && problem.op->as<ops::Attention>()->scale > 0);
  source.flag("kMaskHasRows", sizes.mask_has_rows);
  source.flag("kMaskInPairs", sizes.masked && run_length(problem.inputs[3], 3) >= 2 &&
                                  problem.inputs[1].shape[2].divisor() % 2 == 0);
}

std::optional<Multiplier> attention_multiplier(Arithmetic arithmetic, const Gpu& gpu) {
  // Values are transposed as pairs of 16 bits, so TF32 is split too.
  if (arithmetic.a == DataType::kTf32) arithmetic = {};
  const auto found = multiplier_for(Atom::Scope::kWarp, arithmetic, kLeastSplitDepth, gpu);
  const bool suits =
      found && found->atom.scope == Atom::Scope::kWarp && size_of(found->atom.types.a) == 2;
  return suits ? found : std::nullopt;
}

std::string why_no_fragments(const Problem& problem, DataType type) {
  const auto is_loadable = [type](const Strided& tensor) {
    const Dim& features = tensor.shape[3];
    return tensor.type == type && run_length(tensor, 3) == 16 / size_of(type) &&
           features.is_constant() && features.constant() > 0;
  };
  if (!std::all_of(problem.inputs.begin(), problem.inputs.begin() + 3, is_loadable)) {
    return fmt::format("the heads are not {}, of a fixed width, and aligned to 16 bytes",
                       name_of(type));
  }
  return problem.inputs[1].shape[2].lowest() < 1 ? "there may be no keys" : "";
}

int column_share(const AttentionSizes& sizes, int most, int step) {
  const int64_t columns = std::max<int64_t>(sizes.value_features, 1);
  return static_cast<int>(round_up(ceil_div(columns, ceil_div(columns, most)), step));
}

Dim attention_tiles(const Problem& problem, int queries, int columns) {
  const Shape& y = problem.outputs[0].shape;
  return y[0] * y[1] * ceil_div(y[2], queries) * ceil_div(y[3], columns);
}

}  // namespace tare::cuda
