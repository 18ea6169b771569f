// Gathers the offers for a convolution or matrix product.
#include <algorithm>

#include "base/units.h"
#include "cuda/ops/families.h"
#include "cuda/ops/gemm/merged_groups.h"
#include "cuda/ops/gemm/product.h"
#include "cuda/ops/gemm/resampled_conv.h"

namespace tare::cuda {
namespace {

constexpr int64_t kWidestMerged = 64;       // channels, unless alignment takes more
constexpr int64_t kFreeZeros = 256 * kKiB;  // of a layer; more take a budget with room

// The fewest groups that together are aligned, and the multiples of that which are still narrow.
Dims merges_of(const Product& product) {
  const int64_t channels = product.channels.constant();
  const int64_t columns = product.columns.constant();
  Dims merges;
  for (int64_t count = 1; count <= product.groups; ++count) {
    const bool is_aligned = count * channels % 16 == 0 && count * columns % 16 == 0;
    if (product.groups % count != 0 || (!is_aligned && count < product.groups)) continue;
    if (!merges.empty() && count * std::max(channels, columns) > kWidestMerged) break;
    merges.push_back(count);
  }
  std::erase(merges, 1);
  return merges;
}

void offer_merged(const Problem& problem, int64_t merged, bool is_needed, const Target& target,
                  Offers& offers) {
  const auto wider = std::make_shared<const Problem>(with_merged_groups(problem, merged));
  const Product product = product_of(*wider).value();
  const Strided& weights = problem.inputs[1];
  const int64_t zeros =
      (merged - 1) * element_count(weights.constant->dims()) * size_of(weights.type);
  Offers more;
  offer_wgmma(*wider, product, target, more);
  offer_mma_product(*wider, product, target, more);
  for (Offer& offer : more) {
    Tactic& tactic = offer.tactic;
    if (!tactic.declined.empty()) continue;
    tactic.name += fmt::format("-merged{}", merged);
    tactic.weights[0] = with_own_weights(*wider, std::move(tactic.weights[0]));
    tactic.expands_weights = !is_needed && zeros > kFreeZeros;
    offer.kernels = [wider, make = std::move(offer.kernels)](const Problem&) {
      return make(*wider);
    };
    offers.push_back(std::move(offer));
  }
}

}  // namespace

void offer_products(const Problem& problem, const Target& target, Offers& offers) {
  const std::optional<Product> product = product_of(problem);
  if (!product) return;
  offer_wgmma(problem, *product, target, offers);
  if (problem.op->as<ResampledConv>() != nullptr) return;
  const size_t first_mma = offers.size();
  offer_mma_product(problem, *product, target, offers);
  const bool lacks_mma = offers.size() == first_mma || !offers.back().tactic.declined.empty();
  offer_plain_product(problem, *product, target, offers);

  const ConstantPtr& weights = problem.inputs[1].constant;
  const bool is_depthwise = product->channels == 1 && product->columns == 1 && !product->transposed;
  if (product->groups == 1 || !weights || element_count(weights->dims()) == 0 || is_depthwise)
    return;
  for (const int64_t merged : merges_of(*product)) {
    offer_merged(problem, merged, lacks_mma, target, offers);
  }
}

}  // namespace tare::cuda
