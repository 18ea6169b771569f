// What NVRTC gives every kernel, for the host's compiler. Add to it as kernels need.
#include "interface.h"

#define __device__
#define __host__
#define __global__ __attribute__((visibility("default")))
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static
#define __restrict__

#define threadIdx (emulator::place.thread)
#define blockIdx (emulator::place.block)
#define blockDim (emulator::place.block_size)
#define gridDim (emulator::place.grid_size)

#define VECTORS(name, T)                                     \
  struct alignas(2 * sizeof(T)) name##2 {                    \
    T x, y;                                                  \
  };                                                         \
  struct alignas(4 * sizeof(T)) name##4 {                    \
    T x, y, z, w;                                            \
  };                                                         \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(char, signed char)
VECTORS(uchar, unsigned char)
VECTORS(short, short)
VECTORS(ushort, unsigned short)
#undef VECTORS

namespace emulator {

template <class To, class From>
To bits_as(From from) {
  To to = {};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

// An asm statement becomes a call of ptx().
template <class T>
Operand in(T value) {
  return {bits_as<Bits>(value), nullptr, sizeof(T)};
}
template <class T>
Operand out(T& value) {
  return {bits_as<Bits>(value), &value, sizeof(T)};
}
template <class... Operands>
void ptx(const char* text, Operands... operands) {
  const Operand all[] = {operands..., {}};
  interpret(text, all, sizeof...(Operands));
}

inline int lane() { return threadIdx.x % 32; }

}  // namespace emulator

// ---- Threads ----

inline void __syncthreads() { emulator::sync_block(false); }
inline int __syncthreads_count(int vote) { return emulator::sync_block(vote); }
inline int __syncthreads_or(int vote) { return emulator::sync_block(vote) != 0; }
inline int __syncthreads_and(int vote) { return emulator::sync_block(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0U) { emulator::ballot(mask, false); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return emulator::ballot(mask, vote); }
inline int __any_sync(unsigned mask, int vote) { return emulator::ballot(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return emulator::ballot(mask, !vote) == 0; }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
inline void __trap() { emulator::trap(); }

template <class T>
T __shfl_sync(unsigned mask, T value, int from, int width = 32) {
  const int lane = (emulator::lane() & -width) + (from & (width - 1));
  return emulator::bits_as<T>(emulator::shuffle(mask, emulator::in(value).bits, lane));
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
  const int own = emulator::lane();
  return __shfl_sync(mask, value, (own ^ flip) < (own & -width) + width ? own ^ flip : own);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, int by, int width = 32) {
  const int own = emulator::lane() % width;
  return __shfl_sync(mask, value, own + by < width ? own + by : own, width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, int by, int width = 32) {
  const int own = emulator::lane() % width;
  return __shfl_sync(mask, value, own >= by ? own - by : own, width);
}

// ---- Memory ----

inline unsigned long __cvta_generic_to_shared(const void* pointer) {
  return emulator::shared_address(pointer);
}
template <class T>
T __ldg(const T* from) {
  return *from;
}
#define __ldcg __ldg
#define __ldcs __ldg

// ---- Integers ----

inline int __popc(unsigned a) { return __builtin_popcount(a); }
inline int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
inline int __ffs(int a) { return __builtin_ffs(a); }
inline int __clz(int a) { return a == 0 ? 32 : __builtin_clz(a); }
inline unsigned __umulhi(unsigned a, unsigned b) { return emulator::Bits{a} * b >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return (emulator::Bits{high} << 32 | low) >> by % 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= ((emulator::Bits{high} << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  }
  return result;
}
#if __CUDA_ARCH__ >= 610
inline int __dp4a(int a, int b, int sum) {
  emulator::ptx("dp4a.s32.s32 %0, %1, %2, %0;", emulator::out(sum), emulator::in(a),
                emulator::in(b));
  return sum;
}
#endif
template <class A, class B>
auto min(A a, B b) -> decltype(a + b) {
  return a < b || b != b ? a : b;
}
template <class A, class B>
auto max(A a, B b) -> decltype(a + b) {
  return a > b || b != b ? a : b;
}

// ---- Floats ----

extern "C" {
int abs(int);
float fabsf(float), floorf(float), ceilf(float), rintf(float), roundf(float), truncf(float),
    sqrtf(float), expf(float), exp2f(float), expm1f(float), logf(float), log2f(float),
    log1pf(float), erff(float), erfcf(float), sinf(float), cosf(float), tanhf(float), asinf(float),
    acosf(float), atanf(float), sinhf(float), coshf(float), asinhf(float), acoshf(float),
    atanhf(float), fminf(float, float), fmaxf(float, float), fmodf(float, float),
    powf(float, float), copysignf(float, float), atan2f(float, float), fmaf(float, float, float);
double fabs(double), floor(double), ceil(double), rint(double), round(double), trunc(double),
    sqrt(double), exp(double), exp2(double), expm1(double), log(double), log2(double),
    log1p(double), erf(double), erfc(double), sin(double), cos(double), tanh(double), asin(double),
    acos(double), atan(double), sinh(double), cosh(double), asinh(double), acosh(double),
    atanh(double), fmin(double, double), fmax(double, double), fmod(double, double),
    pow(double, double), copysign(double, double), atan2(double, double),
    fma(double, double, double);
}
inline double sinpi(double a) { return sin(a * 3.141592653589793); }
inline double cospi(double a) { return cos(a * 3.141592653589793); }
inline double rsqrt(double a) { return 1 / sqrt(a); }
inline bool isnan(float a) { return a != a; }
inline bool isinf(float a) { return __builtin_isinf(a); }
inline float rsqrtf(float a) { return 1 / sqrtf(a); }
inline float sinpif(float a) { return sinpi(a); }
inline float cospif(float a) { return cospi(a); }
inline float __expf(float a) { return expf(a); }
inline float __logf(float a) { return logf(a); }
inline float __log2f(float a) { return log2f(a); }
inline float __frcp_rn(float a) { return 1 / a; }
inline float __fdividef(float a, float b) { return a / b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __saturatef(float a) { return fminf(fmaxf(a, 0), 1); }
inline int __float2int_rn(float a) {
  return a != a ? 0 : a >= 0x1p31F ? 0x7FFFFFFF : static_cast<int>(rintf(fmaxf(a, -0x1p31F)));
}
inline float __int2float_rn(int a) { return a; }
inline float __int_as_float(int a) { return emulator::bits_as<float>(a); }
inline float __uint_as_float(unsigned a) { return emulator::bits_as<float>(a); }
inline int __float_as_int(float a) { return emulator::bits_as<int>(a); }
inline unsigned __float_as_uint(float a) { return emulator::bits_as<unsigned>(a); }
