// The best elements of each line along kLineAxis, in order, and their positions.
//
// A warp counts how many elements beat its own, which is that element's place. It looks outwards in
// both directions and gives up once there are too many, so sorted lines are as quick as others.
#include "sweep.cuh"

using Wide = Params::Tensor_x::Wide;

// NaN counts as the largest of all.
INLINE bool above(Wide a, Wide b) { return a > b || (a != a && b == b); }

KERNEL kernel(PARAMS p) {
  await_predecessor();
  if (warp_number() >= p.count) return;
  const int lane = threadIdx.x % 32;
  const Position own = position_of(p, warp_number());
  const int index = own.at[kLineAxis];
  const int length = p.x.size(kLineAxis);
  const Wide value = element(p.x, own.at);

  const auto beaten_by = [&](int rival, bool wins_ties) {
    if (rival < 0 || rival >= length) return false;
    const Wide other = element(p.x, own.with(kLineAxis, rival).at);
    const Wide low = kLargest ? value : other;
    const Wide high = kLargest ? other : value;
    return wins_ties ? !above(low, high) : above(high, low);
  };
  int place = 0;
  for (int reach = 1; reach <= index || index + reach < length; reach += 32) {
    const bool before = beaten_by(index - reach - lane, true);
    const bool after = beaten_by(index + reach + lane, false);
    place += __popc(__ballot_sync(~0U, before)) + __popc(__ballot_sync(~0U, after));
    if (place >= p.y.size(kLineAxis)) return;
  }
  if (lane != 0) return;
  const Position out = own.with(kLineAxis, place);
  finish(p, out.at, value);
  narrow(static_cast<i64>(index), *address(p.positions, out.at));
}
