// tare plan: memory against time, before anything is built.
#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "base/units.h"
#include "builder/alternatives.h"
#include "builder/batches.h"
#include "builder/budget.h"
#include "builder/builder.h"
#include "builder/contexts.h"
#include "builder/stall.h"
#include "cli/commands/app.h"
#include "cli/common/build_flags.h"
#include "engine/accounting.h"
#include "import/flow/model_folder.h"

namespace tare::cli {
namespace {

constexpr int kPointsBetween = 6;
constexpr int kChartWidth = 56;
constexpr int kChartHeight = 8;

using Frontier = std::vector<FrontierPoint>;

// The memory of several workers that each run the same engine.
struct Workers {
  int count;
  int64_t as_threads;
  int64_t as_processes;
};

// `peak` is the ledger's, with an allowance for code that has not been compiled.
Workers workers_of(const Ledger& ledger, int64_t peak, int count) {
  int64_t per_context = 0;
  for (const Ledger::Line& line : ledger.lines) {
    const bool counts =
        line.memory == Ledger::Memory::kHost ? ledger.bounds_host : ledger.bounds_device;
    if (counts && line.scope == Ledger::Scope::kContext) per_context += line.bytes;
  }
  // Processes share the pages of a CPU engine's weights, which are mapped from its file.
  const int64_t shared =
      ledger.bounds_device ? 0 : ledger.total(Ledger::Memory::kHost, Ledger::Part::kWeights);
  return {count, peak + (count - 1) * per_context, peak + (count - 1) * (peak - shared)};
}

double slowdown(const Frontier& frontier, const FrontierPoint& point) {
  return frontier[0].seconds > 0 ? point.seconds / frontier[0].seconds : 1;
}

char letter_of(size_t row) { return static_cast<char>('A' + row); }

std::string table(const Frontier& frontier) {
  std::string text =
      fmt::format("{:>13}{:>12}{:>12}{:>8}  {}\n", "--budget", "Peak", "Est. time", "", "Gives up");
  for (size_t row = 0; row < frontier.size(); ++row) {
    const FrontierPoint& point = frontier[row];
    text += fmt::format("{}{:>9}MiB{:>12}{:>12}{:>7.2f}x  {}\n", letter_of(row),
                        point.budget / kMiB, size_text(point.peak), time_text(point.seconds),
                        slowdown(frontier, point), point.description);
  }
  return text;
}

// Time upwards and budget to the right, both on logarithmic scales.
std::string chart(const Frontier& frontier) {
  double quickest = 1;
  double slowest = 1.1;
  for (const FrontierPoint& point : frontier) {
    quickest = std::min(quickest, slowdown(frontier, point));
    slowest = std::max(slowest, slowdown(frontier, point));
  }
  const auto position = [](double value, double low, double high, int cells) {
    return std::lround(std::log(value / low) / std::log(high / low) * (cells - 1));
  };
  const int64_t low = frontier.back().budget;
  const int64_t high = frontier.front().budget;
  std::vector<std::string> rows(kChartHeight, std::string(kChartWidth, ' '));
  for (size_t i = 0; i < frontier.size(); ++i) {
    rows[position(slowdown(frontier, frontier[i]), quickest, slowest, kChartHeight)]
        [position(frontier[i].budget, low, high, kChartWidth)] = letter_of(i);
  }
  std::string text;
  for (int row = kChartHeight - 1; row >= 0; --row) {
    const bool is_edge = row == 0 || row == kChartHeight - 1;
    const std::string label = is_edge ? fmt::format("{:.2f}x", row == 0 ? quickest : slowest) : "";
    rows[row].erase(rows[row].find_last_not_of(' ') + 1);
    text += fmt::format("{:>8} |{}\n", label, rows[row]);
  }
  return text + fmt::format("{:>10}{:-<{}}\n{:10}{:<{}}{:>{}}\n", "+", "", kChartWidth, "",
                            size_text(low), kChartWidth / 2, size_text(high), kChartWidth / 2);
}

Json json_of(const FrontierPoint& point) {
  return Json::Object{{"bytes", point.budget},
                      {"peak", point.peak},
                      {"estimated_ms", 1e3 * point.seconds},
                      {"gives_up", point.description}};
}

// The model for other batches, with every other extent and range as it is.
class Batches {
 public:
  Batches(std::string path, ImportOptions options, const Graph& model)
      : path_(std::move(path)), options_(std::move(options)) {
    options_.on_warning = {};
    options_.shapes.clear();
    std::map<std::string, ShapeRange> ranges;
    for (const Graph::Port& input : model.inputs) {
      ShapeRange& range = ranges[input.name];
      for (const Dim& extent : model[input.value].shape) {
        range.min.push_back(extent.lowest());
        range.max.push_back(extent.at_max());
        range.usual.push_back(extent.at_usual());
      }
    }
    // Only the model knows which first axes are open. A Darknet .cfg does not say, and takes any.
    ImportOptions asking = options_;
    asking.choose_shape = [&](const std::string& name, const Dims& declared) {
      const auto range = ranges.find(name);
      if (range == ranges.end()) return std::optional<ShapeRange>();
      if (!declared.empty() && declared[0] < 0) add_batched(name, range->second);
      return std::optional(range->second);
    };
    (void)Network::import(path_, asking);
    if (batched_.empty() && !model.inputs.empty()) {
      add_batched(model.inputs[0].name, ranges[model.inputs[0].name]);
    }
    options_.shapes = std::move(ranges);
  }

  int64_t own() const { return own_; }

  Graph at(int64_t batch) const {
    ImportOptions options = options_;
    for (const std::string& name : batched_) {
      ShapeRange& range = options.shapes[name];
      range.min[0] = range.min[0] == own_ ? batch : std::min(range.min[0], batch);
      range.usual[0] = range.usual[0] == own_ ? batch : std::min(range.usual[0], batch);
      range.max[0] = batch;
    }
    return graph_of(unwrap(Network::import(path_, options)));
  }

 private:
  void add_batched(const std::string& name, const ShapeRange& range) {
    if (range.max.empty()) return;
    if (batched_.empty()) own_ = range.max[0];
    if (range.max[0] == own_) batched_.push_back(name);
  }

  std::string path_;
  ImportOptions options_;
  std::vector<std::string> batched_;  // inputs
  int64_t own_ = 0;
};

class PlanCommand final : public Command {
 public:
  void declare(Options& options) override {
    options.argument("MODEL", "An ONNX file, a Darknet .cfg, or a video application's config",
                     model_);
    options.count("--workers", "Show the memory of this many workers (default: 4)", workers_);
    flags_.declare(options);
  }

  int run() override {
    plan_if_app(model_, flags_, json);
    flags_.import_options.stand_in_weights = true;
    Job job(graph_of(flags_.import(model_)), flags_.build_options);
    const LeastBudget least = find_least_budget(job);
    is_exact_ = least.is_exact;
    stall_ = explain_stall(job.graph(), least.plan.program);
    choose(job, least);
    frontier_ = find_frontier(job, kPointsBetween, least.budget);
    if (job.options().budget && job.model().decoding.is_decoder()) {
      find_context(job);
    } else if (job.options().budget) {
      const Batches batches(model_, flags_.import_options, job.model());
      largest_ = find_largest_batch(job, batches.own(), [&](int64_t n) { return batches.at(n); });
    }
    json ? print_json(report(job)) : print_text(job);
    return chosen_ ? kDone : kDoesNotFit;
  }

 private:
  // The plan that `tare build` would make with these options.
  void choose(Job& job, const LeastBudget& least) {
    const BuildOptions& options = job.options();
    if (options.budget && *options.budget < least.budget) return;
    // That may move streamed weights from the host to the file.
    if (options.host_budget && least.is_exact && !plan_if_it_fits(job)) return;
    plan::Planner& planner = job.planner();
    const int64_t limit =
        options.budget ? peak_within(*options.budget, options.reserve) : plan::kUnlimited;
    const plan::Candidate found = options.budget
                                      ? planner.fastest_within({limit}).value_or(planner.smallest())
                                      : planner.unbudgeted();
    const int64_t peak = std::min(planner.peak_of(found), limit);
    chosen_ = {options.budget.value_or(round_budget(budget_for(found.peak(), 0))), peak,
               found.seconds(), planner.describe(found)};
    totals_ = workers_of(make_ledger(planner.realise(found).program), peak, workers_);
  }

  void find_context(Job& job) {
    constexpr int64_t kLongestTried = 1 << 20;
    const int64_t limit = ModelFolder(model_file(model_)).longest_context().value_or(kLongestTried);
    ImportOptions options = flags_.import_options;
    options.on_warning = {};
    context_limit_ = std::max(std::min(limit, kLongestTried), options.context.value_or(2));
    context_ = find_longest_context(job, context_limit_, [&](int64_t tokens) {
      options.context = tokens;
      return graph_of(unwrap(Network::import(model_, options)));
    });
  }

  void print_context() const {
    if (!context_) return print("With --budget, this also finds the longest context that fits.\n");
    if (context_->tokens == 0) return print("No context fits.\n");
    print("The longest context that fits is {} tokens{}.\n", context_->tokens,
          context_->tokens == context_limit_ ? ", and no longer one was tried" : "");
    if (context_->resident == context_->tokens) return;
    print("Beyond {} tokens it gives up speed, as by streaming weights.\n", context_->resident);
  }

  Json report(const Job& job) const {
    Json::Array plans;
    for (const FrontierPoint& point : frontier_) plans.push_back(json_of(point));
    Json all = Json::Object{{"target", job.target().name},
                            {"plans", plans},
                            {"fits", chosen_.has_value()},
                            {"exact", is_exact_},
                            {"stall", stall_.substr(0, stall_.find('\n'))}};
    if (chosen_) {
      all.set("chosen", json_of(*chosen_));
      all.set("workers", Json::Object{{"count", totals_.count},
                                      {"as_threads", totals_.as_threads},
                                      {"as_processes", totals_.as_processes}});
    }
    if (context_) {
      all.set("longest_context", context_->tokens);
      all.set("longest_context_at_full_speed", context_->resident);
    }
    if (largest_) {
      all.set("largest_batch", Json::Object{{"batch", largest_->batch},
                                            {"estimated_ms", 1e3 * largest_->seconds},
                                            {"exact", largest_->is_exact}});
    }
    return all;
  }

  void print_notes(const Target& target) const {
    const FrontierPoint& last = frontier_.back();
    if (!stall_.empty()) print("Why {} goes no lower. {}", letter_of(frontier_.size() - 1), stall_);
    if (!is_exact_) print("No kernel can be compiled here, so these budgets are estimates.\n");
    if (last.description.find("streamed") != std::string::npos) {
      if (target.gpu.shared_ram && target.storage_bandwidth > 0) {
        print(
            "Streamed weights are timed as read from storage at {:.0f} MB/s, with no page cache.\n",
            target.storage_bandwidth / 1e6);
      } else if (target.device == Device::kCpu || target.gpu.shared_ram) {
        print(
            "Streamed weights are timed as read from the page cache. With no room for that, runs "
            "are as slow as the storage.\n");
      }
    }
    print("\n");
  }

  void print_text(const Job& job) const {
    print("Plans for {} on {}, from the fastest to the smallest:\n\n{}\n", model_,
          job.target().name, table(frontier_));
    if (frontier_.size() > 2) print("{}\n", chart(frontier_));
    print_notes(job.target());
    const std::optional<int64_t> budget = job.options().budget;
    const std::string within = budget ? "In " + size_text(*budget) : "With no budget";
    if (chosen_) {
      print("{} it takes {} and about {}. What that gives up: {}.\n", within,
            size_text(chosen_->peak), time_text(chosen_->seconds), chosen_->description);
      const int64_t board = job.target().memory_bytes;
      if (board > 0 && chosen_->peak > board) {
        print("That is more than the {} that {} has at most.\n", size_text(board),
              job.target().name);
      }
      print("{} workers take {} as threads of one process, or {} as processes.\n", totals_.count,
            size_text(totals_.as_threads), size_text(totals_.as_processes));
    } else {
      print("{} it does not fit.\n", within);
    }
    if (job.model().decoding.is_decoder()) {
      print_context();
    } else if (largest_ && largest_->batch > 0) {
      print("The largest batch that fits is {}{}, at about {} a batch.\n",
            largest_->is_exact   ? ""
            : largest_->is_built ? "at least "
                                 : "about ",
            largest_->batch, time_text(largest_->seconds));
    } else if (budget && !largest_) {
      print("To find the largest batch that fits, export the model with a dynamic batch.\n");
    } else if (!budget) {
      print("With --budget, this also finds the largest batch that fits.\n");
    }
  }

  std::string model_;
  int workers_ = 4;
  BuildFlags flags_;

  Frontier frontier_;
  bool is_exact_ = true;  // the smallest budget
  std::string stall_;
  std::optional<FrontierPoint> chosen_;
  Workers totals_ = {};
  std::optional<LargestBatch> largest_;
  std::optional<LongestContext> context_;
  int64_t context_limit_ = 0;
};

const Registration<PlanCommand> kPlan({
    .name = "plan",
    .summary = "Show memory against estimated time, from the fastest plan to the smallest",
    .example = "tare plan unet.onnx --target orin-nano:jp6 --fp16",
});

}  // namespace
}  // namespace tare::cli
