#include "report/engine/diff.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "base/failure.h"
#include "base/units.h"

namespace tare::report {
namespace {

constexpr int kScreenChanges = 20;

using Layer = Inventory::Layer;
using Tally = Inventory::Tally;
using Strings = std::vector<std::string>;
template <class T>
using Both = std::array<T, 2>;

// The layers of either side that compute the same source nodes, however each side fused or split
// them.
using Group = Both<std::vector<int>>;

std::vector<Group> match_layers(Both<const Inventory*> sides) {
  const int count_a = sides[0]->layers.size();
  std::vector<int> leaders(count_a + sides[1]->layers.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](int i) {
    while (leaders[i] != i) i = leaders[i] = leaders[leaders[i]];
    return i;
  };

  std::map<std::string, int> first_with;
  for (int i = 0; i < leaders.size(); ++i) {
    const Layer& layer = i < count_a ? sides[0]->layers[i] : sides[1]->layers[i - count_a];
    for (const std::string& source : layer.sources.empty() ? Strings{layer.name} : layer.sources) {
      const int other = leader_of(first_with.emplace(source, i).first->second);
      const int own = leader_of(i);
      leaders[std::max(own, other)] = std::min(own, other);
    }
  }

  std::vector<Group> groups(leaders.size());
  for (int i = 0; i < leaders.size(); ++i) {
    groups[leader_of(i)][i >= count_a].push_back(i < count_a ? i : i - count_a);
  }
  std::erase(groups, Group{});
  return groups;
}

// One side of a group.
struct Summary {
  int steps = 0;
  std::string tactic;
  std::string precision;
  std::string fusion;
  double seconds = 0;
};

std::string distinct(Strings values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return join(values);
}

Summary summarise(const Inventory& side, const std::vector<int>& members) {
  Strings tactics;
  Strings precisions;
  Strings fusions;
  double seconds = 0;
  for (const int i : members) {
    const Layer& layer = side.layers[i];
    tactics.push_back(layer.tactic);
    precisions.push_back(layer.precision);
    Strings sources = layer.sources;
    std::sort(sources.begin(), sources.end());
    if (!sources.empty()) fusions.push_back('[' + join(sources, " + ") + ']');
    seconds += layer.seconds.value_or(0);
  }
  return {static_cast<int>(members.size()), distinct(tactics), distinct(precisions),
          distinct(fusions), seconds};
}

// Not that of a copy or a fetch which only serves the model's layer.
std::string name_for(const Inventory& side, const std::vector<int>& members) {
  for (const int i : members) {
    for (const std::string& source : side.layers[i].sources) {
      if (side.layers[i].name.starts_with(source + " [")) return source;  // a stripe of it
      if (side.layers[i].name.starts_with(source)) return side.layers[i].name;
    }
  }
  return side.layers[members[0]].name;
}

// A group of layers, or an amount that belongs to none.
struct Change {
  struct Aspect {
    std::string name;
    Both<std::string> values;
  };

  std::string name;
  std::vector<int64_t> bytes;  // B less A, for each tally
  bool is_layer = false;
  std::string only_in = {};
  std::vector<Aspect> aspects = {};
  double seconds = 0;

  auto weight() const {
    std::vector<int64_t> sizes = bytes;
    for (int64_t& size : sizes) size = std::abs(size);
    return std::tuple(sizes, std::abs(seconds), !aspects.empty(), !only_in.empty());
  }
  bool is_nothing() const {
    return weight() == Change{name, std::vector<int64_t>(bytes.size())}.weight();
  }
};

Cell time_change_cell(double seconds) {
  if (seconds == 0) return {"0", 0};
  return {(seconds < 0 ? "-" : "+") + time_text(std::abs(seconds)), seconds};
}

class Comparison {
 public:
  Comparison(Both<std::string> names, Both<const Inventory*> sides)
      : names_(std::move(names)), sides_(sides) {
    for (const Tally& a : sides[0]->tallies) {
      for (const Tally& b : sides[1]->tallies) {
        if (a.key == b.key) tallies_.push_back({&a, &b});
      }
    }
    const bool has_layers = !sides[0]->layers.empty() && !sides[1]->layers.empty();
    if (!has_layers && tallies_.empty()) {
      fail(
          "{} ({}) and {} ({}) have no figure and no list of layers in common. `tare explain` "
          "shows what each holds.",
          names_[0], sides[0]->kind, names_[1], sides[1]->kind);
    }
    timed_ = has_layers && sides[0]->layers[0].seconds && sides[1]->layers[0].seconds;
    // A log without layers says nothing of them, but an engine without steps has lost them all.
    const auto is_divided = [](const auto& tally) {
      return !tally[0]->by_layer.empty() || !tally[1]->by_layer.empty();
    };
    if (has_layers || std::any_of(tallies_.begin(), tallies_.end(), is_divided)) {
      for (const Group& group : match_layers(sides)) changes_.push_back(change_of(group));
    }
    unchanged_ = std::erase_if(changes_, [](const Change& change) { return change.is_nothing(); });
    add_rest();
    std::stable_sort(changes_.begin(), changes_.end(),
                     [](const Change& a, const Change& b) { return a.weight() > b.weight(); });
  }

  Difference result(bool all) const {
    Difference difference{
        {.title = title(),
         .subtitle = sides_[0]->kind == sides_[1]->kind
                         ? "each " + sides_[0]->kind
                         : fmt::format("{}, and {}", sides_[0]->kind, sides_[1]->kind),
         .chapters = {totals(), changes(all)},
         .data = data()}};
    if (!tallies_.empty()) {
      difference.growth = {tallies_[0][0]->label, tallies_[0][0]->total(), tallies_[0][1]->total()};
    }
    auto& figures = difference.report.figures;
    for (const auto& [a, b] : tallies_)
      figures.push_back({a->label, change_cell(b->total() - a->total()).text});
    if (timed_) figures.push_back({"Time", time_change_cell(seconds_of(1) - seconds_of(0)).text});
    return difference;
  }

 private:
  std::string title() const {
    const auto file = [&](int side) { return names_[side].substr(names_[side].rfind('/') + 1); };
    const bool are_distinct = file(0) != file(1);
    return fmt::format("{} (A) and {} (B)", are_distinct ? file(0) : names_[0],
                       are_distinct ? file(1) : names_[1]);
  }

  double seconds_of(int side) const {
    double seconds = 0;
    for (const Layer& layer : sides_[side]->layers) seconds += layer.seconds.value_or(0);
    return seconds;
  }

  Change change_of(const Group& group) const {
    const int side = group[0].empty() ? 1 : 0;
    Change change{.name = name_for(*sides_[side], group[side]), .is_layer = true};
    for (const auto& [a, b] : tallies_) {
      int64_t& bytes = change.bytes.emplace_back();
      for (const int i : group[0]) bytes -= a->by_layer.empty() ? 0 : a->by_layer[i];
      for (const int i : group[1]) bytes += b->by_layer.empty() ? 0 : b->by_layer[i];
    }
    const Summary a = summarise(*sides_[0], group[0]);
    const Summary b = summarise(*sides_[1], group[1]);
    if (timed_) change.seconds = b.seconds - a.seconds;
    if (a.steps == 0 || b.steps == 0) {
      change.only_in = side == 0 ? "A" : "B";
      return change;
    }
    const auto compare = [&](const char* aspect, const std::string& from, const std::string& to) {
      if (from != to && !from.empty() && !to.empty())
        change.aspects.push_back({aspect, {from, to}});
    };
    compare("precision", a.precision, b.precision);
    compare("tactic", a.tactic, b.tactic);
    compare("fusion", a.fusion, b.fusion);
    compare("steps", std::to_string(a.steps), std::to_string(b.steps));
    return change;
  }

  void add_rest() {
    std::map<std::string, std::vector<int64_t>> amounts;
    for (size_t t = 0; t < tallies_.size(); ++t) {
      for (const int side : {0, 1}) {
        for (const auto& [name, bytes] : tallies_[t][side]->rest) {
          amounts.try_emplace(name, tallies_.size()).first->second[t] += side == 0 ? -bytes : bytes;
        }
      }
    }
    for (const auto& [name, bytes] : amounts) {
      if (Change change{name, bytes}; !change.is_nothing()) changes_.push_back(std::move(change));
    }
  }

  Chapter totals() const {
    Chapter chapter{.title = "Totals", .table = {.columns = {"", "A", "B", "Change"}}};
    auto& rows = chapter.table.rows;
    const auto add = [&](const std::string& label, int64_t a, int64_t b) {
      rows.push_back({label, size_cell(a), size_cell(b), change_cell(b - a)});
    };
    for (const auto& [a, b] : tallies_) {
      add(a->label, a->total(), b->total());
      if (a->parts.empty() || a->parts.size() != b->parts.size()) continue;
      chapter.chart = stack_chart({{"A", a->parts}, {"B", b->parts}});
      for (size_t i = 0; i < a->parts.size(); ++i) {
        const auto& [name, bytes] = a->parts[i];
        if (bytes != b->parts[i].bytes) add("of which " + name, bytes, b->parts[i].bytes);
      }
    }
    if (timed_) {
      rows.push_back({"Time", time_cell(seconds_of(0)), time_cell(seconds_of(1)),
                      time_change_cell(seconds_of(1) - seconds_of(0))});
    }
    const int64_t a = sides_[0]->layers.size();
    const int64_t b = sides_[1]->layers.size();
    if (a > 0 && b > 0) {
      rows.push_back({"Steps",
                      count_cell(a),
                      count_cell(b),
                      {a == b ? "0" : fmt::format("{:+}", b - a), b - a}});
    }
    return chapter;
  }

  std::vector<Cell> row_of(const Change& change) const {
    std::vector<Cell> row;
    for (const int64_t bytes : change.bytes) row.push_back(change_cell(bytes));
    if (timed_) row.push_back(time_change_cell(change.seconds));
    Strings lines = {change.name +
                     (change.only_in.empty() ? "" : " (only in " + change.only_in + ")")};
    for (const auto& [aspect, values] : change.aspects) {
      lines.push_back(fmt::format("{}: {} -> {}", aspect, values[0], values[1]));
    }
    row.emplace_back(join(lines, "\n"));
    return row;
  }

  Table table_of(const std::vector<Change>& changes) const {
    Table table{.bar = 0};
    for (const auto& tally : tallies_) table.columns.push_back(tally[0]->label);
    if (timed_) table.columns.emplace_back("Time");
    table.columns.emplace_back("What");
    for (const Change& change : changes) table.rows.push_back(row_of(change));
    return table;
  }

  // The smaller changes as one row, so that the columns on a terminal still add up.
  Change sum_from(size_t first) const {
    Change sum{fmt::format("{} smaller changes, which --steps lists", changes_.size() - first),
               std::vector<int64_t>(tallies_.size())};
    for (size_t i = first; i < changes_.size(); ++i) {
      for (size_t t = 0; t < tallies_.size(); ++t) sum.bytes[t] += changes_[i].bytes[t];
      sum.seconds += changes_[i].seconds;
    }
    return sum;
  }

  Chapter changes(bool all) const {
    Chapter chapter{.title = "What differs, largest first", .table = table_of(changes_)};
    if (!all && changes_.size() > 2 * kScreenChanges) {
      chapter.table.screen_rows = kScreenChanges;
      chapter.table.remainder = row_of(sum_from(kScreenChanges));
    }
    if (changes_.empty()) chapter.text = "Nothing.";
    if (unchanged_ > 0)
      chapter.points.push_back(count_text(unchanged_, "layer") + " did not change.");
    for (const Inventory* side : sides_) {
      for (const std::string& note : side->notes) {
        if (std::count(chapter.points.begin(), chapter.points.end(), note) == 0) {
          chapter.points.push_back(note);
        }
      }
    }
    return chapter;
  }

  Json change_json(const Change& change) const {
    Json json = Json::Object{{"name", change.name}, {"is_layer", change.is_layer}};
    for (size_t t = 0; t < tallies_.size(); ++t) json.set(tallies_[t][0]->key, change.bytes[t]);
    if (timed_) json.set("ms", change.seconds * 1e3);
    if (!change.only_in.empty()) json.set("only_in", change.only_in == "A" ? "a" : "b");
    for (const auto& [aspect, values] : change.aspects) {
      json.set(aspect, Json::Object{{"a", values[0]}, {"b", values[1]}});
    }
    return json;
  }

  Json data() const {
    Json json = Json::Object{{"a", names_[0]}, {"b", names_[1]}};
    const auto add = [&](const std::string& key, auto a, auto b) {
      json.set(key, Json::Object{{"a", a}, {"b", b}, {"change", b - a}});
    };
    for (const auto& [a, b] : tallies_) add(a->key, a->total(), b->total());
    if (timed_) add("ms", seconds_of(0) * 1e3, seconds_of(1) * 1e3);
    Json::Array changes;
    for (const Change& change : changes_) changes.push_back(change_json(change));
    json.set("unchanged", unchanged_).set("changes", std::move(changes));
    return json;
  }

  Both<std::string> names_;
  Both<const Inventory*> sides_;
  std::vector<Both<const Tally*>> tallies_;
  bool timed_ = false;
  std::vector<Change> changes_;
  int unchanged_ = 0;
};

}  // namespace

Difference diff(const std::string& name_a, const Inventory& a, const std::string& name_b,
                const Inventory& b, bool all) {
  return Comparison({name_a, name_b}, {&a, &b}).result(all);
}

}  // namespace tare::report
