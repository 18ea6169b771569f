// How tensor cores want the tensors of a convolution or matrix product laid out.
#pragma once

#include "cuda/ops/gemm/atoms.h"

namespace tare::cuda {

// What a node that is such a product would run on, if it is not the ordinary units.
std::optional<Multiplier> multiplier_of(const Graph& graph, const Node& node, Atom::Scope scope,
                                        const Gpu& gpu);

// Nothing for other operators.
std::optional<Needs> product_needs(const Graph& graph, const Node& node, const Target& target);

}  // namespace tare::cuda
