// Finishing results: the operands are loaded, the formula applied and the value stored in p.y.
//
// KernelSource::epilogue() generates what this stands on: kRank, the output's rank; the tensors p.y
// and p.operand0...; Operands, one element of each; EACH_OPERAND; and formula(p, at, result, x).
// `at` is always a position in the output. Rows are N neighbours along kAxis, as for load_row().

template <int kAxis, int N>
INLINE void load_operands(const Params& p, const int* at, Operands (&to)[N]) {
#define LOAD_OPERAND(name)                                             \
  {                                                                    \
    decltype(Operands::name) row[N];                                   \
    load_row<kAxis>(p.name, at, row);                                  \
    _Pragma("unroll") for (int i = 0; i < N; ++i) to[i].name = row[i]; \
  }
  EACH_OPERAND(LOAD_OPERAND)
#undef LOAD_OPERAND
}

template <int kAxis, int N, class Result>
INLINE void apply_formula(const Params& p, const int* at, const Result (&results)[N],
                          const Operands (&operands)[N], Final (&to)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    int here[kRank + 1];
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) here[axis] = at[axis] + (axis == kAxis ? i : 0);
    to[i] = formula(p, here, results[i], operands[i]);
  }
}

// With operands that were loaded earlier, so that their latency is hidden.
template <int kAxis, int N, class Result>
INLINE void finish_row(const Params& p, const int* at, const Result (&results)[N],
                       const Operands (&operands)[N]) {
  Final values[N];
  apply_formula<kAxis>(p, at, results, operands, values);
  store_row<kAxis>(p.y, at, values);
}

template <int kAxis, int N, class Result>
INLINE void finish_row(const Params& p, const int* at, const Result (&results)[N]) {
  Operands operands[N];
  load_operands<kAxis>(p, at, operands);
  finish_row<kAxis>(p, at, results, operands);
}

template <class Result>
INLINE void finish(const Params& p, const int* at, Result result) {
  const Result row[1] = {result};
  finish_row<0>(p, at, row);
}

// For a row that may run past the end of the axis, or lie wholly beyond it.
template <int kAxis, int N, class Result>
INLINE void finish_clipped(const Params& p, const int* at, const Result (&results)[N]) {
  const int size = p.y.size(kAxis);
  if (at[kAxis] + N <= size) return finish_row<kAxis>(p, at, results);
  if (size % N == 0) return;
  int here[kRank + 1];
#pragma unroll
  for (int axis = 0; axis < kRank; ++axis) here[axis] = at[axis];
#pragma unroll
  for (int i = 0; i < N - 1; ++i, ++here[kAxis]) {
    if (here[kAxis] < size) finish(p, here, results[i]);
  }
}
