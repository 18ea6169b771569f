// Every placement, once it has settled downwards, is what first fit gives for some order of the
// blocks. So the search is over orders: a few that usually work, and then rounds in which the
// blocks that stuck out above the goal move forward in the order.
#include "plan/memory/placement.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace tare::plan {
namespace {

// Neighbours looked at, over the whole search.
constexpr int64_t kQuickWork = 60'000;
constexpr int64_t kFullWork = 3'000'000;
constexpr int kLeastTried = 3;  // orders, whatever the work, while the best is far from the goal
constexpr int kLongLife = 64;   // steps
constexpr int kRoundLimit = 400;
// Blocks alive at the birth of an average block. First fit takes time in proportion.
constexpr int64_t kMostCrowded = 256;

// Finds the blocks whose lifetimes meet a given one: an interval tree over a sorted array.
class Neighbours {
 public:
  explicit Neighbours(std::span<const Block> blocks)
      : blocks_(blocks), sorted_(blocks.size()), latest_(blocks.size()) {
    std::iota(sorted_.begin(), sorted_.end(), 0);
    std::stable_sort(sorted_.begin(), sorted_.end(),
                     [&](int a, int b) { return blocks[a].first < blocks[b].first; });
    index(0, static_cast<int>(blocks.size()));
  }

  template <class Take>
  void visit(const Block& block, Take take) const {
    visit(block, 0, static_cast<int>(sorted_.size()), take);
  }

 private:
  int index(int begin, int end) {
    if (begin == end) return -1;
    const int middle = (begin + end) / 2;
    return latest_[middle] = std::max(
               {blocks_[sorted_[middle]].last, index(begin, middle), index(middle + 1, end)});
  }

  template <class Take>
  void visit(const Block& block, int begin, int end, Take& take) const {
    const int middle = (begin + end) / 2;
    if (begin == end || latest_[middle] < block.first) return;
    visit(block, begin, middle, take);
    const Block& other = blocks_[sorted_[middle]];
    if (other.first > block.last) return;
    if (other.last >= block.first) take(sorted_[middle]);
    visit(block, middle + 1, end, take);
  }

  std::span<const Block> blocks_;
  std::vector<int> sorted_;  // by first step
  std::vector<int> latest_;  // the last step of any block under this node of the tree
};

// The gaps in a growing arena, as an allocator keeps them.
class Gaps {
 public:
  int64_t top() const { return top_; }

  // From the smallest gap that holds them, or else from the top.
  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset);
      add(offset + bytes, size - bytes);
      return offset;
    }
    top_ = start_of_gap_before(top_) + bytes;
    return top_ - bytes;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    const int64_t end = offset + bytes + remove(offset + bytes);
    const int64_t begin = start_of_gap_before(offset);
    add(begin, end - begin);
  }

 private:
  void add(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  // Gives the size of the gap that started there, if one did.
  int64_t remove(int64_t offset) {
    const auto gap = by_offset_.extract(offset);
    if (!gap) return 0;
    by_size_.erase({gap.mapped(), offset});
    return gap.mapped();
  }

  // Removes the gap that ends there. With none, it gives `end`.
  int64_t start_of_gap_before(int64_t end) {
    const auto next = by_offset_.lower_bound(end);
    if (next == by_offset_.begin()) return end;
    const auto [offset, bytes] = *std::prev(next);
    return offset + bytes == end ? end - remove(offset) : end;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t top_ = 0;
};

// Looser than the search, but no slower for there being thousands of blocks alive at once.
void place_in_turn(std::span<const Block> blocks, Placement& placement) {
  std::vector<std::pair<int, int>> events;  // twice the step, and one more for a death; the block
  for (int i = 0; i < std::ssize(blocks); ++i) {
    events.emplace_back(2 * blocks[i].first, i);
    events.emplace_back(2 * blocks[i].last + 1, i);
  }
  std::sort(events.begin(), events.end());
  Gaps gaps;
  placement.offsets.resize(blocks.size());
  for (const auto& [time, i] : events) {
    if (time % 2 == 0) {
      placement.offsets[i] = gaps.take(blocks[i].bytes);
    } else {
      gaps.give_back(placement.offsets[i], blocks[i].bytes);
    }
  }
  placement.bytes = gaps.top();
}

class Search {
 public:
  Search(std::span<const Block> blocks, Effort effort, int64_t enough)
      : blocks_(blocks),
        neighbours_(blocks),
        work_left_(effort == Effort::kFull ? kFullWork : kQuickWork) {
    int steps = 1;
    for (const Block& block : blocks) steps = std::max(steps, block.last + 1);
    live_ = live_bytes(blocks, steps);
    best_.lower_bound = *std::max_element(live_.begin(), live_.end());
    goal_ = std::max(enough, best_.lower_bound + best_.lower_bound / 200);
  }

  Placement run() && {
    if (is_crowded()) {
      place_in_turn(blocks_, best_);
      return std::move(best_);
    }
    const auto size = [](const Block& b) { return static_cast<double>(b.bytes); };
    const auto length = [](const Block& b) { return static_cast<double>(b.last - b.first + 1); };
    const auto pressure = [&](const Block& b) {
      return static_cast<double>(std::max(live_[b.first], live_[b.last]));
    };
    // The pieces of a tensor that is overwritten take each other's places, if they go in turn.
    const auto pieces_by = [&](auto time) {
      return
          [=](const Block& b) { return b.last - b.first > kLongLife ? 1e15 + time(b) : size(b); };
    };
    if (live_.size() > 4 * kLongLife) {
      try_order(pieces_by([](const Block& b) { return b.last; }));
      try_order(pieces_by([](const Block& b) { return -b.first; }));
    }
    try_order(size);
    try_order([&](const Block& b) { return size(b) * length(b); });
    try_order([&](const Block& b) { return pressure(b) + size(b) / 1024; });
    try_order([&](const Block& b) { return length(b) + size(b) * 1e-15; });
    try_order([](const Block& b) { return -static_cast<double>(b.first); });
    try_order([](const Block& b) { return static_cast<double>(b.last); });
    promote_offenders();
    return std::move(best_);
  }

 private:
  bool is_crowded() const {
    std::vector<Block> ones(blocks_.begin(), blocks_.end());
    for (Block& block : ones) block.bytes = 1;
    const std::vector<int64_t> alive = live_bytes(ones, static_cast<int>(live_.size()));
    int64_t met = 0;
    for (const Block& block : blocks_) met += alive[block.first];
    return met > kMostCrowded * std::ssize(blocks_);
  }

  bool is_done() const {
    if (tried_ < kLeastTried && best_.bytes > goal_ + goal_ / 50) return false;
    return tried_ > 0 && (best_.bytes <= goal_ || work_left_ < 0);
  }

  template <class Priority>
  void try_order(Priority priority) {
    if (is_done()) return;
    std::vector<double> priorities;
    for (const Block& block : blocks_) priorities.push_back(priority(block));
    first_fit(order_by(priorities));
  }

  static std::vector<int> order_by(const std::vector<double>& priorities) {
    std::vector<int> order(priorities.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return priorities[a] > priorities[b]; });
    return order;
  }

  // A block's priority starts as its depth below the top, so that each round rebuilds the one
  // before but for the blocks that stuck out, which sink to a random depth.
  void promote_offenders() {
    std::vector<int64_t> offsets = best_.offsets;
    for (int round = 0; round < kRoundLimit && !is_done(); ++round) {
      std::vector<double> priorities;
      for (size_t i = 0; i < blocks_.size(); ++i) {
        const auto offset = static_cast<double>(offsets[i]);
        const bool sticks_out = offsets[i] + blocks_[i].bytes > goal_;
        priorities.push_back(sticks_out ? 1 - offset * std::max(0.0, 1.5 * random() - 0.5)
                                        : -offset);
      }
      offsets = first_fit(order_by(priorities));
    }
  }

  // In [0, 1), and the same with every standard library.
  double random() {
    state_ = state_ * 6364136223846793005ULL + 1442695040888963407ULL;
    return static_cast<double>(state_ >> 11) / static_cast<double>(uint64_t{1} << 53);
  }

  std::vector<int64_t> first_fit(const std::vector<int>& order) {
    std::vector<int64_t> offsets(blocks_.size(), -1);
    std::vector<std::pair<int64_t, int64_t>> taken;
    int64_t top = 0;
    for (int index : order) {
      taken.clear();
      neighbours_.visit(blocks_[index], [&](int other) {
        --work_left_;
        if (offsets[other] >= 0) taken.emplace_back(offsets[other], blocks_[other].bytes);
      });
      std::sort(taken.begin(), taken.end());
      int64_t offset = 0;
      for (const auto& [begin, bytes] : taken) {
        if (begin >= offset + blocks_[index].bytes) break;
        offset = std::max(offset, begin + bytes);
      }
      offsets[index] = offset;
      top = std::max(top, offset + blocks_[index].bytes);
    }
    if (tried_++ == 0 || top < best_.bytes) {
      best_.offsets = offsets;
      best_.bytes = top;
    }
    return offsets;
  }

  std::span<const Block> blocks_;
  Neighbours neighbours_;
  int64_t work_left_;
  std::vector<int64_t> live_;
  Placement best_;
  int tried_ = 0;
  int64_t goal_ = 0;
  uint64_t state_ = 1;
};

}  // namespace

std::vector<int64_t> live_bytes(std::span<const Block> blocks, int steps) {
  std::vector<int64_t> live(steps + 1);
  for (const Block& block : blocks) {
    live[block.first] += block.bytes;
    live[block.last + 1] -= block.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  live.pop_back();
  return live;
}

Placement place_blocks(std::span<const Block> blocks, Effort effort, int64_t enough) {
  return Search(blocks, effort, enough).run();
}

}  // namespace tare::plan
