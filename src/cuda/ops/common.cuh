// What every kernel starts with: types, and access to the tensors that KernelSource describes.
// C++14, with no headers.
//
// A tensor `t` of the generated Params has
//   t.data, T::Element, T::Wide (float, double or i64), T::kRank, t.size(axis), t.stride(axis), and
//   T::run(axis): 0 where it broadcasts, else how many neighbours one aligned access may take.
// Extents and strides that are constant compile to literals, provided that `axis` is one.

using i8 = signed char;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
struct f8 {  // E4M3
  u8 bits;
};
struct b8 {
  u8 truth;
};
struct alignas(64) TensorMap {
  u64 opaque[16];
};

#define INLINE __device__ __forceinline__
#define CONSTANT __host__ __device__ constexpr
#if __CUDA_ARCH__ >= 900
#define PARAMS const __grid_constant__ Params
#else
#define PARAMS const Params
#endif
#define KERNEL extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm)

template <class T>
CONSTANT T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}
template <class T>
CONSTANT T least(T a, T b) {
  return a < b ? a : b;
}
INLINE float infinity() { return __int_as_float(0x7F800000); }

// On Hopper a kernel starts while its predecessor still runs. Every thread that reads anything but
// weights, or writes anything, must call this first. It also lets the next kernel start, which
// measures slower if it is allowed any earlier.
INLINE void await_predecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// ---- Elements ----

INLINE float widen(float value) { return value; }
INLINE float widen(f16 value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}
INLINE float widen(bf16 value) { return __int_as_float(value.bits << 16); }
INLINE float widen(f8 value) {
  // Shifted into a half's place, the same bits mean a 256th of the value.
  const f16 shifted = {static_cast<u16>((value.bits & 0x80) << 8 | (value.bits & 0x7F) << 7)};
  return (value.bits & 0x7F) == 0x7F ? __int_as_float(0x7FC00000) : widen(shifted) * 256;
}
INLINE double widen(double value) { return value; }
INLINE i64 widen(u32 value) { return value; }
INLINE i64 widen(u16 value) { return value; }
INLINE i64 widen(i64 value) { return value; }
INLINE i64 widen(int value) { return value; }
INLINE i64 widen(short value) { return value; }
INLINE i64 widen(i8 value) { return value; }
INLINE i64 widen(u8 value) { return value; }
INLINE i64 widen(b8 value) { return value.truth != 0; }

// Stores a wide value as Fn::kCast defines it.
template <class Wide>
INLINE void narrow(Wide value, float& to) {
  to = static_cast<float>(value);
}
template <class Wide>
INLINE void narrow(Wide value, double& to) {
  to = static_cast<double>(value);
}
template <class Wide>
INLINE void narrow(Wide value, f16& to) {
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(static_cast<float>(value)));
}
template <class Wide>
INLINE void narrow(Wide value, bf16& to) {
  const u32 bits = __float_as_int(static_cast<float>(value));
  to.bits = value == value ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 : 0x7FC0;
}
template <class Wide>
INLINE void narrow(Wide value, f8& to) {
  const float real = static_cast<float>(value);
  const float size = fminf(fabsf(real), 448);
  const u32 bits = __float_as_int(size);
  const u32 code = size < 0.015625F ? static_cast<u32>(rintf(size * 512))
                                    : ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - (120 << 3);
  to.bits = (__float_as_int(real) < 0 ? 0x80 : 0) | (real == real ? code : 0x7F);
}
template <class Wide>
INLINE void narrow(Wide value, b8& to) {
  to.truth = value != 0;
}
template <class Wide, class Integer>
INLINE void narrow(Wide value, Integer& to) {
  to = static_cast<Integer>(value == value ? static_cast<i64>(value) : 0);
}

// Two neighbouring halves in one register.
INLINE u32 pack(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  f16 halves[2];
  narrow(low, halves[0]);
  narrow(high, halves[1]);
  return halves[0].bits | static_cast<u32>(halves[1].bits) << 16;
#endif
}
INLINE float2 unpack(u32 pair) {
  float2 wide;
  asm("{.reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
      : "=f"(wide.x), "=f"(wide.y)
      : "r"(pair));
  return wide;
}

template <int kLowest, int kHighest>
INLINE int fn_quantise(float a) {
  const int whole = __float2int_rn(a);  // which saturates, and makes 0 of a NaN
  return whole < kLowest ? kLowest : (whole > kHighest ? kHighest : whole);
}

// A result that has yet to be quantised to the int8 or uint8 in which it is stored. Four are packed
// at once by two instructions.
template <bool kSigned>
struct Quantised {
  float real;

  INLINE operator i64() const {
    return fn_quantise<(kSigned ? -128 : 0), (kSigned ? 127 : 255)>(real);
  }
};

template <bool kSigned>
INLINE u32 pack(const Quantised<kSigned>* four) {
  u32 word = 0;
#pragma unroll
  for (int i = 2; i >= 0; i -= 2) {
#if __CUDA_ARCH__ >= 720
    const int low = __float2int_rn(four[i].real), high = __float2int_rn(four[i + 1].real);
    if (kSigned) {
      asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
    } else {
      asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
    }
#else
    word = word << 16 | (four[i + 1] & 0xFF) << 8 | (four[i] & 0xFF);
#endif
  }
  return word;
}

// Byte i of a word. A number that is known to be a byte would become a float by an instruction
// of a quarter the speed, so that is hidden from the compiler.
INLINE int permuted(u32 word, u32 selector) {
  int value;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(value) : "r"(word), "r"(selector));
  return value;
}
INLINE int byte_of(u32 word, int i, i8) { return permuted(word, 0x8880 + 0x1111 * i); }
INLINE int byte_of(u32 word, int i, u8) { return permuted(word, 0x4440 + i); }

// ---- Tensors ----

// N elements that move as one access.
template <class Element, int N, bool kWords = N * sizeof(Element) % 4 == 0>
struct alignas(N * sizeof(Element)) Packet {
  Element items[N];

  template <class Wide>
  INLINE void get(Wide* to) const {
#pragma unroll
    for (int i = 0; i < N; ++i) to[i] = widen(items[i]);
  }
  template <class Wide>
  INLINE void set(const Wide* from) {
#pragma unroll
    for (int i = 0; i < N; ++i) narrow(from[i], items[i]);
  }
};

template <class Byte, bool kSigned, int N>
struct alignas(N) BytePacket {
  u32 words[N / 4];

  template <class Wide>
  INLINE void get(Wide* to) const {
#pragma unroll
    for (int i = 0; i < N; ++i) to[i] = byte_of(words[i / 4], i % 4, Byte());
  }
  template <class Wide>
  INLINE void set(const Wide* from) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      u8 byte;
      narrow(from[i], byte);
      words[i / 4] = (i % 4 == 0 ? 0 : words[i / 4]) | u32{byte} << 8 * (i % 4);
    }
  }
  INLINE void set(const Quantised<kSigned>* from) {
#pragma unroll
    for (int i = 0; i < N / 4; ++i) words[i] = pack(from + 4 * i);
  }
};
template <int N>
struct Packet<i8, N, true> : BytePacket<i8, true, N> {};
template <int N>
struct Packet<u8, N, true> : BytePacket<u8, false, N> {};

template <int N>
struct alignas(2 * N) Packet<f16, N, true> {
  u32 pairs[N / 2];

  INLINE void get(float* to) const {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const float2 wide = unpack(pairs[i]);
      to[2 * i] = wide.x;
      to[2 * i + 1] = wide.y;
    }
  }
  template <class Wide>
  INLINE void set(const Wide* from) {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) pairs[i] = pack(from[2 * i], from[2 * i + 1]);
  }
};

template <class T>
INLINE typename T::Element* address(const T& tensor, const int* at) {
  Index offset = 0;
#pragma unroll
  for (int axis = 0; axis < T::kRank; ++axis) offset += at[axis] * tensor.stride(axis);
  return tensor.data + offset;
}

// The position of element number `flat`, counted in row-major order.
template <class T>
INLINE void unflatten(const T& tensor, Index flat, int* at) {
  Unsigned rest = flat;
#pragma unroll
  for (int axis = T::kRank - 1; axis >= 0; --axis) {
    at[axis] = axis == 0 ? rest : rest % tensor.size(axis);
    rest /= tensor.size(axis);
  }
}

template <class T>
CONSTANT int packet_length(int axis, int n) {
  return T::run(axis) == 0 ? 1 : least(T::run(axis), n & -n);
}

// N neighbours along kAxis, by the widest accesses that are possible. at[kAxis] must be a multiple
// of the largest power of two in N, and all N must exist.
template <int kAxis, int N, class T, class Wide>
INLINE void load_row(const T& tensor, const int* at, Wide (&to)[N]) {
  constexpr int kLength = packet_length<T>(kAxis, N);
  using Piece = Packet<typename T::Element, kLength>;
  const auto* from = address(tensor, at);
#pragma unroll
  for (int i = 0; i < N; i += kLength) {
    const Piece piece = *reinterpret_cast<const Piece*>(from + i * tensor.stride(kAxis));
    piece.get(to + i);
  }
}

template <int kAxis, int N, class T, class Wide>
INLINE void store_row(const T& tensor, const int* at, const Wide (&from)[N]) {
  constexpr int kLength = packet_length<T>(kAxis, N);
  using Piece = Packet<typename T::Element, kLength>;
  auto* to = address(tensor, at);
#pragma unroll
  for (int i = 0; i < N; i += kLength) {
    Piece piece;
    piece.set(from + i);
    *reinterpret_cast<Piece*>(to + i * tensor.stride(kAxis)) = piece;
  }
}
