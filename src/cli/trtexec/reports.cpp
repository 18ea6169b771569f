#include "cli/trtexec/reports.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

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

  double sum() const { return std::accumulate(sorted_.begin(), sorted_.end(), 0.0); }
  double mean() const { return sum() / static_cast<double>(sorted_.size()); }
  double median() const {
    return (sorted_[(sorted_.size() - 1) / 2] + sorted_[sorted_.size() / 2]) / 2.0;
  }

 private:
  std::vector<float> sorted_;
};

template <class Part>
std::string statistics(const cli::Series<Query>& queries, Part part,
                       const std::vector<double>& percentiles) {
  const int64_t count = queries.size();
  std::vector<int64_t> places = {0, count - 1, (count - 1) / 2, count / 2};
  for (const double percent : percentiles) {
    const auto above = static_cast<int64_t>((100 - percent) * static_cast<double>(count) / 100);
    places.push_back(std::clamp<int64_t>(count - 1 - above, 0, count - 1));
  }
  const std::vector<float> at = queries.sorted_at(places, part);
  std::string line =
      fmt::format("min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms", at[0], at[1],
                  queries.sum(part) / static_cast<double>(count), (at[2] + at[3]) / 2.0);
  for (size_t i = 0; i < percentiles.size(); ++i) {
    line += fmt::format(", percentile({:g}%) = {:g} ms", percentiles[i], at[4 + i]);
  }
  return line;
}

// A JSON array that is written as it is made, since it may have millions of numbers.
class ExportedArray {
 public:
  explicit ExportedArray(const std::string& path) : file_(path) {}

  void start_item(std::string_view text) {
    append(std::exchange(is_empty_, false) ? "  " : "\n, ");
    append(text);
  }
  void append(std::string_view text) {
    constexpr size_t kPiece = 1 << 16;
    if ((pending_ += text).size() < kPiece) return;
    file_.write(std::as_bytes(std::span(pending_)));
    pending_.clear();
  }
  void finish() {
    file_.write(std::as_bytes(std::span(pending_ += "\n]\n")));
    file_.commit();
  }

 private:
  NewFile file_;
  std::string pending_ = "[\n";
  bool is_empty_ = true;
};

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

void print_values(Runner& runner, const Port& port, bool as_json,
                  const std::function<void(std::string_view)>& print) {
  std::string_view gap;
  runner.output(port, [&](const Array& piece) {
    print(std::exchange(gap, as_json ? ", " : " "));
    print(values_text(piece, as_json));
  });
}

// NAME.SIDE.D0.D1.TYPE.raw, in the working folder whatever the name.
void write_raw(Runner& runner, const Port& port, bool is_input) {
  std::string name = port.name + (is_input ? ".input" : ".output");
  std::replace(name.begin(), name.end(), '/', '_');
  for (const int64_t extent : runner.dims(port)) name += fmt::format(".{}", extent);
  const std::string_view type = port.type == DataType::kFloat32    ? "fp32"
                                : port.type == DataType::kFloat16  ? "fp16"
                                : port.type == DataType::kBfloat16 ? "bf16"
                                                                   : name_of(port.type);
  NewFile file(fmt::format("{}.{}.raw", name, type));
  const auto write = [&](const Array& piece) { file.write(piece.bytes()); };
  is_input ? runner.input(port, write) : runner.output(port, write);
  file.commit();
}

void report_averages(const cli::Series<Query>& queries, int runs) {
  int64_t seen = 0;
  std::array<double, 3> sums = {};
  queries.each([&](const Query& query) {
    sums = {sums[0] + query.compute, sums[1] + query.latency(), sums[2] + query.enqueue};
    if (++seen % runs != 0) return;
    info("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)",
         runs, sums[0] / runs, sums[1] / runs, sums[2] / runs);
    sums = {};
  });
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
  const cli::Series<Query>& queries = trace.queries;
  double start = INFINITY;
  double end = 0;
  queries.each([&](const Query& query) {
    start = std::min(start, query.start);
    end = std::max(end, query.start + query.latency());
  });
  const double seconds = (end - start) / 1e3;
  const int64_t count = queries.size() * flags.batch;
  info("Warmup completed {} queries over {:g} ms", trace.warm_ups * flags.batch, flags.warm_up_ms);
  info(
      "Timing trace has {} queries over {:g} s\n\n=== Trace details ===\nTrace averages of {} "
      "runs:",
      count, seconds, flags.average_runs);
  report_averages(queries, flags.average_runs);
  const auto line = [&](const char* name, auto part) {
    info("{}: {}", name, statistics(queries, part, flags.percentiles));
  };
  info("\n=== Performance summary ===\nThroughput: {:g} qps", static_cast<double>(count) / seconds);
  line("Latency", &Query::latency);
  line("Enqueue Time", &Query::enqueue);
  line("H2D Latency", &Query::h2d);
  line("GPU Compute Time", &Query::compute);
  line("D2H Latency", &Query::d2h);
  info("Total Host Walltime: {:g} s\nTotal GPU Compute Time: {:g} s", seconds,
       queries.sum(&Query::compute) / 1e3);
  if (flags.export_times.empty()) return;
  ExportedArray file(flags.export_times);
  queries.each([&](const Query& query) { file.start_item(times_of(query).dump(-1)); });
  file.finish();
}

void report_tensors(const Engine& engine, Runner& runner, const Flags& flags) {
  if (flags.dump_output) {
    info("Output Tensors:");
    for (const Port& port : engine.outputs()) {
      info("{}: ({})", port.name, text(runner.dims(port)));
      fmt::print("{}", line_start('I'));
      print_values(runner, port, false, [](std::string_view text) { fmt::print("{}", text); });
      fmt::print("\n");
    }
  }
  if (flags.dump_raw) {
    for (const Port& port : engine.outputs()) write_raw(runner, port, false);
    for (const Port& port : engine.inputs()) write_raw(runner, port, true);
  }
  if (flags.export_output.empty()) return;
  ExportedArray file(flags.export_output);
  for (const Port& port : engine.outputs()) {
    file.start_item(fmt::format(R"({{"name": {}, "dimensions": "{}", "values": [)",
                                Json(port.name).dump(), text(runner.dims(port))));
    print_values(runner, port, true, [&](std::string_view text) { file.append(text); });
    file.append("]}");
  }
  file.finish();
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
  if (flags.export_profile.empty()) return;
  rows.pop_back();  // the total
  ExportedArray file(flags.export_profile);
  for (const Json& row : rows) file.start_item(row.dump(-1));
  file.finish();
}

}  // namespace tare::trtexec
