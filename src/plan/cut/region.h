// Runs of layers that are computed a part at a time: stripes of rows, a few images of the batch, or
// a slice of the output channels and so of the weights.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace tare::plan {

struct Region {
  int begin = 0;  // nodes
  int end = 0;
  // Each part takes `step` positions of this axis of the lead, which is the last node's output, and
  // the same share of any other value that is read after the region.
  int axis = 0;
  int64_t step = 1;
  int64_t columns = 1;  // more than 1: the next axis is cut too, into this many
  bool sums = false;    // the last node reduces that axis, and the lead is its input
  // The rows that neighbouring parts share are kept from one to the next, and not computed again.
  bool carries = false;
  // What it reads last and what it yields lie in stripes, so that these take the place of those.
  bool overwrites = false;

  bool is_of_batch() const { return axis == 0 && !sums; }
  friend auto operator<=>(const Region&, const Region&) = default;
};

ValueId lead_of(const Graph& graph, const Region& region);

// How a region's parts divide tensors. Parts go down one column, and then down the next.
class Grid {
 public:
  Grid(const Graph& graph, const Region& region);

  const Shape& lead() const { return lead_; }
  int64_t rows() const { return rows_; }
  int64_t parts() const { return rows_ * region_.columns; }
  // Whether its stripes lie at fixed positions of an extent that varies, as clipping.h has them.
  bool is_clipped() const { return is_open() && !region_.is_of_batch(); }
  bool is_open() const;

  bool divides(const Shape& shape, int axis) const;
  // Nothing if it is empty. Its bounds on `axis` are multiples of `granule`.
  std::optional<Box> share(const Shape& shape, int axis, int64_t part, int64_t granule = 1) const;
  // How many positions of an axis of this extent fall to each part, rounded up.
  int64_t advance(const Dim& extent) const;

 private:
  Region region_;
  Shape lead_;
  int64_t rows_;
};

// The positions of an axis that only together are a window of the tensor which it was reshaped
// from: a row of an image, say, if the axis is its pixels.
int64_t granule_of(const Graph& graph, std::span<const int> writers, ValueId value, int axis);

// Who writes and reads each value of a graph, by the nodes' numbers.
struct Flow {
  explicit Flow(const Graph& graph);

  std::vector<int> writers;       // -1 for an input or a constant
  std::vector<int> last_readers;  // the number of nodes for an output of the graph
};

// These append unchecked: a part's shapes are known, and it must not be folded.
ValueId append_value(Graph& graph, Value value);
ValueId append_node(Graph& graph, Node node, Value output);
ValueId append_copy(Graph& graph, ValueId value, const std::vector<std::string>& sources);
// A value like this one, for a window of it.
Value part_of(Value value, const Box& window);

}  // namespace tare::plan
