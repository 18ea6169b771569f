// The bits of each element of x as another type. The signature is the two DataTypes' numbers.
#include "sweep.cuh"

enum { kFloat32 = 0, kFloat16 = 1, kBfloat16 = 7, kFloat64 = 13, kUint16 = 14, kUint32 = 15 };

INLINE i64 reinterpreted(const Params&, double x) { return __double_as_longlong(x); }

INLINE i64 reinterpreted(const Params& p, float x) {
  if (p.signature(0) == kFloat32) {
    return p.signature(1) == kUint32 ? i64{static_cast<u32>(__float_as_int(x))}
                                     : i64{__float_as_int(x)};
  }
  f16 half;
  bf16 brain;
  narrow(x, half);
  narrow(x, brain);
  const u16 bits = p.signature(0) == kFloat16 ? half.bits : brain.bits;
  return p.signature(1) == kUint16 ? i64{bits} : i64{static_cast<short>(bits)};
}

INLINE double reinterpreted(const Params& p, i64 x) {
  if (p.signature(1) == kFloat16) return widen(f16{static_cast<u16>(x)});
  if (p.signature(1) == kBfloat16) return widen(bf16{static_cast<u16>(x)});
  return p.signature(1) == kFloat64 ? __longlong_as_double(x) : __int_as_float(static_cast<int>(x));
}

KERNEL kernel(PARAMS p) {
  const Position out = position_of(p, thread_number());
  await_predecessor();
  if (thread_number() < p.count) finish(p, out.at, reinterpreted(p, element(p.x, out.at)));
}
