// "attention": q, k, v and perhaps a mask, as in ops::Attention. Attribute: "scale".
// A task takes some queries of one head, whose scores never leave its scratch.
#include <cmath>

#include "cpu/kernels/rows.h"
#include "cpu/runtime/operations/generate.h"
#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/product.h"

namespace tare::cpu {
namespace {

class Attention {
 public:
  explicit Attention(const Invocation& call)
      : call_(call),
        q_(call.input(0)),
        k_(call.input(1)),
        v_(call.input(2)),
        y_(call.output()),
        mask_(call.inputs() == 4 ? &call.input(3) : nullptr),
        keys_(k_.shape[2]),
        pitch_(scores_pitch(keys_)),
        scale_(call.real("scale")),
        epilogue_(call, Axes::range(0, std::min(3, y_.rank)), {3}) {
    const auto has_shape = [&](const Tensor& tensor, int64_t heads, int64_t rows, int64_t columns) {
      return tensor.rank == 4 && tensor.shape == PerAxis{y_.shape[0], heads, rows, columns};
    };
    const int64_t key_heads = k_.shape[1];
    call.expect(y_.rank == 4 && has_shape(q_, y_.shape[1], y_.shape[2], q_.shape[3]) &&
                    has_shape(k_, key_heads, keys_, q_.shape[3]) &&
                    has_shape(v_, key_heads, keys_, y_.shape[3]) &&
                    (key_heads > 0 ? y_.shape[1] % key_heads : y_.shape[1]) == 0,
                "queries, keys and values that match");
    const PerAxis scores = {y_.shape[0], y_.shape[1], y_.shape[2], keys_};
    for (int axis = 0; axis < 4 && mask_ != nullptr; ++axis) {
      call.expect(
          mask_->rank == 4 && (mask_->shape[axis] == 1 || mask_->shape[axis] == scores[axis] ||
                               (axis == 0 && mask_->shape[0] > 0)),
          "a mask that broadcasts");
    }
  }

  void run() const {
    const int64_t heads = y_.count({0, 1});
    const Tiling tiling(y_.shape[2], 1, heads, call_.threads(), attention_rows(keys_));
    const Work work{.tasks = heads * tiling.blocks(),
                    .cycles = product_cycles(y_.count(), 4 * keys_),
                    .scratch = attention_scratch(keys_)};
    call_.run(work, [&](int64_t task, float* scratch) {
      attend(task / tiling.blocks(), tiling.block(task % tiling.blocks()), scratch);
    });
  }

 private:
  void attend(int64_t head, const Block& queries, float* scratch) const {
    PerAxis at = {};
    y_.locate({0, 1}, head, at);
    const PerAxis shared = {at[0], at[1] / (y_.shape[1] / k_.shape[1])};
    float* scores = scratch + product_scratch(true);
    if (y_.shape[2] == 1 && std::max(q_.shape[3], y_.shape[3]) <= kStripScratch)
      return attend_alone(head, at, shared, scratch);
    multiply_block(MatrixLeft({q_, {2}, {3}, q_.offset(at)}, q_.shape[3]),
                   Right({k_, {3}, {2}, k_.offset(shared)}), {queries.row, queries.rows, 0, keys_},
                   scores, pitch_, scratch);

    const Right values({v_, {2}, {3}, v_.offset(shared)});
    for (int64_t i = 0; i < queries.rows; ++i) {
      at[2] = queries.row + i;
      weigh(scores + i * pitch_, at, scratch);
    }

    const Tensor weights{reinterpret_cast<std::byte*>(scores),
                         DataType::kFloat32,
                         2,
                         {queries.rows, keys_},
                         {pitch_, 1}};
    for (int64_t column = 0; column < y_.shape[3]; column += kBlockColumns) {
      const int64_t columns = std::min(kBlockColumns, y_.shape[3] - column);
      multiply_block(MatrixLeft({weights, {0}, {1}}, keys_), values,
                     {0, queries.rows, column, columns}, epilogue_,
                     {head * y_.shape[2] + queries.row, queries.rows, column, columns}, scratch);
    }
  }

  // A decoder's one query. Keys and values are read once, a row at a time.
  void attend_alone(int64_t head, const PerAxis& at, const PerAxis& shared, float* scratch) const {
    float* const scores = scratch + product_scratch(true);
    float* const own = scratch + kSumsScratch;  // the query, and then its result
    const auto for_each_part = [&](const Tensor& tensor, const auto& body) {
      const Matrix matrix(tensor, {2}, {3}, tensor.offset(shared));
      const int64_t most = kStripScratch / std::max<int64_t>(tensor.shape[3], 1);
      for (int64_t key = 0; key < keys_; key += most) {
        const Block part{key, std::min(most, keys_ - key), 0, tensor.shape[3]};
        const auto [rows, pitch] = matrix.floats(part, scratch);
        body(part, rows, pitch);
      }
    };
    read_row(q_, q_.offset(at), q_.strides[3], q_.shape[3], own);
    for_each_part(k_, [&](const Block& part, const float* rows, int64_t pitch) {
      dot_rows(rows, pitch, part.rows, own, part.columns, scores + part.row);
    });
    weigh(scores, at, scratch);
    std::fill_n(own, y_.shape[3], 0.0F);
    for_each_part(v_, [&](const Block& part, const float* rows, int64_t pitch) {
      add_rows(rows, pitch, part.rows, scores + part.row, part.columns, own);
    });
    epilogue_.store({head, 1, 0, y_.shape[3]}, own, 0);
  }

  // Turns one query's scores into weights that sum to 1.
  void weigh(float* scores, PerAxis query, float* buffer) const {
    shift_and_scale(scores, keys_, 0, scale_);
    if (mask_ != nullptr) query[0] %= mask_->shape[0];
    for (int64_t& key = query[3]; key < keys_ && mask_ != nullptr; key += kSumsScratch) {
      const int64_t count = std::min(kSumsScratch, keys_ - key);
      read_row(*mask_, mask_->offset(query), mask_->strides[3], count, buffer);
      add_scaled(buffer, count, 1, scores + key);
    }
    const float top = largest_of(scores, keys_);
    const float sum = exponentiate(scores, keys_, top == -INFINITY ? 0 : top);
    if (sum != 0) shift_and_scale(scores, keys_, 0, 1 / sum);
  }

  const Invocation& call_;
  const Tensor& q_;
  const Tensor& k_;
  const Tensor& v_;
  const Tensor& y_;
  const Tensor* mask_;
  int64_t keys_;
  int64_t pitch_;
  float scale_;
  Epilogue epilogue_;
};

}  // namespace

void attention(const Invocation& call) {
  call.expect_views(call.inputs() == 4 ? 4 : 3);
  Attention(call).run();
}

}  // namespace tare::cpu
