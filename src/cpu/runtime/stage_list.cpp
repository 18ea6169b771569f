#include "cpu/runtime/stage_list.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace tare::cpu {

// Works from the last term back. A term that is needed twice, or while another is computed, is kept
// in a slot until its last use.
class StageList::Compiler {
 public:
  Compiler(StageList& list, const Formula& formula, std::span<const Matrix> operands)
      : list_(list), terms_(formula.terms), operands_(operands) {
    slots_.fill(-1);
    for (const Term& term : terms_) {
      if (is_plain_cast(term)) continue;
      const std::array arguments = {term.a, term.b, term.c};
      for (int i = 0; i < arity(term.fn); ++i) ++uses_[behind_casts(arguments[i])];
    }
  }

  bool run(DataType output) {
    const int last = static_cast<int>(terms_.size()) - 1;
    const Term& term = terms_[last];
    const DataType type = term.fn == Fn::kOperand ? operands_[term.index].type() : term.type;
    if (output == DataType::kFloat32 ? wide(term.type) != output
                                     : !is_byte(output) || type != output)
      return false;
    // Storing bytes is quantising.
    const int value = behind_casts(term.fn == Fn::kQuantise ? term.a : last);
    uses_[value] = std::max(uses_[value], 1);
    take(value);
    return works_;
  }

 private:
  using Kind = Stage::Kind;

  // Of a number that is held as a float already.
  bool is_plain_cast(const Term& term) const {
    return term.fn == Fn::kCast && term.type == DataType::kFloat32;
  }
  int behind_casts(int i) const {
    while (is_plain_cast(terms_[i])) i = terms_[i].a;
    return i;
  }

  // Whether it is a plane with one row for all.
  bool is_by_column(int source) const {
    if (source == 0 || source >= Stage::kPlanes) return false;
    const Fold& rows = operands_[source - 1].rows();
    return rows.is_even() && rows.stride() == 0;
  }

  // Whether the stage could be made part of those before it.
  bool merge(Kind kind, int source, float a) {
    Stage* const end = list_.stages_.data() + list_.count_;
    if (kind == Kind::kScale && list_.count_ > 0 && end[-1].kind == Kind::kShift) {
      end[-1].kind = Kind::kShiftScale;
      end[-1].b = a;
      return true;
    }
    if (kind != Kind::kAdd || list_.count_ < 2 || end[-2].kind != Kind::kLoad ||
        end[-2].source != 0 || end[-1].kind != Kind::kMultiply || !is_by_column(end[-1].source) ||
        !is_by_column(source))
      return false;
    end[-2] = {.kind = Kind::kScaleAndBias,
               .source = end[-1].source,
               .second = static_cast<uint8_t>(source)};
    --list_.count_;
    return true;
  }

  void add(Kind kind, int source = 0, float a = 0, float b = 0, Fn fn = Fn::kAdd) {
    works_ = works_ && list_.count_ < list_.stages_.size();
    if (works_ && !merge(kind, source, a))
      list_.stages_[list_.count_++] = {kind, static_cast<uint8_t>(source), fn, a, b};
  }

  std::optional<float> number(int i) const {
    const Term& term = terms_[i];
    return term.fn == Fn::kConstant && wide(term.type) == DataType::kFloat32
               ? std::optional(term.real)
               : std::nullopt;
  }
  int plane_of(int i) const { return terms_[i].fn == Fn::kResult ? 0 : 1 + terms_[i].index; }
  bool is_dense_plane(int i) const {
    const Term& term = terms_[i];
    if (term.fn != Fn::kOperand) return term.fn == Fn::kResult;
    const Matrix& operand = operands_[term.index];
    return operand.type() == DataType::kFloat32 && operand.columns().stride() == 1;
  }
  bool is_at_hand(int i) const { return slots_[i] >= 0 || is_dense_plane(i); }

  void keep(int i) {
    const auto free = std::find(taken_.begin(), taken_.end(), false);
    works_ = works_ && free != taken_.end();
    if (!works_) return;
    *free = true;
    slots_[i] = Stage::kPlanes + static_cast<int>(free - taken_.begin());
    add(Kind::kKeep, slots_[i]);
  }

  // One use of a term that is at hand.
  int use(int i) {
    if (slots_[i] < 0) return plane_of(i);
    if (--uses_[i] == 0) taken_[slots_[i] - Stage::kPlanes] = false;
    return slots_[i];
  }

  // One use of any term, which it leaves in the accumulator.
  void take(int i) {
    if (slots_[i] < 0) {
      compute(i);
      if (uses_[i] < 2 || arity(terms_[i].fn) == 0) return;
      keep(i);
    }
    if (!works_) return;
    const int slot = use(i);
    const Stage& last = list_.stages_[list_.count_ - 1];
    if (last.kind != Kind::kKeep || last.source != slot) add(Kind::kRestore, slot);
  }

  void put_in_slot(int i) {
    if (slots_[i] >= 0) return;
    compute(i);
    keep(i);
  }

  void compute(int i) {
    if (!works_) return;
    const Term& term = terms_[i];
    if (const std::optional<float> value = number(i)) return add(Kind::kFill, 0, *value);
    if (term.fn == Fn::kResult || term.fn == Fn::kOperand) {
      const DataType type =
          term.fn == Fn::kResult ? DataType::kFloat32 : operands_[term.index].type();
      works_ = type == DataType::kFloat32 || type == DataType::kInt32 || is_byte(type);
      return add(Kind::kLoad, plane_of(i));
    }
    const bool is_real = wide(term.type) == DataType::kFloat32 && term.fn != Fn::kCast;
    works_ = (is_real || term.fn == Fn::kQuantise) && (arity(term.fn) == 1 || arity(term.fn) == 2);
    if (!works_) return;
    if (arity(term.fn) == 2) return combine(term.fn, behind_casts(term.a), behind_casts(term.b));
    take(behind_casts(term.a));
    if (term.fn == Fn::kQuantise) {
      const TypeTraits& traits = traits_of(term.type);
      return add(Kind::kQuantise, 0, static_cast<float>(traits.lowest),
                 static_cast<float>(traits.highest));
    }
    if (term.fn == Fn::kRound) return add(Kind::kRound);
    add(Kind::kCall, Stage::kPlanes, 0, 0, term.fn);
  }

  // False if the function has no stage that takes a number.
  bool combine_with_number(Fn fn, int a, float b) {
    const bool bounds = (fn == Fn::kMin || fn == Fn::kMax) && !std::isnan(b);
    if (!bounds && fn != Fn::kLeaky && (fn < Fn::kAdd || fn > Fn::kDiv)) return false;
    take(a);
    if (!works_) return true;
    Stage& last = list_.stages_[list_.count_ - 1];
    if (fn == Fn::kMin && last.kind == Kind::kClamp) {
      last.b = std::min(last.b, b);
    } else if (bounds) {
      add(Kind::kClamp, 0, fn == Fn::kMax ? b : -INFINITY, fn == Fn::kMin ? b : INFINITY);
    } else if (fn == Fn::kAdd || fn == Fn::kSub) {
      add(Kind::kShift, 0, fn == Fn::kAdd ? b : -b);
    } else {
      add(fn == Fn::kMul ? Kind::kScale : (fn == Fn::kDiv ? Kind::kDivideBy : Kind::kLeak), 0, b);
    }
    return true;
  }

  // False unless b is an operand of bytes, dequantised.
  bool add_bytes(int a, int b) {
    const Term& product = terms_[b];
    const std::optional<float> scale =
        product.fn == Fn::kMul && uses_[b] == 1 ? number(product.b) : std::nullopt;
    if (!scale) return false;
    int bytes = behind_casts(product.a);
    const std::optional<float> shift =
        terms_[bytes].fn == Fn::kAdd ? number(terms_[bytes].b) : std::nullopt;
    if (shift) bytes = behind_casts(terms_[bytes].a);
    if (terms_[bytes].fn != Fn::kOperand) return false;
    const Matrix& operand = operands_[terms_[bytes].index];
    if (!is_byte(operand.type()) || operand.columns().stride() != 1) return false;
    take(a);
    add(Kind::kAddBytes, plane_of(bytes), shift.value_or(0), *scale);
    return true;
  }

  void combine(Fn fn, int a, int b) {
    if (fn == Fn::kAdd && (add_bytes(a, b) || add_bytes(b, a))) return;
    const bool commutes = fn == Fn::kAdd || fn == Fn::kMul || fn == Fn::kMin || fn == Fn::kMax;
    if (commutes && number(a)) std::swap(a, b);
    if (const std::optional<float> value = number(b)) {
      if (combine_with_number(fn, a, *value)) return;
      // Other powers are the interpreter's, which knows the small ones.
      works_ = fn != Fn::kPow;
    }
    const bool is_arithmetic = fn >= Fn::kAdd && fn <= Fn::kDiv;
    // What both sides need is computed once, and is then the other side's source.
    if (is_arithmetic && fn != Fn::kDiv && uses_[a] > 1 && arity(terms_[a].fn) > 0) put_in_slot(a);
    const bool turns = is_arithmetic && fn != Fn::kDiv && is_at_hand(a) && !is_at_hand(b);
    if (turns) std::swap(a, b);
    if (!is_arithmetic || !is_at_hand(b)) put_in_slot(b);
    take(a);
    if (!works_) return;
    constexpr std::array kKinds = {Kind::kAdd, Kind::kSubtract, Kind::kMultiply, Kind::kDivide};
    const Kind kind =
        is_arithmetic ? kKinds[static_cast<int>(fn) - static_cast<int>(Fn::kAdd)] : Kind::kCall;
    add(turns && fn == Fn::kSub ? Kind::kSubtractFrom : kind, use(b), 0, 0, fn);
  }

  StageList& list_;
  const std::vector<Term>& terms_;
  std::span<const Matrix> operands_;
  std::array<int, Formula::kMaxTerms> uses_ = {};  // that are still to come, or more
  std::array<int, Formula::kMaxTerms> slots_;
  std::array<bool, Stage::kSlots> taken_ = {};
  bool works_ = true;
};

bool StageList::compile(const Formula& formula, std::span<const Matrix> operands, DataType output) {
  count_ = 0;
  if (!Compiler(*this, formula, operands).run(output)) count_ = 0;
  return count_ > 0;
}

void StageList::copy_results() {
  stages_[0] = {.kind = Stage::Kind::kLoad};
  count_ = 1;
}

}  // namespace tare::cpu
