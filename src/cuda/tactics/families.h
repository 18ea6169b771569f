// Every family of kernels. backend.cpp lists them.
#pragma once

#include "cuda/tactics/family.h"

namespace tare::cuda {

void offer_wgmma(const Problem& problem, const Target& target, Offers& offers);
void offer_mma_stem(const Problem& problem, const Target& target, Offers& offers);
void offer_mma_attention(const Problem& problem, const Target& target, Offers& offers);
void offer_window(const Problem& problem, const Target& target, Offers& offers);
void offer_row_norm(const Problem& problem, const Target& target, Offers& offers);

}  // namespace tare::cuda
