// Losses, with which a model scores a given answer, as for a text's perplexity.
#include "import/operators/families.h"

namespace tare::lower {
namespace {

// Of log-probabilities [N, C, ...] and the classes [N, ...] in input 1, weighed by input 2.
Expr likelihood_loss(const Layer& layer, const Expr& scores) {
  const Expr classes = cast(layer[1], DataType::kInt64);
  const Expr ignored = layer.has("ignore_index")
                           ? equal(classes, layer.integer("ignore_index"))
                           : filled(layer.composer, 0, DataType::kBool, classes.shape());
  const Expr picks = select(ignored, 0, classes);
  const Expr picked =
      squeeze(gather_elements(scores, unsqueeze(picks, 1), 1, Indices::kChecked), {1});
  const Expr weights =
      select(ignored, 0,
             layer.optional(2) ? widened(gather(layer[2], picks, 0))
                               : layer.composer.number(1, real_type_for(scores.type())));
  const Expr losses = select(ignored, 0, -picked * weights);
  const int reduction = layer.choice("reduction", {"mean", "sum", "none"});
  if (reduction == 2) return cast(losses, scores.type());
  const auto total = [](const Expr& x) {
    return reshape(reduce(Reduction::kSum, x, axis_range(0, x.rank())), {});
  };
  return cast(reduction == 1 ? total(losses) : total(losses) / total(weights), scores.type());
}

Outputs negative_log_likelihood(const Layer& layer) { return likelihood_loss(layer, layer[0]); }

Outputs cross_entropy(const Layer& layer) {
  const Expr scores = softmax(layer[0], 1, true);
  return {likelihood_loss(layer, scores), scores};
}

}  // namespace

Family loss_family() {
  return {"Losses",
          {
              {"NegativeLogLikelihoodLoss", 3, "ignore_index reduction", negative_log_likelihood},
              {"SoftmaxCrossEntropyLoss", 3, "ignore_index reduction", cross_entropy},
          }};
}

}  // namespace tare::lower
