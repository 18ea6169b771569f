#include "cpu/runtime/epilogue.h"

#include <algorithm>
#include <cstring>

#include "cpu/kernels/rows.h"

namespace tare::cpu {
namespace {

// A tensor broadcast to the output's shape, on the lattice.
Matrix on_lattice(Tensor tensor, const Tensor& output, const Lattice& lattice, const Axes& rows,
                  const Axes& columns) {
  const int64_t origin = tensor.offset(lattice.origin);
  for (int axis = 0; axis < output.rank; ++axis) {
    const int64_t step = lattice.step[axis];
    const int64_t rest = output.shape[axis] - lattice.origin[axis];
    tensor.shape[axis] = step == 1 ? rest : ceil_div(rest, step);
    tensor.strides[axis] *= step;
  }
  return {tensor, rows, columns, origin};
}

}  // namespace

// Evaluates the formula one term at a time, over blocks that are small enough for every term's
// values to stay in the L1 cache.
class Epilogue::Interpreter {
 public:
  explicit Interpreter(const Epilogue& epilogue)
      : epilogue_(epilogue), terms_(epilogue.formula_.terms) {
    int64_t bytes = 0;
    for (const Term& term : terms_) bytes += size_of(wide(term.type));
    capacity_ = std::min<int64_t>(kMostElements, sizeof(memory_) / bytes / kPanel * kPanel);
    std::byte* next = memory_;
    for (int i = 0; i < terms_.size(); ++i) {
      places_[i] = next;
      next += capacity_ * size_of(wide(terms_[i].type));
    }
  }

  void run(const Block& whole, const std::byte* results, int64_t pitch) {
    const int64_t size = size_of(epilogue_.results_);
    const int64_t most = epilogue_.transposes_ && whole.rows > 1 ? 2 * kPanel : capacity_;
    const int64_t width = std::min(whole.columns, most);
    const int64_t height = std::min(whole.rows, capacity_ / width);
    fill_constants(round_up(width * height, kPanel));
    for (int64_t row = 0; row < whole.rows; row += height) {
      for (int64_t column = 0; column < whole.columns; column += width) {
        block_ = {whole.row + row, std::min(height, whole.rows - row), whole.column + column,
                  std::min(width, whole.columns - column)};
        count_ = block_.rows * block_.columns;
        const std::byte* from = results ? results + (row * pitch + column) * size : nullptr;
        for (int i = 0; i < terms_.size(); ++i) evaluate(i, from, pitch);
        const int last = static_cast<int>(terms_.size()) - 1;
        with_wide_type(terms_[last].type, [&]<class T>(T) {
          epilogue_.output_.store(block_, value<T>(last), block_.columns);
        });
      }
    }
  }

 private:
  static constexpr int64_t kMostElements = 1024;

  template <class T>
  T* place(int term) const {
    return reinterpret_cast<T*>(places_[term]);
  }
  template <class T>
  const T* value(int term) const {
    return static_cast<const T*>(values_[term]);
  }

  void fill_constants(int64_t count) {
    for (int i = 0; i < terms_.size(); ++i) {
      const Term& term = terms_[i];
      if (term.fn != Fn::kConstant && term.fn != Fn::kDim) continue;
      if (term.type == DataType::kFloat64) {
        std::fill_n(place<double>(i), count, term.number());
      } else if (is_float(term.type)) {
        copy_floats(&term.real, {0, 0}, place<float>(i), {0, 1}, 1, count);
      } else {
        std::fill_n(place<int64_t>(i), count, term.integer.at(epilogue_.symbols_));
      }
    }
  }

  // Floats that are dense, and in whole vectors, are used where they lie.
  bool is_usable(int64_t pitch) const {
    return count_ % kPanel == 0 && (block_.rows == 1 || pitch == block_.columns);
  }

  void take_result(int i, const std::byte* results, int64_t pitch) {
    if (epilogue_.results_ != DataType::kFloat32) {
      for (int64_t row = 0; row < block_.rows; ++row) {
        std::memcpy(place<int64_t>(i) + row * block_.columns, results + row * pitch * 8,
                    block_.columns * 8);
      }
    } else if (!is_float(terms_[i].type)) {
      load_block(results, DataType::kFloat32, {pitch, 1}, block_.rows, block_.columns,
                 place<int64_t>(i), block_.columns);
    } else if (is_usable(pitch)) {
      values_[i] = results;
    } else {
      copy_floats(reinterpret_cast<const float*>(results), {pitch, 1}, place<float>(i),
                  {block_.columns, 1}, block_.rows, block_.columns);
    }
  }

  void take_operand(int i, const Term& term) {
    const Matrix& operand = epilogue_.operands_[term.index];
    if (wide(term.type) == DataType::kFloat32 && operand.has_float_rows() &&
        operand.rows().is_even() && is_usable(operand.rows().stride())) {
      values_[i] = operand.row_start(block_.row) + block_.column;
      return;
    }
    with_wide_type(term.type,
                   [&]<class T>(T) { operand.load(block_, place<T>(i), block_.columns); });
  }

  void take_position(int i, const Term& term) {
    auto* to = place<int64_t>(i);
    epilogue_.positions_[term.index].load_offsets(block_, to, block_.columns);
    const int64_t first = term.integer.at(epilogue_.symbols_);
    for (int64_t k = 0; k < count_; ++k) to[k] = compute(Fn::kAdd, to[k], first);
  }

  template <class From>
  void cast(int i, const Term& term) {
    const From* from = value<From>(term.a);
    if (!is_float(term.type)) {
      for (int64_t k = 0; k < count_; ++k) {
        place<int64_t>(i)[k] = cast_to_integer(from[k], term.type);
      }
    } else if (term.type == DataType::kFloat64) {
      for (int64_t k = 0; k < count_; ++k) place<double>(i)[k] = static_cast<double>(from[k]);
    } else if (term.type != DataType::kFloat32) {
      for (int64_t k = 0; k < count_; ++k) {
        place<float>(i)[k] = rounded_to(term.type, static_cast<float>(from[k]));
      }
    } else {
      for (int64_t k = 0; k < count_; ++k) place<float>(i)[k] = static_cast<float>(from[k]);
    }
  }

  template <class T, class Condition>
  void select(int i, const Term& term) {
    const Condition* condition = value<Condition>(term.a);
    const T* a = value<T>(term.b);
    const T* b = value<T>(term.c);
    for (int64_t k = 0; k < count_; ++k) place<T>(i)[k] = condition[k] != 0 ? a[k] : b[k];
  }

  template <class T, class From>
  void calculate(int i, const Term& term) {
    const From* a = value<From>(term.a);
    const From* b = arity(term.fn) == 2 ? value<From>(term.b) : a;
    T* to = place<T>(i);
    if constexpr (std::is_same_v<T, float> && std::is_same_v<From, float>) {
      const bool is_power = term.fn == Fn::kPow && terms_[term.b].fn == Fn::kConstant;
      if (!is_power || (*b != 2 && *b != 3)) return apply_floats(term.fn, a, b, to, count_);
      apply_floats(Fn::kMul, a, a, to, count_);
      if (*b == 3) apply_floats(Fn::kMul, to, a, to, count_);
    } else if (term.fn == Fn::kLess) {  // the condition of most activations that select
      for (int64_t k = 0; k < count_; ++k) to[k] = a[k] < b[k] ? 1 : 0;
    } else {
      for (int64_t k = 0; k < count_; ++k) to[k] = widened<T>(compute(term.fn, a[k], b[k]));
    }
  }

  void evaluate(int i, const std::byte* results, int64_t pitch) {
    const Term& term = terms_[i];
    values_[i] = places_[i];
    switch (term.fn) {
      case Fn::kResult: return take_result(i, results, pitch);
      case Fn::kOperand: return take_operand(i, term);
      case Fn::kIndex: return take_position(i, term);
      case Fn::kConstant:
      case Fn::kDim: return;
      case Fn::kQuantise:
        for (int64_t k = 0; k < count_; ++k) {
          place<int64_t>(i)[k] = quantised_to(term.type, value<float>(term.a)[k]);
        }
        return;
      default: break;
    }
    with_wide_type(terms_[term.a].type, [&]<class From>(From) {
      if (term.fn == Fn::kCast) return cast<From>(i, term);
      with_wide_type(term.type, [&]<class T>(T) {
        return term.fn == Fn::kSelect ? select<T, From>(i, term) : calculate<T, From>(i, term);
      });
    });
  }

  const Epilogue& epilogue_;
  const std::vector<Term>& terms_;
  int64_t capacity_ = 0;  // elements of each term
  Block block_;
  int64_t count_ = 0;
  std::array<std::byte*, Formula::kMaxTerms> places_;
  std::array<const void*, Formula::kMaxTerms> values_;
  alignas(64) std::byte memory_[16 * 1024];
};

Epilogue::Epilogue(const Invocation& call, const Axes& rows, const Axes& columns, DataType result,
                   const Lattice& lattice)
    : formula_(call.epilogue()),
      symbols_(call.symbols()),
      results_(wide(result)),
      operand_count_(call.operands()) {
  const Tensor& output = call.output();
  formula_.validate(call.operands(), output.rank);
  output_ = on_lattice(output, output, lattice, rows, columns);
  transposes_ = output_.is_transposed();

  for (int i = 0; i < call.operands(); ++i) {
    const Tensor& operand = call.operand(i);
    call.expect(operand.rank == output.rank, "operands of the output's rank");
    for (const int axis : output.axes()) {
      call.expect(operand.shape[axis] == output.shape[axis] || operand.shape[axis] == 1,
                  "operands that broadcast to the output");
    }
    operands_[i] = on_lattice(operand, output, lattice, rows, columns);
    transposes_ = transposes_ || operands_[i].is_transposed();
  }

  call.expect(call.inputs() > 0 || !formula_.empty(), "a formula");
  for (const Term& term : formula_.terms) {
    if (term.fn == Fn::kResult) {
      call.expect(call.inputs() > 0 && (wide(term.type) == results_ ||
                                        (is_byte(term.type) && results_ == DataType::kFloat32)),
                  "a formula for its own type of result");
    } else if (term.fn == Fn::kIndex) {
      Tensor counter{.rank = output.rank};
      counter.strides[term.index] = 1;
      positions_[term.index] = on_lattice(counter, output, lattice, rows, columns);
    }
    // Tasks must not be the first to find that it overflows.
    static_cast<void>(term.integer.at(symbols_));
  }
  if (call.inputs() > 0) finish_ = match_finish();

  // The interpreter is the quicker only where it transposes floats.
  const std::span<const Matrix> operands(operands_.data(), operand_count_);
  if (finish_ || results_ != DataType::kFloat32) return;
  if (formula_.empty()) {
    if (is_byte(output.type) && call.input(0).type == output.type) stages_.copy_results();
  } else if (!transposes_ || is_byte(output.type)) {
    stages_.compile(formula_, operands, output.type);
  }
}

// Peels the stages of a Finish off the formula, from the last to the first.
std::optional<Finish> Epilogue::match_finish() {
  if (results_ != DataType::kFloat32 || !output_.has_float_rows()) return std::nullopt;
  Finish finish;
  if (formula_.empty()) return finish;

  const std::vector<Term>& terms = formula_.terms;
  int at = formula_.last();
  // If the value so far is fn(inner, x) and `accept` takes x, goes on with the inner term.
  const auto peel = [&](Fn fn, const auto& accept) {
    const Term& term = terms[at];
    if (term.fn != fn || wide(term.type) != DataType::kFloat32) return false;
    if (accept(terms[term.b])) {
      at = term.a;
    } else if (fn != Fn::kLeaky && accept(terms[term.a])) {
      at = term.b;
    } else {
      return false;
    }
    return true;
  };
  const auto constant = [](float& value) {
    return [&value](const Term& term) {
      if (term.fn != Fn::kConstant || std::isnan(term.real)) return false;
      value = term.real;
      return true;
    };
  };
  const auto dense = [&](const Term& term, bool by_column) -> const Matrix* {
    if (term.fn != Fn::kOperand) return nullptr;
    const Matrix& operand = operands_[term.index];
    const bool repeats = operand.rows().is_even() && operand.rows().stride() == 0;
    return operand.has_float_rows() && (repeats || !by_column) ? &operand : nullptr;
  };
  const auto by_column = [&](const float*& values) {
    return [&](const Term& term) {
      if (dense(term, true) == nullptr) return false;
      values = dense(term, true)->row_start(0);
      return true;
    };
  };
  const auto residual = [&](const Term& term) {
    residual_ = dense(term, false);
    return residual_ != nullptr;
  };
  // A sum that could be the bias is left to be that.
  const auto is_biased = [&] {
    const Term& term = terms[at];
    const auto is_sum = [&](int i) {
      return terms[i].fn == Fn::kResult || terms[i].fn == Fn::kMul;
    };
    return term.fn == Fn::kAdd && ((is_sum(term.a) && dense(terms[term.b], true)) ||
                                   (is_sum(term.b) && dense(terms[term.a], true)));
  };

  if (!is_biased() && peel(Fn::kAdd, residual)) finish.residual = Finish::Residual::kLast;
  finish.clamps = peel(Fn::kMin, constant(finish.high));
  finish.clamps = peel(Fn::kMax, constant(finish.low)) || finish.clamps;
  finish.leaks = peel(Fn::kLeaky, constant(finish.slope));
  if (finish.residual == Finish::Residual::kNone && !is_biased() && peel(Fn::kAdd, residual)) {
    finish.residual = Finish::Residual::kFirst;
  }
  peel(Fn::kAdd, by_column(finish.bias));
  peel(Fn::kMul, by_column(finish.scale));
  if (terms[at].fn != Fn::kResult) return std::nullopt;
  return finish;
}

bool Epilogue::direct(const Block& block, RowTables& tables, Results& results) const {
  if (!finish_) return false;
  output_.row_starts(block.row, block.rows, tables.outputs.data());
  if (finish_->residual != Finish::Residual::kNone) {
    residual_->row_starts(block.row, block.rows, tables.residuals.data());
  }
  results.finish = &*finish_;
  results.outputs = tables.outputs.data();
  results.residuals = tables.residuals.data();
  results.first_column = block.column;
  return true;
}

// In pieces within which every tensor has even strides.
void Epilogue::store_in_stages(const Block& block, const float* results, int64_t pitch) const {
  std::array<Plane, Stage::kPlanes> planes;
  Block piece;
  const auto plane_of = [&](const Matrix& matrix) -> Plane {
    const Fold::Run down = matrix.rows().run(block.row + piece.row);
    const Fold::Run across = matrix.columns().run(block.column + piece.column);
    piece.rows = std::min(piece.rows, down.length);
    piece.columns = std::min(piece.columns, across.length);
    const int64_t step = matrix.columns().stride();
    return {
        matrix.address(down.offset, across.offset), matrix.type(), {matrix.rows().stride(), step}};
  };
  for (; piece.row < block.rows; piece.row += piece.rows) {
    piece.rows = block.rows - piece.row;
    for (piece.column = 0; piece.column < block.columns; piece.column += piece.columns) {
      piece.columns = block.columns - piece.column;
      if (results != nullptr) {
        auto* const first = const_cast<float*>(results) + piece.row * pitch + piece.column;
        planes[0] = {reinterpret_cast<std::byte*>(first), DataType::kFloat32, {pitch, 1}};
      }
      for (int i = 0; i < operand_count_; ++i) planes[1 + i] = plane_of(operands_[i]);
      const Plane output = plane_of(output_);
      run_stages(stages_.stages(), std::span(planes).first(1 + operand_count_), output, piece.rows,
                 piece.columns);
    }
  }
}

void Epilogue::store(const Block& block, const void* results, int64_t pitch) const {
  if (block.rows == 0 || block.columns == 0) return;
  if (!stages_.stages().empty())
    return store_in_stages(block, static_cast<const float*>(results), pitch);
  if (formula_.empty()) {
    return with_wide_type(
        results_, [&]<class T>(T) { output_.store(block, static_cast<const T*>(results), pitch); });
  }
  if (!finish_) return Interpreter(*this).run(block, static_cast<const std::byte*>(results), pitch);

  RowTables tables;
  for (int64_t row = 0; row < block.rows; row += kBlockRows) {
    Results part{.rows = std::min(kBlockRows, block.rows - row),
                 .columns = block.columns,
                 .sums = const_cast<float*>(static_cast<const float*>(results)) + row * pitch,
                 .sums_pitch = pitch};
    direct({block.row + row, part.rows, block.column, block.columns}, tables, part);
    finish_sums(part);
  }
}

double Epilogue::cycles_per_element() const {
  return 0.25 * static_cast<double>(formula_.terms.size() + 1);
}

}  // namespace tare::cpu
