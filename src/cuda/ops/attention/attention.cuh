// What the kernels for softmax(kScale * q k^T + mask) v have in common.
//
// q, k, v and y are [batch, head, position, feature], and kGroup heads of q share one of k and v.
// No kernel stores the scores: a row keeps its maximum and its sum so far, and is rescaled when the
// maximum rises. y may be an operand, but none of the inputs.

constexpr float kLog2E = 1.44269504F;

// The start of a block's share of y.
struct Place {
  int batch, head, query, column;

  INLINE int key_head() const { return head / kGroup; }
};

template <u32 kQueries, u32 kWidth>
INLINE Place place_of(const Params& p, u32 tile) {
  const u32 down = ceil_div<u32>(p.y.size(2), kQueries),
            across = ceil_div<u32>(p.y.size(3), kWidth);
  const u32 head = tile / down / across;
  return {int(head / p.y.size(1)), int(head % p.y.size(1)), int(tile % down * kQueries),
          int(tile / down % across * kWidth)};
}

// What is taken from scores before they are exponentiated. A row that is masked so far stays zero.
INLINE float base_of(float most) { return most == -infinity() ? 0 : most; }

// Positions past the end read the last.
INLINE float mask_at(const Params& p, const Place& place, int query, int key) {
#ifdef MASKED
  const int at[] = {place.batch % p.mask.size(0), place.head, least(query, p.q.size(2) - 1),
                    least(key, p.k.size(2) - 1)};
  return widen(*address(p.mask, at));
#else
  return 0;
#endif
}
