#include "import/expr.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "import/composer.h"
#include "import/expr_state.h"
#include "import/unsigned.h"
#include "import/views.h"

namespace tare::lower {
namespace {

bool is_number(const Expr& x) { return x.state().composer == nullptr; }

bool is_test(Fn fn) {
  return fn == Fn::kIsNan || fn == Fn::kIsInf || fn == Fn::kNot || fn == Fn::kEqual ||
         fn == Fn::kLess || fn == Fn::kLessEqual;
}

bool needs_float(Fn fn) { return fn >= Fn::kSqrt && fn <= Fn::kAtanh; }

// The type that two operands are brought to.
DataType common_type(const Expr& a, const Expr& b) {
  if (is_number(a) && !is_number(b)) return common_type(b, a);
  if (is_number(b) && !is_number(a)) {
    const double real = b.state().number;
    const bool fits = is_float(a.type()) || real == std::trunc(real);
    return fits ? a.type() : DataType::kFloat32;
  }
  if (is_float(a.type()) != is_float(b.type())) return is_float(a.type()) ? a.type() : b.type();
  if (is_float(a.type()) && a.type() != b.type() && size_of(a.type()) == size_of(b.type()))
    return DataType::kFloat32;
  return size_of(a.type()) >= size_of(b.type()) ? a.type() : b.type();
}

// Within a formula only the wide type matters.
Expr promoted(const Expr& x, DataType type) {
  return wide(x.type()) == wide(type) ? x : cast(x, wide(type));
}

Expr fold_symbolic(const Expr::State& state) {
  const Exprs& arguments = state.arguments;
  if (std::none_of(arguments.begin(), arguments.end(), std::mem_fn(&Expr::is_symbolic)) ||
      !is_constant(state.shape) || element_count(state.shape).constant() > kMaxKnownElements) {
    return {};
  }
  const Dims dims = dims_at_max(state.shape);
  std::vector<std::array<Ratio, 3>> rows(element_count(dims));
  for (size_t k = 0; k < arguments.size(); ++k) {
    const auto elements = arguments[k].known();
    if (!elements) return {};
    const Dims own = dims_at_max(arguments[k].shape());
    for (size_t row = 0; row < rows.size(); ++row) {
      int64_t at = 0;
      int64_t stride = 1;
      int64_t rest = row;
      for (size_t back = 1; back <= own.size(); ++back) {
        const int64_t extent = own[own.size() - back];
        at += rest % extent * stride;
        stride *= extent;
        rest /= dims[dims.size() - back];
      }
      rows[row][k] = (*elements)[at];
    }
  }
  std::vector<Ratio> results;
  for (const auto& row : rows) {
    // What outgrows a Dim is left to be computed at run time.
    const auto result =
        guarded([&] { return fold(state.term.fn, state.type, row[0], row[1], row[2]); });
    if (!result || !*result) return {};
    results.push_back(**result);
  }
  return state.composer->known(state.type, dims, std::move(results));
}

// Whether a pending term reads any tensor.
bool reads_tensors(const Expr& x) {
  const Expr::State& state = x.state();
  return state.id >= 0 ||
         std::any_of(state.arguments.begin(), state.arguments.end(), reads_tensors);
}

Expr combine(Fn fn, DataType type, Exprs arguments) {
  Expr::State state{{type, {}}};
  state.constant = true;
  for (const Expr& argument : arguments) {
    state.shape = broadcast(state.shape, argument.shape());
    state.constant = state.constant && argument.is_constant();
    if (!is_number(argument)) state.composer = argument.state().composer;
  }
  ensure(state.composer != nullptr, "arithmetic involves a tensor");
  state.term = {.fn = fn, .type = type};
  state.arguments = std::move(arguments);
  if (Expr folded = fold_symbolic(state)) return folded;

  Expr result(std::move(state));
  for (const Expr& argument : result.state().arguments) {
    if (is_number(argument)) continue;
    // Arithmetic on weights alone is done once, while building.
    const bool foldable =
        argument.is_constant() && !result.is_constant() && reads_tensors(argument);
    if (foldable || argument.is_symbolic()) argument.id();
  }
  for (const Expr& argument : result.state().arguments) {
    if (!is_number(argument) && overflows_formula(result)) argument.id();
  }
  return result;
}

// Whether a fraction that was found in float32 stands for this float64.
bool states(const Ratio& ratio, double value) {
  return ratio.real() == value ||
         static_cast<double>(ratio.over.constant()) / static_cast<double>(ratio.under.constant()) ==
             value;
}

// A symbolic tensor, computed at run time from the shapes.
Expr spelled_out(const Expr& x) {
  Composer& composer = x.composer();
  const auto term = [&](const Dim& dim) {
    Expr::State state{{DataType::kInt64, {}}, &composer};
    state.term = {.fn = dim.is_constant() ? Fn::kConstant : Fn::kDim,
                  .type = DataType::kInt64,
                  .integer = dim};
    return cast(Expr(std::move(state)), wide(x.type()));
  };
  const std::vector<Ratio>& elements = x.state().elements;
  Expr all;
  for (int i = 0; i < std::ssize(elements); ++i) {
    const auto& [over, under] = elements[i];
    const Expr one = under == 1 ? term(over) : term(over) / term(under);
    all = i == 0 ? one : select(equal(composer.iota(std::ssize(elements)), i), one, all);
  }
  return reshape(cast(all, x.type()), x.shape());
}

}  // namespace

Expr::Expr(State state) : state_(std::make_shared<State>(std::move(state))) {}

Expr::Expr(double number) : Expr(State{{DataType::kFloat32, {}}, nullptr, -1, true}) {
  state_->term = {.fn = Fn::kConstant, .real = static_cast<float>(number)};
  state_->number = number;
}

Expr::Expr(const Dim& number) : Expr(State{{DataType::kInt64, {}}}) {
  state_->constant = number.is_constant();
  state_->term = {.fn = number.is_constant() ? Fn::kConstant : Fn::kDim,
                  .type = DataType::kInt64,
                  .integer = number};
  if (!number.is_constant()) state_->elements = {{number}};
}

Expr::State& Expr::state() const {
  if (!state_) fail("an input is missing");
  if (state_->items) fail(ErrorCode::kUnsupported, "a sequence is not supported here");
  return *state_;
}

const Exprs& Expr::items() const {
  if (!state_ || !state_->items) fail("it needs a sequence, not a tensor");
  return *state_->items;
}

bool Expr::needs_node() const { return !state_->items && !is_symbolic(); }

DataType Expr::type() const { return state().type; }
const Shape& Expr::shape() const { return state().shape; }
bool Expr::is_constant() const { return state().constant; }
bool Expr::is_symbolic() const { return !state().elements.empty(); }

int Expr::axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) {
    fail("a tensor of {} has no axis {}", text(shape()), axis);
  }
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

Composer& Expr::composer() const {
  ensure(state().composer != nullptr, "a bare number is not used as a tensor");
  return *state_->composer;
}

ValueId Expr::id() const {
  if (state().id < 0) {
    state_->id = is_symbolic() ? spelled_out(*this).id() : add_formula(*this);
    state_->arguments.clear();
  }
  return state_->id;
}

std::optional<std::vector<Ratio>> Expr::known() const {
  if (is_symbolic()) return state_->elements;
  if (!is_constant() || count().constant() > kMaxKnownElements) return std::nullopt;
  const Term& term = state_->term;
  const Array array = !is_number(*this) ? array_in(*this).converted(wide(type()))
                      : is_float(type())
                          ? Array::of({}, std::array{static_cast<float>(term.number())})
                          : Array::of({}, std::array{term.integer.constant()});
  const Array reals = array.converted(DataType::kFloat32);
  std::vector<Ratio> elements;
  for (int64_t i = 0; i < array.count(); ++i) {
    const auto element =
        is_float(type()) ? Ratio::near(reals.as<float>()[i]) : Ratio{array.as<int64_t>()[i]};
    if (element && array.type() == DataType::kFloat64 && !states(*element, array.as<double>()[i]))
      return std::nullopt;
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

DataType real_type_for(DataType type) {
  return traits_of(type).precision > traits_of(DataType::kFloat32).precision ? DataType::kFloat64
                                                                             : DataType::kFloat32;
}

Expr widened(const Expr& x) { return cast(x, real_type_for(x.type())); }

Expr apply(Fn fn, const Expr& a) {
  if (needs_float(fn) && !is_float(a.type())) {
    return cast(apply(fn, widened(a)), a.type());
  }
  if (a.type() == DataType::kUint64 && fn == Fn::kAbs) return a;
  if (a.type() == DataType::kUint64 && fn == Fn::kSign)
    return cast(cast(a, DataType::kBool), a.type());
  return combine(fn, is_test(fn) ? DataType::kBool : a.type(), {a});
}

Expr apply(Fn fn, const Expr& a, const Expr& b) {
  const DataType type = common_type(a, b);
  if (type == DataType::kUint64) {
    if (Expr result = apply_unsigned(fn, cast(a, DataType::kInt64), cast(b, DataType::kInt64))) {
      return is_test(fn) ? result : cast(result, type);
    }
  }
  return combine(fn, is_test(fn) ? DataType::kBool : type, {promoted(a, type), promoted(b, type)});
}

Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  const DataType type = common_type(a, b);
  return combine(Fn::kSelect, type,
                 {cast(condition, DataType::kBool), promoted(a, type), promoted(b, type)});
}

Expr cast(const Expr& x, DataType type) {
  if (x.type() == type) return x;
  if (!is_number(x) && x.type() == DataType::kUint64 && is_float(type))
    return cast(real_of_unsigned(cast(x, DataType::kInt64)), type);
  if (!is_number(x) && is_float(x.type()) && type == DataType::kUint64)
    return cast(unsigned_of_real(x), type);
  if (!is_number(x)) return combine(Fn::kCast, type, {x});

  Expr::State state = x.state();
  Term& term = state.term;
  state.type = type;
  if (!x.is_symbolic() && !is_float(x.type()))
    state.number = static_cast<double>(term.integer.constant());
  if (!x.is_symbolic() && type == DataType::kFloat64) {
    term = {.fn = Fn::kConstant, .type = type, .integer = std::bit_cast<int64_t>(state.number)};
  } else if (!x.is_symbolic() && is_float(type)) {
    term = {.fn = Fn::kConstant, .real = static_cast<float>(state.number)};
  } else if (!x.is_symbolic() && !is_float(type) && is_float(x.type())) {
    term = {
        .fn = Fn::kConstant, .type = wide(type), .integer = cast_to_integer(state.number, type)};
  }
  return Expr(std::move(state));
}

Expr quantise_steps(const Expr& x, DataType type) {
  return combine(is_float(type) ? Fn::kCast : Fn::kQuantise, type, {x});
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape shape = a;
  for (size_t back = 1; back <= b.size(); ++back) {
    Dim& extent = shape[a.size() - back];
    const Dim& other = b[b.size() - back];
    if (other == 1 || extent == other) continue;
    if (extent != 1 && depends_on_data({extent, other})) {
      // They are found to be equal during the run, and the one with the firmer bound stands for
      // both.
      const auto doubt = [](const Dim& dim) {
        return std::pair(dim.depends_on_data(), dim.at_max());
      };
      if (doubt(other) < doubt(extent)) extent = other;
      continue;
    }
    if (extent != 1 && extent.at_max() != other.at_max()) {
      fail("shapes {} and {} do not broadcast", text(a), text(b));
    }
    if (extent == 1 || other.is_constant()) extent = other;
  }
  return shape;
}

}  // namespace tare::lower
