#include "plan/cut/schedule.h"

#include <algorithm>

#include "plan/cut/sums.h"
#include "plan/lower/formats.h"

namespace tare::plan {
namespace {

constexpr int kMostPasses = 10;
constexpr int64_t kSmall = 8;  // a tensor is, if the region's largest is this many times its size

// One in the middle has a halo on both sides. Those of an open extent must exist at small shapes.
int64_t typical_number(const Grid& grid, const Region& region) {
  if (region.is_of_batch()) return 0;
  if (region.carries) return 1;
  const int64_t row = (grid.rows() - 1) / 2;
  return (region.columns - 1) / 2 * grid.rows() +
         (grid.is_open() ? std::min<int64_t>(row, 1) : row);
}

}  // namespace

Schedule::Pass::Pass(const Graph& graph, const Grid& grid, const Region& region, int number)
    : typical(graph, grid, number, typical_number(grid, region),
              region.carries ? &progress : nullptr) {
  if (region.carries) leading.emplace(graph, grid, number, 0, &progress);
}

Schedule::Schedule(const Graph& graph, const Flow& flow, const Region& region)
    : graph_(graph),
      flow_(flow),
      region_(region),
      grid_(graph, region),
      largest_(bytes_of(graph[lead_of(graph, region)])) {
  passes_.emplace_back(graph_, grid_, region_, 0);
}

const Part& Schedule::leading(int pass) const {
  const Pass& both = passes_[pass];
  return both.leading ? *both.leading : both.typical;
}

bool Schedule::is_wanted_whole(ValueId value) const {
  for (int pass = 0; pass < passes(); ++pass) {
    const std::span<const Box> windows = leading(pass).wanted(value);
    if (windows.size() == 1 && volume(windows[0]) == volume(whole(graph_[value].shape)))
      return true;
  }
  return read_whole_.contains(value);
}

// The axis along which the last pass wants a value cut, if any: the region's own before others.
int Schedule::cut_axis(ValueId value) const {
  const std::span<const Box> windows = leading(0).wanted(value);
  const Box all = whole(graph_[value].shape);
  int cut = -1;
  for (int axis = 0; axis < all.size() && !windows.empty(); ++axis) {
    if (cut != region_.axis && !contains(windows[0][axis], all[axis])) cut = axis;
  }
  return cut;
}

std::optional<Role> Schedule::summed_role(int index, int pass) const {
  const Node& node = graph_.nodes[index];
  std::vector<int> axes = summed_axes(graph_, node);
  if (axes.empty() || pass >= kMostPasses) return std::nullopt;
  const ValueId input = node.inputs[0];
  const Shape& shape = graph_[input].shape;
  const auto is_summed = [all = axes](int axis) {
    return std::count(all.begin(), all.end(), axis) > 0;
  };
  std::erase_if(axes, [&](int axis) {
    return !grid_.divides(shape, axis) || (region_.columns > 1 && !is_summed(axis + 1));
  });
  // As far from the last axis as the lead's is. A pass of its own can take any other.
  int axis = region_.axis + static_cast<int>(shape.size() - grid_.lead().size());
  if (pass == 0 && cut_axis(input) >= 0 && region_.columns == 1) axis = cut_axis(input);
  if (std::count(axes.begin(), axes.end(), axis) == 0) {
    if (pass == 0 || axes.empty()) return std::nullopt;
    axis = *std::max_element(axes.begin(), axes.end(),
                             [&](int a, int b) { return shape[a].at_max() < shape[b].at_max(); });
  }
  // What is short and small, as the moments of a group's channels are, is not worth a pass.
  if (bytes_of(graph_[input]) * kSmall <= largest_ &&
      shape[axis].at_max() * 2 < grid_.lead()[region_.axis].at_max()) {
    return std::nullopt;
  }
  return Role{Role::Kind::kSummed, pass, axis, granule_of(graph_, flow_.writers, input, axis)};
}

std::optional<Role> Schedule::role_of(int index) const {
  const Node& node = graph_.nodes[index];
  const ValueId output = node.outputs[0];
  const Shape& shape = graph_[output].shape;
  const bool is_yielded = flow_.last_readers[output] >= region_.end;
  if (index + 1 == region_.end) {
    return region_.sums ? summed_role(index, 0) : Role{.axis = region_.axis};
  }
  const int cut = is_yielded && region_.columns == 1 ? cut_axis(output) : -1;
  const int axis = cut < 0 || region_.is_of_batch() ? region_.axis : cut;
  const bool can_yield = !is_yielded || grid_.divides(shape, axis);
  const Role striped{.axis = is_yielded ? axis : -1};
  if (region_.is_of_batch()) return can_yield ? std::optional(striped) : std::nullopt;

  const auto reader = earliest_.find(output);
  const int pass = reader == earliest_.end() ? -1 : reader->second;
  const bool must_be_whole = !can_yield || is_wanted_whole(output);
  if (must_be_whole || pass < 0) {
    if (const std::optional<Role> summed = summed_role(index, pass + 1)) return summed;
  }
  if (!must_be_whole) return striped;
  const bool is_small = bytes_of(graph_[output]) * kSmall <= largest_;
  // One that does not tile at all may depend on its place among the nodes.
  if ((!is_small && !node.op->is_view()) || !tile_node(graph_, node, whole(shape))) {
    return std::nullopt;
  }
  return Role{Role::Kind::kWhole, std::max(pass, 0)};
}

std::optional<Schedule::Entry> Schedule::add(int index) {
  const Node& node = graph_.nodes[index];
  if (node.outputs.size() != 1 || flow_.last_readers[node.outputs[0]] < 0) return std::nullopt;
  if (node.op->is_control()) return std::nullopt;
  // Clipping rests on extents that rise with their symbols, which only those of inputs are known
  // to.
  if (grid_.is_clipped() && depends_on_data(graph_[node.outputs[0]].shape)) return std::nullopt;
  const std::optional<Role> role = role_of(index);
  if (!role) return std::nullopt;
  if (role->pass == passes()) passes_.emplace_back(graph_, grid_, region_, role->pass);

  const bool is_striped = role->kind == Role::Kind::kStriped;
  const int pass = is_striped ? earliest_[node.outputs[0]] : role->pass;
  for (const ValueId read : reads_of(node)) {
    if (graph_[read].constant) continue;
    earliest_[read] = std::max(earliest_[read], pass);
    if (role->kind != Role::Kind::kWhole) largest_ = std::max(largest_, bytes_of(graph_[read]));
  }
  if (!is_striped) read_whole_.insert(node.operands.begin(), node.operands.end());
  Entry entry{*role, {}};
  if (role->kind == Role::Kind::kWhole) {
    read_whole_.insert(node.inputs.begin(), node.inputs.end());
    return entry;
  }
  for (Pass& each : passes_) {
    if (each.leading && !each.leading->add(node, *role)) return std::nullopt;
    std::optional<Part::Work> work = each.typical.add(node, *role);
    if (!work) return std::nullopt;
    entry.works.push_back(*std::move(work));
  }
  return entry;
}

}  // namespace tare::plan
