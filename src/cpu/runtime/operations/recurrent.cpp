// "recurrent": the inputs of ops::Recurrent. Attributes: "cell" and "reverse".
// Threads share the product of each step. The states and the sums lie in the shared scratch.
#include <algorithm>

#include "cpu/kernels/rows.h"
#include "cpu/runtime/operations/operations.h"
#include "cpu/runtime/product.h"

namespace tare::cpu {
namespace {

class Recurrence {
 public:
  enum class Cell : uint8_t { kTanh, kRelu, kGru, kGruResetLate, kLstm };

  explicit Recurrence(const Invocation& call)
      : call_(call),
        cell_(call.choice("cell", Cell::kLstm)),
        reverse_(call.flag("reverse")),
        gates_(cell_ == Cell::kLstm  ? 4
               : cell_ >= Cell::kGru ? 3
                                     : 1),
        states_(cell_ == Cell::kLstm ? 2 : 1) {
    call.expect_views(cell_ == Cell::kGruResetLate ? 5 : 4);
    const PerAxis& x = call.input(0).shape;
    steps_ = x[0], batch_ = x[1], directions_ = x[2], hidden_ = call.input(1).shape[1];
    pitch_ = recurrent_pitch(hidden_);
    const auto has = [](const Tensor& tensor, int rank, const PerAxis& shape) {
      return tensor.rank == rank && tensor.shape == shape;
    };
    call.expect(has(call.input(0), 4, {steps_, batch_, directions_, gates_ * hidden_}) &&
                    has(call.input(1), 3, {directions_, hidden_, gates_ * hidden_}) &&
                    has(call.input(2), 4, {states_, batch_, directions_, hidden_}) &&
                    has(call.input(3), 1, {batch_}) &&
                    (call.inputs() < 5 || has(call.input(4), 2, {directions_, hidden_})) &&
                    has(call.output(), 4, {steps_ + states_, batch_, directions_, hidden_}) &&
                    call.epilogue().empty(),
                "the tensors of a recurrent layer");
  }

  void run() const {
    each_lane([&](const Lane& lane, float*) {
      std::fill_n(lane.h, kRecurrentRows * pitch_, 0.0F);
      for (int s = 0; s < states_; ++s)
        lane.rows(call_.input(2), s).load(one(), lane.h + s * pitch_, 0);
    });
    for (int64_t turn = 0; turn < steps_; ++turn) {
      multiply(0, 0, cell_ == Cell::kGru ? 2 : gates_);
      if (cell_ == Cell::kGru) {
        each_lane([&](const Lane& lane, float* given) {
          activate(lane, turn, 1, Fn::kSigmoid, given);
          apply_floats(Fn::kMul, lane.sums(1), lane.h, lane.c, hidden_);
        });
        multiply(1, 2, 1);
      }
      each_lane([&](const Lane& lane, float* given) { advance(lane, turn, given); });
    }
    each_lane([&](const Lane& lane, float*) {
      for (int s = 0; s < states_; ++s) {
        lane.rows(call_.output(), steps_ + s).store(one(), lane.h + s * pitch_, 0);
      }
    });
  }

 private:
  // One sequence in one direction. A GRU keeps its reset state in c.
  struct Lane {
    int64_t item, direction, pitch;
    float* h;
    float* c = h + pitch;

    float* sums(int gate) const { return h + (2 + gate) * pitch; }
    Matrix rows(const Tensor& tensor, int64_t t) const {
      return {tensor, {}, {3}, tensor.offset({t, item, direction})};
    }
  };

  Block one(int gate = 0) const { return {0, 1, gate * hidden_, hidden_}; }
  Lane lane(int64_t item, int64_t direction) const {
    return {item, direction, pitch_,
            call_.shared_scratch() + (direction * batch_ + item) * kRecurrentRows * pitch_};
  }
  Work work(int64_t tasks, double cycles) const {
    return {tasks, cycles, recurrent_scratch(hidden_),
            directions_ * batch_ * kRecurrentRows * pitch_};
  }
  int64_t time_of(const Lane& lane, int64_t turn) const {
    return reverse_ || lane.direction > 0 ? steps_ - 1 - turn : turn;
  }

  template <class Body>
  void each_lane(const Body& body) const {
    const int64_t lanes = batch_ * directions_;
    call_.run(
        work(lanes, static_cast<double>(lanes * gates_ * hidden_)),
        [&](int64_t task, float* scratch) { body(lane(task % batch_, task / batch_), scratch); });
  }

  // The sums of `count` gates from `first` on, from each lane's h or c.
  void multiply(int state, int first, int count) const {
    const Tensor& weights = call_.input(1);
    const int64_t results = batch_ * directions_ * count * hidden_;
    call_.run(work(directions_ * count, product_cycles(results, hidden_)), [&](int64_t task,
                                                                               float* scratch) {
      const Lane top = lane(0, task / count);
      const auto gate = static_cast<int>(first + task % count);
      const int64_t origin = weights.offset({top.direction, 0, gate * hidden_});
      const float* left = top.h + state * pitch_;
      if (batch_ == 1 && weights.is_dense_along(2)) {  // not worth copying the weights into panels
        std::fill_n(top.sums(gate), hidden_, 0.0F);
        for (int64_t k = 0; k < hidden_; ++k) {
          add_scaled(weights.floats() + origin + k * weights.strides[1], hidden_, left[k],
                     top.sums(gate));
        }
        return;
      }
      const int64_t apart = kRecurrentRows * pitch_;
      const Tensor states{reinterpret_cast<std::byte*>(top.h + state * pitch_),
                          DataType::kFloat32,
                          2,
                          {batch_, hidden_},
                          {apart, 1}};
      for (int64_t row = 0; row < batch_; row += kBlockRows) {
        multiply_block(MatrixLeft({states, {0}, {1}}, hidden_), Right({weights, {1}, {2}, origin}),
                       {row, std::min(kBlockRows, batch_ - row), 0, hidden_},
                       top.sums(gate) + row * apart, apart, scratch);
      }
    });
  }

  // Adds the input's share to a gate's sums, and applies a function to them.
  float* activate(const Lane& lane, int64_t turn, int gate, Fn fn, float* given) const {
    lane.rows(call_.input(0), time_of(lane, turn)).load(one(gate), given, 0);
    add_scaled(given, hidden_, 1, lane.sums(gate));
    std::fill_n(given, pitch_, 0.0F);
    apply_floats(fn, lane.sums(gate), given, lane.sums(gate), hidden_);
    return lane.sums(gate);
  }

  void advance(const Lane& lane, int64_t turn, float* given) const {
    const Matrix out = lane.rows(call_.output(), time_of(lane, turn));
    const Tensor& lengths = call_.input(3);
    if (time_of(lane, turn) >= read<int64_t>(lengths, lengths.offset({lane.item}))) {
      std::fill_n(given, hidden_, 0.0F);
      return out.store(one(), given, 0);
    }
    const auto gate = [&](int which, Fn fn) { return activate(lane, turn, which, fn, given); };
    if (cell_ == Cell::kLstm) {
      const float *admit = gate(0, Fn::kSigmoid), *keep = gate(2, Fn::kSigmoid),
                  *news = gate(3, Fn::kTanh);
      for (int64_t i = 0; i < hidden_; ++i) lane.c[i] = keep[i] * lane.c[i] + admit[i] * news[i];
      apply_floats(Fn::kTanh, lane.c, lane.c, lane.h, hidden_);
      apply_floats(Fn::kMul, lane.h, gate(1, Fn::kSigmoid), lane.h, hidden_);
    } else if (gates_ == 3) {
      if (cell_ == Cell::kGruResetLate) {
        const Tensor& bias = call_.input(4);
        Matrix(bias, {}, {1}, bias.offset({lane.direction})).load(one(), given, 0);
        add_scaled(given, hidden_, 1, lane.sums(2));
        apply_floats(Fn::kMul, lane.sums(2), gate(1, Fn::kSigmoid), lane.sums(2), hidden_);
      }
      const float *update = gate(0, Fn::kSigmoid), *news = gate(2, Fn::kTanh);
      for (int64_t i = 0; i < hidden_; ++i)
        lane.h[i] = (1 - update[i]) * news[i] + update[i] * lane.h[i];
    } else {
      std::copy_n(gate(0, cell_ == Cell::kTanh ? Fn::kTanh : Fn::kMax), hidden_, lane.h);
    }
    out.store(one(), lane.h, 0);
  }

  const Invocation& call_;
  Cell cell_;
  bool reverse_;
  int gates_;
  int states_;
  int64_t steps_ = 0;
  int64_t batch_ = 0;
  int64_t directions_ = 0;
  int64_t hidden_ = 0;
  int64_t pitch_ = 0;
};

}  // namespace

void recurrent(const Invocation& call) { Recurrence(call).run(); }

}  // namespace tare::cpu
