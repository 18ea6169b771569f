// Hopper's asynchronous instructions: barriers in shared memory, the tensor memory accelerator
// (TMA), clusters and warpgroup multiplies. Shared memory is named by 32-bit addresses.
#include "axes.cuh"
#include "mma.cuh"

// True for one lane. Unlike a test of the lane's number, it keeps what follows in uniform
// registers.
INLINE bool one_lane() {
  u32 chosen;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(chosen));
  return chosen != 0;
}

// The two halves of await_predecessor().
INLINE void await_earlier_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
INLINE void release_next_kernel() { asm volatile("griddepcontrol.launch_dependents;"); }

struct Barrier {
  u32 at;

  INLINE void create(u32 arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(at), "r"(arrivals) : "memory");
  }
  INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(at) : "memory");
  }
  // Arrives, and holds the phase open until copies have delivered this much.
  INLINE void expect(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(at), "r"(bytes)
                 : "memory");
  }
  INLINE void wait(u32 parity) const {
    asm volatile(
        "{.reg .pred ended; poll: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
        " @!ended bra poll;}" ::"r"(at),
        "r"(parity)
        : "memory");
  }
};
INLINE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Named barriers, for some of a block's warps. Number 0 is __syncthreads().
template <int kCount>
INLINE void signal(u32 name) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "n"(kCount) : "memory");
}
template <int kCount>
INLINE void meet(u32 name) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "n"(kCount) : "memory");
}

// ---- TMA. Every map has five axes. ----

INLINE void warm(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

INLINE void fetch_box(u32 to, const TensorMap& map, int channel, Pixel corner, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
      "[%2, {%3, %4, %5, %6, %7}], [%1];" ::"r"(to),
      "r"(done.at), "l"(&map), "r"(channel), "r"(corner.w), "r"(corner.h), "r"(corner.d),
      "r"(corner.n)
      : "memory");
}

// The pixels that one tap reads for a run of output pixels, across rows and images.
INLINE void fetch_tap(u32 to, const TensorMap& map, int channel, Pixel first, u16 dw, u16 dh,
                      u16 dd, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], "
      "[%2, {%3, %4, %5, %6, %7}], [%1], {%8, %9, %10};" ::"r"(to),
      "r"(done.at), "l"(&map), "r"(channel), "r"(first.w), "r"(first.h), "r"(first.d), "r"(first.n),
      "h"(dw), "h"(dh), "h"(dd)
      : "memory");
}

INLINE void fetch_bytes(u32 to, const u8* from, u32 bytes, Barrier done) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2], %3, [%1];" ::
          "r"(to),
      "r"(done.at), "l"(from), "r"(bytes)
      : "memory");
}

INLINE void fetch_to_l2(const u8* from, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

// Whatever falls outside the tensor is dropped.
INLINE void send_box(u32 from, const TensorMap& map, int channel, Pixel corner) {
  asm volatile(
      "cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5, %6}], [%0];" ::
          "r"(from),
      "l"(&map), "r"(channel), "r"(corner.w), "r"(corner.h), "r"(corner.d), "r"(corner.n)
      : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}
// Returns once this thread's boxes have left shared memory.
INLINE void await_boxes_sent() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }
// Between a thread's writes to shared memory and TMA's or a multiply's reading them.
INLINE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void store_matrices(u32 row, const u32* from) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
               : "memory");
}

// Where TMA puts a byte of a tile whose rows are kRowBytes (32, 64 or 128) long.
template <int kRowBytes>
INLINE u32 swizzle(u32 offset) {
  return offset ^ (offset >> 3 & (kRowBytes - 16));
}

// ---- Clusters ----

INLINE void cluster_arrive() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}
INLINE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// Four floats to another block's shared memory, counted on its barrier.
INLINE void post(u32 rank, u32 to, Barrier done, const float* four) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(to) : "r"(rank));
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(done.at) : "r"(rank));
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, "
      "[%1];" ::"r"(to),
      "r"(done.at), "f"(four[0]), "f"(four[1]), "f"(four[2]), "f"(four[3])
      : "memory");
}

// ---- Warpgroup multiplies ----

// An operand with swizzled rows along k, in groups of eight that start `pitch` rows apart. Adding
// bytes / 16 moves it, by any number of rows, because the swizzle follows the address.
template <int kRowBytes>
INLINE u64 operand_at(u32 address, u32 pitch) {
  constexpr u64 kMode = kRowBytes == 128 ? 1 : (kRowBytes == 64 ? 2 : 3);
  return kMode << 62 | u64{pitch * kRowBytes / 16} << 32 | (address & 0x3FFFF) / 16;
}

INLINE void begin_multiplies() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_multiplies() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kStillPending>
INLINE void await_multiplies() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillPending) : "memory");
}
// The compiler does not know when the multiplies write these; it must not move their uses past
// here.
template <int N>
INLINE void hold(float (&sums)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}
