// The windows that one part of a region computes, found from its last node backwards. They do not
// depend on where the region begins.
#pragma once

#include <unordered_map>

#include "graph/tiling.h"
#include "plan/cut/region.h"

namespace tare::plan {

// What becomes of a node in a region. Passes are numbered from the last, which is 0.
struct Role {
  enum class Kind : uint8_t {
    kStriped,  // computed in each pass that needs it, where that needs it
    kWhole,    // small, and computed once, before `pass`
    kSummed,   // a reduction, gathered in `pass` along `axis` of its input
  };
  Kind kind = Kind::kStriped;
  int pass = 0;
  int axis = -1;  // kStriped: along which the last pass yields it, if it is read afterwards
  int64_t granule = 1;
};

// For each value, the run of positions that earlier parts have computed, if they carry rows over.
using Progress = std::unordered_map<ValueId, Box>;

class Part {
 public:
  struct Task {
    Box window;  // all of the output, for a reduction's share
    NodeTile tile;
    std::vector<Box> hulls = {};  // as ClippedTile has them; none if the windows are their own

    const Box& hull(size_t read) const;  // of the inputs, and then the operands
  };
  struct Work {
    std::vector<Task> tasks;   // mostly one
    std::optional<Box> yield;  // the part's share of a value that is read after the region
  };

  // A part with a negative number has no share of anything, and computes what want() asks for.
  Part(const Graph& graph, const Grid& grid, int pass, int64_t number, Progress* progress = nullptr)
      : graph_(graph), grid_(grid), pass_(pass), number_(number), progress_(progress) {}

  // For each node in turn, backwards. Nothing if it cannot be cut this way, which ends the walk.
  std::optional<Work> add(const Node& node, const Role& role);

  bool want(ValueId value, Box window);
  // Windows that are apart, such as both ends of a tensor that is rolled.
  std::span<const Box> wanted(ValueId value) const;

 private:
  bool is_safe_when_empty(const Range& range, const Dim& extent) const;
  std::optional<Box> uncomputed(ValueId value, Box window);
  std::optional<Task> task_for(const Node& node, Box window);
  bool want_reads(const Node& node, const Task& task);

  const Graph& graph_;
  const Grid& grid_;
  int pass_;
  int64_t number_;
  Progress* progress_;
  std::unordered_map<ValueId, std::vector<Box>> wanted_;  // by the nodes so far
};

// Whether a region that carries rows over does so for this node's. Those of a view, or of a cheap
// function of one tensor, are had again from that tensor's, which takes fewer steps.
bool is_carried(const Graph& graph, const Node& node);

// These compare positions at the top of the range of shapes.
bool contains(const Range& outer, const Range& inner);
bool contains(const Box& outer, const Box& inner);
int64_t volume(const Box& window);

}  // namespace tare::plan
