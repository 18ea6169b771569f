#include "import/flow/control.h"

#include <algorithm>

#include "import/flow/body_builder.h"

namespace tare::lower {
namespace {

constexpr DataType kInteger = DataType::kInt64;

bool all_given(const Exprs& results) {
  return std::all_of(results.begin(), results.end(), [](const Expr& x) { return bool{x}; });
}

Exprs add_control(Composer& composer, Node node) {
  Exprs outputs;
  for (const ValueId id : composer.graph.add_all(std::move(node))) {
    outputs.push_back(composer.value(id));
  }
  return outputs;
}

// An extent that is not the same on both sides of a body's border. The tensor crosses it padded,
// and the extent as a tensor of its own, after all the others.
struct Varying {
  int tensor;
  int axis;
  int64_t room;
  int64_t most = room;  // that it can be as a turn begins
};

void pack(Exprs& tensors, const std::vector<Varying>& varying) {
  for (const Varying& one : varying) {
    const Expr x = tensors[one.tensor];
    tensors[one.tensor] = pad(x, one.axis, 0, one.room - x[one.axis]);
    tensors.push_back(x.composer().number(x[one.axis], kInteger));
  }
}

void unpack(Exprs& tensors, const std::vector<Varying>& varying, int64_t Varying::*bound) {
  const size_t count = tensors.size() - varying.size();
  for (size_t i = 0; i < varying.size(); ++i) {
    const Varying& one = varying[i];
    Expr& x = tensors[one.tensor];
    Composer& composer = x.composer();
    const Symbol range{fmt::format("{}:{}[{}]", composer.layer, one.tensor, one.axis), 0,
                       one.*bound, one.*bound};
    x = slice(x, one.axis, 0,
              composer.graph.add_measure(tensors[count + i].id(), range, {composer.layer}));
  }
  tensors.resize(count);
}

// Exporters write an empty tensor with any rank.
void match_rank(Expr& x, const Expr& other) {
  if (x.rank() == other.rank() || other.rank() == 0 || x.count() != 0) return;
  Dims dims = dims_at_max(other.shape());
  dims[0] = 0;
  x = x.composer().constant(Array(x.type(), dims));
}

void expect_same_rank(const Expr& a, const Expr& b, std::string_view what) {
  if (a.rank() == b.rank()) return;
  fail(ErrorCode::kUnsupported, "{} {} and {}, but must have one number of axes", what,
       text(a.shape()), text(b.shape()));
}

class LoopComposer {
 public:
  using Body = std::function<Turn(const Dim&, const Exprs&)>;

  LoopComposer(Composer& composer, const LoopLimits& limits, Turn first, const Body& body)
      : composer_(composer),
        limits_(limits),
        first_(std::move(first)),
        body_(body),
        most_(std::clamp<int64_t>(limits.turns.at_max(), 0, limits.bound)) {}

  Exprs run() {
    for (const Expr& x : first_.carried) x.id();
    for (bool changed = true; changed;) {
      compose_turn();
      if (!all_given(next_.carried) || !all_given(next_.rows)) return {};
      changed = note_changes();
    }
    for (const Expr& row : next_.rows) {
      expect_bound();
      for (const Dim& extent : row.shape()) {
        if (!body_builder_->is_local(extent)) continue;
        fail(ErrorCode::kUnsupported, "its rows of {} may differ in size from turn to turn",
             text(row.shape()));
      }
    }
    return finish();
  }

 private:
  static bool is_sure(const Expr& goes_on) {
    return !goes_on || (goes_on.is_constant() && dim_in(cast(goes_on, kInteger)) != 0);
  }

  void expect_bound() const {
    if (most_ < kEndless) return;
    fail(
        ErrorCode::kUnsupported,
        "its results grow with its turns, and the model sets those no bound; give one with --bound "
        "{}=N{}",
        composer_.layer, limits_.flags.empty() ? "" : ", or fix it with" + limits_.flags);
  }

  void compose_turn() {
    packed_ = first_.carried;
    pack(packed_, varying_);
    for (const Expr& x : packed_) x.id();
    body_builder_.emplace(composer_);
    turn_ = static_cast<int>(composer_.graph.symbols.size());
    number_ = composer_.graph.add_symbol(
        {"turn of " + composer_.layer, 0, std::max<int64_t>(most_ - 1, 0), 0, true});
    given_.clear();
    for (const Expr& x : packed_) given_.push_back(body_builder_->input({x.type(), x.shape()}));
    body_builder_->compose([&] {
      unpack(given_, varying_, &Varying::most);
      next_ = body_(number_, given_);
    });
  }

  // Whether the turn must be composed again, because what it carries changes shape.
  bool note_changes() {
    bool changed = false;
    for (int k = 0; k < std::ssize(given_); ++k) {
      const Expr& next = next_.carried[k];
      const bool other_rank = first_.carried[k].rank() != next.rank();
      match_rank(first_.carried[k], next);
      expect_same_rank(first_.carried[k], next, "what it carries is");
      changed |= other_rank;
      for (int axis = 0; axis < next.rank() && !other_rank; ++axis) {
        if (next[axis] != given_[k][axis]) changed |= note_change(k, axis);
      }
    }
    return changed;
  }

  bool note_change(int tensor, int axis) {
    const int64_t before = given_[tensor][axis].at_max();
    const int64_t after = next_.carried[tensor][axis].at_max();
    for (const Varying& known : varying_) {
      if (known.tensor != tensor || known.axis != axis) continue;
      if (after <= known.room) return false;
      fail(ErrorCode::kUnsupported,
           "what it carries grows by more in later turns than in the first");
    }
    const int64_t growth = std::max<int64_t>(after - before, 0);
    if (growth > 0) expect_bound();
    const int64_t most = before + checked_multiply(growth, std::max<int64_t>(most_ - 1, 0));
    varying_.push_back({tensor, axis, most + growth, most});
    return true;
  }

  // A loop that may stop carries its condition first, and then its turns so far if it has rows.
  Exprs finish() {
    const bool stops = !is_sure(first_.goes_on) || !is_sure(next_.goes_on);
    const auto as_flag = [&](const Expr& goes_on) {
      if (!goes_on) return composer_.number(1, kInteger);
      return cast(cast(reshape(goes_on, {}), DataType::kBool), kInteger);
    };
    Exprs extra_first;
    Exprs results = next_.carried;
    if (stops) extra_first.push_back(as_flag(first_.goes_on));
    if (stops && !next_.rows.empty()) extra_first.push_back(composer_.number(0, kInteger));
    const auto extras = std::ssize(extra_first);
    body_builder_->compose([&] {
      for (size_t k = 0; k < results.size(); ++k) results[k] = cast(results[k], given_[k].type());
      pack(results, varying_);
      if (extras > 1) results.insert(results.begin(), composer_.number(number_ + 1, kInteger));
      if (extras > 0) results.insert(results.begin(), as_flag(next_.goes_on));
    });
    body_builder_->lead_with(extras);

    ops::LoopAttributes attributes{.turns = limits_.turns,
                                   .turn = turn_,
                                   .carried = static_cast<int>(results.size()),
                                   .stops = stops};
    for (size_t k = 0; k < next_.rows.size(); ++k) {
      const bool backwards = k < limits_.backwards.size() && limits_.backwards[k];
      attributes.rows.push_back(backwards ? limits_.turns - 1 - number_ : number_);
      results.push_back(next_.rows[k]);
    }
    Node node{.sources = {composer_.layer}};
    for (const Exprs* list : {&extra_first, &packed_}) {
      for (const Expr& x : *list) node.inputs.push_back(x.id());
    }
    attributes.body = body_builder_->finish(results, node);
    const int carried = attributes.carried;
    node.op = make_op<ops::Loop>(std::move(attributes));
    const Exprs all = add_control(composer_, std::move(node));

    Exprs outputs(all.begin() + extras, all.begin() + carried);
    unpack(outputs, varying_, &Varying::room);
    std::optional<Dim> taken;
    if (extras > 1) {
      taken = composer_.graph.add_measure(
          all[1].id(), {"turns of " + composer_.layer, 0, most_, most_}, {composer_.layer});
    }
    for (const Expr& rows : std::span(all).subspan(carried)) {
      outputs.push_back(taken ? slice(rows, 0, 0, *taken) : rows);
    }
    return outputs;
  }

  Composer& composer_;
  const LoopLimits& limits_;
  Turn first_;
  const Body& body_;
  int64_t most_;  // turns
  std::vector<Varying> varying_;

  // Of the latest time that the turn was composed.
  std::optional<BodyBuilder> body_builder_;
  int turn_ = -1;
  Dim number_;
  Exprs packed_;
  Exprs given_;
  Turn next_;
};

}  // namespace

Exprs branch(Composer& composer, const Dim& condition, const std::function<Exprs()>& then_arm,
             const std::function<Exprs()>& else_arm) {
  std::array<BodyBuilder, 2> arms = {BodyBuilder(composer), BodyBuilder(composer)};
  std::array<Exprs, 2> results;
  arms[0].compose([&] { results[0] = then_arm(); });
  arms[1].compose([&] { results[1] = else_arm(); });
  if (!all_given(results[0]) || !all_given(results[1])) return {};
  if (results[0].size() != results[1].size()) fail("its branches differ in their outputs' number");

  std::vector<Varying> varying;
  for (int k = 0; k < std::ssize(results[0]); ++k) {
    Expr& a = results[0][k];
    Expr& b = results[1][k];
    match_rank(a, b);
    match_rank(b, a);
    expect_same_rank(a, b, "its branches give");
    arms[1].compose([&] { b = cast(b, a.type()); });
    for (int axis = 0; axis < a.rank(); ++axis) {
      if (a[axis] == b[axis]) continue;
      varying.push_back({k, axis, std::max(a[axis].at_max(), b[axis].at_max())});
    }
  }
  Node node{.sources = {composer.layer}};
  ops::BranchAttributes attributes{condition};
  for (const int arm : {0, 1}) {
    arms[arm].compose([&] { pack(results[arm], varying); });
    attributes.arms[arm] = arms[arm].finish(results[arm], node);
  }
  node.op = make_op<ops::Branch>(std::move(attributes));
  Exprs outputs = add_control(composer, std::move(node));
  unpack(outputs, varying, &Varying::room);
  return outputs;
}

Exprs loop(Composer& composer, const LoopLimits& limits, Turn first,
           const std::function<Turn(const Dim& turn, const Exprs& carried)>& body) {
  return LoopComposer(composer, limits, std::move(first), body).run();
}

}  // namespace tare::lower
