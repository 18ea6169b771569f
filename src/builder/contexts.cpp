#include "builder/contexts.h"

#include <algorithm>

#include "base/failure.h"
#include "builder/budget.h"

namespace tare {
namespace {

constexpr int64_t kShortestContext = 2;
constexpr int kMostContextTrials = 10;

class ContextSearch {
 public:
  ContextSearch(Job& job, int64_t limit, const std::function<Graph(int64_t)>& at_context)
      : job_(job),
        own_(job.model().state_lengths.at(0).after.at_max()),
        limit_(limit),
        most_(peak_within(job.options().budget.value(), job.options().reserve)),
        at_context_(at_context) {}

  // A peak grows almost in a line with the context, so each trial is where the line through the
  // last two meets the budget.
  int64_t longest(const std::function<int64_t(plan::Planner&)>& peak_of) {
    int64_t fits = kShortestContext - 1;
    int64_t fails = limit_ + 1;
    int64_t context = std::min(own_, limit_);
    double slope = state_bytes_a_token();
    std::optional<std::pair<int64_t, int64_t>> last;  // context and peak
    for (int trial = 0; trial < kMostContextTrials; ++trial) {
      const Result<int64_t> peak = guarded([&] { return peak_of(job_for(context).planner()); });
      (peak && *peak <= most_ ? fits : fails) = context;
      const int64_t near = std::max<int64_t>(fits / 128, 1);
      if (fails - fits <= near) break;
      if (!peak) {
        context = (fits + fails) / 2;
        continue;
      }
      if (last && (*peak > last->second) == (context > last->first) && *peak != last->second) {
        slope =
            static_cast<double>(*peak - last->second) / static_cast<double>(context - last->first);
      }
      last = {context, *peak};
      const auto step = static_cast<int64_t>(static_cast<double>(most_ - *peak) / slope);
      context = std::clamp(context + step, std::min(fits + near, fails - 1), fails - 1);
      if (fails <= limit_) context = std::max(std::min(context, fails - near), fits + 1);
    }
    return fits < kShortestContext ? 0 : fits;
  }

  // The search only allows for a GPU's code, so this builds it, where that can be done here.
  int64_t confirmed(int64_t context) {
    for (int64_t cut = std::max<int64_t>(context / 128, 1); context >= kShortestContext; cut *= 2) {
      const Result<bool> fits =
          guarded([&] { return plan_if_it_fits(job_for(context)).has_value(); });
      if (!fits || *fits) return context;
      context -= cut;
    }
    return 0;
  }

 private:
  double state_bytes_a_token() const {
    const Graph& graph = job_.graph();
    double bytes = 1;
    for (const Graph::Port& port : graph.outputs) {
      const Value& value = graph[port.value];
      if (std::count(value.shape.begin(), value.shape.end(), graph.state_lengths[0].after) == 0)
        continue;
      bytes += static_cast<double>(element_count(value.shape).at_max() * size_of(value.type)) /
               static_cast<double>(own_);
    }
    return bytes;
  }

  Job& job_for(int64_t context) {
    if (context == own_) return job_;
    if (context != latest_context_) {
      BuildOptions options = job_.options();
      options.on_warning = {};
      latest_context_ = 0;
      latest_.emplace(at_context_(context), options);
      latest_context_ = context;
    }
    return *latest_;
  }

  Job& job_;
  int64_t own_;
  int64_t limit_;
  int64_t most_;  // bytes of the ledger's peak
  const std::function<Graph(int64_t)>& at_context_;
  std::optional<Job> latest_;
  int64_t latest_context_ = 0;
};

}  // namespace

LongestContext find_longest_context(Job& job, int64_t limit,
                                    const std::function<Graph(int64_t)>& at_context) {
  ContextSearch search(job, limit, at_context);
  const int64_t resident =
      search.longest([](plan::Planner& planner) { return planner.unbudgeted().peak(); });
  const int64_t tokens = search.confirmed(
      resident == limit ? limit : std::max(resident, search.longest([](plan::Planner& planner) {
        return planner.smallest().peak();
      })));
  return {tokens, std::min(resident, tokens)};
}

}  // namespace tare
