#include "cpu/runtime/product.h"

#include <algorithm>

namespace tare::cpu {
namespace {

// A depth cut into chunks of about one size, each at most kBlockDepth.
class Chunks {
 public:
  explicit Chunks(const Left::Depth& depth) : depth_(depth) {
    if (depth.taps == 0 || depth.channels == 0) return;
    if (depth.channels > kBlockDepth) {
      channels_ = round_up(ceil_div(depth.channels, ceil_div(depth.channels, kBlockDepth)), kPanel);
      taps_ = 1;
    } else {
      channels_ = depth.channels;
      const int64_t most = std::min(depth.most_taps, kBlockDepth / channels_);
      taps_ = ceil_div(depth.taps, ceil_div(depth.taps, most));
    }
  }

  Chunk first() const { return {0, taps_, 0, channels_}; }
  // Empty after the last.
  Chunk after(Chunk chunk) const {
    chunk.channel += chunk.channels;
    if (chunk.channel == depth_.channels) chunk = {.tap = chunk.tap + chunk.taps};
    chunk.taps = std::min(taps_, depth_.taps - chunk.tap);
    chunk.channels = std::min(channels_, depth_.channels - chunk.channel);
    return chunk;
  }

 private:
  Left::Depth depth_;
  int64_t taps_ = 0;
  int64_t channels_ = 0;
};

// A chunk of the left rows stays in the L2 cache, while strip after strip of the right matrix comes
// into L1. The next strip is prefetched meanwhile: weights mostly come from main memory.
void multiply_chunks(const Left& left, const Right& right, const Block& block,
                     const Results& results, float* scratch) {
  float* expanded = scratch + kSumsScratch;
  float* gathered = expanded + kStripScratch;
  const int64_t most = strip_columns();
  const int64_t end = block.column + block.columns;
  const Chunks chunks(left.depth());
  RowStarts starts;

  bool resumes = false;
  for (Chunk chunk = chunks.first();; resumes = true) {
    const bool is_empty = chunk.depth() == 0;
    const Chunk next = is_empty ? chunk : chunks.after(chunk);
    const LeftRows rows =
        is_empty ? LeftRows{.taps = 0} : left.rows(block, chunk, starts, gathered);
    Block strip{is_empty ? 0 : left.right_row(chunk), chunk.depth(), block.column, 0};
    for (; strip.column < end; strip.column += strip.columns) {
      strip.columns = right.strip_width(strip.column, end, most);
      Block coming{strip.row, strip.rows, strip.column + strip.columns, 0};
      if (coming.column == end && next.depth() > 0) {
        coming = {left.right_row(next), next.depth(), block.column, 0};
      }
      Results part = results;
      part.columns = strip.columns;
      part.sums += strip.column - block.column;
      part.first_column += strip.column - block.column;
      if (next.depth() > 0) part.finish = nullptr;
      multiply(rows, right.strip(strip, expanded), part, resumes, right.ahead(coming));
    }
    if (next.depth() == 0) return;
    chunk = next;
  }
}

}  // namespace

LeftRows MatrixLeft::rows(const Block& block, const Chunk& chunk, RowStarts& starts,
                          float* buffer) const {
  if (!gathers()) {
    matrix_.row_starts(block.row, block.rows, const_cast<float**>(starts.data()));
    return {.starts = starts.data(), .depth = chunk.channels, .offset = chunk.channel};
  }
  matrix_.load({block.row, block.rows, chunk.channel, chunk.channels}, buffer, chunk.channels);
  for (int64_t i = 0; i < block.rows; ++i) starts[i] = buffer + i * chunk.channels;
  return {.starts = starts.data(), .depth = chunk.channels};
}

Right::Right(const Invocation& call, int64_t depth, int64_t columns, int64_t groups, int input)
    : packed_(true),
      data_(call.input(input).data),
      type_(static_cast<DataType>(
          call.integer("weight_type", input - 1, 0, static_cast<int64_t>(DataType::kFloat8)))),
      depth_(depth),
      columns_(columns) {
  const Tensor& bytes = call.input(input);
  const int64_t elements = checked_multiply(checked_multiply(depth, columns), groups);
  call.expect(elements <= kMaxElements && bytes.rank == 1 && bytes.strides[0] == 1 &&
                  bytes.shape[0] >= packed_bytes(elements, type_),
              "more packed weights");
}

Right Right::group(int64_t index) const {
  Right part = *this;
  part.data_ += index * depth_ * columns_ * size_of(type_);
  return part;
}

int64_t Right::strip_width(int64_t column, int64_t end, int64_t most) const {
  const int64_t width = std::min(most, end - column);
  return packed_ && width > kPanel ? width / kPanel * kPanel : width;
}

const std::byte* Right::address(const Block& part) const {
  return data_ + (part.column * depth_ + part.row * panel_width(part.column)) * size_of(type_);
}

Panels Right::strip(const Block& part, float* buffer) const {
  const int64_t step = packed_ ? panel_width(part.column) : kPanel;
  if (packed_ && type_ == DataType::kFloat32) {
    return {reinterpret_cast<const float*>(address(part)), step, depth_ * kPanel};
  }
  for (int64_t column = 0; column < part.columns; column += kPanel) {
    const Block panel{part.row, part.rows, part.column + column,
                      std::min(kPanel, part.columns - column)};
    float* to = buffer + column * part.rows;
    if (packed_) {
      load_block(address(panel), type_, {0, 1}, 1, part.rows * step, to, 0);
    } else if (expander_ != nullptr) {
      expander_->expand(panel, to);
    } else {
      matrix_.load(panel, to, kPanel);
    }
  }
  return {buffer, step, part.rows * kPanel};
}

Ahead Right::ahead(const Block& part) const {
  if (!packed_ || part.column >= columns_) return {};
  const int64_t size = size_of(type_);
  return {address(part), part.rows * panel_width(part.column) * size, depth_ * kPanel * size};
}

void multiply_block(const Left& left, const Right& right, const Block& block,
                    const Epilogue& epilogue, const Block& at, float* scratch) {
  const int64_t pitch = round_up(block.columns, kPanel);
  Results results{.rows = block.rows, .sums = scratch, .sums_pitch = pitch};
  RowTables tables;
  const bool finishes = epilogue.direct(at, tables, results);
  multiply_chunks(left, right, block, results, scratch);
  if (!finishes) epilogue.store(at, scratch, pitch);
}

void multiply_block(const Left& left, const Right& right, const Block& block, float* sums,
                    int64_t pitch, float* scratch) {
  multiply_chunks(left, right, block, {.rows = block.rows, .sums = sums, .sums_pitch = pitch},
                  scratch);
}

Tiling::Tiling(int64_t rows, int64_t columns, int64_t copies, int threads, int64_t most_rows,
               int64_t most_columns)
    : rows_(rows), columns_(columns) {
  if (rows == 0 || columns == 0) return;
  const int64_t panels = ceil_div(columns, kPanel);
  const int64_t fewest_down = ceil_div(rows, most_rows);
  const int64_t fewest_across = ceil_div(panels, most_columns / kPanel);
  // A block pays for reading its rows and its columns as if it had a few more of each.
  constexpr int64_t kEdge = 12;
  double least = INFINITY;
  for (int64_t down = fewest_down; down < fewest_down + threads && down <= rows; ++down) {
    // As many blocks across as fit into the same number of rounds, or into one more.
    const int64_t fewest_rounds = ceil_div(down * fewest_across * copies, threads);
    for (const int64_t rounds : {fewest_rounds, fewest_rounds + 1}) {
      const int64_t across = std::min(rounds * threads / (down * copies), panels);
      const double time = static_cast<double>(rounds) *
                          static_cast<double>((ceil_div(rows, down) + kEdge) *
                                              (ceil_div(panels, across) * kPanel + kEdge));
      if (time >= least) continue;
      least = time;
      down_ = down;
      across_ = across;
    }
  }
}

Block Tiling::block(int64_t index) const {
  const auto cut = [](int64_t total, int64_t parts, int64_t part) {
    return total / parts * part + std::min(part, total % parts);
  };
  const int64_t panels = ceil_div(columns_, kPanel);
  const int64_t i = index / across_;
  const int64_t j = index % across_;
  const int64_t row = cut(rows_, down_, i);
  const int64_t column = cut(panels, across_, j) * kPanel;
  return {row, cut(rows_, down_, i + 1) - row, column,
          std::min(cut(panels, across_, j + 1) * kPanel, columns_) - column};
}

}  // namespace tare::cpu
