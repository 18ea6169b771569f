// What an application says of itself, as it runs and at its end.
#include "gstreamer/app/application.h"
#include "gstreamer/app/json.h"

namespace tare::gstreamer {
namespace {

double seconds_in(GstClockTime time) {
  return static_cast<double>(std::max<GstClockTime>(time, 1)) / GST_SECOND;
}

}  // namespace

void Application::report(bool is_final) {
  const GstClockTime now = is_final ? ended_ : muxer_.elapsed();
  const bool is_due =
      config_.report_seconds > 0 && now - reported_ >= config_.report_seconds * GST_SECOND;
  if (report_ == nullptr || !(is_final || is_due)) return;
  std::string rates;
  for (const Source& source : muxer_.sources()) {
    const int64_t all = source.frames();
    const int64_t before = std::exchange(streams_[source.config().id].reported_frames, all);
    rates += fmt::format(
        " {:.1f}", is_final ? all / seconds_in(now) : (all - before) / seconds_in(now - reported_));
  }
  reported_ = now;
  std::string more;
  if (const int64_t on_device = ledger_.total(Ledger::Memory::kDevice); on_device > 0) {
    more = fmt::format("; GPU, by the ledger: {}", size_to_text(on_device));
  }
  for (const auto& [payloads, broker] : publishers_) {
    more += fmt::format("  {}: {} sent, {} dropped", broker->config().name, broker->sent(),
                        broker->dropped());
  }
  fmt::print(report_, "{:7.1f} s  frames/s{}:{}  memory: {}, at most {}{}\n", seconds_in(now),
             is_final ? " in all" : "", rates, size_to_text(resident_bytes()),
             size_to_text(peak_resident_bytes()), more);
  std::fflush(report_);
}

std::string Application::summary() const {
  Json all = {{"sources", Json::array()}, {"models", Json::array()}, {"brokers", Json::array()}};
  for (const Source& source : muxer_.sources()) {
    all["sources"].push_back({{"frames", source.frames()},
                              {"frames_per_second", source.frames() / seconds_in(ended_)},
                              {"error", source.error().empty() ? Json() : Json(source.error())}});
  }
  for (size_t i = 0; i < analysis_.models().size(); ++i) {
    all["models"].push_back(
        {{"id", analysis_.models()[i].id()}, {"runs", analysis_.pipeline().runs(i)}});
  }
  for (const auto& [payloads, broker] : publishers_) {
    all["brokers"].push_back({{"sink", broker->config().name},
                              {"sent", broker->sent()},
                              {"dropped", broker->dropped()}});
  }
  const int64_t grown = std::max<int64_t>(spare_.most_taken() - overheads_.spare, 0);
  const std::optional<int64_t> budget = analysis_.pipeline().ledger().budget;
  all["elapsed_ms"] = 1000 * seconds_in(ended_);
  all["budget"] = budget ? Json(*budget) : Json();
  all["ledger_peak"] = ledger_.peak() + (ledger_.bounds_host ? grown : 0);
  all["host_peak"] = peak_resident_bytes();
  return json_text(all, 2);
}

}  // namespace tare::gstreamer
