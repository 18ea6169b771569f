#include "import/refusals.h"

#include <algorithm>

#include "base/failure.h"

namespace tare::lower {
namespace {

constexpr size_t kMaxGroups = 200;
constexpr size_t kMaxNames = 8;

}  // namespace

void Refusals::add(const std::string& type, const std::string& reason, const std::string& node) {
  const auto same = std::find_if(groups_.begin(), groups_.end(), [&](const Group& group) {
    return group.type == type && group.reason == reason;
  });
  if (same != groups_.end()) return same->nodes.push_back(node);
  groups_.push_back({type, reason, {node}});
  if (groups_.size() == kMaxGroups) fail_if_any();
}

void Refusals::fail_if_any() const {
  if (groups_.empty()) return;
  std::string list;
  for (const auto& [type, reason, nodes] : groups_) {
    list += fmt::format("\n  {}", type);
    for (size_t i = 0; i < std::min(nodes.size(), kMaxNames); ++i) {
      list += fmt::format("{} '{}'", i == 0 ? "" : ",", nodes[i]);
    }
    if (nodes.size() > kMaxNames) list += fmt::format(" and {} more", nodes.size() - kMaxNames);
    list += ": " + reason;
  }
  fail(ErrorCode::kUnsupported,
       "it uses what tare does not support (docs/operators.md lists what it does):{}", list);
}

}  // namespace tare::lower
