#include "gstreamer/app/application.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

namespace tare::gstreamer {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const std::string& one, const std::string& other) {
  if (one.empty() || other.empty()) return false;
  std::error_code absent;
  if (fs::exists(one, absent))
    return !fs::is_character_file(one) && fs::equivalent(one, other, absent);
  const auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path), absent) / "";
  };
  return resolved(one) == resolved(other);
}

}  // namespace

Application::Application(AppConfig config, const std::string& program, std::FILE* report,
                         vision::Warn warn)
    : config_(std::move(config)),
      report_(report),
      warn_(std::move(warn)),
      analysis_(config_, warn_),
      threads_(decoder_threads(config_.sources.size(), own_cores())),
      muxer_(config_, threads_, warn_),
      streams_(config_.sources.size()) {
  if (muxer_.is_over()) fail("no source could be opened");
  if (const std::optional<Size> size = muxer_.sources().front().frame_size();
      size && config_.picture_is_source) {
    const auto even = [](int side) { return std::clamp(side + side % 2, 16, vision::kMaxSide); };
    config_.picture = {even(size->width), even(size->height)};
  }
  check_outputs();
  const std::vector<Overheads::Sink> sinks = make_sinks();
  overheads_ = Overheads::of(config_, muxer_, {threads_}, analysis_, sinks, false);
  const vision::PipelineOptions options =
      pipeline_options(config_, analysis_, overheads_, program, warn_);
  analysis_.open(options);
  ledger_ = whole_ledger(analysis_.pipeline().ledger(), overheads_, options);
  if (ledger_.budget && ledger_.bounds_host) {
    const int64_t unused = *ledger_.budget - ledger_.peak() - ledger_margin(ledger_.peak());
    spare_.limit_to(overheads_.spare + std::max<int64_t>(unused, 0));
  }
  if (report_ != nullptr) fmt::print(report_, "{}\n", ledger_.text());

  make_overlay();
  for (const BrokerConfig& broker : config_.brokers) {
    at_place(broker.name, [&] {
      publishers_.push_back({Payloads(broker, config_.sources), Broker::connect(broker, warn_)});
    });
  }
  for (auto& [source, screen] : screens_) {
    for (VideoSink& sink : screen.sinks()) sink.start();
  }
  open_results();
}

void Application::check_outputs() const {
  std::vector<std::string> files = analysis_.files();
  files.insert(files.end(), config_.files.begin(), config_.files.end());
  for (const Source& source : muxer_.sources()) {
    files.insert(files.end(), source.files().begin(), source.files().end());
  }
  for (const BrokerConfig& broker : config_.brokers) {
    files.insert(files.end(), {broker.settings, broker.sensors});
  }
  const auto claim = [&](const std::string& output) {
    for (const std::string& other : files) {
      if (!is_same_file(output, other)) continue;
      fail("{} would be written over while it is in use; give each output its own name", output);
    }
    files.push_back(output);
  };
  for (const SinkConfig& sink : config_.sinks) {
    if (sink.kind == SinkConfig::Kind::kFile) claim(sink.file);
  }
  if (config_.results_file != "-") claim(config_.results_file);
  claim(config_.detections_folder);
  claim(config_.tracks_folder);
}

std::vector<Overheads::Sink> Application::make_sinks() {
  std::vector<Overheads::Sink> made;
  for (const SinkConfig& sink : config_.sinks) {
    if (sink.kind == SinkConfig::Kind::kFake) continue;
    if (sink.kind == SinkConfig::Kind::kDisplay && !has_display()) {
      warn_(fmt::format("{}: there is no display, so nothing is shown", sink.name));
      continue;
    }
    const int source = config_.tiled ? 0 : sink.source;
    Screen& screen = screens_.try_emplace(source, config_, source).first->second;
    at_place(sink.name, [&] {
      made.push_back({&sink, screen.sinks().emplace_back(sink, own_cores()).encoder()});
    });
  }
  return made;
}

void Application::make_overlay() {
  if (!config_.style) return;
  vision::Style style = *config_.style;
  for (size_t i = 0; i < config_.models.size(); ++i) {
    const int id = analysis_.models()[i].id();
    for (const auto& [label, colour] : config_.models[i].box_colours)
      style.box_colours[{id, label}] = colour;
    for (const auto& [label, colour] : config_.models[i].fill_colours)
      style.fill_colours[{id, label}] = colour;
  }
  overlay_.emplace(std::move(style), warn_);
}

void Application::open_results() {
  if (config_.results_file == "-") {
    results_.reset(stdout);
  } else if (!config_.results_file.empty()) {
    results_ = {std::fopen(config_.results_file.c_str(), "we"), std::fclose};
    if (!results_) fail("cannot write {}: {}", config_.results_file, std::strerror(errno));
  }
}

void Application::process(const std::vector<SourceFrame>& batch) {
  std::deque<MappedFrame> mapped;
  std::vector<vision::Picture> pictures;
  for (const SourceFrame& frame : batch) {
    const bool is_shown = screens_.contains(config_.tiled ? 0 : frame.source);
    mapped.emplace_back(frame.info, gst_sample_get_buffer(frame.sample.get()), GST_MAP_READ,
                        !is_shown && analysis_.pipeline().takes_device_frames());
    pictures.push_back(
        {.frame = mapped.back().frame(), .number = frame.number, .source = frame.source});
    if (frame.follows_cut) analysis_.note_cut(frame.source);
  }
  analysis_.run(pictures);

  for (size_t i = 0; i < batch.size(); ++i) {
    const SourceFrame& frame = batch[i];
    if (pictures[i].examined || config_.tracker) record(frame, pictures[i].regions);
    vision::Regions& shown = streams_[frame.source].shown;
    shown = analysis_.pipeline().with_skipped(std::move(pictures[i]), shown);
    publish(frame, shown);
    for (auto& [source, screen] : screens_) {
      if (!screen.shows(frame.source)) continue;
      screen.paint(frame, mapped[i].video(), [&](const Frame& tile, const Frame& area) {
        if (!overlay_) return;
        check(overlay_->draw(area, shown));
        analysis_.draw_rules(*overlay_, tile, frame.source, shown);
      });
    }
  }
  const auto now = muxer_.has_camera() ? std::optional(muxer_.elapsed()) : std::nullopt;
  for (auto& [source, screen] : screens_) {
    screen.show(now, [this](const Frame& picture) { draw_clock(picture); });
  }
}

void Application::record(const SourceFrame& frame, const vision::Regions& regions) {
  if (!results_) return;
  const std::string line =
      vision::record_of(
          regions, {{"source", frame.source},
                    {"frame", frame.number},
                    {"time_ms", static_cast<int64_t>((frame.time + GST_USECOND) / GST_MSECOND)}}) +
      "\n";
  if (std::fputs(line.c_str(), results_.get()) < 0 || std::fflush(results_.get()) != 0) {
    fail(ErrorCode::kSystem, "cannot write the results: {}", std::strerror(errno));
  }
}

void Application::publish(const SourceFrame& frame, const vision::Regions& regions) {
  for (const auto& [payloads, broker] : publishers_) {
    if (frame.number % broker->config().interval != 0) continue;
    for (std::string& message : payloads.of(frame.source, frame.number, regions)) {
      broker->send(payloads.sensor_id(frame.source), std::move(message));
    }
  }
}

void Application::draw_clock(const Frame& picture) {
  if (!config_.clock) return;
  const AppConfig::Clock& clock = *config_.clock;
  GDateTime* now = g_date_time_new_now_local();
  const Owned<char> text(g_date_time_format(now, "%Y-%m-%d %H:%M:%S"));
  g_date_time_unref(now);
  checked(overlay_->text(picture, clock.left, clock.top, text.get(), clock.colour, {.alpha = 0},
                         clock.text_size));
}

// The last defence, against what no header foretells, such as an element in a pipeline of the
// user's.
void Application::check_budget() {
  checked_ = muxer_.elapsed();
  if (!ledger_.budget || !ledger_.bounds_host) return;
  if (const int64_t peak = peak_resident_bytes(); peak > *ledger_.budget) {
    fail(ErrorCode::kDoesNotFit,
         "the process has reached {}, over its budget of {}, so it stops. Its sources and sinks "
         "take more than was set aside; give them more with memory-reserve.",
         size_to_text(peak), size_to_text(*ledger_.budget));
  }
}

void Application::run(const std::atomic<bool>& stop) {
  std::vector<int64_t> shares;
  for (const Demand& demand : overheads_.demands) shares.push_back(demand.bytes);
  const bool keeps_time =
      std::any_of(config_.sinks.begin(), config_.sinks.end(), std::mem_fn(&SinkConfig::sync));
  muxer_.start(shares, spare_, keeps_time, config_.tiled && !screens_.empty());
  Status outcome = attempt([&] {
    while (!stop && !muxer_.is_over()) {
      if (const std::vector<SourceFrame> batch = muxer_.gather(); !batch.empty()) process(batch);
      if (muxer_.elapsed() - checked_ >= 10 * GST_MSECOND) check_budget();
      report(false);
    }
    check_budget();
  });
  for (auto& [source, screen] : screens_) {
    for (VideoSink& sink : screen.sinks()) {
      const Status finished = attempt([&] { sink.finish(); });
      if (outcome) outcome = finished;
    }
  }
  ended_ = muxer_.elapsed();
  for (const Publisher& publisher : publishers_) publisher.broker->finish();
  report(true);
  check(outcome);
}

bool Application::has_failed_source() const {
  return std::any_of(muxer_.sources().begin(), muxer_.sources().end(),
                     [](const Source& source) { return !source.error().empty(); });
}

}  // namespace tare::gstreamer
