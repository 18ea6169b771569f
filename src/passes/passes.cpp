#include "passes/passes.h"

#include "passes/each.h"
#include "passes/moments.h"

namespace tare {

void run_passes(Graph& graph, const PassOptions& options) {
  using namespace passes;
  if (options.precision == DataType::kTf32) {  // which says nothing of how tensors are stored
    PassOptions as_stored = options;
    as_stored.precision.reset();
    run_passes(graph, as_stored);
    return allow_tf32(graph, options);
  }
  check_options(graph, options);
  resolve_counts(graph);
  cast_ports(graph, options);
  remove_dead_code(graph);
  simplify_views(graph);
  share_results(graph);

  simplify_concats(graph);
  recognise_norms(graph);
  recognise_gelu(graph);
  recognise_attention(graph);

  flatten_products(graph);
  keep_quantised(graph);
  fuse_elementwise(graph);
  simplify_views(graph);
  if (unmerge_norms(graph)) {
    simplify_views(graph);
    fuse_elementwise(graph);
    simplify_views(graph);
  }
  share_results(graph);
  fuse_interleaving(graph);
  fold_padding(graph);
  fold_scales(graph);
  merge_projections(graph);

  if (options.quantise) options.quantise(graph);
  if (!is_float(options.weight_type.value_or(DataType::kFloat16))) quantise_weights(graph, options);
  absorb_quantisation(graph, options);
  set_precision(graph, options);
  set_arithmetic(graph);
}

}  // namespace tare
