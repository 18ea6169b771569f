// Attention for few queries, as in decoding, where the time goes to reading the keys and values.
// See attention.cuh.
//
// Work:     a block owns one query. kLanes lanes share a key, with kRun features each, so a block
//           is several teams, which take turns along the keys and are joined at the end.
// Parts:    kParts blocks may share a query. They then leave their states in the scratch, and a
//           second launch, with JOINING, joins those.
#include "attention.cuh"

constexpr int kTeams = kThreads / kLanes;
constexpr int kAhead = 4;  // keys in flight

// Of some of the keys.
struct State {
  float sums[kLanes * kRun];
  float most, total;
};

// A thread for each column. Calls then(column, sum, most, total).
template <int kCount, class Then>
INLINE void join(const Params& p, const State* states, Then then) {
  float most = -infinity();
#pragma unroll 8
  for (int i = 0; i < kCount; ++i) most = fmaxf(most, states[i].most);
  for (int column = threadIdx.x; column < p.y.size(3); column += kThreads) {
    float sum = 0, total = 0;
#pragma unroll 8
    for (int i = 0; i < kCount; ++i) {
      const float decay = fn_exp(states[i].most - base_of(most));
      sum = fmaf(decay, states[i].sums[column], sum);
      total = fmaf(decay, states[i].total, total);
    }
    then(column, sum, most, total);
  }
}

template <class T>
INLINE void read(const T& tensor, Place from, float (&to)[kRun]) {
  const int at[] = {from.batch, from.head, from.query, from.column};
  if (from.column < tensor.size(3)) load_row<3>(tensor, at, to);
}

INLINE void attend(const Params& p, const Place& place, State& state) {
  const int feature = threadIdx.x % kLanes * kRun;
  float q[kRun] = {}, sums[kRun] = {}, most = -infinity(), total = 0;
  read(p.q, {place.batch, place.head, place.query, feature}, q);

#pragma unroll 1
  for (int first = blockIdx.y * kTeams * kAhead; first < p.k.size(2);
       first += kParts * kTeams * kAhead) {
    float k[kAhead][kRun] = {}, v[kAhead][kRun] = {}, scores[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      const int key = least<int>(first + i * kTeams + threadIdx.x / kLanes, p.k.size(2) - 1);
      read(p.k, {place.batch, place.key_head(), key, feature}, k[i]);
      read(p.v, {place.batch, place.key_head(), key, feature}, v[i]);
      scores[i] = mask_at(p, place, place.query, key);
    }
    float top = most;
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      float dot = 0;
#pragma unroll
      for (int j = 0; j < kRun; ++j) dot = fmaf(q[j], k[i][j], dot);
#pragma unroll
      for (int apart = 1; apart < kLanes; apart *= 2) dot += __shfl_xor_sync(~0U, dot, apart);
      const bool exists = first + i * kTeams + threadIdx.x / kLanes < p.k.size(2);
      scores[i] = exists ? scores[i] + kScale * dot : -infinity();
      top = fmaxf(top, scores[i]);
    }
    const float decay = fn_exp(most - base_of(top));
    most = top;
    total *= decay;
#pragma unroll
    for (float& sum : sums) sum *= decay;
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      const float weight = fn_exp(scores[i] - base_of(top));
      total += weight;
#pragma unroll
      for (int j = 0; j < kRun; ++j) sums[j] = fmaf(weight, v[i][j], sums[j]);
    }
  }
#pragma unroll
  for (int j = 0; j < kRun; ++j) state.sums[feature + j] = sums[j];
  if (feature == 0) state.most = most, state.total = total;
}

KERNEL kernel(PARAMS p) {
  const Place place = place_of<1, kLanes * kRun>(p, blockIdx.x);
  const auto store = [&](int column, float sum, float, float total) {
    const int at[] = {place.batch, place.head, place.query, column};
    finish(p, at, total == 0 ? 0 : sum / total);
  };
  await_predecessor();
#ifdef PARTED
  State* parts = reinterpret_cast<State*>(p.scratch) + Index{kParts} * blockIdx.x;
#endif
#ifdef JOINING
  join<kParts>(p, parts, store);
#else
  __shared__ State teams[kTeams];
  attend(p, place, teams[threadIdx.x / kLanes]);
  __syncthreads();
#ifdef PARTED
  join<kTeams>(p, teams, [&](int column, float sum, float most, float total) {
    parts[blockIdx.y].sums[column] = sum;
    if (column == 0) parts[blockIdx.y].most = most, parts[blockIdx.y].total = total;
  });
#else
  join<kTeams>(p, teams, store);
#endif
#endif
}
