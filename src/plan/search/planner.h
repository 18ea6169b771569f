// The search for a plan.
//
// Each variant of the graph gets sketches, from a model, for arenas of every size. A question about
// a budget ranks all sketches by that model, and lowers and fits the most promising for real. No
// clock has a say, so the same question always gets the same answer.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plan/memory/fit.h"
#include "plan/search/sketches.h"
#include "plan/search/variants.h"

namespace tare::plan {

// A plan, as the decisions from which realise() makes it.
struct Candidate {
  int variant = 0;
  std::vector<Region> regions;
  Fit fit;

  int64_t peak() const { return fit.peak; }  // a little above what its ledger will say
  double seconds() const { return fit.streaming.seconds; }
};

class Planner {
 public:
  // `header` is as lower() takes it, and `patterns` are BuildOptions::tactics.
  Planner(const Graph& graph, Backend& backend, Program header, std::vector<std::string> patterns);

  // The fastest plan, or a much smaller one that is about as fast. It never expands weights.
  const Candidate& unbudgeted();
  // Finds one whenever smallest() is within the limits.
  std::optional<Candidate> fastest_within(const Limits& limits);
  const Candidate& smallest();

  // With offsets and calls, but no code.
  Plan realise(const Candidate& candidate);
  // Its ledger's own peak, unless there is code still to come, for which the search's figure
  // allows.
  int64_t peak_of(const Candidate& candidate);
  std::string describe(const Candidate& candidate) const;  // what it gives up

 private:
  // With no budget only plain stripes are wanted, and those are found much sooner.
  enum Search : uint8_t { kPlain, kThorough };
  struct Explored {
    Variant variant;
    // By Search. Their times and steps are of the whole batch.
    std::array<std::optional<std::vector<Sketch>>, 2> sketches = {};
    int64_t weight_bytes = 0;
    int64_t streamable_bytes = 0;
  };
  struct RankedSketch {
    int variant;
    const Sketch* sketch;
    std::pair<double, double> rank;  // the lower, the more promising
  };

  void add_tactic_variants(const Plan& plain);
  TacticRules rules_for(Variant::Tactics tactics) const;
  void explore(Explored& explored, Search search);
  // Of the variants that pass `admits`, the sketches that `rank` gives a rank, in its order.
  template <class Admits, class Rank>
  std::vector<RankedSketch> leads(Search search, Admits admits, Rank rank);
  int64_t model_peak(const Sketch& sketch, int64_t resident) const;
  std::optional<double> model_seconds(const Explored& explored, const Sketch& sketch,
                                      const Limits& limits) const;
  std::optional<Candidate> follow(const std::vector<RankedSketch>& leads, const Limits& limits);
  Plan lowered(int variant, const std::vector<Region>& regions);
  Fitter& fitter(int variant, const std::vector<Region>& regions);

  Backend& backend_;
  Program header_;
  std::vector<std::string> patterns_;
  std::vector<Explored> variants_;
  int64_t lean_scratch_ = 0;
  int64_t fixed_bytes_ = 0;  // the peak with no weights, arena or steps
  int64_t step_bytes_ = 0;
  std::map<Variant::Tactics, TileCosts> costs_;
  std::map<std::pair<int, std::vector<Region>>, Fitter> fitters_;
  std::optional<Candidate> unbudgeted_;
  std::optional<Candidate> smallest_;
};

}  // namespace tare::plan
