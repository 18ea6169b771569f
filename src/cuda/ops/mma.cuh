// Warp-wide matrix instructions and asynchronous copies, for sm_80 and later.
//
// With g = lane / 4 and t = 2 * (lane % 4), a register holds two neighbours along k, or columns:
//   a[0..3]  rows g, g + 8, g, g + 8 at k = t, t, t + 8, t + 8
//   b0, b1   column g at k = t, t + 8
//   c[0..3]  row g at columns t, t + 1, then row g + 8

INLINE u32 shared_address(const void* pointer) {
#if __CUDACC_VER_MAJOR__ == 10
  u64 address;
  asm("cvta.to.shared.u64 %0, %1;" : "=l"(address) : "l"(pointer));
  return address;
#else
  return __cvta_generic_to_shared(pointer);
#endif
}

// c (16 x 8) += a (16 x 16) times b (16 x 8).
INLINE void mma(float* c, const u32* a, u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Four 8 x 8 matrices. Lane l gives the address of row l % 8 of matrix l / 8.
INLINE void load_matrices(u32* to, u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row)
               : "memory");
}
INLINE void load_matrices_transposed(u32* to, u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row)
               : "memory");
}

// Sixteen bytes, of which the first `bytes` are read and the rest are zeros.
INLINE void copy_async(u32 to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
               : "memory");
}
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kStillPending>
INLINE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillPending) : "memory");
}

// Four int8 as four halves. Under the high byte 0x64 a byte u reads as 1024 + u, and u is the value
// plus 128.
INLINE uint2 bytes_to_halves(u32 bytes) {
  uint2 halves = {__byte_perm(bytes ^ 0x80808080, 0x64, 0x4140),
                  __byte_perm(bytes ^ 0x80808080, 0x64, 0x4342)};
  asm("sub.f16x2 %0, %0, %2; sub.f16x2 %1, %1, %2;"
      : "+r"(halves.x), "+r"(halves.y)
      : "r"(0x64806480));
  return halves;
}
