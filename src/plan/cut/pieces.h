// Where the windows of a graph's values lie in the graph that is being cut from it. Each piece is a
// value of its own there, and so takes memory only until its last reader.
#pragma once

#include <map>
#include <unordered_map>

#include "plan/cut/region.h"

namespace tare::plan {

class Pieces {
 public:
  using Sources = std::vector<std::string>;
  enum class Lifetime : uint8_t {
    kPart,        // just computed, and of use to this part only
    kPartOnward,  // just computed, and of use to later parts too
    kKept,        // lies somewhere already, so joining it to others takes a copy
  };

  // `to` starts with the values of the graph that is cut. One that has no pieces is whole there.
  explicit Pieces(Graph& to) : to_(to) {}

  void add(ValueId whole, ValueId piece, Box window, Lifetime life);
  void end_part();
  void forget(ValueId whole) { pieces_.erase(whole); }

  // `hull` holds the window at every shape. If no piece does, one is joined from several, as large
  // as that of `wanted` which holds the hull, so that it serves the part's other readers too.
  ValueId read(ValueId whole, const Box& window, const Box& hull, std::span<const Box> wanted,
               const Sources& sources);
  // A window of one piece.
  ValueId slice(ValueId whole, ValueId piece, const Box& of, Box window, const Sources& sources);
  // Gives the value itself, if it is in pieces, by joining them all.
  void make_whole(ValueId whole, const Sources& sources);

 private:
  struct Piece {
    ValueId value;
    Box window;
    bool is_new;
    bool lasts;
  };

  std::optional<Node> join(ValueId whole, const Box& window, const Sources& sources);
  ValueId constant_slice(ValueId id, const OpPtr& slice, const Box& window);

  Graph& to_;
  std::unordered_map<ValueId, std::vector<Piece>> pieces_;
  std::vector<ValueId> touched_;  // in the present part
  std::map<std::pair<ConstantPtr, Dims>, ValueId> slices_;
};

}  // namespace tare::plan
