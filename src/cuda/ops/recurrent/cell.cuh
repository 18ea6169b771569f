// One unit of one sequence of ops::Recurrent.

enum { kTanh, kRelu, kGru, kGruResetLate, kLstm };  // kCell
constexpr int kGates = kCell == kLstm ? 4 : (kCell >= kGru ? 3 : 1);
constexpr int kStates = kCell == kLstm ? 2 : 1;

// The hardware's own tanh is too rough for a state that it feeds again and again.
INLINE float squash(float x) { return kRough ? 2 * fn_sigmoid(2 * x) - 1 : tanhf(x); }

struct Unit {
  int item, direction, number;

  INLINE bool exists(const Params& p) const { return item < p.y.size(1) && number < kHidden; }
  INLINE int time_of(const Params& p, int turn) const {
    return kReverse || direction > 0 ? p.gates.size(0) - 1 - turn : turn;
  }
  INLINE float start(const Params& p, int state) const {
    const int at[] = {state, item, direction, number};
    return widen(*address(p.start, at));
  }
  INLINE int length(const Params& p) const {
    return static_cast<int>(
        fn_max(i64{0}, least<i64>(widen(*address(p.lengths, &item)), p.y.size(0))));
  }
  INLINE float late_bias(const Params& p) const {
    const int at[] = {direction, number};
    return kCell == kGruResetLate ? widen(*address(p.late_bias, at)) : 0;
  }
  INLINE Params::Tensor_gates::Element given(const Params& p, int turn, int gate) const {
    const int at[] = {time_of(p, turn), item, direction, gate * kHidden + number};
    return *address(p.gates, at);
  }
  INLINE void store(const Params& p, int t, float value) const {
    const int at[] = {t, item, direction, number};
    finish(p, at, value);
  }
};

struct State {
  float h, c;

  // `mixed` is what the state adds to each gate. A kGru's last is that of the reset state.
  INLINE void step(const float (&given)[4], const float (&mixed)[4], float late_bias) {
    const float first = given[0] + mixed[0];
    if (kCell == kLstm) {
      c = fn_sigmoid(given[2] + mixed[2]) * c + fn_sigmoid(first) * squash(given[3] + mixed[3]);
      h = fn_sigmoid(given[1] + mixed[1]) * squash(c);
    } else if (kGates == 3) {
      const float reset = kCell == kGru ? 1 : fn_sigmoid(given[1] + mixed[1]);
      const float update = fn_sigmoid(first);
      h = (1 - update) * squash(given[2] + reset * (mixed[2] + late_bias)) + update * h;
    } else {
      h = kCell == kTanh ? squash(first) : fn_max(first, 0.0F);
    }
  }

  INLINE void store_last(const Params& p, const Unit& unit) const {
    unit.store(p, p.gates.size(0), h);
    if (kStates > 1) unit.store(p, p.gates.size(0) + 1, c);
  }
};
