// What the figures in a TensorRT log count, what they leave out, and what to try.
#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"
#include "report/scan.h"
#include "report/tensorrt/foreign.h"
#include "report/tensorrt/tensorrt_log.h"

namespace tare::report {
namespace {

using Figure = LogRun::Figure;

constexpr const char* kAbsent = "not in this log";

int64_t bytes_of(const Figure& figure) { return figure ? figure->bytes : 0; }
Json json_of(const Figure& figure) { return figure ? Json(figure->bytes) : Json(); }

std::string text_of(const Figure& figure) {
  if (!figure) return kAbsent;
  if (!figure->whole_mib) return size_text(figure->bytes);
  return figure->bytes == 0 ? "under 1 MiB" : fmt::format("{} MiB", figure->bytes / kMiB);
}

std::vector<Cell> row(std::string name, const Figure& figure, std::string meaning) {
  return {std::move(name),
          {text_of(figure), bytes_of(figure)},
          figure ? count_cell(figure->line) : Cell(),
          std::move(meaning)};
}

// A log gives most amounts in several ways. This takes one of each, so that none overlap.
struct Account {
  Figure weights;
  std::string weights_meaning = "The engine's weights, once for all its contexts.";
  Figure activations;
  std::string activations_meaning =
      "Tensors between layers and the layers' scratch, at the largest shapes, for each context.";
  Figure persistent;  // unless the activations include it
  Figure total;
  Figure file;

  explicit Account(const LogRun& run) : file(run.file_size ? run.file_size : run.loaded_size) {
    choose_weights(run);
    choose_activations(run);
    total = run.counter;
    if (!total && weights && activations) {
      total = {weights->bytes + activations->bytes + bytes_of(persistent), activations->line};
    }
  }

 private:
  void choose_weights(const LogRun& run) {
    for (const Figure& figure : {run.planned_weights, run.deserialized, run.built_weights}) {
      if (!weights) weights = figure;
    }
    if (!weights && !run.continues && run.counter_before_context) {
      weights = run.counter_before_context;
      weights_meaning = "What TensorRT held before it made the context: the engine's weights.";
    }
    if (!weights) weights_meaning = file ? "Usually close to the size of the engine file." : "";
  }

  void choose_activations(const LogRun& run) {
    persistent = run.device_persistent;
    activations = run.allocated_activations ? run.allocated_activations : run.context_size;
    if (activations) return;
    // A context that is given the application's memory allocates next to nothing.
    const bool is_planned = run.assigned_blocks || run.planned_activations;
    if (run.context && (run.context->bytes > 0 || !is_planned)) {
      activations = run.context;
      activations_meaning =
          "Tensors between layers, scratch and persistent memory, for each context.";
      persistent.reset();
      return;
    }
    activations = run.planned_activations && !run.plan_has_workspace ? run.planned_activations
                                                                     : run.assigned_blocks;
    if (activations) return;
    activations = run.planned_activations;
    if (!activations) {
      activations_meaning = "Versions before 8.2 print it only with --verbose.";
    } else if (run.workspace && run.workspace->bytes == bytes_of(run.largest_block)) {
      activations->bytes -= run.workspace->bytes;
      activations_meaning =
          "The line's total less its largest block, which is the whole workspace "
          "limit and is not allocated. Scratch comes on top.";
    } else if (!run.largest_block) {
      activations.reset();
      activations_meaning =
          "The log's total includes the whole workspace limit, which is not allocated.";
    } else {
      activations_meaning =
          "At most this: one of the blocks in it is the whole workspace limit, "
          "which is not allocated.";
    }
  }
};

bool has_memory(const LogRun& run) {
  const Account account(run);
  return account.weights || account.activations || account.file || run.was_built() ||
         run.last_host || run.device_persistent || run.host_persistent || run.failed_allocation ||
         run.build_host || run.tactic_request;
}

bool shares_ram(const LogRun& run) {
  const auto names = {"Tegra", "Xavier", "Orin", "Thor"};
  return std::any_of(names.begin(), names.end(),
                     [&](const char* name) { return contains(run.device, name); });
}

std::string describe(const LogRun& run) {
  const bool is_cut = !run.command.empty() && run.status.empty();
  return join({run.version.empty() ? "TensorRT" : "TensorRT " + run.version, run.device,
               run.was_built()
                   ? "a build in " + (run.precision.empty() ? "this process" : run.precision)
                   : "",
               run.status == "failed" ? "failed" : "", is_cut ? "cut short" : ""});
}

Table figure_table() { return {.columns = {"What", "Size", "Line", "What it counts"}}; }

Chapter held(const LogRun& run, const Account& account) {
  Chapter chapter{.title = "What TensorRT holds on the GPU", .table = figure_table()};
  auto& rows = chapter.table.rows;
  rows = {row("weights", account.weights, account.weights_meaning),
          row("activations", account.activations, account.activations_meaning)};
  if (bytes_of(account.persistent) > 0) {
    rows.push_back(
        row("persistent", account.persistent, "Tables that layers keep, for each context."));
  }
  if (account.total) {
    const std::string whose = run.continues ? "this engine and those before it"
                              : run.contexts > 1
                                  ? "the above, with " + count_text(run.contexts, "context")
                                  : "the above";
    rows.push_back(
        row("together", account.total,
            (run.counter ? "TensorRT's own count of " + whose : "The sum of the above") +
                ". The CUDA context and libraries are not included, nor inputs and outputs."));
  }
  chapter.chart = stack_chart({{"GPU",
                                {{"weights", bytes_of(account.weights)},
                                 {"activations", bytes_of(account.activations)},
                                 {"persistent", bytes_of(account.persistent)}}}});
  return chapter;
}

Chapter left_out(const LogRun& run) {
  Chapter chapter{.title = "What that leaves out", .table = figure_table()};
  auto& rows = chapter.table.rows;
  rows = {row("CUDA context", {},
              "With the kernels' code, often hundreds of MiB. A system monitor shows it."),
          row("inputs and outputs", run.io, "The application allocates them.")};
  for (const LogRun::Start& start : run.starts) {
    const bool is_builder = contains(start.name, "builder");
    rows.push_back(row(start.name + ", host", start.host,
                       is_builder ? "Only a process that builds pays this."
                                  : "What starting it added to the process."));
    if (start.device.bytes > 0)
      rows.push_back(row(start.name + ", GPU", start.device, "The whole GPU's change meanwhile."));
  }
  if (run.host_persistent)
    rows.push_back(row("persistent, host", run.host_persistent, "For each context."));
  if (shares_ram(run) && !run.starts.empty()) {
    chapter.points = {
        "CPU and GPU share this board's RAM, and one allocation can show under both. Do not add "
        "them."};
  }
  return chapter;
}

Chapter others(const LogRun& run, const Account& account) {
  Chapter chapter{.title = "Figures that are not to be added", .table = figure_table()};
  const auto add = [&](const char* name, const Figure& figure, const std::string& meaning) {
    if (figure) chapter.table.rows.push_back(row(name, figure, meaning));
  };
  add("engine file", account.file,
      "Mostly the same weights. It takes host memory too until the application frees its copy.");
  if (bytes_of(run.scratch) > 0)
    add("scratch", run.scratch, "The most that one layer needs. It is inside the activations.");
  if (!account.persistent && bytes_of(run.device_persistent) > 0) {
    add("persistent", run.device_persistent, "It is inside the activations.");
  }
  if (run.was_built())
    add("workspace limit", run.workspace,
        "A cap on one layer's scratch. It is neither an allocation nor a budget.");
  add("build peak, GPU", run.build_allocator_device,
      "While timing tactics. Running does not need it.");
  add("build peak, host", run.build_host, "While building. Running does not need it.");
  add("last snapshot, host", run.last_host,
      "This process at that line, which need not be its peak.");
  add("last snapshot, GPU", run.last_device,
      shares_ram(run) ? "The whole system's RAM, with every other process."
                      : "The whole GPU, with every other process.");
  add("failed allocation", run.failed_allocation, "One request, on top of all that was held.");
  add("skipped tactic", run.tactic_request,
      "What one way to run a layer asked for while it was timed. The engine does not need it.");
  add("free at that time", run.free_for_tactic, "On the GPU, or on a Jetson in the whole system.");
  return chapter;
}

// From 10.1 only the last letter of a size is read, so 1024MiB is 1024 bytes.
bool has_misread_workspace(const LogRun& run) {
  const std::string_view size = after(run.command, "workspace:", " ").value_or("");
  const std::string_view own = size.substr(0, size.find(','));
  const bool is_affected = run.version.starts_with("1") && !run.version.starts_with("10.0.");
  return is_affected && (own.ends_with("iB") || own.ends_with("MB") || own.ends_with("GB"));
}

std::vector<std::string> advice(const LogRun& run, const Account& account) {
  std::vector<std::string> points;
  const auto add = [&](bool applies, std::string point) {
    if (applies) points.push_back(std::move(point));
  };
  int64_t libraries = 0;
  for (const LogRun::Start& start : run.starts)
    libraries += start.name.starts_with("cu") ? start.host.bytes : 0;
  add(has_misread_workspace(run),
      "This trtexec reads only the last letter of a size, so the workspace was taken as bytes. "
      "Write 1024M, not 1024MiB.");
  add(libraries > 0, fmt::format("Build with --tacticSources=-CUDNN,-CUBLAS,-CUBLAS_LT. Starting "
                                 "those libraries took {} of host memory.",
                                 size_text(libraries)));
  add(run.loads_eagerly,
      "Set CUDA_MODULE_LOADING=LAZY, so that only the kernels in use are loaded.");
  add(run.was_built() && run.was_loaded(),
      "Build in one process (--saveEngine) and run in another (--loadEngine), which then does not "
      "pay for the builder.");
  add(run.was_built() && run.precision == "FP32",
      "Build with --fp16, which can halve weights and activations.");
  add(account.weights && bytes_of(account.activations) > bytes_of(account.weights),
      "Activations outweigh the weights. Lower the batch or --maxShapes, and let contexts that "
      "take turns share memory (setDeviceMemory).");
  add(2 * bytes_of(run.scratch) > bytes_of(account.activations) && account.activations,
      fmt::format(
          "Scratch is most of the activations{}. A lower workspace limit makes TensorRT choose "
          "leaner tactics.",
          run.largest_scratch ? ", and '" + run.largest_scratch_layer + "' needs most" : ""));
  add(run.tactic_request.has_value(),
      "A tactic that did not fit is skipped, which is no error unless the layer has no other. Free "
      "memory for the build, or lower the batch, and the engine may come out faster.");
  add(run.overlaps,
      "This engine loaded beside another, and TensorRT counts them together. For each one's "
      "figures, load them one at a time (in Triton, --model-load-thread-count=1).");
  add(run.lacked_workspace,
      "\"Some tactics do not have sufficient workspace\" is no error. More workspace may give a "
      "faster engine, which may take more memory.");
  add(true,
      "No line of a TensorRT log gives the whole process. `tare watch -- COMMAND` measures it.");
  return points;
}

Chapter layer_table(const LogRun& run, bool on_screen) {
  Chapter chapter{.title = "Layers",
                  .table = {.columns = {"#", "Type", "Layer and tactic"}},
                  .shown = on_screen ? Shown::kEverywhere : Shown::kOnPage};
  for (const Inventory::Layer& layer : run.layers) {
    chapter.table.rows.push_back(
        {count_cell(chapter.table.rows.size()), layer.precision, layer.name + '\n' + layer.tactic});
  }
  return chapter;
}

Json run_json(const LogRun& run) {
  const auto if_given = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const Account account(run);
  Json::Array libraries;
  for (const LogRun::Start& start : run.starts) {
    libraries.emplace_back(
        Json::Object{{"name", start.name},
                     {"host", start.host.bytes},
                     {"device", start.device.bytes < 0 ? Json() : Json(start.device.bytes)}});
  }
  Json::Array steps;
  for (const Inventory::Layer& layer : run.layers) {
    steps.emplace_back(Json::Object{
        {"name", layer.name}, {"tactic", layer.tactic}, {"precision", layer.precision}});
  }
  return Json::Object{{"line", run.line},
                      {"command", if_given(run.command)},
                      {"status", if_given(run.status)},
                      {"version", if_given(run.version)},
                      {"device", if_given(run.device)},
                      {"weights", json_of(account.weights)},
                      {"activations", json_of(account.activations)},
                      {"persistent", json_of(account.persistent)},
                      {"held", json_of(account.total)},
                      {"contexts", run.contexts},
                      {"io", json_of(run.io)},
                      {"file_bytes", json_of(account.file)},
                      {"scratch", json_of(run.scratch)},
                      {"host_persistent", json_of(run.host_persistent)},
                      {"build_peak", Json::Object{{"host", json_of(run.build_host)},
                                                  {"device", json_of(run.build_allocator_device)}}},
                      {"libraries", libraries},
                      {"throughput", run.throughput},
                      {"median_ms", run.median_ms},
                      {"advice", advice(run, account)},
                      {"steps", steps}};
}

class Log final : public Subject {
 public:
  Log(std::string name, std::vector<LogRun> runs)
      : name_(std::move(name)), runs_(std::move(runs)) {}

  Report explain(const ExplainOptions& options) const override {
    Report report{.title = name_, .subtitle = describe(runs_[0])};
    if (runs_.size() == 1) {
      report.figures = headline(runs_[0]);
    } else {
      report.subtitle = count_text(runs_.size(), "run") + " of TensorRT";
      report.chapters = {overview()};
    }
    Json::Array runs;
    for (const LogRun& run : runs_) {
      runs.push_back(run_json(run));
      if (has_memory(run)) add_chapters(report, run, options.steps, runs.size());
    }
    if (std::none_of(runs_.begin(), runs_.end(), has_memory)) {
      report.chapters.push_back({.title = "Memory is not in this log",
                                 .text = "Version 7 prints it only with --verbose, and an "
                                         "application only if its logger passes on INFO messages.",
                                 .points = advice(runs_[0], Account(runs_[0]))});
    }
    report.data = Json::Object{{"kind", "tensorrt_log"}, {"runs", runs}};
    return report;
  }

  Inventory inventory() const override {
    const auto last = std::find_if(runs_.rbegin(), runs_.rend(), has_memory);
    const LogRun& run = last == runs_.rend() ? runs_.back() : *last;
    const Account account(run);
    Inventory inventory{.kind = "a log of " + describe(run), .layers = run.layers};
    // Each is a tally of its own, so that what one log lacks is not taken for a saving.
    const auto add = [&](const char* key, const char* label, const Figure& figure) {
      if (figure) inventory.tallies.push_back({key, label, {}, {{key, figure->bytes}}});
    };
    if (account.weights && account.activations) {
      const std::vector<Amount> parts = {
          {"weights", account.weights->bytes},
          {"activations", account.activations->bytes + bytes_of(account.persistent)}};
      inventory.tallies.push_back({"held", "Held on the GPU", {}, parts, parts});
    } else {
      inventory.notes.push_back(fmt::format("{}: {} are not in this log.", name_,
                                            account.weights ? "activations" : "weights"));
    }
    add("engine_file", "Engine file", account.file);
    inventory.notes.emplace_back(
        "TensorRT's figures leave out the CUDA context and libraries, and some are whole MiB.");
    if (runs_.size() > 1)
      inventory.notes.push_back(fmt::format("{} holds {} runs. This is the one from line {}.",
                                            name_, runs_.size(), run.line));
    return inventory;
  }

 private:
  static std::vector<Report::Figure> headline(const LogRun& run) {
    const Account account(run);
    std::vector<Report::Figure> figures = {{"Weights", text_of(account.weights)},
                                           {"Activations", text_of(account.activations)},
                                           {"Whole process", kAbsent}};
    if (run.median_ms) figures.push_back({"GPU time", time_text(*run.median_ms / 1e3)});
    return figures;
  }

  Chapter overview() const {
    Chapter chapter{.title = "Runs",
                    .table = {.columns = {"#", "Line", "GPU time", "A second", "Command"}}};
    for (const LogRun& run : runs_) {
      chapter.table.rows.push_back(
          {count_cell(chapter.table.rows.size() + 1), count_cell(run.line),
           run.median_ms ? time_cell(*run.median_ms / 1e3) : Cell(),
           run.throughput ? Cell(fmt::format("{:.1f}", *run.throughput), run.throughput) : Cell(),
           join({run.continues ? "another engine in the same process" : run.command,
                 describe(run) == "TensorRT" ? "" : describe(run)},
                "\n")});
    }
    return chapter;
  }

  void add_chapters(Report& report, const LogRun& run, bool steps, int number) const {
    const Account account(run);
    for (Chapter chapter : {held(run, account), left_out(run), others(run, account),
                            Chapter{.title = "What to try", .points = advice(run, account)},
                            layer_table(run, steps)}) {
      if (runs_.size() > 1) chapter.title = fmt::format("Run {}. {}", number, chapter.title);
      if (!chapter.table.rows.empty() || !chapter.points.empty())
        report.chapters.push_back(std::move(chapter));
    }
  }

  std::string name_;
  std::vector<LogRun> runs_;
};

}  // namespace

std::unique_ptr<Subject> read_tensorrt_log(const std::string& name, std::string_view text) {
  std::vector<LogRun> runs = parse_tensorrt_log(text);
  if (runs.empty()) return nullptr;
  return std::make_unique<Log>(name, std::move(runs));
}

}  // namespace tare::report
