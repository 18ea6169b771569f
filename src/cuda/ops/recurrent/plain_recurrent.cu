// A recurrent layer in fp32, for any types and sizes.
//
// Work:     a block takes kItems sequences in one direction. kUnits neighbouring threads have a
// unit
//           each, and the block's kSlices such teams share the depth of the product.
// Phases:   first the state is loaded, and then each step is a phase, or two for a kGru. With
//           kOnePhase a launch does only p.phase, and the units are spread over blocks. Otherwise a
//           block does every phase and every unit itself.
// Scratch:  for each sequence: h at even steps, h at odd steps, c or the reset state, and a kGru's
//           update gate.
#include "cell.cuh"

constexpr int kSlices = kThreads / kUnits;
constexpr int kPhasesInStep = kCell == kGru ? 2 : 1;

INLINE float* scratch_of(const Params& p, const Unit& unit, int row) {
  return p.scratch + ((Index{1} * unit.item * p.y.size(2) + unit.direction) * 4 + row) * kHidden;
}

INLINE float weight_of(const Params& p, const Unit& unit, int k, int gate) {
  const int at[] = {unit.direction, k, gate * kHidden + unit.number};
  return widen(*address(p.weights, at));
}

// Of gates kFirst to kLast, by a row of the scratch. Slice i has the sums of sequence i.
template <int kFirst, int kLast>
INLINE void mix(const Params& p, Unit unit, int row, float (&mixed)[4]) {
  const int slice = threadIdx.x / kUnits;
  unit.number = least(unit.number, kHidden - 1);
  float sums[kItems][kGates] = {};
#pragma unroll 8
  for (int k = slice; k < kHidden; k += kSlices) {
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int item = least<int>(blockIdx.x * kItems + i, p.y.size(1) - 1);
      const float state = scratch_of(p, {item, unit.direction, 0}, row)[k];
#pragma unroll
      for (int g = kFirst; g <= kLast; ++g)
        sums[i][g] = fmaf(state, weight_of(p, unit, k, g), sums[i][g]);
    }
  }
  __shared__ float parts[kItems][kLast - kFirst + 1][kThreads];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
#pragma unroll
    for (int g = kFirst; g <= kLast; ++g) parts[i][g - kFirst][threadIdx.x] = sums[i][g];
  }
  __syncthreads();
  if (slice >= kItems) return;
#pragma unroll
  for (int g = kFirst; g <= kLast; ++g) {
#pragma unroll 8
    for (int s = 0; s < kSlices; ++s)
      mixed[g] += parts[slice][g - kFirst][s * kUnits + threadIdx.x % kUnits];
  }
}

INLINE void do_phase(const Params& p, const Unit& unit, int phase) {
  const bool owns = threadIdx.x / kUnits < kItems && unit.exists(p);
  const auto kept = [&](int row) -> float& { return scratch_of(p, unit, row)[unit.number]; };
  if (phase == 0) {
    if (!owns) return;
    const State state = {kept(0) = unit.start(p, 0), kept(2) = unit.start(p, kStates - 1)};
    if (p.gates.size(0) == 0) state.store_last(p, unit);
    return;
  }

  const int turn = (phase - 1) / kPhasesInStep;
  float given[4] = {}, mixed[4] = {};
#pragma unroll
  for (int g = 0; g < kGates && owns; ++g) given[g] = widen(unit.given(p, turn, g));
  if (kCell != kGru) {
    mix<0, kGates - 1>(p, unit, turn % 2, mixed);
  } else if (phase % 2 == 1) {
    mix<0, kGates / 2>(p, unit, turn % 2, mixed);
    if (owns) kept(2) = fn_sigmoid(given[1] + mixed[1]) * kept(turn % 2), kept(3) = mixed[0];
    return;
  } else {
    mix<kGates - 1, kGates - 1>(p, unit, 2, mixed);
    if (owns) mixed[0] = kept(3);
  }
  if (!owns) return;

  State state = {kept(turn % 2), kept(2)};
  const bool lives = unit.time_of(p, turn) < unit.length(p);
  if (lives) state.step(given, mixed, unit.late_bias(p));
  kept(1 - turn % 2) = state.h;
  if (kCell == kLstm) kept(2) = state.c;
  unit.store(p, unit.time_of(p, turn), lives ? state.h : 0);
  if (turn + 1 == p.gates.size(0)) state.store_last(p, unit);
}

KERNEL kernel(PARAMS p) {
  const int item = blockIdx.x * kItems + threadIdx.x / kUnits, direction = blockIdx.y;
  const int last = p.gates.size(0) * kPhasesInStep;
  await_predecessor();
  if (kOnePhase) {
    const int number = blockIdx.z * kUnits + threadIdx.x % kUnits;
    if (p.phase <= last) do_phase(p, {item, direction, number}, p.phase);
    return;
  }
#pragma unroll 1
  for (int phase = 0; phase <= last; ++phase) {
#pragma unroll 1
    for (int first = 0; first < kHidden; first += kUnits) {
      do_phase(p, {item, direction, int(first + threadIdx.x % kUnits)}, phase);
    }
    __syncthreads();
  }
}
