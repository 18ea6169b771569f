#include "cli/trtexec/reports.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/dim.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/trtexec/log.h"

namespace tare::trtexec {
namespace {

class Samples {
 public:
  explicit Samples(std::vector<float> values) : sorted_(std::move(values)) {
    std::sort(sorted_.begin(), sorted_.end());
  }
  template <class Part>
  Samples(std::span<const Query> queries, Part part) : Samples(parts_of(queries, part)) {}

  double sum() const { return std::accumulate(sorted_.begin(), sorted_.end(), 0.0); }
  double mean() const { return sum() / static_cast<double>(sorted_.size()); }
  double median() const {
    return (sorted_[(sorted_.size() - 1) / 2] + sorted_[sorted_.size() / 2]) / 2.0;
  }

  std::string statistics(const std::vector<double>& percentiles) const {
    std::string line = fmt::format("min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms",
                                   sorted_.front(), sorted_.back(), mean(), median());
    const int64_t count = std::ssize(sorted_);
    for (const double percent : percentiles) {
      const auto above = static_cast<int64_t>((100 - percent) * static_cast<double>(count) / 100);
      line += fmt::format(", percentile({:g}%) = {:g} ms", percent,
                          sorted_[std::max<int64_t>(count - 1 - above, 0)]);
    }
    return line;
  }

 private:
  template <class Part>
  static std::vector<float> parts_of(std::span<const Query> queries, Part part) {
    std::vector<float> values;
    for (const Query& query : queries) values.push_back(std::invoke(part, query));
    return values;
  }

  std::vector<float> sorted_;
};

// An item at a time, as there may be millions.
void export_array(const std::string& path, size_t count,
                  const std::function<std::string(size_t)>& item) {
  if (path.empty()) return;
  constexpr size_t kPiece = 1 << 16;
  NewFile file(path);
  std::string text = "[\n";
  for (size_t i = 0; i < count; ++i) {
    text += (i == 0 ? "  " : ", ") + item(i) + "\n";
    if (text.size() < kPiece) continue;
    file.write(std::as_bytes(std::span(text)));
    text.clear();
  }
  file.write(std::as_bytes(std::span(text += "]\n")));
  file.commit();
}

Json times_of(const Query& query) {
  const double computes = query.start + query.h2d;
  const double copies = computes + query.compute;
  return Json::Object{{"startEnqMs", computes},     {"endEnqMs", computes + query.enqueue},
                      {"startH2dMs", query.start},  {"endH2dMs", computes},
                      {"startComputeMs", computes}, {"endComputeMs", copies},
                      {"startD2hMs", copies},       {"endD2hMs", copies + query.d2h},
                      {"h2dMs", query.h2d},         {"computeMs", query.compute},
                      {"d2hMs", query.d2h},         {"latencyMs", query.latency()}};
}

// JSON has no word for an infinity or a NaN.
std::string values_text(const Array& array, bool as_json) {
  const Array all = array.converted(wide(array.type()));
  std::string text;
  for (int64_t i = 0; i < all.count(); ++i) {
    if (i > 0) text += as_json ? ", " : " ";
    if (!is_float(all.type())) {
      text += std::to_string(all.as<int64_t>()[i]);
    } else if (const float value = all.as<float>()[i]; as_json) {
      text += std::isfinite(value) ? fmt::format("{}", value) : "null";
    } else {
      text += fmt::format("{:g}", value);
    }
  }
  return text;
}

// NAME.SIDE.D0.D1.TYPE.raw, in the working folder whatever the name.
void write_raw(std::string name, std::string_view side, const Array& array) {
  constexpr std::array kTypes = {"fp32", "fp16", "int64", "int32", "int8", "uint8", "bool"};
  std::replace(name.begin(), name.end(), '/', '_');
  name += fmt::format(".{}", side);
  for (const int64_t extent : array.dims()) name += fmt::format(".{}", extent);
  NewFile file(fmt::format("{}.{}.raw", name, kTypes.at(static_cast<size_t>(array.type()))));
  file.write(array.bytes());
  file.commit();
}

}  // namespace

void report_layers(const Engine& engine, const Flags& flags) {
  if (flags.dump_layers) info("Layer Information:");
  Json::Array layers;
  for (const Engine::Step& step : engine.steps()) {
    if (flags.dump_layers || flags.verbose)
      log(flags.dump_layers ? 'I' : 'V',
          fmt::format("Name: {}, TacticName: {}", step.name, step.tactic));
    layers.push_back(flags.detailed
                         ? Json(Json::Object{{"Name", step.name}, {"TacticName", step.tactic}})
                         : Json(step.name));
  }
  Json::Array bindings;
  for (const auto* ports : {&engine.inputs(), &engine.outputs()}) {
    for (const Port& port : *ports) {
      info("{} {}: {} {}{}", ports == &engine.inputs() ? "Input" : "Output", port.name,
           name_of(port.type), port.min != port.max ? text(port.min) + " to " : "", text(port.max));
      bindings.emplace_back(port.name);
    }
  }
  if (flags.export_layers.empty()) return;
  write_file(flags.export_layers,
             Json(Json::Object{{"Layers", layers}, {"Bindings", bindings}}).dump() + "\n");
}

void report_times(const Trace& trace, const Flags& flags) {
  const std::span<const Query> queries = trace.queries;
  double end = 0;
  for (const Query& query : queries) end = std::max(end, query.start + query.latency());
  const double seconds = (end - queries.front().start) / 1e3;
  const int64_t count = std::ssize(queries) * flags.batch;
  info("Warmup completed {} queries over {:g} ms", trace.warm_ups * flags.batch, flags.warm_up_ms);
  info(
      "Timing trace has {} queries over {:g} s\n\n=== Trace details ===\nTrace averages of {} "
      "runs:",
      count, seconds, flags.average_runs);
  for (size_t first = 0; first + flags.average_runs <= queries.size();
       first += flags.average_runs) {
    const auto mean = [&](auto part) {
      return Samples(queries.subspan(first, flags.average_runs), part).mean();
    };
    info("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)",
         flags.average_runs, mean(&Query::compute), mean(&Query::latency), mean(&Query::enqueue));
  }
  const auto line = [&](const char* name, auto part) {
    info("{}: {}", name, Samples(queries, part).statistics(flags.percentiles));
  };
  info("\n=== Performance summary ===\nThroughput: {:g} qps", static_cast<double>(count) / seconds);
  line("Latency", &Query::latency);
  line("Enqueue Time", &Query::enqueue);
  line("H2D Latency", &Query::h2d);
  line("GPU Compute Time", &Query::compute);
  line("D2H Latency", &Query::d2h);
  info("Total Host Walltime: {:g} s\nTotal GPU Compute Time: {:g} s", seconds,
       Samples(queries, &Query::compute).sum() / 1e3);
  export_array(flags.export_times, queries.size(),
               [&](size_t i) { return times_of(queries[i]).dump(-1); });
}

void report_tensors(const Engine& engine, Runner& runner, const Flags& flags) {
  if (!flags.dump_output && !flags.dump_raw && flags.export_output.empty()) return;
  const std::vector<Array> outputs = runner.outputs();
  if (flags.dump_output) info("Output Tensors:");
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = engine.outputs()[i].name;
    if (flags.dump_output)
      info("{}: ({})\n{}", name, text(outputs[i].dims()), values_text(outputs[i], false));
    if (flags.dump_raw) write_raw(name, "output", outputs[i]);
  }
  for (size_t i = 0; flags.dump_raw && i < runner.inputs().size(); ++i)
    write_raw(engine.inputs()[i].name, "input", runner.inputs()[i]);
  export_array(flags.export_output, outputs.size(), [&](size_t i) {
    return fmt::format(R"({{"name": {}, "dimensions": "{}", "values": [{}]}})",
                       Json(engine.outputs()[i].name).dump(), text(outputs[i].dims()),
                       values_text(outputs[i], true));
  });
}

void report_profile(const Engine& engine, Runner& runner, const Flags& flags) {
  if (!flags.dump_profile && flags.export_profile.empty()) return;
  const std::vector<Engine::Step> steps = engine.steps();
  const std::vector<std::vector<float>> times = runner.profile();
  std::vector<float> passes(times.empty() ? 1 : times[0].size());
  for (const std::vector<float>& step : times)
    std::transform(step.begin(), step.end(), passes.begin(), passes.begin(), std::plus());
  const Samples total(passes);

  std::string table = fmt::format(
      "=== Profile ({} iterations ) ===\n   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer\n",
      passes.size());
  std::vector<Json> rows = {Json(Json::Object{{"count", passes.size()}})};
  for (size_t i = 0; i <= steps.size(); ++i) {
    const Samples step = i < steps.size() ? Samples(times[i]) : total;
    const std::string name = i < steps.size() ? steps[i].name : "Total";
    const double share = total.sum() > 0 ? 100 * step.sum() / total.sum() : 0;
    table += fmt::format("{:11.2f}{:13.4f}{:13.4f}{:10.1f}   {}\n", step.sum(), step.mean(),
                         step.median(), share, name);
    rows.emplace_back(Json::Object{{"name", name},
                                   {"timeMs", step.sum()},
                                   {"averageMs", step.mean()},
                                   {"medianMs", step.median()},
                                   {"percentage", share}});
  }
  if (flags.dump_profile) log('I', table);
  export_array(flags.export_profile, rows.size() - 1,
               [&](size_t i) { return rows[i].dump(-1); });  // with no total
}

}  // namespace tare::trtexec
