#include "gstreamer/app/application.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <thread>

#include "base/numbers.h"
#include "base/process.h"

namespace tare::gstreamer {
namespace {

using namespace std::chrono_literals;
using Kind = vision::SinkConfig::Kind;

constexpr auto kLongestWait = 100ms;  // a signal cannot ring the doorbell
constexpr auto kLongestStart = 5s;

// A source that has begun may yet take so many frames, and one that has not, this much in all.
constexpr int64_t kFramesToCome = 10;
constexpr int64_t kDemuxerBytes = 2 * kMiB;
constexpr int64_t kUnknownSourceBytes = 96 * kMiB;
// Small differences from run to run then lead to the same engines.
constexpr int64_t kReserveStep = 8 * kMiB;

// The engines' ledger has a line for this much.
const int64_t resident_at_start = resident_bytes();

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

GstVideoInfo info_of(GstSample* sample) {
  GstVideoInfo info;
  if (gst_video_info_from_caps(&info, gst_sample_get_caps(sample)) == FALSE) {
    fail("a source gave a frame with no size or format");
  }
  return info;
}

struct Decoded {
  explicit Decoded(Source& from)
      : source(from.config().id),
        number(from.frames()),
        sample(from.take()),
        mapped(info_of(sample.get()), gst_sample_get_buffer(sample.get()), GST_MAP_READ) {}

  int source;
  int64_t number;
  Owned<GstSample> sample;
  MappedFrame mapped;
};

}  // namespace

Application::Application(vision::AppConfig config, const std::string& program, std::FILE* report,
                         vision::Warn warn)
    : config_(std::move(config)),
      report_(report),
      warn_(std::move(warn)),
      streams_(config_.sources.size()) {
  const std::vector<vision::InferConfig> models = read_models();
  check_outputs();
  make_sinks();
  for (const vision::SourceConfig& source : config_.sources) {
    sources_.emplace_back(source, config_.loop, doorbell_, warn_);
  }
  if (std::all_of(sources_.begin(), sources_.end(), std::mem_fn(&Source::is_over))) {
    fail("no source could be opened");
  }
  vision::Host host = {.program = program, .resources = config_.resources};
  if (host.resources.budget) {
    host.reserve = config_.reserve ? *config_.reserve : estimate_reserve();
    host.reserve_doubt = config_.reserve ? 0 : kReserveStep;
  }
  // An exclusive load holds the whole process to the budget, and the models' own are not for that.
  host.exclusive = host.resources.budget || std::none_of(models.begin(), models.end(), [](auto& m) {
                     return m.resources.budget.has_value();
                   });
  cascade_.emplace(models, host, warn_);
  if (report_ != nullptr && !models.empty()) fmt::print(report_, "{}\n", cascade_->ledger().text());

  if (config_.results_file == "-") {
    results_.reset(stdout);
  } else if (!config_.results_file.empty()) {
    results_ = {std::fopen(config_.results_file.c_str(), "we"), std::fclose};
    if (!results_) fail("cannot write {}: {}", config_.results_file, std::strerror(errno));
  }
}

std::vector<vision::InferConfig> Application::read_models() const {
  std::vector<vision::InferConfig> models;
  for (const vision::AppConfig::Model& model : config_.models) {
    models.push_back(vision::read_infer_config(model.path, model.overrides, warn_));
    models.back().limit_batch(static_cast<int>(config_.sources.size()));
    const vision::InferConfig& added = models.back();
    vision::check_runnable(added);
    const auto feeds = [&](const vision::InferConfig& earlier) {
      return earlier.kind == vision::InferConfig::Kind::kDetector &&
             (added.on_model < 0 || added.on_model == earlier.id);
    };
    if (added.on_objects && std::none_of(models.begin(), models.end() - 1, feeds)) {
      warn_(fmt::format(
          "{} examines objects, but no detector{} comes before it, so it never runs", added.path,
          added.on_model < 0 ? "" : fmt::format(" with gie-unique-id={}", added.on_model)));
    }
  }
  return models;
}

void Application::check_outputs() const {
  std::vector<std::string> files;
  for (const vision::SourceConfig& source : config_.sources) files.push_back(source.file);
  const auto claim = [&](const std::string& output) {
    namespace fs = std::filesystem;
    for (const std::string& other : files) {
      std::error_code absent;
      if (output.empty() || other.empty()) continue;
      if (fs::equivalent(output, other, absent) ||
          fs::absolute(output).lexically_normal() == fs::absolute(other).lexically_normal()) {
        fail("{} would be written over while it is in use; give each output its own name", output);
      }
    }
    files.push_back(output);
  };
  for (const vision::SinkConfig& sink : config_.sinks) {
    if (sink.kind == Kind::kFile) claim(sink.file);
  }
  claim(config_.results_file);
}

void Application::make_sinks() {
  for (const vision::SinkConfig& sink : config_.sinks) {
    keeps_time_ = keeps_time_ || sink.sync;
    if (sink.kind == Kind::kFake) continue;
    if (sink.kind == Kind::kDisplay && !has_display()) {
      warn_(fmt::format("{}: there is no display, so nothing is shown", sink.name));
      continue;
    }
    const int source = config_.tiled ? 0 : sink.source;
    Screen& screen = screens_.try_emplace(source, config_, source).first->second;
    at_place(sink.name, [&] { screen.sinks().emplace_back(sink); });
  }
}

// What the process holds once its decoders are at work, and what they and the sinks may add.
int64_t Application::estimate_reserve() {
  const auto has_begun = [](Source& source) {
    source.poll();
    return source.waiting() != nullptr || source.is_over();
  };
  const Clock::time_point latest = Clock::now() + kLongestStart;
  while (std::count_if(sources_.begin(), sources_.end(), has_begun) < std::ssize(sources_) &&
         Clock::now() < latest) {
    doorbell_.wait_until(Clock::now() + kLongestWait);
  }
  std::this_thread::sleep_for(kLongestWait);  // their queues fill

  int64_t bytes = resident_bytes() - resident_at_start;
  for (const Source& source : sources_) {
    if (source.waiting() != nullptr) {
      bytes += kDemuxerBytes + kFramesToCome * static_cast<int64_t>(info_of(source.waiting()).size);
    } else if (!source.is_over()) {
      bytes += kUnknownSourceBytes;
    }
  }
  for (const auto& [source, screen] : screens_) bytes += screen.memory_bytes();
  return round_up(bytes, kReserveStep);
}

// Waits for a frame, and then for as long as the config allows for the other sources' frames.
bool Application::gather(const std::atomic<bool>& stop) {
  std::optional<Clock::time_point> deadline;
  while (!stop) {
    report(false);
    bool is_complete = true;
    for (size_t i = 0; i < sources_.size(); ++i) {
      Source& source = sources_[i];
      source.poll();
      if (source.waiting() != nullptr && !deadline) {
        deadline = Clock::now() + std::chrono::microseconds(config_.batch_timeout_us);
      }
      is_complete &= source.waiting() != nullptr || source.is_over() || streams_[i].is_late;
    }
    if (deadline && (is_complete || Clock::now() >= *deadline)) return true;
    if (std::all_of(sources_.begin(), sources_.end(), std::mem_fn(&Source::is_over))) break;
    const Clock::time_point soon = Clock::now() + kLongestWait;
    doorbell_.wait_until(std::min(deadline.value_or(soon), soon));
  }
  return false;
}

void Application::process() {
  std::deque<Decoded> batch;
  std::vector<vision::Picture> pictures;
  bool is_live = false;
  for (size_t i = 0; i < sources_.size(); ++i) {
    is_live = is_live || (sources_[i].is_live() && !sources_[i].is_over());
    streams_[i].is_late = sources_[i].waiting() == nullptr;
    if (streams_[i].is_late) continue;
    const Decoded& decoded = batch.emplace_back(sources_[i]);
    pictures.push_back({frame_of(decoded.mapped.video()), decoded.number});
  }
  cascade_->run(pictures);

  GstClockTime due = 0;
  for (size_t i = 0; i < batch.size(); ++i) {
    const int source = batch[i].source;
    const GstVideoFrame& video = batch[i].mapped.video();
    Stream& stream = streams_[source];
    if (pictures[i].examined) record(source, *video.buffer, pictures[i]);
    stream.shown = cascade_->with_skipped(std::move(pictures[i]), stream.shown);
    for (auto& [shown, screen] : screens_) screen.paint(source, video, stream.shown);
    if (!sources_[source].is_live()) due = std::max(due, stream.played);
    stream.played += duration_of(video) * sources_[source].config().keep_one_in;
  }
  batch.clear();
  if (keeps_time_) std::this_thread::sleep_until(started_ + std::chrono::nanoseconds(due));
  const auto now = static_cast<GstClockTime>((Clock::now() - started_) / 1ns);
  for (auto& [shown, screen] : screens_) screen.show(is_live ? std::optional(now) : std::nullopt);
}

void Application::record(int source, const GstBuffer& buffer, const vision::Picture& picture) {
  if (!results_) return;
  const Json head = Json::Object{
      {"source", source},
      {"frame", picture.number},
      {"time_ms", GST_CLOCK_TIME_IS_VALID(buffer.pts) ? Json(buffer.pts / GST_MSECOND) : Json()}};
  const std::string line = describe(head, picture.regions).dump(-1) + "\n";
  if (std::fputs(line.c_str(), results_.get()) < 0 || std::fflush(results_.get()) != 0) {
    fail(ErrorCode::kSystem, "cannot write the results: {}", std::strerror(errno));
  }
}

void Application::report(bool is_final) {
  const Clock::time_point now = Clock::now();
  const bool is_periodic = config_.report_seconds > 0;
  if (!is_final &&
      now - reported_ < std::chrono::seconds(is_periodic ? config_.report_seconds : 5)) {
    return;
  }
  const int64_t peak = peak_resident_bytes();
  const std::optional<int64_t> budget = config_.resources.budget;
  const Ledger& ledger = cascade_->ledger();
  if (budget && ledger.bounds_host && peak > *budget &&
      !std::exchange(has_warned_of_budget_, true)) {
    warn_(
        fmt::format("the process has reached {}, over its budget of {}. Its sources and sinks take "
                    "more than was set aside; give them more with memory-reserve.",
                    size_text(peak), size_text(*budget)));
  }
  std::string rates;
  for (size_t i = 0; i < sources_.size(); ++i) {
    const int64_t all = sources_[i].frames();
    const int64_t before = std::exchange(streams_[i].reported_frames, all);
    rates += fmt::format(" {:.1f}",
                         is_final ? static_cast<double>(all) / seconds(now - started_)
                                  : static_cast<double>(all - before) / seconds(now - reported_));
  }
  reported_ = now;
  if (report_ == nullptr || !(is_final || is_periodic)) return;
  const int64_t on_device = ledger.total(Ledger::Memory::kDevice);
  fmt::print(report_, "{:7.1f} s  frames/s{}:{}  memory: {}, at most {}{}\n",
             seconds(now - started_), is_final ? " in all" : "", rates, size_text(resident_bytes()),
             size_text(peak),
             on_device == 0 ? "" : fmt::format("; GPU, by the ledger: {}", size_text(on_device)));
  std::fflush(report_);
}

void Application::run(const std::atomic<bool>& stop) {
  started_ = reported_ = Clock::now();
  Status outcome = guarded([&] {
    while (gather(stop)) process();
  });
  for (auto& [source, screen] : screens_) {
    for (VideoSink& sink : screen.sinks()) {
      const Status finished = guarded([&] { sink.finish(); });
      if (outcome) outcome = finished;
    }
  }
  ended_ = Clock::now();
  report(true);
  unwrap(outcome);
}

bool Application::has_failed_source() const {
  return std::any_of(sources_.begin(), sources_.end(),
                     [](const Source& source) { return !source.error().empty(); });
}

Json Application::summary() const {
  const double time = seconds(ended_ - started_);
  Json::Array sources;
  for (const Source& source : sources_) {
    sources.emplace_back(
        Json::Object{{"frames", source.frames()},
                     {"frames_per_second", static_cast<double>(source.frames()) / time},
                     {"error", source.error().empty() ? Json() : Json(source.error())}});
  }
  Json::Array models;
  for (const vision::Model& model : cascade_->models()) {
    models.emplace_back(Json::Object{{"id", model.config().id}, {"runs", model.runs()}});
  }
  return Json::Object{{"sources", sources},
                      {"models", models},
                      {"elapsed_ms", 1000 * time},
                      {"budget", cascade_->ledger().budget},
                      {"ledger_peak", cascade_->ledger().peak()},
                      {"host_peak", peak_resident_bytes()}};
}

}  // namespace tare::gstreamer
