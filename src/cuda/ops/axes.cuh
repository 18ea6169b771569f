// Tensors of one to three spatial axes, all seen as having five. kAxis(a) is the tensors' own
// number for each, or -1 where they have none.

enum Axis { kC, kW, kH, kD, kN };

struct Pixel {
  int w, h, d, n;
};

struct Position {
  int at[5];
};

INLINE Position position(int channel, Pixel pixel) {
  const int values[] = {channel, pixel.w, pixel.h, pixel.d, pixel.n};
  Position result = {};
#pragma unroll
  for (int a = kC; a <= kN; ++a) {
    if (kAxis(a) >= 0) result.at[kAxis(a)] = values[a];
  }
  return result;
}

template <class T>
INLINE u32 extent(const T& tensor, int a) {
  return kAxis(a) < 0 ? 1 : tensor.size(kAxis(a));
}

// The image is taken to exist.
template <class T>
INLINE bool contains(const T& tensor, Pixel pixel) {
  return u32(pixel.w) < extent(tensor, kW) && u32(pixel.h) < extent(tensor, kH) &&
         u32(pixel.d) < extent(tensor, kD);
}

// The first pixel of tile number `tile`, when each plane is cut into tiles of kWide x kHigh.
template <u32 kWide, u32 kHigh>
INLINE Pixel tile_corner(u32 width, u32 height, u32 depth, u32 tile) {
  const u32 across = ceil_div(width, kWide), down = ceil_div(height, kHigh);
  const u32 plane = tile / across / down;
  return {int(tile % across * kWide), int(tile / across % down * kHigh), int(plane % depth),
          int(plane / depth)};
}
template <u32 kWide, u32 kHigh, class T>
INLINE Pixel tile_corner(const T& tensor, u32 tile) {
  return tile_corner<kWide, kHigh>(extent(tensor, kW), extent(tensor, kH), extent(tensor, kD),
                                   tile);
}
