#include "gstreamer/app/sources/gate.h"

#include <algorithm>
#include <filesystem>

namespace tare::gstreamer {
namespace {

// One that the models have, one in the appsink, and one that waits to go there.
constexpr int kFramesOut = 3;
constexpr int64_t kSourceBytes = 512 * kKiB;    // its elements, and their threads' stacks
constexpr int64_t kReadAheadBytes = 2 * kMiB;   // decodebin's limit
constexpr int64_t kConnectionBytes = 2 * kMiB;  // a jitter buffer, or a download's queue
constexpr int64_t kIndexBytesPerFrame = 128;    // with those of a sound track
constexpr int kOtherReferences = 3;             // of a codec whose headers are not read
constexpr int kCameraBuffers = 4;               // of a V4L2 driver's
constexpr int kHardwareSurfaces = 8;            // beyond the stream's own, with the converter's

constexpr auto kBuffersAndEvents =
    static_cast<GstPadProbeType>(GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM);

bool is_buffer(const GstPadProbeInfo* info) {
  return (info->type & GST_PAD_PROBE_TYPE_BUFFER) != 0;
}

GstCaps* caps_in(GstPadProbeInfo* info) {
  GstCaps* caps = nullptr;
  if (!is_buffer(info) && GST_EVENT_TYPE(info->data) == GST_EVENT_CAPS) {
    gst_event_parse_caps(GST_EVENT(info->data), &caps);
  }
  return caps;
}

double rate_in(const GstCaps* caps) {
  int frames = 0;
  int seconds = 1;
  gst_structure_get_fraction(gst_caps_get_structure(caps, 0), "framerate", &frames, &seconds);
  return 1.0 * frames / seconds;
}

}  // namespace

void SpareMemory::limit_to(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  limit_ = std::max<int64_t>(bytes, 0);
}

bool SpareMemory::take(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (taken_ + bytes > limit_) return false;
  taken_ += bytes;
  most_taken_ = std::max(most_taken_, taken_);
  return true;
}

int64_t SpareMemory::left() const {
  const std::lock_guard lock(mutex_);
  return limit_ - taken_;
}

int64_t SpareMemory::most_taken() const {
  const std::lock_guard lock(mutex_);
  return most_taken_;
}

void Gate::reset() {
  const std::lock_guard lock(mutex_);
  headers_.clear();
  raw_.reset();
  queue_bytes_ = 0;
  has_header_ = is_closed_ = false;
}

void Gate::watch(GstElement* element) {
  const std::string_view type = G_OBJECT_TYPE_NAME(element);
  if (type == "GstQueue") {
    guint limit = 0;
    g_object_get(element, "max-size-bytes", &limit, nullptr);
    const std::lock_guard lock(mutex_);
    queue_bytes_ += limit;
  }
  GstElementFactory* factory = gst_element_get_factory(element);
  if (factory != nullptr &&
      g_strcmp0(gst_plugin_feature_get_plugin_name(GST_PLUGIN_FEATURE(factory)), "nvcodec") == 0) {
    const std::lock_guard lock(mutex_);
    uses_cuda_ = true;
  }
  const char* kind = gst_element_class_get_metadata(GST_ELEMENT_GET_CLASS(element), "klass");
  const std::string_view words = kind != nullptr ? kind : "";
  const Owned<GstPad> pad(gst_element_get_static_pad(element, "sink"));
  if (!pad || GST_IS_BIN(element) || words.find("Decoder") == words.npos ||
      words.find("Video") == words.npos) {
    return;
  }
  const auto probe = [](GstPad* on, GstPadProbeInfo* info, void* self) {
    return static_cast<Gate*>(self)->on_decoder(on, info);
  };
  gst_pad_add_probe(pad.get(), kBuffersAndEvents, probe, this, nullptr);
  const std::lock_guard lock(mutex_);
  const bool is_hardware = type.starts_with("nvv4l2") || words.find("Hardware") != words.npos;
  decoder_ = is_hardware                  ? Decoder::kHardware
             : type.starts_with("avdec_") ? Decoder::kLibav
                                          : Decoder::kOther;
}

void Gate::watch_exit(GstPad* pad) {
  const auto probe = [](GstPad* /*on*/, GstPadProbeInfo* info, void* self) {
    return static_cast<Gate*>(self)->on_exit(info);
  };
  gst_pad_add_probe(pad, kBuffersAndEvents, probe, this, nullptr);
}

void Gate::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

GstPadProbeReturn Gate::on_decoder(GstPad* pad, GstPadProbeInfo* info) {
  if (const GstCaps* caps = caps_in(info)) {
    gint64 length = 0;
    if (config_.file.empty() || gst_pad_peer_query_duration(pad, GST_FORMAT_TIME, &length) == 0) {
      length = 0;
    }
    const std::optional<StreamHeader> header = StreamHeader::of(caps);
    std::unique_lock lock(mutex_);
    rate_ = rate_in(caps);
    const double frames = std::clamp(rate_, 30.0, 240.0) * std::max<gint64>(length, 0) / GST_SECOND;
    // A file of fragments grows longer as it is read, and the first word stands.
    if (spare_ == nullptr) index_bytes_ = std::min<int64_t>(frames, 1e7) * kIndexBytesPerFrame;
    has_other_codec_ |= !header;
    if (!header) return GST_PAD_PROBE_OK;
    // These may be no more than the caps of a stream whose parameter sets came in its frames.
    const auto [known, is_new] = headers_.try_emplace(pad, *header);
    if (!is_new && (header->length_bytes > 0 || header->codec > StreamHeader::Codec::kH265)) {
      known->second = *header;
    }
    must_reckon_ = true;
    return GST_PAD_PROBE_OK;
  }
  if (!is_buffer(info)) return GST_PAD_PROBE_OK;
  std::unique_lock lock(mutex_);
  const auto known = headers_.find(pad);
  if (known == headers_.end()) return GST_PAD_PROBE_OK;
  GstMapInfo map;
  if (gst_buffer_map(GST_BUFFER(info->data), &map, GST_MAP_READ) != FALSE) {
    must_reckon_ |= known->second.update({map.data, map.size});
    gst_buffer_unmap(GST_BUFFER(info->data), &map);
  }
  // What a pipeline of the user's does after its decoder shows only where its frames leave.
  return pass(lock, config_.pipeline.empty() && known->second.width > 0);
}

GstPadProbeReturn Gate::on_exit(GstPadProbeInfo* info) {
  const GstCaps* caps = caps_in(info);
  GstVideoInfo raw;
  if (!is_buffer(info) && (caps == nullptr || gst_video_info_from_caps(&raw, caps) == FALSE)) {
    return GST_PAD_PROBE_OK;
  }
  std::unique_lock lock(mutex_);
  if (caps != nullptr) {
    const Owned<GstCaps> readable(gst_caps_from_string(TARE_VIDEO_CAPS "; " TARE_CUDA_CAPS));
    raw_ = raw;
    is_converted_ = gst_caps_can_intersect(caps, readable.get()) == FALSE;
    if (rate_in(caps) > 0) rate_ = rate_in(caps);
    must_reckon_ = true;
    // VP9 and AV1 can change their size with no word to the demuxer.
    for (auto& [pad, header] : headers_) {
      if (!config_.pipeline.empty() && header.width > 0) continue;
      header.width = std::max<int64_t>(header.width, raw.width);
      header.height = std::max<int64_t>(header.height, raw.height);
      if (GST_VIDEO_INFO_IS_YUV(&raw)) {
        header.depth = std::max<int>(header.depth, GST_VIDEO_INFO_COMP_DEPTH(&raw, 0));
        header.chroma_format =
            std::max<int>(header.chroma_format, 3 - raw.finfo->w_sub[1] - raw.finfo->h_sub[1]);
      }
    }
  }
  return pass(lock, caps == nullptr);
}

// A stream that is refused stays here until its pipeline is stopped.
GstPadProbeReturn Gate::pass(std::unique_lock<std::mutex>& lock, bool is_known) {
  if (is_known && !std::exchange(has_header_, true)) event_.signal();
  if (is_known) changed_.wait(lock, [this] { return spare_ != nullptr || is_closed_; });
  if (spare_ != nullptr && refusal_.empty() && std::exchange(must_reckon_, false)) {
    const Demand wanted = reckon({threads_});
    if (wanted.bytes <= share_ || spare_->take(wanted.bytes - share_)) {
      share_ = std::max(share_, wanted.bytes);
    } else {
      refusal_ = fmt::format(
          "it is now {}, which takes {}. Its share of the memory budget is {}, and only {} is "
          "spare. Raise the budget, and memory-reserve to keep the models from using it up.",
          wanted.text, size_to_text(wanted.bytes), size_to_text(share_),
          size_to_text(spare_->left()));
      event_.signal();
    }
  }
  changed_.wait(lock, [this] { return refusal_.empty() || is_closed_; });
  return is_closed_ ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

int64_t Gate::transport_bytes() const {
  if (config_.file.empty()) return config_.uri.empty() ? 0 : kReadAheadBytes + kConnectionBytes;
  std::error_code absent;
  return index_bytes_ +
         std::min<uintmax_t>(std::filesystem::file_size(config_.file, absent), kReadAheadBytes);
}

// gst-libav holds on to the copy that it gave out of a frame for as long as it stores that frame.
int64_t Gate::decoder_bytes(StreamHeader header, Decoding decoding) const {
  if (!config_.uri.starts_with("rtsp")) header.reordered = header.reordered_in_file;
  if (decoding.in_hardware || decoder_ == Decoder::kHardware) {
    return header.decoder_bytes(1, kFramesOut + kHardwareSurfaces);
  }
  const int stored = std::max(header.references + header.reordered, 1) + decoding.threads - 1;
  // Deeper samples are converted to 8 bits, and it is those frames that go out.
  const int64_t converted = header.width * header.height * (header.chroma_format + 2) / 2;
  return header.decoder_bytes(decoding.threads,
                              kFramesOut + (decoder_ == Decoder::kLibav ? stored - 1 : 0)) +
         (header.depth > 8 ? kFramesOut * converted : 0);
}

Demand Gate::reckon(Decoding decoding) const {
  Demand demand = {.bytes = kSourceBytes + transport_bytes() + queue_bytes_,
                   .rate = rate_,
                   .is_on_gpu = uses_cuda_};
  for (const auto& [pad, header] : headers_) {
    demand.text = header.text();
    demand.bytes += decoder_bytes(header, decoding);
  }
  if (!raw_ || (!headers_.empty() && config_.pipeline.empty())) return demand;
  if (headers_.empty()) {
    demand.text = fmt::format("{}x{} {}", raw_->width, raw_->height, GST_VIDEO_INFO_NAME(&*raw_));
  }
  const int frames = kFramesOut + (config_.pipeline.empty() ? 0 : 1) +
                     (has_other_codec_ ? decoding.threads + 2 * kOtherReferences : 0) +
                     (config_.device.empty() ? 0 : kCameraBuffers);
  const int64_t converted = is_converted_ ? int64_t{4} * raw_->width * raw_->height : 0;
  demand.bytes += frames * static_cast<int64_t>(raw_->size) + kFramesOut * converted;
  return demand;
}

bool Gate::has_header() const {
  const std::lock_guard lock(mutex_);
  return has_header_;
}

std::optional<Size> Gate::frame_size() const {
  const std::lock_guard lock(mutex_);
  if (raw_) return Size{raw_->width, raw_->height};
  if (headers_.empty()) return std::nullopt;
  const StreamHeader& header = headers_.begin()->second;
  return Size{static_cast<int>(header.width), static_cast<int>(header.height)};
}

Demand Gate::demand(Decoding decoding) const {
  const std::lock_guard lock(mutex_);
  if (has_header_) return reckon(decoding);
  const StreamHeader usual = {.width = config_.width > 0 ? config_.width : 1920,
                              .height = config_.height > 0 ? config_.height : 1080,
                              .references = 4};
  return {"not seen, taken for " + usual.text(),
          kSourceBytes + transport_bytes() + decoder_bytes(usual, decoding),
          1.0 * config_.rate / config_.rate_divisor, false, true};
}

void Gate::admit(int threads, int64_t share, SpareMemory& spare) {
  const std::lock_guard lock(mutex_);
  threads_ = threads;
  share_ = share;
  spare_ = &spare;
  changed_.notify_all();
}

void Gate::give_back() {
  const std::lock_guard lock(mutex_);
  if (spare_ != nullptr) spare_->take(-std::exchange(share_, 0));
}

std::string Gate::refusal() const {
  const std::lock_guard lock(mutex_);
  return refusal_;
}

}  // namespace tare::gstreamer
