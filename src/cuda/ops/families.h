// Every family of kernels. families.cpp lists them.
#pragma once

#include "cuda/ops/family.h"

namespace tare::cuda {

void offer_products(const Problem& problem, const Target& target, Offers& offers);
void offer_blocked_product(const Problem& problem, const Target& target, Offers& offers);
void offer_mma_stem(const Problem& problem, const Target& target, Offers& offers);
void offer_mma_attention(const Problem& problem, const Target& target, Offers& offers);
void offer_wgmma_attention(const Problem& problem, const Target& target, Offers& offers);
void offer_window(const Problem& problem, const Target& target, Offers& offers);
void offer_row_norm(const Problem& problem, const Target& target, Offers& offers);
void offer_plain_attention(const Problem& problem, const Target& target, Offers& offers);
void offer_elementwise(const Problem& problem, const Target& target, Offers& offers);
void offer_maps(const Problem& problem, const Target& target, Offers& offers);
void offer_lines(const Problem& problem, const Target& target, Offers& offers);
void offer_split_lines(const Problem& problem, const Target& target, Offers& offers);
void offer_ordered(const Problem& problem, const Target& target, Offers& offers);
void offer_select(const Problem& problem, const Target& target, Offers& offers);
void offer_recurrent(const Problem& problem, const Target& target, Offers& offers);
void offer_suppress(const Problem& problem, const Target& target, Offers& offers);
// For an operator that no family knows: the kernel file of its name, a thread for each result.
void offer_general(const Problem& problem, const Target& target, Offers& offers);

Offers all_offers(const Problem& problem, const Target& target);

// Every kernel awaits its predecessor itself, so all may start early where the GPU can do that.
inline bool starts_early(const Gpu& gpu) { return gpu.sm >= 90; }

}  // namespace tare::cuda
