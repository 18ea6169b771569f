// The functions of a Formula, as base/formula.cpp defines them. None uses local memory.
// kRough says that the result is stored in 16 bits, where the hardware's approximations suffice.

template <class Element, class Wide>
INLINE auto fn_cast(Wide a) {
  Element element;
  narrow(a, element);
  return widen(element);
}

template <class T>
INLINE T fn_neg(T a) {
  return -a;
}
template <class T>
INLINE T fn_sign(T a) {
  return a > 0 ? 1 : (a < 0 ? -1 : a);
}
template <class T>
INLINE T fn_add(T a, T b) {
  return a + b;
}
template <class T>
INLINE T fn_sub(T a, T b) {
  return a - b;
}
template <class T>
INLINE T fn_mul(T a, T b) {
  return a * b;
}
template <class T>
INLINE T fn_leaky(T a, T b) {
  return a < 0 ? a * b : a;
}
template <class T>
INLINE i64 fn_not(T a) {
  return a == 0;
}
template <class T>
INLINE i64 fn_is_nan(T a) {
  return a != a;
}
template <class T>
INLINE i64 fn_equal(T a, T b) {
  return a == b;
}
template <class T>
INLINE i64 fn_less(T a, T b) {
  return a < b;
}
template <class T>
INLINE i64 fn_less_equal(T a, T b) {
  return a <= b;
}
template <class Test, class T>
INLINE T fn_select(Test a, T b, T c) {
  return a != 0 ? b : c;
}

// ---- Floats ----

INLINE float fn_abs(float a) { return fabsf(a); }
INLINE float fn_floor(float a) { return floorf(a); }
INLINE float fn_ceil(float a) { return ceilf(a); }
INLINE float fn_round(float a) { return rintf(a); }
INLINE float fn_sqrt(float a) { return sqrtf(a); }
INLINE float fn_exp(float a) { return kRough ? __expf(a) : expf(a); }
INLINE float rough_exp2(float a) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}
INLINE float fn_log(float a) { return logf(a); }
INLINE float fn_erf(float a) { return erff(a); }
INLINE float fn_asin(float a) { return asinf(a); }
INLINE float fn_acos(float a) { return acosf(a); }
INLINE float fn_atan(float a) { return atanf(a); }
INLINE float fn_sinh(float a) { return sinhf(a); }
INLINE float fn_cosh(float a) { return coshf(a); }
INLINE float fn_asinh(float a) { return asinhf(a); }
INLINE float fn_acosh(float a) { return acoshf(a); }
INLINE float fn_atanh(float a) { return atanhf(a); }
INLINE i64 fn_is_inf(float a) { return fabsf(a) == infinity(); }
INLINE float fn_div(float a, float b) { return kRough ? __fdividef(a, b) : a / b; }
INLINE float fn_fmod(float a, float b) { return fmodf(a, b); }
INLINE float fn_pow(float a, float b) { return b == 2 ? a * a : powf(a, b); }
INLINE float fn_sigmoid(float a) { return fn_div(1.0F, 1 + fn_exp(-a)); }
INLINE float fn_softplus(float a) { return fmaxf(a, 0) + log1pf(fn_exp(-fabsf(a))); }

INLINE float fn_tanh(float a) {
#if __CUDA_ARCH__ >= 750 && __CUDACC_VER_MAJOR__ >= 11  // it takes PTX 7
  if (kRough) {
    asm("tanh.approx.f32 %0, %0;" : "+f"(a));
    return a;
  }
#endif
  return tanhf(a);
}

INLINE float fn_gelu(float a) {
  if (!kRough) return 0.5F * a * erfcf(-0.70710678F * a);
  // erf(a / sqrt 2) as the tanh of an odd polynomial, which puts GELU within 3e-5. Past 7 the tanh
  // is 1, and the polynomial would turn back.
  const float square = fminf(a * a, 49);
  const float half = 0.5F * a;
  const float slope = fmaf(fmaf(-3.515168e-4F, square, 3.700565e-2F), square, 0.7975079F);
  return fmaf(half, fn_tanh(a * slope), half);
}

// sinf would reduce a large argument through local memory.
INLINE float sine_of_half_turns(double turns) {
  const double whole = rint(turns);
  const float sine = sinpif(static_cast<float>(turns - whole));
  return (static_cast<i64>(whole) & 1) != 0 ? -sine : sine;
}
INLINE float fn_sin(float a) { return sine_of_half_turns(a * 0.3183098861837907); }
INLINE float fn_cos(float a) { return sine_of_half_turns(a * 0.3183098861837907 + 0.5); }
INLINE float fn_tan(float a) { return fn_sin(a) / fn_cos(a); }

#if __CUDA_ARCH__ >= 800
INLINE float fn_min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INLINE float fn_max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#else
INLINE float fn_min(float a, float b) { return a < b || a != a ? a : b; }
INLINE float fn_max(float a, float b) { return a > b || a != a ? a : b; }
#endif

// ---- Integers ----

INLINE i64 fn_abs(i64 a) { return a < 0 ? -a : a; }
INLINE i64 fn_floor(i64 a) { return a; }
INLINE i64 fn_ceil(i64 a) { return a; }
INLINE i64 fn_round(i64 a) { return a; }
INLINE i64 fn_is_inf(i64) { return 0; }
INLINE i64 fn_bit_not(i64 a) { return ~a; }
INLINE i64 fn_div(i64 a, i64 b) { return b == 0 ? 0 : a / b; }
INLINE i64 fn_fmod(i64 a, i64 b) { return b == 0 ? 0 : a % b; }
INLINE i64 fn_min(i64 a, i64 b) { return a < b ? a : b; }
INLINE i64 fn_max(i64 a, i64 b) { return a > b ? a : b; }
INLINE i64 fn_and(i64 a, i64 b) { return a & b; }
INLINE i64 fn_or(i64 a, i64 b) { return a | b; }
INLINE i64 fn_xor(i64 a, i64 b) { return a ^ b; }
INLINE i64 fn_shift_left(i64 a, i64 b) {
  return static_cast<u64>(b) < 64 ? static_cast<u64>(a) << b : 0;
}
INLINE i64 fn_shift_right(i64 a, i64 b) { return a >> least<u64>(b, 63); }

INLINE i64 fn_pow(i64 a, i64 b) {
  if (b < 0) return a == 1 || a == -1 ? (b % 2 != 0 ? a : 1) : 0;
  u64 result = 1;
  for (u64 factor = a; b != 0; b /= 2, factor *= factor) {
    if (b % 2 != 0) result *= factor;
  }
  return result;
}

template <class T>
INLINE T fn_mod(T a, T b) {
  const T rest = fn_fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
