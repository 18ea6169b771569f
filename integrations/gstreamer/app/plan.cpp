#include "gstreamer/app/plan.h"

#include <algorithm>

#include "gstreamer/app/json.h"
#include "gstreamer/app/memory.h"
#include "gstreamer/app/sinks/sink.h"

namespace tare::gstreamer {
namespace {

constexpr double kCameraRate = 30;

using ModelsPlan = vision::Pipeline::Plan;

struct AppPlan {
  Ledger ledger;
  int sources = 0;
  int64_t source_bytes = 0;  // that each takes, when there are the most
  double source_rate = 0;    // their mean
  double frame_seconds = 0;  // of the models that examine whole frames
  double object_seconds = 0;
  int64_t limit = 0;  // the budget, or else the target's memory; 0: not known
  std::optional<int> most_by_memory;

  bool fits() const { return limit == 0 || ledger.peak() <= limit; }

  std::optional<int> most_by_time() const {
    if (frame_seconds == 0) return {};
    return std::min<double>(1 / (frame_seconds * source_rate), kMaxSources);
  }
};

// Here the encoders can be tried. Elsewhere the one in software is assumed, which takes no less.
std::vector<Overheads::Sink> planned_sinks(const AppConfig& config, bool is_here) {
  std::vector<Overheads::Sink> sinks;
  for (const SinkConfig& sink : config.sinks) {
    if (sink.kind == SinkConfig::Kind::kDisplay) {
      if (!is_here || has_display()) sinks.push_back({&sink, nullptr});
    } else if (sink.kind != SinkConfig::Kind::kFake) {
      sinks.push_back({&sink, &Encoder::usual(sink)});
      if (is_here)
        static_cast<void>(attempt([&] { sinks.back().encoder = &Encoder::choose(sink); }));
    }
  }
  return sinks;
}

AppPlan make_plan(const AppConfig& config, const std::string& program, const vision::Warn& warn) {
  const std::string& target = config.resources.target;
  const bool is_here = target.empty() || target == "cpu" || target == "cuda";
  const Analysis analysis(config, warn);
  const ModelsPlan machine = is_here
                                 ? ModelsPlan{.cores = own_cores()}
                                 : checked(vision::Pipeline::plan(
                                       {}, {.program = program, .resources = {.target = target}}));
  const bool is_board = machine.ledger.bounds_host && machine.ledger.bounds_device;
  const auto decoding = [&](size_t sources) {
    return Decoding{decoder_threads(sources, machine.cores), is_board};
  };
  const Muxer muxer(config, 1, warn);
  const Overheads overheads = Overheads::of(config, muxer, decoding(config.sources.size()),
                                            analysis, planned_sinks(config, is_here), true);
  const vision::PipelineOptions options =
      pipeline_options(config, analysis, overheads, program, warn);
  const ModelsPlan models = checked(vision::Pipeline::plan(analysis.models(), options));

  AppPlan plan = {.ledger = whole_ledger(models.ledger, overheads, options),
                  .sources = static_cast<int>(config.sources.size())};
  plan.limit = plan.ledger.budget.value_or(models.memory_bytes);
  for (int i = 0; i < plan.sources; ++i) {
    const Demand& demand = overheads.demands[i];
    plan.source_rate += (demand.rate > 0 ? demand.rate : kCameraRate) /
                        config.sources[i].keep_one_in / plan.sources;
  }
  const auto mean_bytes = [&](int sources) {
    int64_t bytes = analysis.tracking_bytes();
    for (const Source& source : muxer.sources()) bytes += source.demand(decoding(sources)).bytes;
    return bytes / plan.sources;
  };
  if (plan.limit > 0 && plan.ledger.bounds_host) {
    const int64_t room = plan.limit - plan.ledger.peak() - ledger_margin(plan.limit) +
                         overheads.spare + plan.sources * mean_bytes(plan.sources);
    int most = kMaxSources;
    while (most > 0 && most * mean_bytes(most) > room) --most;
    plan.most_by_memory = most;
    plan.source_bytes = mean_bytes(std::max(most, 1));
  }
  for (size_t i = 0; i < models.models.size(); ++i) {
    const vision::ModelConfig& model = analysis.models()[i];
    const auto [batch, seconds] = models.models[i];
    if (model.examines_objects()) {
      plan.object_seconds += seconds / batch;
    } else {
      plan.frame_seconds += seconds / std::min(batch, plan.sources) / (model.interval() + 1);
    }
  }
  return plan;
}

Json or_null(std::optional<int> count) { return count ? Json(*count) : Json(); }

// `plans` is as `tare plan` has it for a model.
Json json_of(const AppPlan& plan) {
  const Ledger& ledger = plan.ledger;
  Json parts = Json::array();
  for (const Ledger::Line& line : ledger.lines) {
    parts.push_back({{"name", line.name},
                     {"memory", line.memory == Ledger::Memory::kHost ? "host" : "device"},
                     {"bytes", line.bytes},
                     {"estimated", line.basis == Ledger::Basis::kEstimated}});
  }
  const Json chosen = {{"peak", ledger.peak()}, {"estimated_ms", 1e3 * plan.frame_seconds}};
  return {
      {"target", ledger.target},
      {"plans", Json::array({chosen})},
      {"chosen", chosen},
      {"fits", plan.fits()},
      {"parts", parts},
      {"estimated_frames_per_second",
       plan.frame_seconds > 0 ? Json(1 / plan.frame_seconds) : Json()},
      {"estimated_ms_per_object", 1e3 * plan.object_seconds},
      {"most_sources",
       {{"by_memory", or_null(plan.most_by_memory)}, {"by_time", or_null(plan.most_by_time())}}}};
}

void print_text(const AppPlan& plan) {
  fmt::print("{}\n", plan.ledger.text());
  const std::string limit =
      fmt::format("{} of {}", plan.ledger.budget ? "the budget" : "the target's memory",
                  size_to_text(plan.limit));
  if (!plan.fits()) fmt::print("That is more than {}.\n", limit);
  if (plan.most_by_memory) {
    fmt::print(
        "At an estimated {} each, {}{} such sources fit in {}.\n", size_to_text(plan.source_bytes),
        *plan.most_by_memory == kMaxSources ? "tare's limit of " : "", *plan.most_by_memory, limit);
  }
  if (const std::optional<int> most = plan.most_by_time()) {
    fmt::print(
        "The models examine an estimated {:.0f} frames a second, enough for {} source{} at {:.3g} "
        "a "
        "second.\nDecoding, drawing and encoding come on top of that.\n",
        1 / plan.frame_seconds, *most, *most == 1 ? "" : "s", plan.source_rate);
  }
  if (plan.object_seconds > 0) {
    fmt::print("Each object adds an estimated {:.2g} ms in the secondary models.\n",
               1e3 * plan.object_seconds);
  }
}

}  // namespace

bool plan_application(const AppConfig& config, const std::string& program, bool json,
                      const vision::Warn& warn) {
  const AppPlan plan = make_plan(config, program, warn);
  if (json) {
    fmt::print("{}\n", json_text(json_of(plan), 2));
  } else {
    print_text(plan);
  }
  return plan.fits();
}

}  // namespace tare::gstreamer
