// How product_mma.cu's operands reach shared memory.
#include "atom.cuh"
#include "mma.cuh"
#include "product.cuh"

constexpr int kPieceElements = 16 / sizeof(FactorA);
constexpr int kTileChunks = kTileDepth / kChunk;

// A tile in shared memory: lines of 16-byte pieces, swizzled so that the same piece of eight
// neighbouring lines covers all banks. A thread fills one piece of every kPass-th line. Its
// neighbours have the next pieces, or with kAlongLines the next lines.
template <int kLines, int kPieces, bool kAlongLines>
struct Sheet {
  static constexpr int kSize = kLines * kPieces * 16;
  static constexpr int kPass = kThreads / kPieces;
  static constexpr int kCopies = ceil_div(kLines, kPass);

  static INLINE u32 offset(u32 line, u32 piece) {
    const u32 twist = kPieces >= 8 ? line % 8 : line * kPieces / 8 % kPieces;
    return (line * kPieces + (piece ^ twist)) * 16;
  }
  static INLINE int own_piece() {
    return kAlongLines ? threadIdx.x / kPass : threadIdx.x % kPieces;
  }
  static INLINE int own_line(int copy) {
    return (kAlongLines ? threadIdx.x % kPass : threadIdx.x / kPieces) + copy * kPass;
  }
  static INLINE bool has_line(int copy) { return kLines % kPass == 0 || own_line(copy) < kLines; }
  static INLINE u32 own_offset(int copy) {
    // Eight lines further on the swizzle repeats, which the compiler cannot see.
    const int near = copy * kPass % 8;
    return offset(own_line(0) + near, own_piece()) + offset(copy * kPass - near, 0);
  }
  static INLINE void copy(u32 sheet, int copy, const void* from, int bytes) {
    if (has_line(copy)) copy_async(sheet + own_offset(copy), from, bytes);
  }
};
using SheetA = Sheet<kTileRows, kTileDepth / kPieceElements, kAAlongLines>;
using SheetB =
    Sheet<kColumnsInside ? kTileDepth : kTileColumns,
          (kColumnsInside ? kTileColumns : kTileDepth) / (kByteWeights ? 16 : kPieceElements),
          kBAlongLines>;
constexpr int kStageBytes = SheetA::kSize + SheetB::kSize;

INLINE u8* shared_memory() {
  extern __shared__ __align__(128) u8 memory[];
  return memory;
}
// The piece at an address of the kind that ldmatrix and cp.async take.
INLINE uint4& piece_at(u32 address) {
  return *reinterpret_cast<uint4*>(shared_memory() + (address - shared_address(shared_memory())));
}

// What one access moves.
template <int kBytes>
struct alignas(kBytes) Words {
  u32 at[kBytes / 4];
};
template <>
struct Words<2> {
  u16 at[1];
};
template <>
struct Words<1> {
  u8 at[1];
};

// A piece on its way through registers, in runs of kLength elements. It is kept as it came, since
// converting it would wait for the loads.
template <class Element, class Factor, int kLength>
struct HeldPiece {
  using Run = Words<kLength * sizeof(Element)>;
  Run runs[kPieceElements / kLength];

  // Chunk number `chunk` of the piece, of which `count` elements exist.
  INLINE void load(int chunk, const Element* from, Index stride, int count) {
#pragma unroll
    for (int i = 0; i < kChunk; i += kLength) {
      Run& run = runs[(chunk * kChunk + i) / kLength];
      run = {};
      if (i < count) run = *reinterpret_cast<const Run*>(from + i * stride);
    }
  }

  INLINE uint4 converted() const {
    constexpr bool kWholeWords = Same<Element, Factor>::kValue && sizeof(Run) >= 4;
    u32 words[4] = {};
#pragma unroll
    for (int i = 0; i < kPieceElements; i += kWholeWords ? 4 / sizeof(Factor) : 1) {
      const int from = i % kLength * sizeof(Element), to = i * sizeof(Factor);
      u32 bits = runs[i / kLength].at[from / 4] >> 8 * (from % 4);
      if (!Same<Element, Factor>::kValue) {
        Factor factor;
        narrow(widen(from_bits<Element>(bits)), factor);
        bits = bits_of(factor);
      } else if (!kWholeWords) {
        bits &= ~0U >> (32 - 8 * sizeof(Factor));
      }
      words[to / 4] |= bits << 8 * (to % 4);
    }
    return {words[0], words[1], words[2], words[3]};
  }
};

// The column that goes in a line of b's sheet. Of each multiply a thread gets the results of two
// neighbouring lines.
INLINE int column_in(int line) {
  const int multiply = line % (4 * kRun) / 8;
  return line / (4 * kRun) * (4 * kRun) + line % 8 / 2 * kRun + 2 * multiply + line % 2;
}

// An operand goes straight to its sheet by cp.async, or, where its kHeldRun is not 0, waits in
// registers between load() and store().
class Loader {
 public:
  INLINE Loader(const Params& p, const Tile& tile) : p_(p), tile_(tile) {
#pragma unroll
    for (int i = 0; i < SheetA::kCopies; ++i) {
      rows_[i] = row_of(p, tile.part, tile.first_row + SheetA::own_line(i));
    }
  }

  INLINE void load_a(int step, u32 stage) {
#pragma unroll
    for (int chunk = 0; chunk < kPieceChunks; ++chunk) {
      const Depth depth = depth_at(step, SheetA::own_piece() * kPieceChunks + chunk);
      const int bytes = bytes_of(p_.channels, depth.channels);
#pragma unroll
      for (int i = 0; i < SheetA::kCopies; ++i) {
        const A* from = p_.a.data + (rows_[i].offset + depth.a_offset);
        const bool exists = has(p_, rows_[i], depth);
        if (kHeldRunA == 0) SheetA::copy(stage, i, from, exists ? bytes : 0);
        if (kHeldRunA > 0) a_[i].load(chunk, from, p_.a_depth_stride, exists ? count_of(depth) : 0);
      }
    }
  }

  INLINE void load_b(int step, u32 stage) {
    if (kHeldRunB > 0) return hold_b(step);
    const u32 sheet = stage + SheetA::kSize;
#pragma unroll
    for (int i = 0; i < SheetB::kCopies; ++i) {
      if (kColumnsInside) {
        const int k = step * kTileDepth + SheetB::own_line(i);
        const int column = tile_.first_column + 8 * SheetB::own_piece();
        const Index offset = tile_.part.b_offset + k * static_cast<Index>(p_.b_depth_stride);
        SheetB::copy(sheet, i, p_.b.data + (offset + column),
                     k < p_.channels ? bytes_of(p_.columns, p_.columns - column) : 0);
      } else {
        const Depth depth = depth_at(step, SheetB::own_piece() * (kByteWeights ? 2 : kPieceChunks));
        const int bytes = kPackedB
                              ? (depth.bits & kNever ? 0 : 16)
                              : (depth.channels > 0 ? bytes_of(p_.channels, depth.channels) : 0);
        SheetB::copy(sheet, i, own_column(i) + depth.b_offset, bytes);
      }
    }
  }

  INLINE void store_a(u32 stage) const {
#pragma unroll
    for (int i = 0; i < SheetA::kCopies; ++i) {
      if (kHeldRunA > 0 && SheetA::has_line(i)) {
        piece_at(stage + SheetA::own_offset(i)) = a_[i].converted();
      }
    }
  }

  INLINE void store_b(u32 stage) const {
#pragma unroll
    for (int i = 0; i < SheetB::kCopies; ++i) {
      if (kHeldRunB > 0 && SheetB::has_line(i)) {
        piece_at(stage + SheetA::kSize + SheetB::own_offset(i)) = b_[i].converted();
      }
    }
  }

 private:
  static constexpr int kPieceChunks = kPieceElements / kChunk;

  INLINE Depth depth_at(int step, int chunk) const {
    return depth_of(p_, tile_.part, step * kTileChunks + chunk);
  }
  INLINE int count_of(const Depth& depth) const {
    return p_.channels % kChannelStep == 0 ? kChunk : depth.channels;
  }

  INLINE void hold_b(int step) {
#pragma unroll
    for (int chunk = 0; chunk < kPieceChunks; ++chunk) {
      const Depth depth = depth_at(step, SheetB::own_piece() * kPieceChunks + chunk);
      const int count = depth.bits & kNever ? 0 : (kPackedB ? kChunk : count_of(depth));
#pragma unroll
      for (int i = 0; i < SheetB::kCopies; ++i) {
        b_[i].load(chunk, own_column(i) + depth.b_offset, p_.b_depth_stride,
                   SheetB::has_line(i) ? count : 0);
      }
    }
  }

  // column_in() only moves bits about. So in whole tiles a thread's columns are fixed distances
  // apart, and need no registers of their own.
  INLINE const B* own_column(int copy) const {
    const int first = tile_.first_column + column_in(SheetB::own_line(0));
    const int further = column_in(copy * SheetB::kPass);
    if (p_.columns % kTileColumns != 0) return p_.b.data + column_offset(p_, first + further);
    const Index stride = p_.b_column_stride;
    return p_.b.data + first * stride + further * stride;
  }

  // Of a piece that starts `left` elements before the end of an axis of `size`.
  static INLINE int bytes_of(int size, int left) {
    if (size % kChannelStep == 0 && !kColumnsInside) return 16;
    return left <= 0 ? 0 : least<int>(sizeof(FactorA) * left, 16);
  }

  const Params& p_;
  const Tile& tile_;
  Row rows_[SheetA::kCopies];
  HeldPiece<A, FactorA, (kHeldRunA > 0 ? kHeldRunA : 1)> a_[SheetA::kCopies];
  HeldPiece<B, FactorB, (kHeldRunB > 0 ? kHeldRunB : 1)> b_[SheetB::kCopies];
};
