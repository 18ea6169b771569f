// Formulas are evaluated a term at a time over blocks that stay in the cache, because every weight
// of a model passes through one.
#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "graph/elements.h"
#include "graph/evaluate.h"

namespace tare {
namespace {

constexpr int kBlock = 512;

// A term's values; it uses the array of its wide type.
struct Block {
  std::array<float, kBlock> reals = {};
  union {
    std::array<int64_t, kBlock> integers = {};
    std::array<double, kBlock> doubles;
  };

  template <class T>
  T* as() {
    if constexpr (std::is_same_v<T, float>) {
      return reals.data();
    } else if constexpr (std::is_same_v<T, double>) {
      return doubles.data();
    } else {
      return integers.data();
    }
  }
};

// A tensor broadcast to the output's extents, seen as runs with a constant step.
class Runs {
 public:
  Runs() = default;
  Runs(const Dims& dims, const Dims& output) {
    const Dims strides = strides_of(dims);
    for (size_t i = output.size(); i-- > 0;) {
      if (output[i] == 1) continue;
      const int64_t step = dims[i] == 1 ? 0 : strides[i];
      if (!axes_.empty() && step == axes_.back().step * axes_.back().extent) {
        axes_.back().extent *= output[i];
      } else {
        axes_.push_back({output[i], step});
      }
    }
    if (axes_.empty()) axes_.push_back({1, 0});
  }

  // Calls visit(source, step, to) for each run behind the output's elements from `first` onwards.
  template <class T, class Visit>
  void each(int64_t first, std::span<T> to, Visit visit) const {
    while (!to.empty()) {
      int64_t source = 0;
      int64_t rest = first;
      for (const Axis& axis : axes_) {
        source += rest % axis.extent * axis.step;
        rest /= axis.extent;
      }
      const int64_t count = std::min<int64_t>(to.size(), axes_[0].extent - first % axes_[0].extent);
      visit(source, axes_[0].step, to.first(count));
      first += count;
      to = to.subspan(count);
    }
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t step;
  };
  std::vector<Axis> axes_;  // innermost first
};

// The fixed count and the promise of no aliasing are what gets this vectorised at -O2.
template <class Operation>
[[gnu::noinline]] void each_pair(const float* __restrict a, const float* __restrict b,
                                 float* __restrict to, Operation operation) {
  for (int i = 0; i < kBlock; ++i) to[i] = operation(a[i], b[i]);
}

bool arithmetic(Fn fn, const float* a, const float* b, float* to) {
  switch (fn) {
    case Fn::kAdd: each_pair(a, b, to, std::plus<>()); return true;
    case Fn::kSub: each_pair(a, b, to, std::minus<>()); return true;
    case Fn::kMul: each_pair(a, b, to, std::multiplies<>()); return true;
    case Fn::kDiv: each_pair(a, b, to, std::divides<>()); return true;
    default: return false;
  }
}

class Evaluator {
 public:
  Evaluator(const Formula& formula, const Array& result, std::span<const Array> operands,
            const Dims& dims, SymbolValues symbols)
      : terms_(formula.terms),
        symbols_(symbols),
        blocks_(terms_.size()),
        arrays_(terms_.size()),
        runs_(terms_.size()) {
    for (size_t i = 0; i < terms_.size(); ++i) {
      const Term& term = terms_[i];
      if (term.fn == Fn::kResult || term.fn == Fn::kOperand) {
        arrays_[i] = term.fn == Fn::kResult ? &result : &operands[term.index];
        runs_[i] = Runs(arrays_[i]->dims(), dims);
      } else if (term.fn == Fn::kIndex) {
        Dims line(dims.size(), 1);
        line[term.index] = dims[term.index];
        runs_[i] = Runs(line, dims);
      } else if (term.fn == Fn::kConstant && term.type == DataType::kFloat64) {
        blocks_[i].doubles.fill(term.number());
      } else if (term.fn == Fn::kConstant || term.fn == Fn::kDim) {
        const int64_t integer = term.integer.at(symbols);
        blocks_[i].integers.fill(integer);
        blocks_[i].reals.fill(term.fn == Fn::kDim ? static_cast<float>(integer) : term.real);
      }
    }
  }

  void run(const Array& output) {
    for (int64_t first = 0; first < output.count(); first += kBlock) {
      const size_t count = std::min<int64_t>(kBlock, output.count() - first);
      for (size_t i = 0; i < terms_.size(); ++i) {
        with_wide_type(terms_[i].type, [&]<class T>(T) {
          const std::span<T> to(blocks_[i].as<T>(), count);
          term(i, first, to);
          if (i + 1 == terms_.size()) store<T>(to, output, first);
        });
      }
    }
  }

 private:
  template <class T>
  void term(size_t number, int64_t first, std::span<T> to) {
    const Term& term = terms_[number];
    switch (term.fn) {
      case Fn::kConstant:
      case Fn::kDim: return;
      case Fn::kResult:
      case Fn::kOperand:
        return runs_[number].each(first, to, [&](int64_t source, int64_t step, std::span<T> run) {
          load(*arrays_[number], source, step, run);
        });
      case Fn::kIndex:
        return runs_[number].each(first, to, [&](int64_t source, int64_t step, std::span<T> run) {
          int64_t position = source + term.integer.at(symbols_);
          for (T& value : run) value = static_cast<T>(std::exchange(position, position + step));
        });
      case Fn::kSelect: return select(term, to);
      case Fn::kQuantise:
        for (size_t i = 0; i < to.size(); ++i) {
          to[i] = static_cast<T>(quantised_to(term.type, blocks_[term.a].reals[i]));
        }
        return;
      default:
        return with_wide_type(terms_[term.a].type, [&]<class A>(A) {
          term.fn == Fn::kCast ? cast(blocks_[term.a].as<A>(), term.type, to) : apply<A>(term, to);
        });
    }
  }

  template <class T>
  void select(const Term& term, std::span<T> to) {
    with_wide_type(terms_[term.a].type, [&]<class A>(A) {
      const A* condition = blocks_[term.a].as<A>();
      const T* b = blocks_[term.b].as<T>();
      const T* c = blocks_[term.c].as<T>();
      for (size_t i = 0; i < to.size(); ++i) to[i] = condition[i] != 0 ? b[i] : c[i];
    });
  }

  template <class A, class T>
  static void cast(const A* from, DataType type, std::span<T> to) {
    for (size_t i = 0; i < to.size(); ++i) {
      if constexpr (std::is_same_v<T, float>) {
        to[i] = rounded_to(type, static_cast<float>(from[i]));
      } else if constexpr (std::is_same_v<T, double>) {
        to[i] = static_cast<double>(from[i]);
      } else {
        to[i] = cast_to_integer(from[i], type);
      }
    }
  }

  template <class A, class T>
  void apply(const Term& term, std::span<T> to) {
    const A* a = blocks_[term.a].as<A>();
    const A* b = blocks_[term.b < 0 ? term.a : term.b].as<A>();
    if constexpr (std::is_same_v<A, float> && std::is_same_v<T, float>) {
      if (arithmetic(term.fn, a, b, to.data())) return;
    }
    for (size_t i = 0; i < to.size(); ++i) to[i] = static_cast<T>(compute(term.fn, a[i], b[i]));
  }

  const std::vector<Term>& terms_;
  SymbolValues symbols_;
  std::vector<Block> blocks_;
  std::vector<const Array*> arrays_;
  std::vector<Runs> runs_;
};

}  // namespace

Array evaluate(const Formula& formula, const Array& result, std::span<const Array> operands,
               const TensorType& stored, SymbolValues symbols) {
  if (formula.empty()) return result.converted(stored.type);
  Array output(stored.type, dims_at(stored.shape, symbols));
  if (output.count() > 0) Evaluator(formula, result, operands, output.dims(), symbols).run(output);
  return output;
}

}  // namespace tare
