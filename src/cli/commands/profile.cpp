#include "cli/commands/profile.h"

#include <algorithm>

#include "base/failure.h"
#include "report/engine/footprint.h"

namespace tare::cli {
namespace {

double bytes_of(const Step& step) {
  double bytes = 0;
  for (const View& view : std::span(step.views).first(step.views.size() - step.has_scratch)) {
    auto size = static_cast<double>(size_of(view.type));
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      if (view.strides[axis] != 0) size *= static_cast<double>(view.shape[axis].at_usual());
    }
    bytes += size;
  }
  return bytes;
}

StepTime work_of(const Program& program, const Step& step) {
  const Target& target = program.target;
  const double bytes = bytes_of(step);
  if (std::holds_alternative<FetchCall>(step.call)) {
    const View& to = step.views.back();
    const auto fetched = static_cast<double>(element_count(to.shape).at_max() * size_of(to.type));
    return {.bytes = fetched, .roofline_seconds = fetched / target.fetch_bandwidth};
  }
  const bool is_half = std::any_of(step.views.begin(), step.views.end(), [](const View& view) {
    return view.type == DataType::kFloat16;
  });
  const double peak = target.device == Device::kCpu ? target.fp32_flops * program.threads
                      : is_half                     ? target.fp16_flops
                                                    : target.fp32_flops;
  return {.flops = step.flops,
          .bytes = bytes,
          .roofline_seconds = std::max(step.flops / peak, bytes / target.memory_bandwidth)};
}

double per_second(double amount, const StepTime& time) {
  return time.seconds > 0 ? amount / time.seconds : 0;
}

report::Cell rate_cell(double amount, const StepTime& time) {
  const double billions = per_second(amount, time) / 1e9;
  return {amount > 0 ? fmt::format("{:.1f}", billions) : "", billions};
}

}  // namespace

double roofline_seconds(const Program& program) {
  double seconds = 0;
  for (const Step& step : program.steps) seconds += work_of(program, step).roofline_seconds;
  return seconds;
}

std::vector<StepTime> profile_steps(Session& session, int passes) {
  const Program& program = session.program();
  std::vector<std::vector<float>> samples(program.steps.size());
  std::vector<float> pass(program.steps.size());
  for (int i = 0; i < passes; ++i) {
    unwrap(session.context().reset());
    unwrap(session.context().profile(pass));
    for (size_t step = 0; step < pass.size(); ++step) samples[step].push_back(pass[step]);
  }
  std::vector<StepTime> times;
  for (size_t step = 0; step < pass.size(); ++step) {
    std::sort(samples[step].begin(), samples[step].end());
    times.push_back(work_of(program, program.steps[step]));
    times.back().seconds = samples[step][passes / 2] / 1e3;
  }
  return times;
}

Json profile_json(const Program& program, const std::vector<StepTime>& times) {
  Json::Array steps;
  for (size_t i = 0; i < times.size(); ++i) {
    const Step& step = program.steps[i];
    steps.emplace_back(Json::Object{{"name", step.name},
                                    {"tactic", step.tactic},
                                    {"ms", 1e3 * times[i].seconds},
                                    {"estimated_ms", 1e3 * step.seconds},
                                    {"roofline_ms", 1e3 * times[i].roofline_seconds},
                                    {"flops", times[i].flops},
                                    {"bytes", times[i].bytes}});
  }
  return steps;
}

report::Table profile_table(const Program& program, const std::vector<StepTime>& times) {
  double total = 0;
  for (const StepTime& time : times) total += time.seconds;
  report::Table table = {{"Step", "Time", "Share", "GFLOP/s", "GB/s", "Of roofline", "Tactic"}};
  for (size_t i = 0; i < times.size(); ++i) {
    const StepTime& time = times[i];
    table.rows.push_back({program.steps[i].name, report::time_cell(time.seconds),
                          report::share_cell(time.seconds, total), rate_cell(time.flops, time),
                          rate_cell(time.bytes, time),
                          report::share_cell(time.roofline_seconds, time.seconds),
                          program.steps[i].tactic});
  }
  return table;
}

Json profile_trace(const Program& program, const std::vector<StepTime>& times) {
  const auto event = [](std::string_view name, const char* phase, double seconds, Json arguments) {
    return Json(Json::Object{{"name", name},
                             {"ph", phase},
                             {"ts", 1e6 * seconds},
                             {"pid", 1},
                             {"tid", 1},
                             {"args", std::move(arguments)}});
  };
  const auto arena = [&](double seconds, int64_t bytes) {
    return event("arena in use", "C", seconds, Json::Object{{"bytes", bytes}});
  };
  const report::Footprint footprint = report::footprint_of(program);
  const Json details = profile_json(program, times);
  Json::Array events = {event("process_name", "M", 0, Json::Object{{"name", program.name}})};
  double now = 0;
  for (size_t i = 0; i < times.size(); ++i) {
    events.push_back(event(program.steps[i].name, "X", now, details.items()[i])
                         .set("dur", 1e6 * times[i].seconds));
    events.push_back(arena(now, footprint.steps[i].alive));
    now += times[i].seconds;
  }
  events.push_back(arena(now, 0));
  return Json::Object{{"traceEvents", std::move(events)}};
}

}  // namespace tare::cli
