#include "vision/track/rules.h"

#include <algorithm>

#include "base/failure.h"
#include "base/text.h"
#include "tare/vision/pipeline.h"

namespace tare::vision {
namespace {

struct RuleGroup {
  RuleResult::Kind kind;
  std::string_view group;  // which the source's number follows
  std::string_view key;    // which the rule's name follows
  size_t least_points;
  size_t most_points;
  std::string_view form;
};

constexpr std::array<RuleGroup, 4> kRuleGroups = {{
    {RuleResult::Kind::kRegion, "roi-filtering-stream-", "roi-", 3, 1024,
     "x;y for each of three or more corners"},
    {RuleResult::Kind::kCrowd, "overcrowding-stream-", "roi-", 3, 1024,
     "x;y for each of three or more corners"},
    {RuleResult::Kind::kLine, "line-crossing-stream-", "line-crossing-", 4, 4,
     "x;y for two points of the direction, then two of the line"},
    {RuleResult::Kind::kDirection, "direction-detection-stream-", "direction-", 2, 2,
     "x;y for two points"},
}};

// nvdsanalytics' figures. It takes the balanced ones for every direction.
void read_mode(Group& group, Rule& rule) {
  const std::string mode = lower_case(group.text("mode"));
  std::pair<float, float> least = {0.1F, 32};
  if (mode == "balanced" || rule.kind == RuleResult::Kind::kDirection) {
    least = {0.5F, 55};
  } else if (mode == "strict") {
    least = {0.8F, 77};
  } else if (!mode.empty() && mode != "loose") {
    group.refuse("mode", fmt::format("'{}' is none of loose, balanced and strict", mode));
  }
  std::tie(rule.least_cosine, rule.least_distance) = least;
}

void read_rules(Group& group, const RuleGroup& form, std::vector<Rule>& rules) {
  Rule rule = {form.kind};
  rule.classes = group.integers("class-id", -1);
  if (std::count(rule.classes.begin(), rule.classes.end(), -1) > 0) rule.classes.clear();
  if (form.kind == RuleResult::Kind::kRegion) {
    rule.is_inverse = group.flag("inverse-roi");
  } else if (form.kind == RuleResult::Kind::kCrowd) {
    rule.threshold = group.integer("object-threshold", 1);
  } else {
    read_mode(group, rule);
    rule.is_endless = group.flag("extended", true);
  }
  for (const std::string& key : group.keys(form.key)) {
    const std::vector<float> numbers = group.reals(key);
    rule.name = key.substr(form.key.size());
    rule.points.clear();
    for (size_t i = 0; i + 1 < numbers.size(); i += 2)
      rule.points.push_back({numbers[i], numbers[i + 1]});
    if (numbers.size() % 2 != 0 || rule.points.size() < form.least_points ||
        rule.points.size() > form.most_points) {
      return group.refuse(key,
                          fmt::format("it has {} numbers; write {}", numbers.size(), form.form));
    }
    for (size_t i = 0; form.most_points <= 4 && i < numbers.size(); i += 4) {
      if (numbers[i] == numbers[i + 2] && numbers[i + 1] == numbers[i + 3])
        group.refuse(key, "two of its points are the same");
    }
    if (rules.size() == Rules::kMost)
      return group.refuse(key, fmt::format("the limit is {} rules for a source", Rules::kMost));
    rules.push_back(rule);
  }
}

}  // namespace

Rules Rules::read(const std::string& path, const Warn& warn) {
  Settings settings = unwrap(Settings::read(path));
  Rules rules;
  bool is_enabled = true;
  for (Group& group : settings.groups()) {
    const auto* const form = std::find_if(
        kRuleGroups.begin(), kRuleGroups.end(),
        [&](const RuleGroup& each) { return group.number_after(each.group).has_value(); });
    if (group.name() == "property") {
      is_enabled = group.flag("enable", true);
      rules.width = group.integer("config-width", 0, 1, 4 * kMaxSide);
      rules.height = group.integer("config-height", 0, 1, 4 * kMaxSide);
      rules.osd_mode = group.integer("osd-mode", rules.osd_mode, 0, 2);
      rules.text_size = group.integer("display-font-size", 0, 0, 200) * 4 / 3;  // from points
      if ((rules.width == 0) != (rules.height == 0))
        group.refuse("config-width", "give it and config-height together");
    } else if (form == kRuleGroups.end()) {
      if (warn) warn(fmt::format("{}: unknown group [{}], ignored", path, group.name()));
      continue;
    } else if (group.flag("enable")) {
      read_rules(group, *form, rules.of_source[group.number_after(form->group).value()]);
    } else {
      if (warn && !group.has("enable"))
        warn(fmt::format("{}: [{}] has no enable=1, so it is off", path, group.name()));
      continue;
    }
    if (settings.status()) group.warn_of_the_rest(warn);
  }
  unwrap(settings.status());
  if (!is_enabled) rules.of_source.clear();
  return rules;
}

}  // namespace tare::vision
