// What functions.cuh and sweep.cuh define for floats, for the few kernels that work in float64.

INLINE double fn_abs(double a) { return fabs(a); }
INLINE double fn_round(double a) { return rint(a); }
INLINE double fn_floor(double a) { return floor(a); }
INLINE double fn_ceil(double a) { return ceil(a); }
INLINE double fn_sqrt(double a) { return sqrt(a); }
INLINE double fn_exp(double a) { return exp(a); }
INLINE double fn_log(double a) { return log(a); }
INLINE double fn_erf(double a) { return erf(a); }
INLINE double fn_asin(double a) { return asin(a); }
INLINE double fn_acos(double a) { return acos(a); }
INLINE double fn_atan(double a) { return atan(a); }
INLINE double fn_sinh(double a) { return sinh(a); }
INLINE double fn_cosh(double a) { return cosh(a); }
INLINE double fn_tanh(double a) { return tanh(a); }
INLINE double fn_asinh(double a) { return asinh(a); }
INLINE double fn_acosh(double a) { return acosh(a); }
INLINE double fn_atanh(double a) { return atanh(a); }
INLINE double fn_div(double a, double b) { return a / b; }
INLINE double fn_fmod(double a, double b) { return fmod(a, b); }
INLINE double fn_pow(double a, double b) { return pow(a, b); }
INLINE double fn_sigmoid(double a) { return 1 / (1 + exp(-a)); }
INLINE double fn_softplus(double a) { return fmax(a, 0.0) + log1p(exp(-fabs(a))); }
INLINE double fn_gelu(double a) { return 0.5 * a * erfc(-0.7071067811865476 * a); }
INLINE double fn_min(double a, double b) { return a < b || a != a ? a : b; }
INLINE double fn_max(double a, double b) { return a > b || a != a ? a : b; }
INLINE double fn_mod(double a, double b) {
  const double rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// sin would reduce a large argument through local memory. Pi is taken off in two parts instead.
INLINE double turned_sine(double a, bool cosine) {
  constexpr double kPerPi = 0.3183098861837907;
  const double whole = rint(a * kPerPi);
  const double rest = fma(-whole, 1.2246467991473532e-16, fma(-whole, 3.141592653589793, a));
  const double value = cosine ? cospi(rest * kPerPi) : sinpi(rest * kPerPi);
  return (static_cast<i64>(whole) & 1) != 0 ? -value : value;
}
INLINE double fn_sin(double a) { return turned_sine(a, false); }
INLINE double fn_cos(double a) { return turned_sine(a, true); }
INLINE double fn_tan(double a) { return fn_sin(a) / fn_cos(a); }

INLINE double larger(double a, double b) { return fmax(a, b); }
INLINE double smaller(double a, double b) { return fmin(a, b); }
INLINE double highest(double) { return infinity(); }
INLINE double lowest(double) { return -highest(0.0); }
INLINE i64 fn_is_inf(double a) { return fabs(a) == highest(0.0); }
