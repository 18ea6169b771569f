#include "plan/cut/pieces.h"

#include <algorithm>

#include "base/failure.h"
#include "graph/ops/concat.h"
#include "graph/ops/slice.h"
#include "plan/cut/clipping.h"
#include "plan/cut/part.h"

namespace tare::plan {

void Pieces::add(ValueId whole, ValueId piece, Box window, Lifetime life) {
  pieces_[whole].push_back(
      {piece, std::move(window), life != Lifetime::kKept, life != Lifetime::kPart});
  touched_.push_back(whole);
}

void Pieces::end_part() {
  for (const ValueId whole : std::exchange(touched_, {})) {
    const auto found = pieces_.find(whole);
    if (found == pieces_.end()) continue;
    std::erase_if(found->second, [](const Piece& piece) { return !piece.lasts; });
    for (Piece& piece : found->second) piece.is_new = false;
  }
}

ValueId Pieces::slice(ValueId whole, ValueId piece, const Box& of, Box window,
                      const Sources& sources) {
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const Dim& extent = to_[whole].shape[axis];
    // A clipped bound is its position wherever there is anything to read.
    const auto position = [&](const Dim& bound) {
      return is_fixed(bound, extent) ? Dim(bound.at_max()) : bound;
    };
    const Dim& origin = of[axis].begin;
    const Dim begin = is_fixed(origin, extent) ? position(window[axis].begin) - origin.at_max()
                                               : window[axis].begin - origin;
    window[axis] = {begin, begin + window[axis].size()};
  }
  if (window == tare::whole(to_[piece].shape)) return piece;
  const OpPtr op = ops::slice_of(window);
  if (to_[piece].constant && is_constant(op->signature())) return constant_slice(piece, op, window);
  return append_node(to_, {.op = op, .inputs = {piece}, .sources = sources},
                     part_of(to_[piece], window));
}

// Parts that read the same slice of a constant share it, so that it is stored once.
ValueId Pieces::constant_slice(ValueId id, const OpPtr& slice, const Box& window) {
  const auto [entry, is_new] =
      slices_.try_emplace({to_[id].constant, dims_at_max(slice->signature())});
  if (is_new) {
    Value value = part_of(to_[id], window);
    value.constant =
        Constant::derived({slice, {to_[id].constant}}, value.type, dims_at_max(value.shape));
    entry->second = append_value(to_, std::move(value));
  }
  return entry->second;
}

// A Concat of pieces that follow one another along some axis, and span the window on the others.
std::optional<Node> Pieces::join(ValueId whole, const Box& window, const Sources& sources) {
  const std::vector<Piece>& pieces = pieces_.at(whole);
  for (int axis = 0; axis < window.size(); ++axis) {
    const Dim extent = to_[whole].shape[axis];
    const int64_t end = window[axis].end.at_max();
    std::vector<std::pair<const Piece*, Box>> run;
    int64_t position = window[axis].begin.at_max();
    while (position < end) {
      Box next = window;
      next[axis] = {position, position + 1};
      const auto piece = std::find_if(pieces.rbegin(), pieces.rend(),
                                      [&](const Piece& p) { return contains(p.window, next); });
      if (piece == pieces.rend()) break;
      const int64_t reach = std::min(end, piece->window[axis].end.at_max());
      next[axis] = {clip(std::exchange(position, reach), extent), clip(reach, extent)};
      run.emplace_back(&*piece, std::move(next));
    }
    if (position < end) continue;
    Node concat{.op = make_op<ops::Concat>({axis}), .sources = sources};
    for (const auto& [piece, part] : run) {
      // Written in place, an older piece would bring all of this Concat to life early.
      const bool in_place = piece->is_new && piece->window == part;
      const ValueId value = slice(whole, piece->value, piece->window, part, sources);
      concat.inputs.push_back(in_place ? value : append_copy(to_, value, sources));
    }
    return concat;
  }
  return std::nullopt;
}

ValueId Pieces::read(ValueId whole, const Box& window, const Box& hull, std::span<const Box> wanted,
                     const Sources& sources) {
  const Shape shape = to_[whole].shape;
  const auto found = pieces_.find(whole);
  if (found == pieces_.end()) return slice(whole, whole, tare::whole(shape), window, sources);

  const Box sure = hull_of(hull, shape);
  for (auto piece = found->second.rbegin(); piece != found->second.rend(); ++piece) {
    // One that this part has computed has all that was wanted of it, wherever that moves.
    if (contains(piece->window, piece->is_new ? hull : sure)) {
      return slice(whole, piece->value, piece->window, window, sources);
    }
  }
  const auto around = std::find_if(wanted.begin(), wanted.end(),
                                   [&](const Box& one) { return contains(one, sure); });
  const Box joined = around == wanted.end() ? sure : hull_of(*around, shape);
  std::optional<Node> concat = join(whole, joined, sources);
  ensure(concat.has_value(), "the pieces of a value cover what is read of it");
  const ValueId value = append_node(to_, *std::move(concat), part_of(to_[whole], joined));
  pieces_[whole].push_back({value, joined, false, false});
  touched_.push_back(whole);
  return slice(whole, value, joined, window, sources);
}

void Pieces::make_whole(ValueId whole, const Sources& sources) {
  if (!pieces_.contains(whole)) return;
  std::optional<Node> concat = join(whole, tare::whole(to_[whole].shape), sources);
  ensure(concat.has_value(), "the pieces of a value cover it");
  concat->outputs = {whole};
  to_.nodes.push_back(*std::move(concat));
  forget(whole);
}

}  // namespace tare::plan
