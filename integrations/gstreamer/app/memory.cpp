#include "gstreamer/app/memory.h"

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "gstreamer/app/messages/broker.h"
#include "gstreamer/app/sinks/screen.h"

namespace tare::gstreamer {
namespace {

// What libraries take beyond the ledger's line for the process, as measured on Debian 12, and a
// bound on the pages of their files that are mapped by the time that the headers have been read.
struct Libraries {
  int64_t bytes;
  int64_t mapped_bytes;
};
constexpr Libraries kWithoutLibav = {16 * kMiB, 22 * kMiB};
constexpr Libraries kWithLibav = {51 * kMiB, 50 * kMiB};

constexpr int64_t kCudaContextHostBytes = 96 * kMiB;

int64_t status_bytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::atoll(line.c_str() + key.size()) * kKiB;
  }
  return 0;
}

bool is_loaded(const char* name) {
  GstPlugin* plugin = gst_registry_find_plugin(gst_registry_get(), name);
  const bool loaded = plugin != nullptr && gst_plugin_is_loaded(plugin) != FALSE;
  if (plugin != nullptr) gst_object_unref(plugin);
  return loaded;
}

// Libraries that turn out larger count for more, in steps that keep it the same from run to run.
int64_t library_bytes(bool needs_libav) {
  constexpr int64_t kStep = 8 * kMiB;
  const Libraries& usual = needs_libav || is_loaded("libav") ? kWithLibav : kWithoutLibav;
  const int64_t excess = std::max<int64_t>(status_bytes("RssFile:") - usual.mapped_bytes, 0);
  return usual.bytes + (excess + kStep - 1) / kStep * kStep;
}

// Most of what text takes is Pango's libraries, which FFmpeg may have loaded already.
int64_t text_bytes() {
  constexpr int64_t kFontBytes = 4608 * kKiB;
  const bool is_counted = dlopen("libpangoft2-1.0.so.0", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  return is_counted ? kFontBytes : vision::Overlay::kTextBytes;
}

bool writes_text(const AppConfig& config, const Analysis& analysis) {
  return config.style &&
         ((config.style->labels && !config.models.empty()) || config.clock || analysis.has_rules());
}

}  // namespace

int own_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

int64_t resident_bytes() { return status_bytes("VmRSS:"); }
int64_t peak_resident_bytes() { return status_bytes("VmHWM:"); }

void keep_decoders_off_the_gpu() {
  if (is_jetson()) return;
  GList* decoders =
      gst_element_factory_list_get_elements(GST_ELEMENT_FACTORY_TYPE_DECODER, GST_RANK_MARGINAL);
  for (const GList* each = decoders; each != nullptr; each = each->next) {
    if (g_str_has_prefix(GST_OBJECT_NAME(each->data), "nv") == FALSE) continue;
    gst_plugin_feature_set_rank(GST_PLUGIN_FEATURE(each->data), GST_RANK_NONE);
  }
  gst_plugin_feature_list_free(decoders);
}

Overheads Overheads::of(const AppConfig& config, const Muxer& muxer, Decoding decoding,
                        const Analysis& analysis, const std::vector<Sink>& sinks, bool is_plan) {
  Overheads all;
  int64_t total = 0;
  const auto add = [&](std::string name, Ledger::Part part, int64_t bytes,
                       Ledger::Memory memory = Ledger::Memory::kHost) {
    if (bytes <= 0) return;
    all.lines.push_back(
        {std::move(name), memory, part, Ledger::Scope::kProcess, Ledger::Basis::kEstimated, bytes});
    if (memory == Ledger::Memory::kHost) total += bytes;
  };

  bool needs_libav = std::any_of(sinks.begin(), sinks.end(), [](const Sink& sink) {
    return sink.encoder != nullptr && sink.encoder->codec == SinkConfig::Codec::kMpeg4;
  });
  std::map<std::pair<std::string, bool>, std::pair<int, int64_t>>
      kinds;  // how many, and their bytes
  bool uses_cuda = false;
  for (const Source& source : muxer.sources()) {
    const bool counts = is_plan || !source.is_over();
    const Demand& demand = all.demands.emplace_back(counts ? source.demand(decoding) : Demand());
    if (!counts) continue;
    needs_libav |= demand.is_assumed;
    const bool is_on_gpu = demand.is_on_gpu && !decoding.in_hardware;
    uses_cuda |= is_on_gpu;
    auto& [count, bytes] = kinds[{demand.text, is_on_gpu}];
    count += 1;
    bytes += demand.bytes;
  }
  add("GStreamer and its plugins", Ledger::Part::kPlatform, library_bytes(needs_libav));
  for (const auto& [kind, sum] : kinds) {
    add(fmt::format("{} source{}: {}", sum.first, sum.first == 1 ? "" : "s", kind.first),
        Ledger::Part::kIo, sum.second,
        kind.second ? Ledger::Memory::kDevice : Ledger::Memory::kHost);
  }
  if (uses_cuda) {
    // GStreamer leaves its context as large as the driver starts it.
    const Ledger driver =
        checked(vision::Pipeline::plan({}, {.resources = {.target = "cuda"}})).ledger;
    add("GStreamer's CUDA context", Ledger::Part::kPlatform, driver.device_startup + 2 * kMiB,
        Ledger::Memory::kDevice);
    add("GStreamer's CUDA context", Ledger::Part::kPlatform, kCudaContextHostBytes);
  }
  add("tracker and analytics", Ledger::Part::kIo, analysis.tracking_bytes());

  std::set<int> screens;
  for (const Sink& sink : sinks) {
    screens.insert(config.tiled ? 0 : sink.config->source);
    add(fmt::format("{}: {}", sink.config->name, sink.encoder ? sink.encoder->element : "a window"),
        Ledger::Part::kIo, sink_bytes(*sink.config, sink.encoder, config.picture));
  }
  add("pictures for the sinks", Ledger::Part::kIo,
      std::ssize(screens) * Screen::memory_bytes(config));
  if (!sinks.empty() && writes_text(config, analysis)) {
    add("fonts", Ledger::Part::kPlatform, text_bytes());
  }
  for (const BrokerConfig& broker : config.brokers) {
    add(broker.name + ": a broker's client and queue", Ledger::Part::kIo,
        Broker::memory_bytes(broker));
  }
  all.spare = std::max<int64_t>(config.reserve - total, 0);
  add("the rest of memory-reserve", Ledger::Part::kIo, all.spare);
  return all;
}

Ledger whole_ledger(Ledger models, const Overheads& overheads,
                    const vision::PipelineOptions& options) {
  if (options.exclusive) return models;
  models.budget.reset();
  models.lines.insert(models.lines.end(), overheads.lines.begin(), overheads.lines.end());
  return models;
}

vision::PipelineOptions pipeline_options(const AppConfig& config, const Analysis& analysis,
                                         const Overheads& overheads, const std::string& program,
                                         const vision::Warn& warn) {
  vision::PipelineOptions options = {.program = program, .resources = config.resources};
  options.on_warning = warn;
  // A model's own budget is not for the whole process, to which an exclusive load would hold it.
  options.exclusive =
      config.resources.budget ||
      std::none_of(analysis.models().begin(), analysis.models().end(),
                   [](const auto& model) { return model.resources().budget.has_value(); });
  if (options.exclusive) options.others = overheads.lines;
  return options;
}

}  // namespace tare::gstreamer
