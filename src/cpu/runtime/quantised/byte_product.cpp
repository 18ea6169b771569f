#include "cpu/runtime/quantised/byte_product.h"

#include <algorithm>
#include <cstring>

namespace tare::cpu {
namespace {

constexpr int64_t kSlabRows =
    8 * kIntegerTileRows;  // whose sums are still in L1 when they are stored

class ByteBlock {
 public:
  ByteBlock(const ByteLeft& left, const ByteRight& right, const Block& block,
            const Epilogue& epilogue, const Block& at, float* scratch)
      : left_(left),
        right_(right),
        block_(block),
        epilogue_(epilogue),
        at_(at),
        group_(native_group()),
        flips_(group_ != Group::kInt16 &&
               (group_ == Group::kInt8) != (left.type == DataType::kInt8)),
        step_(round_up(ceil_div(left.depth, std::max<int64_t>(ceil_div(left.depth, kByteDepth), 1)),
                       kPanel)),
        is_deep_(left.segments > 1 || left.depth > step_),
        sums_(reinterpret_cast<int32_t*>(scratch)),
        rows_(reinterpret_cast<std::byte*>(scratch + kSumsScratch)),
        strip_(rows_ + 2 * kRowsBytes) {}

  void run() const {
    const int64_t most = integer_strip_columns();
    const bool is_empty = left_.segments == 0 || left_.depth == 0;
    Terms terms{0, 0, is_empty ? 0 : std::min(step_, left_.depth)};
    for (bool resumes = false;; resumes = true) {
      Terms next{terms.segment, terms.first + terms.count};
      if (next.first == left_.depth) next = {terms.segment + 1};
      const bool is_last = is_empty || next.segment == left_.segments;
      next.count = std::min(step_, left_.depth - next.first);

      const ByteLeft::Rows rows = is_empty ? ByteLeft::Rows{rows_, 0} : rows_of(terms);
      for (int64_t done = 0; done < block_.columns; done += most) {
        IntegerProduct product{.left = rows.data,
                               .left_pitch = rows.pitch,
                               .rows = block_.rows,
                               .columns = std::min(most, block_.columns - done),
                               .groups = ceil_div(terms.count, kGroupTerms),
                               .resumes = resumes};
        const ByteLeft::Rows panels =
            right_.strip(for_right(terms), block_.column + done, product.columns, strip_);
        product.right = panels.data;
        product.right_pitch = panels.pitch;
        if (done + most < block_.columns) {
          product.ahead = right_.ahead(for_right(terms), block_.column + done + most);
        } else {
          product.ahead = is_last ? right_.ahead({}, block_.column + block_.columns)
                                  : right_.ahead(for_right(next), block_.column);
        }
        multiply_strip(product, done, is_last);
      }
      if (is_last) return;
      terms = next;
    }
  }

 private:
  static constexpr int64_t kRowsBytes = 4 * kByteRowsScratch;
  static constexpr int64_t kStripBytes = 4 * kByteStripScratch;

  Terms for_right(Terms terms) const {
    terms.segment = terms.count == 0 ? 0 : left_.right_segment(terms.segment);
    return terms;
  }

  // As this CPU's instruction takes them. The second halves of int16 groups are kRowsBytes further
  // on.
  ByteLeft::Rows rows_of(const Terms& terms) const {
    if (group_ != Group::kInt16 && !flips_ && terms.count % kGroupTerms == 0) {
      if (const auto rows = left_.in_place(block_, terms)) return *rows;
    }
    const int64_t pitch = round_up(terms.count, kGroupTerms);
    left_.gather(block_, terms, rows_, pitch);
    if (flips_) flip_signs(rows_, block_.rows * pitch);
    if (group_ == Group::kInt16)
      split_groups(rows_, left_.type == DataType::kInt8, block_.rows * pitch, rows_,
                   rows_ + kRowsBytes);
    return {rows_, pitch};
  }

  // Flipping made each term 128 more or less. What that adds is the product with a row of flipped
  // zeros.
  static void find_excess(IntegerProduct product, int32_t* to) {
    alignas(64) static constexpr auto kFlippedZeros = [] {
      std::array<std::byte, kByteDepth> bytes = {};
      bytes.fill(std::byte{0x80});
      return bytes;
    }();
    product.left = kFlippedZeros.data();
    product.rows = 1;
    product.sums = to;
    product.resumes = false;
    multiply_integers(product);
  }

  void widen_strip(IntegerProduct& product) const {
    const int64_t bytes = product.groups * kGroupTerms * kPanel;
    for (int64_t panel = 0; panel * kPanel < product.columns; ++panel) {
      std::byte* const to = strip_ + panel * bytes;
      split_groups(product.right + panel * product.right_pitch, true, bytes, to, to + kStripBytes);
    }
    product.right = strip_;
    product.right_pitch = bytes;
  }

  void multiply_strip(IntegerProduct product, int64_t column, bool is_last) const {
    alignas(64) std::array<int32_t, kByteStrip> excess;
    if (flips_) {
      find_excess(product, excess.data());
      product.less = excess.data();
    }
    if (group_ == Group::kInt16) widen_strip(product);
    product.sums_pitch = round_up(product.columns, kPanel);
    const int64_t height =
        is_last && block_.rows > kSlabRows + kIntegerTileRows ? kSlabRows : block_.rows;
    for (int64_t row = 0; row < block_.rows; row += height) {
      IntegerProduct slab = product;
      slab.left += row * product.left_pitch;
      slab.rows = std::min(height, block_.rows - row);
      // Sums that wait for no further terms all pass through one place.
      slab.sums = is_deep_ ? sums_ + column * kBlockRows + row * product.sums_pitch : sums_;
      if (group_ == Group::kInt16) {
        multiply_integers(slab);
        slab.left += kRowsBytes;
        slab.right += kStripBytes;
        slab.resumes = true;
      }
      slab.to_floats = is_last && epilogue_.takes_floats();
      multiply_integers(slab);
      if (is_last)
        store({at_.row + row, slab.rows, at_.column + column, product.columns}, slab.sums,
              product.sums_pitch);
      product.ahead = {};
    }
  }

  void store(const Block& part, const int32_t* sums, int64_t pitch) const {
    if (epilogue_.takes_floats()) return epilogue_.store(part, sums, pitch);
    for (int64_t row = 0; row < part.rows; ++row) {
      std::array<int64_t, kByteStrip> wide;
      std::copy_n(sums + row * pitch, part.columns, wide.begin());
      epilogue_.store({part.row + row, 1, part.column, part.columns}, wide.data(), 0);
    }
  }

  const ByteLeft& left_;
  const ByteRight& right_;
  Block block_;
  const Epilogue& epilogue_;
  Block at_;
  Group group_;
  bool flips_;
  int64_t step_;  // terms at a time
  bool is_deep_;
  int32_t* sums_;
  std::byte* rows_;
  std::byte* strip_;
};

}  // namespace

ByteRight::ByteRight(const Invocation& call, int64_t segments, int64_t depth, int64_t columns,
                     int64_t groups)
    : data_(call.input(1).data), depth_(depth), panels_(ceil_div(columns, kPanel)) {
  const Tensor& bytes = call.input(1);
  const int64_t elements =
      checked_multiply(checked_multiply(checked_multiply(segments, depth + 1), columns), groups);
  call.expect(elements <= 2 * kMaxElements && bytes.rank == 1 && bytes.strides[0] == 1 &&
                  bytes.shape[0] >= groups * quad_bytes(segments, depth, columns),
              "more packed weights");
  panel_bytes_ = quad_bytes(segments, depth, kPanel);
}

ByteRight ByteRight::group(int64_t index) const {
  ByteRight part = *this;
  part.data_ += index * panels_ * panel_bytes_;
  return part;
}

Ahead ByteRight::ahead(const Terms& terms, int64_t column) const {
  if (column >= panels_ * kPanel) return {};
  const int64_t row = terms.segment * round_up(depth_, kGroupTerms) + terms.first;
  return {data_ + column / kPanel * panel_bytes_ + row * kPanel, 0, panel_bytes_};
}

ByteLeft::Rows ByteRight::strip(const Terms& terms, int64_t column, int64_t columns,
                                std::byte* buffer) const {
  if (panel_bytes_ > 0) return {ahead(terms, column).data, panel_bytes_};
  const int64_t pitch = round_up(terms.count, kGroupTerms) * kPanel;
  std::memset(buffer, 0, pitch * ceil_div(columns, kPanel));
  for (int64_t k = 0; k < terms.count; ++k) {
    std::array<float, kByteStrip> row;
    matrix_.load({terms.segment * depth_ + terms.first + k, 1, column, columns}, row.data(), 0);
    auto* const to = reinterpret_cast<int8_t*>(buffer) + k / kGroupTerms * kGroupTerms * kPanel +
                     k % kGroupTerms;
    for (int64_t j = 0; j < columns; ++j)
      to[j / kPanel * pitch + j % kPanel * kGroupTerms] = static_cast<int8_t>(row[j]);
  }
  return {buffer, pitch};
}

DataType sums_type(const Invocation& call) {
  DataType type = call.output().type;
  for (const Term& term : call.epilogue().terms) {
    if (term.fn == Fn::kResult) type = term.type;
  }
  return wide(type) == DataType::kFloat32 ? DataType::kFloat32 : DataType::kInt64;
}

void multiply_bytes(const ByteLeft& left, const ByteRight& right, const Block& block,
                    const Epilogue& epilogue, const Block& at, float* scratch) {
  ByteBlock(left, right, block, epilogue, at, scratch).run();
}

}  // namespace tare::cpu
