// What the tactics for attention have in common.
#pragma once

#include "cuda/ops/family.h"
#include "cuda/ops/gemm/atoms.h"

namespace tare::cuda {

// The extents of attention, at the usual shapes.
struct AttentionSizes {
  int64_t heads, queries, keys, key_features, value_features;  // `heads` counts the batch too
  bool masked;
  bool mask_has_rows;  // rather than one row for all queries

  static AttentionSizes of(const Problem& problem);
};

// p.q, p.k, p.v, kScale, kGroup, the epilogue, and with MASKED p.mask.
void declare_attention(KernelSource& source, const Problem& problem);
// Also what fragments.cuh stands on, for tiles of so many keys and so many of the values' columns.
void declare_fragments(KernelSource& source, const Problem& problem, int keys, int columns);

// Why tensor cores cannot read q, k and v as this type, or nothing.
std::string why_no_fragments(const Problem& problem, DataType type = DataType::kFloat16);
// The atom on which a warp runs attention of this arithmetic.
std::optional<Multiplier> attention_multiplier(Arithmetic arithmetic, const Gpu& gpu);
// Of the values' columns, as many as one block takes: all, or an equal share of at most `most`.
int column_share(const AttentionSizes& sizes, int most, int step);
// Blocks of so many queries and columns.
Dim attention_tiles(const Problem& problem, int queries, int columns);

}  // namespace tare::cuda
