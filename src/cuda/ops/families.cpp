#include "cuda/ops/families.h"

namespace tare::cuda {

Offers all_offers(const Problem& problem, const Target& target) {
  Offers offers;
  for (const Family family :
       {offer_products, offer_blocked_product, offer_mma_stem, offer_wgmma_attention,
        offer_mma_attention, offer_window, offer_row_norm, offer_plain_attention, offer_elementwise,
        offer_maps, offer_lines, offer_split_lines, offer_ordered, offer_select, offer_recurrent,
        offer_suppress}) {
    family(problem, target, offers);
  }
  if (offers.empty()) offer_general(problem, target, offers);
  return offers;
}

}  // namespace tare::cuda
