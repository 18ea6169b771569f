// "winograd.k16": an ungrouped convolution whose last two axes have three taps, with no stride, at
// a quarter of the multiplications. Taps along a third axis count as more channels. A dilated
// window has tiles whose pixels are as far apart as its taps.
//
// x is channels-last float32 with a multiple of 16 channels. The weights are as for "conv.k16":
// transformed they would be four times as large, so that is done as they are needed.
// Pixels whose errors would be out of proportion are computed again, directly.
// Attributes: those of Window, "weight_type", and "blocks" with the fields of WinogradBlocks.
#include "cpu/kernels/winograd.h"

#include <bit>

#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/product.h"
#include "cpu/runtime/windows/window.h"

namespace tare::cpu {
namespace {

constexpr int64_t kFilterTaps = 9;
constexpr int64_t kMostStoredTiles = 8;  // side by side
constexpr int64_t kMostStoredPixels = kMostStoredTiles * kTileSide * kTileSide;

// A tile's first pixel of the output.
struct Corner {
  int64_t plane;  // counted over all images
  int64_t y;
  int64_t x;
};

// The window for every dilation-th column of the output, from `first` on.
Window with_columns(Window window, int64_t first) {
  Slide& w = window.space[2];
  w.output = ceil_div(w.output - first, w.spacing);
  w.origin += first;
  w.stride = w.spacing;
  return window;
}

Lattice lattice_of(const Window& window, int64_t first) {
  Lattice lattice;
  lattice.origin[window.axis_of(2)] = first;
  lattice.step[window.axis_of(2)] = window.space[2].spacing;
  return lattice;
}

class Winograd {
 public:
  Winograd(const Invocation& call, const Window& whole, int64_t first_column)
      : call_(call),
        window_(with_columns(whole, first_column)),
        channels_(window_.x.shape[1]),
        filters_(call.output().shape[1]),
        blocks_{.tiles = call.integer("blocks", 0, 1, kBlockRows),
                .depth = call.integer("blocks", 1, kPanel, kBlockDepth),
                .columns = call.integer("blocks", 2, kPanel, kMaxElements),
                .prepares = call.integer("blocks", 3, 0, 1) != 0},
        weights_(call, checked_multiply(window_.taps(), channels_), filters_),
        epilogue_(call, window_.pixel_axes(), {1}, DataType::kFloat32,
                  lattice_of(whole, first_column)),
        prepares_now_(blocks_.prepares && first_column == 0),
        down_(tiles_along(window_.space[1].output, window_.space[1].spacing)),
        across_(ceil_div(window_.space[2].output, kTileSide)),
        chunks_per_tap_(ceil_div(channels_, blocks_.depth)),
        chunks_(window_.space[0].taps * chunks_per_tap_) {
    call.expect((window_.x.is_dense_along(1) || window_.x.count() == 0) && channels_ > 0 &&
                    channels_ % kPanel == 0 && blocks_.depth % kPanel == 0,
                "dense channels in multiples of 16");
  }

  void run() const {
    const int64_t panels = ceil_div(filters_, kPanel);
    const int64_t tiles = window_.x.shape[0] * window_.space[0].output * down_ * across_;
    Work work{.cycles = product_cycles(tiles * filters_, 4 * window_.taps() * channels_),
              .scratch = blocks_.scratch(),
              .shared = blocks_.shared_scratch(chunks_, filters_)};
    if (prepares_now_) {
      work.tasks = panels * chunks_;
      call_.run(work, [&](int64_t task, float* scratch) {
        prepare(task % chunks_, task / chunks_ * kPanel, scratch);
      });
    }
    // With one chunk, no sums wait for another.
    const Tiling tiling(tiles, filters_, 1, call_.threads(), blocks_.tiles,
                        chunks_ == 1 ? panels * kPanel : blocks_.columns);
    work.tasks = tiling.blocks();
    call_.run(work, [&](int64_t task, float* scratch) { convolve(tiling.block(task), scratch); });
  }

 private:
  Corner corner_of(int64_t tile) const {
    const int64_t row = tile / across_ % down_;
    const int64_t spacing = window_.space[1].spacing;
    const int64_t y =
        spacing == 1 ? row * kTileSide : row / spacing * spacing * kTileSide + row % spacing;
    return {tile / across_ / down_, y, tile % across_ * kTileSide};
  }

  Chunk chunk_at(int64_t index) const {
    const int64_t channel = index % chunks_per_tap_ * blocks_.depth;
    return {index / chunks_per_tap_, 1, channel, std::min(blocks_.depth, channels_ - channel)};
  }

  // The weights of a chunk and a panel at one of the nine taps.
  Block filters_at(const Chunk& chunk, int64_t column, int64_t tap) const {
    return {(chunk.tap * kFilterTaps + tap) * channels_ + chunk.channel, chunk.channels, column,
            std::min(kPanel, filters_ - column)};
  }

  float* prepared(int64_t chunk, int64_t column) const {
    return call_.shared_scratch() + (column / kPanel * chunks_ + chunk) * blocks_.panel_floats();
  }

  // A chunk and a panel of the weights. `buffer` takes them if they must be expanded.
  class Filters {
   public:
    Filters(const Winograd& all, const Chunk& chunk, int64_t column, float* buffer)
        : channels_(chunk.channels), pitch_(all.blocks_.weights_pitch()) {
      for (int64_t tap = 0; tap < kFilterTaps; ++tap, buffer += channels_ * kPanel) {
        const Panels panel = all.weights_.strip(all.filters_at(chunk, column, tap), buffer);
        taps_[tap] = panel.data;
        step_ = panel.step;
      }
    }

    void transform(int row, float* to) const {
      transform_weights(taps_, step_, channels_, row, to, pitch_);
    }

   private:
    std::array<const float*, kFilterTaps> taps_;
    int64_t step_ = 0;
    int64_t channels_;
    int64_t pitch_;
  };

  void prepare(int64_t chunk, int64_t column, float* scratch) const {
    const Filters filters(*this, chunk_at(chunk), column, scratch);
    for (int row = 0; row < 6; ++row) {
      filters.transform(row, prepared(chunk, column) + 6 * row * blocks_.weights_pitch());
    }
  }

  void transform_tiles(const Block& block, const Chunk& chunk, float* to) const {
    const auto& [d, h, w] = window_.space;
    const float* padding = zeros();
    for (int64_t tile = 0; tile < block.rows; ++tile) {
      const Corner corner = corner_of(block.row + tile);
      const int64_t z = d.at(corner.plane % d.output, chunk.tap);
      const int64_t plane = corner.plane / d.output * window_.x.strides[0] + chunk.channel;
      const int64_t left = w.at(corner.x, 0);
      const bool is_inside = w.has(left) && w.has(left + 5 * w.spacing);
      std::array<const float*, kTilePoints> pixels;
      for (int i = 0; i < 6; ++i) {
        const int64_t y = h.at(corner.y, i);
        const float** row = pixels.data() + 6 * i;
        if (!d.has(z) || !h.has(y)) {
          std::fill_n(row, 6, padding);
          continue;
        }
        const float* start = window_.x.floats() + plane + z * d.pitch + y * h.pitch;
#pragma GCC unroll 6
        for (int j = 0; j < 6; ++j) {
          const int64_t x = left + j * w.spacing;
          row[j] = is_inside || w.has(x) ? start + x * w.pitch : padding;
        }
      }
      transform_inputs(pixels, chunk.channels, to + tile * blocks_.depth, blocks_.inputs_pitch());
    }
  }

  // The weights that come after those of this chunk and panel, at their first tap.
  Ahead ahead(const Block& block, int64_t chunk, int64_t column) const {
    column += kPanel;
    if (column >= block.column + block.columns) {
      if (++chunk == chunks_) return {};
      column = block.column;
    }
    const Block first = filters_at(chunk_at(chunk), column, 0);
    Ahead coming = weights_.ahead(first);
    coming.pitch = coming.bytes / first.rows * channels_;  // to the next tap
    return coming;
  }

  void multiply_prepared(LeftRows tiles, const float* weights, Results sums, bool resumes) const {
    const int64_t bytes = tiles.depth * kPanel * size_of(DataType::kFloat32);
    for (int64_t point = 0; point < kTilePoints; ++point) {
      const float* next = weights + blocks_.weights_pitch();
      multiply(tiles, {weights, kPanel}, sums, resumes,
               {reinterpret_cast<const std::byte*>(next), bytes});
      weights = next;
      tiles.offset += blocks_.inputs_pitch();
      sums.sums += blocks_.sums_pitch();
    }
  }

  // Six points at a time, whose weights are then still in a near cache. Each point prefetches a
  // quarter of a tap of the coming weights.
  void multiply_transforming(LeftRows tiles, const Filters& filters, float* weights, Results sums,
                             bool resumes, Ahead coming) const {
    coming.bytes /= 4;
    for (int point = 0; point < kTilePoints; ++point) {
      if (point % 6 == 0) filters.transform(point / 6, weights);
      multiply(tiles, {weights + point % 6 * blocks_.weights_pitch(), kPanel}, sums, resumes,
               {coming.data + point / 4 * coming.pitch + point % 4 * coming.bytes, coming.bytes});
      tiles.offset += blocks_.inputs_pitch();
      sums.sums += blocks_.sums_pitch();
    }
  }

  // Some of the pixels of a row of tiles, each by its number among them in row-major order.
  struct Pixels {
    Corner corner;
    int64_t width;
    int64_t count = 0;
    std::array<uint8_t, kMostStoredPixels> numbers;
  };

  [[gnu::noinline]] void convolve_directly(const Pixels& some, const Block& panel, float* pixels,
                                           float* buffer) const {
    const auto& [d, h, w] = window_.space;
    const Corner& corner = some.corner;
    alignas(64) float sums[kMostStoredPixels * kPanel];
    std::array<const float*, kMostStoredPixels> starts;
    for (int64_t step = 0; step < chunks_ * kFilterTaps; ++step) {
      const Chunk chunk = chunk_at(step / kFilterTaps);
      const int64_t tap = step % kFilterTaps;
      const int64_t z = d.at(corner.plane % d.output, chunk.tap);
      const int64_t plane =
          corner.plane / d.output * window_.x.strides[0] + z * d.pitch + chunk.channel;
      for (int64_t i = 0; i < some.count; ++i) {
        const int64_t y = h.at(corner.y, some.numbers[i] / some.width + tap / 3);
        const int64_t x = w.at(corner.x + some.numbers[i] % some.width, tap % 3);
        starts[i] = d.has(z) && h.has(y) && w.has(x)
                        ? window_.x.floats() + plane + y * h.pitch + x * w.pitch
                        : zeros();
      }
      multiply({.starts = starts.data(), .depth = chunk.channels},
               weights_.strip(filters_at(chunk, panel.column, tap), buffer),
               {some.count, panel.columns, sums, kPanel}, step > 0);
    }
    for (int64_t i = 0; i < some.count; ++i) {
      std::copy_n(sums + i * kPanel, panel.columns, pixels + some.numbers[i] * kPanel);
    }
  }

  void mend(const Corner& corner, int64_t tiles, const Block& panel, float* pixels,
            float* buffer) const {
    Pixels some{corner, tiles * kTileSide};
    for (int64_t tile = 0; tile < tiles; ++tile) {
      uint32_t bits =
          doubtful_pixels(pixels + tile * kTileSide * kPanel, some.width * kPanel, panel.columns);
      for (; bits != 0; bits &= bits - 1) {
        const int64_t y = std::countr_zero(bits) / kTileSide;
        const int64_t x = tile * kTileSide + std::countr_zero(bits) % kTileSide;
        if (corner.y + y * window_.space[1].spacing >= window_.space[1].output ||
            corner.x + x >= window_.space[2].output)
          continue;
        some.numbers[some.count++] = static_cast<uint8_t>(y * some.width + x);
      }
    }
    if (some.count > 0) convolve_directly(some, panel, pixels, buffer);
  }

  void store_tiles(const Block& panel, const float* sums, float* buffer) const {
    const auto& [d, h, w] = window_.space;
    alignas(64) float pixels[kMostStoredPixels * kPanel];
    for (int64_t tile = 0, count = 0; tile < panel.rows; tile += count) {
      const Corner corner = corner_of(panel.row + tile);
      count = std::min({kMostStoredTiles, panel.rows - tile, across_ - corner.x / kTileSide});
      transform_sums(sums + tile * kPanel, blocks_.sums_pitch(), count, pixels);
      mend(corner, count, panel, pixels, buffer);
      for (int64_t i = 0; i < kTileSide && corner.y + i * h.spacing < h.output; ++i) {
        const int64_t first =
            (corner.plane * h.output + corner.y + i * h.spacing) * w.output + corner.x;
        epilogue_.store(
            {first, std::min(count * kTileSide, w.output - corner.x), panel.column, panel.columns},
            pixels + i * count * kTileSide * kPanel, kPanel);
      }
    }
  }

  // The rows of the block are tiles.
  void convolve(const Block& block, float* scratch) const {
    float* inputs = scratch + blocks_.taps_scratch();
    float* all_sums = inputs + blocks_.inputs_scratch();
    float* own_weights = all_sums + blocks_.sums_scratch();
    std::array<const float*, kBlockRows> starts;
    for (int64_t tile = 0; tile < block.rows; ++tile) starts[tile] = inputs + tile * blocks_.depth;

    for (int64_t index = 0; index < chunks_; ++index) {
      const Chunk chunk = chunk_at(index);
      transform_tiles(block, chunk, inputs);
      for (int64_t done = 0; done < block.columns; done += kPanel) {
        const Block panel{block.row, block.rows, block.column + done,
                          std::min(kPanel, block.columns - done)};
        float* sums =
            all_sums + (chunks_ == 1 ? 0 : done / kPanel * kTilePoints * blocks_.sums_pitch());
        const LeftRows tiles{.starts = starts.data(), .depth = chunk.channels};
        const Results results{block.rows, panel.columns, sums, kPanel};
        if (blocks_.prepares) {
          multiply_prepared(tiles, prepared(index, panel.column), results, index > 0);
        } else {
          multiply_transforming(tiles, Filters(*this, chunk, panel.column, scratch), own_weights,
                                results, index > 0, ahead(block, index, panel.column));
        }
        if (index == chunks_ - 1) store_tiles(panel, sums, scratch);
      }
    }
  }

  const Invocation& call_;
  Window window_;
  int64_t channels_;
  int64_t filters_;
  WinogradBlocks blocks_;
  Right weights_;
  Epilogue epilogue_;
  bool prepares_now_;  // and not for earlier columns
  int64_t down_;       // tiles in a plane
  int64_t across_;
  int64_t chunks_per_tap_;
  int64_t chunks_;
};

}  // namespace

void winograd_k16(const Invocation& call) {
  call.expect_views(2);
  const Window window(call);
  for (const Slide& slide : {window.space[1], window.space[2]}) {
    call.expect(slide.taps == 3 && slide.stride == 1, "a 3x3 window with no stride");
  }
  const Slide& w = window.space[2];
  for (int64_t first = 0; first < std::min(w.spacing, w.output); ++first)
    Winograd(call, window, first).run();
}

}  // namespace tare::cpu
