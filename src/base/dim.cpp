#include "base/dim.h"

#include <algorithm>
#include <numeric>

#include "base/failure.h"

namespace tare {
namespace {

// Symbols and operations in one expression, counted as a tree. Real shapes need a few dozen.
constexpr int64_t kMaxWeight = 4096;

struct Bounds {
  int64_t low;
  int64_t high;
};

Bounds product(Bounds a, Bounds b) {
  const auto [low, high] =
      std::minmax({checked_multiply(a.low, b.low), checked_multiply(a.low, b.high),
                   checked_multiply(a.high, b.low), checked_multiply(a.high, b.high)});
  return {low, high};
}

// What algebra cannot look into: a symbol, or a quotient, minimum or maximum.
struct Atom {
  Dim::Kind kind = Dim::Kind::kSymbol;
  int index = 0;
  Symbol symbol = {};
  Dim a = {};
  Dim b = {};
  Bounds bounds = {0, 0};
  int64_t weight = 1;
};
using AtomPtr = std::shared_ptr<const Atom>;

struct Monomial {
  int64_t factor;
  std::vector<AtomPtr> atoms;  // sorted; none in the constant term
};
using Polynomial = std::vector<Monomial>;

template <class T>
int three_way(T a, T b) {
  return static_cast<int>(b < a) - static_cast<int>(a < b);
}

}  // namespace

// Bounds are worked out with checked arithmetic, so evaluating within them cannot overflow.
struct Dim::Terms {
  Polynomial monomials;  // sorted, highest first; none is constant or zero
  Bounds bounds = {0, 0};
  int64_t weight = 0;
};

struct Algebra {
  static int64_t weight(const Dim& dim) { return dim.terms_ ? dim.terms_->weight : 0; }

  static int compare(const Atom& x, const Atom& y) {
    if (&x == &y) return 0;
    if (x.kind != y.kind) return three_way(x.kind, y.kind);
    if (x.kind == Dim::Kind::kSymbol) return three_way(x.index, y.index);
    const int first = compare(x.a, y.a);
    return first != 0 ? first : compare(x.b, y.b);
  }

  // By degree and then by atoms, an order that multiplication keeps.
  static int compare(const Monomial& x, const Monomial& y) {
    if (x.atoms.size() != y.atoms.size()) return three_way(x.atoms.size(), y.atoms.size());
    for (size_t i = 0; i < x.atoms.size(); ++i) {
      if (const int order = compare(*y.atoms[i], *x.atoms[i])) return order;
    }
    return 0;
  }

  static int compare(const Dim& x, const Dim& y) {
    if (x.constant_ != y.constant_) return three_way(x.constant_, y.constant_);
    if (x.terms_ == y.terms_) return 0;
    if (!x.terms_ || !y.terms_) return x.terms_ ? 1 : -1;
    const Polynomial& left = x.terms_->monomials;
    const Polynomial& right = y.terms_->monomials;
    if (left.size() != right.size()) return three_way(left.size(), right.size());
    for (size_t i = 0; i < left.size(); ++i) {
      if (left[i].factor != right[i].factor) return three_way(left[i].factor, right[i].factor);
      if (const int order = compare(left[i], right[i])) return order;
    }
    return 0;
  }

  static bool before(const AtomPtr& x, const AtomPtr& y) { return compare(*x, *y) < 0; }

  static Polynomial expand(const Dim& dim) {
    Polynomial all = dim.terms_ ? dim.terms_->monomials : Polynomial{};
    if (dim.constant_ != 0) all.push_back({dim.constant_, {}});
    return all;
  }

  static Dim collect(Polynomial all) {
    std::sort(all.begin(), all.end(), [](auto& x, auto& y) { return compare(x, y) > 0; });
    Dim dim;
    Dim::Terms terms;
    for (Monomial& next : all) {
      if (next.atoms.empty()) {
        dim.constant_ = checked_add(dim.constant_, next.factor);
      } else if (!terms.monomials.empty() && compare(terms.monomials.back(), next) == 0) {
        terms.monomials.back().factor = checked_add(terms.monomials.back().factor, next.factor);
      } else {
        terms.monomials.push_back(std::move(next));
      }
    }
    std::erase_if(terms.monomials, [](const Monomial& m) { return m.factor == 0; });
    if (terms.monomials.empty()) return dim;

    terms.bounds = {dim.constant_, dim.constant_};
    for (const Monomial& monomial : terms.monomials) {
      Bounds bounds = {monomial.factor, monomial.factor};
      for (const AtomPtr& atom : monomial.atoms) {
        bounds = product(bounds, atom->bounds);
        terms.weight += atom->weight;
      }
      terms.bounds = {checked_add(terms.bounds.low, bounds.low),
                      checked_add(terms.bounds.high, bounds.high)};
    }
    limit(terms.weight);
    dim.terms_ = std::make_shared<const Dim::Terms>(std::move(terms));
    return dim;
  }

  static void limit(int64_t weight) {
    if (weight > kMaxWeight) {
      fail(ErrorCode::kUnsupported,
           "a dimension's expression has over {} parts; fix the input's shape with --shape",
           kMaxWeight);
    }
  }

  static Dim of(Atom atom) {
    if (atom.bounds.low == atom.bounds.high) return atom.bounds.low;
    atom.weight = 1 + weight(atom.a) + weight(atom.b);
    return collect({{1, {std::make_shared<const Atom>(std::move(atom))}}});
  }

  static Dim multiply(const Dim& a, const Dim& b) {
    const Polynomial left = expand(a);
    const Polynomial right = expand(b);
    limit(static_cast<int64_t>(left.size() * right.size()));
    Polynomial all;
    for (const Monomial& x : left) {
      for (const Monomial& y : right) {
        all.push_back({checked_multiply(x.factor, y.factor), {}});
        std::merge(x.atoms.begin(), x.atoms.end(), y.atoms.begin(), y.atoms.end(),
                   std::back_inserter(all.back().atoms), before);
      }
    }
    return collect(std::move(all));
  }

  // Long division, where it leaves nothing over.
  static std::optional<Dim> divide_exactly(Dim rest, const Dim& divisor) {
    const Monomial& lead = divisor.terms_->monomials.front();
    Dim quotient;
    for (int turn = 0; rest.terms_ && turn < 64; ++turn) {
      const Monomial& top = rest.terms_->monomials.front();
      if (top.factor == INT64_MIN || top.factor % lead.factor != 0) return std::nullopt;
      Monomial part = {top.factor / lead.factor, {}};
      std::set_difference(top.atoms.begin(), top.atoms.end(), lead.atoms.begin(), lead.atoms.end(),
                          std::back_inserter(part.atoms), before);
      if (part.atoms.size() + lead.atoms.size() != top.atoms.size()) return std::nullopt;
      const Dim term = collect({part});
      quotient += term;
      rest = rest - term * divisor;
    }
    return rest == 0 ? std::optional(quotient) : std::nullopt;
  }

  // Moves whole multiples of a positive divisor out of the quotient, and cancels what is common.
  static Dim divide(const Dim& dividend, int64_t divisor) {
    const int64_t carried = floor_div(dividend.constant_, divisor);
    Polynomial outside = {{carried, {}}};
    Polynomial inside;
    int64_t common = divisor;
    for (const Monomial& monomial : dividend.terms_->monomials) {
      if (monomial.factor % divisor == 0) {
        outside.push_back({monomial.factor / divisor, monomial.atoms});
      } else {
        inside.push_back(monomial);
        common = std::gcd(common, monomial.factor % divisor);
      }
    }
    const Dim whole = collect(std::move(outside));
    if (inside.empty()) return whole;
    for (Monomial& monomial : inside) monomial.factor /= common;
    const int64_t left = dividend.constant_ % divisor;
    const int64_t remainder = (left < 0 ? left + divisor : left) / common;
    divisor /= common;

    // (x / m + c) / d is (x + c * m) / (m * d).
    const Atom& inner = *inside[0].atoms[0];
    if (inside.size() == 1 && inside[0].factor == 1 && inside[0].atoms.size() == 1 &&
        inner.kind == Dim::Kind::kFloorDiv && inner.b.is_constant()) {
      return whole + floor_div(inner.a + inner.b * remainder, inner.b * divisor);
    }
    const Dim rest = collect(std::move(inside)) + remainder;
    return whole +
           of({.kind = Dim::Kind::kFloorDiv,
               .a = rest,
               .b = divisor,
               .bounds = {floor_div(rest.lowest(), divisor), floor_div(rest.highest(), divisor)}});
  }

  template <class ValueOf>
  static int64_t evaluate(const Dim& dim, const ValueOf& value_of) {
    int64_t sum = dim.constant_;
    if (!dim.terms_) return sum;
    for (const Monomial& monomial : dim.terms_->monomials) {
      int64_t value = monomial.factor;
      for (const AtomPtr& atom : monomial.atoms) {
        if (atom->kind == Dim::Kind::kSymbol) {
          value *= value_of(*atom);
          continue;
        }
        const int64_t a = evaluate(atom->a, value_of);
        const int64_t b = evaluate(atom->b, value_of);
        if (atom->kind == Dim::Kind::kFloorDiv) {
          value *= b == 0 ? 0 : floor_div(a, b);
        } else {
          value *= atom->kind == Dim::Kind::kMin ? std::min(a, b) : std::max(a, b);
        }
      }
      sum += value;
    }
    return sum;
  }

  template <class Visit>
  static void each_symbol(const Dim& dim, const Visit& visit) {
    if (!dim.terms_) return;
    for (const Monomial& monomial : dim.terms_->monomials) {
      for (const AtomPtr& atom : monomial.atoms) {
        if (atom->kind == Dim::Kind::kSymbol) visit(*atom);
        each_symbol(atom->a, visit);
        each_symbol(atom->b, visit);
      }
    }
  }

  static std::string text(const Atom& atom) {
    if (atom.kind == Dim::Kind::kSymbol) return atom.symbol.name;
    if (atom.kind == Dim::Kind::kFloorDiv) {
      const auto wrapped = [](const Dim& dim) {
        const bool simple = dim.is_constant() || (weight(dim) == 1 && dim.constant_ == 0);
        return simple ? dim.text() : "(" + dim.text() + ")";
      };
      return fmt::format("({}/{})", wrapped(atom.a), wrapped(atom.b));
    }
    return fmt::format("{}({},{})", atom.kind == Dim::Kind::kMin ? "min" : "max", atom.a, atom.b);
  }

  static Dim extreme(Dim::Kind kind, const Dim& a, const Dim& b) {
    const bool least = kind == Dim::Kind::kMin;
    if (a.highest() <= b.lowest()) return least ? a : b;
    if (b.highest() <= a.lowest()) return least ? b : a;
    const Dim gap = a - b;
    if (gap.highest() <= 0) return least ? a : b;
    if (gap.lowest() >= 0) return least ? b : a;
    const auto pick = [&](int64_t x, int64_t y) { return least ? std::min(x, y) : std::max(x, y); };
    const bool ordered = compare(a, b) < 0;
    return of({.kind = kind,
               .a = ordered ? a : b,
               .b = ordered ? b : a,
               .bounds = {pick(a.lowest(), b.lowest()), pick(a.highest(), b.highest())}});
  }
};

Dim Dim::symbol(int index, const Symbol& symbol) {
  Atom atom = {.index = index, .symbol = symbol, .bounds = {symbol.min, symbol.max}};
  return Algebra::collect({{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

int64_t Dim::constant() const {
  if (terms_) {
    fail(ErrorCode::kUnsupported,
         "an extent that must be fixed here is {}; give the input one shape with --shape", text());
  }
  return constant_;
}

int64_t Dim::at(SymbolValues values) const {
  return Algebra::evaluate(*this, [&](const Atom& atom) { return values[atom.index]; });
}
int64_t Dim::at_max() const {
  return Algebra::evaluate(*this, [](const Atom& atom) { return atom.symbol.max; });
}
int64_t Dim::at_usual() const {
  return Algebra::evaluate(*this, [](const Atom& atom) {
    return std::max(atom.symbol.min, std::min(atom.symbol.usual, atom.symbol.max));
  });
}

int64_t Dim::lowest() const { return terms_ ? terms_->bounds.low : constant_; }
int64_t Dim::highest() const { return terms_ ? terms_->bounds.high : constant_; }

int64_t Dim::divisor() const {
  int64_t common = std::abs(constant_);
  if (terms_) {
    for (const Monomial& monomial : terms_->monomials) common = std::gcd(common, monomial.factor);
  }
  return common;
}

std::vector<int> Dim::symbols() const {
  std::vector<int> all;
  Algebra::each_symbol(*this, [&](const Atom& atom) { all.push_back(atom.index); });
  std::sort(all.begin(), all.end());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

bool Dim::depends_on_data() const {
  bool found = false;
  Algebra::each_symbol(*this, [&](const Atom& atom) { found |= atom.symbol.decided; });
  return found;
}

bool depends_on_data(const Shape& shape) {
  return std::any_of(shape.begin(), shape.end(), [](const Dim& d) { return d.depends_on_data(); });
}

Dim::Parts Dim::parts() const {
  if (!terms_) return {Kind::kConstant, constant_};
  Polynomial all = Algebra::expand(*this);
  if (all.size() > 1) {
    const auto middle = all.begin() + std::ssize(all) / 2;
    return {Kind::kAdd, 0, Algebra::collect({all.begin(), middle}),
            Algebra::collect({middle, all.end()})};
  }
  Monomial& only = all[0];
  const AtomPtr last = only.atoms.back();
  only.atoms.pop_back();
  if (only.factor == 1 && only.atoms.empty()) return {last->kind, last->index, last->a, last->b};
  return {Kind::kMultiply, 0, Algebra::collect(all), Algebra::collect({{1, {last}}})};
}

std::string Dim::text() const {
  if (!terms_) return std::to_string(constant_);
  std::string all;
  for (const Monomial& monomial : Algebra::expand(*this)) {
    if (monomial.factor > 0 && !all.empty()) all += "+";
    const bool unit = !monomial.atoms.empty() && (monomial.factor == 1 || monomial.factor == -1);
    if (!unit) all += std::to_string(monomial.factor);
    if (unit && monomial.factor < 0) all += "-";
    for (size_t i = 0; i < monomial.atoms.size(); ++i) {
      all += (i > 0 || !unit ? "*" : "") + Algebra::text(*monomial.atoms[i]);
    }
  }
  return all;
}

bool operator==(const Dim& a, const Dim& b) { return Algebra::compare(a, b) == 0; }

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.terms_ && !b.terms_) return checked_add(a.constant_, b.constant_);
  if (b == 0) return a;
  Polynomial all = Algebra::expand(a);
  for (Monomial& monomial : Algebra::expand(b)) all.push_back(std::move(monomial));
  return Algebra::collect(std::move(all));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (!a.terms_ && !b.terms_) return checked_multiply(a.constant_, b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  return Algebra::multiply(a, b);
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b == 0) fail("a dimension is divided by zero");
  if (b.highest() < 0) return floor_div(-a, -b);
  if (!b.terms_) {
    return a.terms_ ? Algebra::divide(a, b.constant_) : Dim(floor_div(a.constant_, b.constant_));
  }
  if (const std::optional<Dim> exact = Algebra::divide_exactly(a, b)) return *exact;
  const int64_t most = std::max(checked_multiply(a.lowest(), -1), a.highest());
  const Bounds bounds = a.lowest() >= 0 && b.lowest() > 0
                            ? Bounds{a.lowest() / b.highest(), a.highest() / b.lowest()}
                            : Bounds{-most, most};
  return Algebra::of({.kind = Dim::Kind::kFloorDiv, .a = a, .b = b, .bounds = bounds});
}

Dim min(const Dim& a, const Dim& b) { return Algebra::extreme(Dim::Kind::kMin, a, b); }
Dim max(const Dim& a, const Dim& b) { return Algebra::extreme(Dim::Kind::kMax, a, b); }

}  // namespace tare
