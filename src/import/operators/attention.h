// What ONNX's attention operators share with those of its extensions.
#pragma once

#include "import/layer.h"

namespace tare::lower {

// [batch, length, heads * depth] as [batch, heads, length, depth], and back.
Expr split_heads(const Expr& x, const Dim& heads);
Expr merge_heads(const Expr& x);

// Each tensor is by head, and there may be fewer heads of keys and values than of queries.
struct AttentionInputs {
  Expr q;
  Expr k;
  Expr v;
  Expr bias = {};   // added to the scores
  float scale = 0;  // 0: by the root of the depth
  float cap = 0;    // of the scores, by tanh
  Expr sink = {};   // a further score for each head, which has no value
};
// With `stages`, it also gives the scores when scaled, capped, biased and softened.
Expr attend(const AttentionInputs& how, Exprs* stages = nullptr);

// The bias, which may be empty, with minus infinity wherever a key is not allowed.
Expr only_where(const Expr& allowed, const Expr& bias);

// Turns the first pairs of each head by angles whose cosines and sines are [batch, length, pair].
Expr rotated(const Expr& x, const Expr& cos, const Expr& sin, bool interleaved);
// The rows of such a table. A position outside it fails the run.
Expr rows_at(const Expr& table, const Expr& positions, const Dim& pairs);

}  // namespace tare::lower
