// The memory of all in an application but its models, by estimates that depend on the config and
// the streams' headers alone.
#pragma once

#include "gstreamer/app/analysis.h"
#include "gstreamer/app/sinks/encoder.h"
#include "gstreamer/app/sources/muxer.h"

namespace tare::gstreamer {

// What a budget keeps back for a ledger's error.
inline int64_t ledger_margin(int64_t peak) { return std::max(peak / 50, 4 * kMiB); }

int own_cores();
int64_t resident_bytes();
int64_t peak_resident_bytes();

// Under a budget. NVIDIA's decoders on a PC would take a share of the GPU that cannot be foreseen.
void keep_decoders_off_the_gpu();

struct Overheads {
  struct Sink {
    const SinkConfig* config;
    const Encoder* encoder;  // null for a display
  };

  std::vector<Ledger::Line> lines;
  std::vector<Demand> demands;  // of each source
  int64_t spare = 0;            // what memory-reserve sets aside beyond the estimates

  // `sinks` are those that take pictures. A source that has failed counts only in a plan, where it
  // may be a camera that is yet to be bought.
  static Overheads of(const AppConfig& config, const Muxer& muxer, Decoding decoding,
                      const Analysis& analysis, const std::vector<Sink>& sinks, bool is_plan);
};

// With the overheads, which the models' own ledger lacks if only they have budgets.
Ledger whole_ledger(Ledger models, const Overheads& overheads,
                    const vision::PipelineOptions& options);

vision::PipelineOptions pipeline_options(const AppConfig& config, const Analysis& analysis,
                                         const Overheads& overheads, const std::string& program,
                                         const vision::Warn& warn);

}  // namespace tare::gstreamer
