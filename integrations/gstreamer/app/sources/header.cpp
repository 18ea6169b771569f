#include "gstreamer/app/sources/header.h"

#include <algorithm>
#include <array>

namespace tare::gstreamer {
namespace {

using ByteSpan = std::span<const uint8_t>;
using StreamCodec = StreamHeader::Codec;

constexpr int kMostStoredFrames = 16;  // by both standards
constexpr int kUsualReordering = 2;

struct CodecTraits {
  const char* media_type;
  const char* name;
  int references;  // the most, or until a header says
  int reordered;
  // Measured with libavcodec and libvpx, in bytes for each pixel: the motion vectors that go with a
  // frame in the decoder, and each thread's tables.
  double with_frame;
  double with_thread;
};

// In the order of StreamHeader::Codec.
constexpr std::array<CodecTraits, 6> kCodecs = {{
    {"video/x-h264", "H.264", 4, kUsualReordering, 0.56, 0.45},
    {"video/x-h265", "H.265", 4, kUsualReordering, 0.8, 0.9},
    {"video/x-vp8", "VP8", 3, 1, 0.1, 1},
    {"video/x-vp9", "VP9", 8, 0, 0.4, 1},
    {"video/x-av1", "AV1", 8, 0, 1, 4},
    {"video/mpeg", "MPEG", 2, 0, 0.3, 1},
}};

// A NAL unit's bits, less the bytes that keep it from imitating a start code. Past the end they
// are zeros, and has_failed().
class NalReader {
 public:
  explicit NalReader(ByteSpan bytes) : bytes_(bytes) {}

  bool has_failed() const { return has_failed_; }

  bool flag() {
    if (left_ == 0) {
      if (zeros_ >= 2 && !bytes_.empty() && bytes_[0] == 3) next_byte();
      next_byte();
      left_ = 8;
    }
    return ((byte_ >> --left_) & 1) != 0;
  }

  int64_t bits(int count) {
    uint64_t value = 0;
    while (count-- > 0) value = value << 1 | (flag() ? 1 : 0);
    return static_cast<int64_t>(value);
  }

  // In the exponential Golomb code. One above `most` is damage.
  int64_t number(int64_t most = UINT32_MAX) {
    int zeros = 0;
    while (zeros <= 32 && !flag()) ++zeros;
    const int64_t value = (int64_t{1} << zeros) - 1 + bits(zeros);
    has_failed_ |= value > most;
    return has_failed_ ? 0 : value;
  }

  void skip_numbers(int64_t count) {
    while (count-- > 0) number();
  }

 private:
  void next_byte() {
    has_failed_ |= bytes_.empty();
    byte_ = bytes_.empty() ? 0 : bytes_[0];
    zeros_ = byte_ == 0 ? zeros_ + 1 : 0;
    bytes_ = bytes_.subspan(bytes_.empty() ? 0 : 1);
  }

  ByteSpan bytes_;
  uint8_t byte_ = 0;
  int left_ = 0;
  int zeros_ = 0;
  bool has_failed_ = false;
};

void skip_scaling_list(NalReader& in, int size) {
  for (int64_t scale = 8; size-- > 0 && scale != 0;) {
    const int64_t code = in.number(256);
    scale = (scale + (code % 2 == 1 ? (code + 1) / 2 : -code / 2) + 256) % 256;
  }
}

bool skip_hrd_parameters(NalReader& in) {
  if (!in.flag()) return false;
  const int64_t buffers = in.number(31) + 1;
  in.bits(8);
  for (int i = 0; i < buffers; ++i) {
    in.skip_numbers(2);
    in.flag();
  }
  in.bits(20);
  return true;
}

// How many frames are stored besides the references. H.264's vui_parameters() may end with that.
std::optional<int> reordering_in_vui(NalReader in, int references) {
  constexpr int kExtendedAspect = 255;
  if (!in.flag()) return {};
  if (in.flag() && in.bits(8) == kExtendedAspect) in.bits(32);
  if (in.flag()) in.flag();  // overscan
  if (in.flag()) {           // the video's signal type
    in.bits(4);
    if (in.flag()) in.bits(24);
  }
  if (in.flag()) in.skip_numbers(2);  // the chroma's place
  if (in.flag()) in.bits(65);         // timing
  const bool has_first = skip_hrd_parameters(in);
  if (skip_hrd_parameters(in) || has_first) in.flag();
  in.flag();
  if (!in.flag()) return {};
  in.flag();
  in.skip_numbers(4);
  const int64_t reordered = in.number(kMostStoredFrames);
  const int64_t stored = std::max(in.number(kMostStoredFrames), reordered);
  if (in.has_failed()) return {};
  return std::clamp<int64_t>(stored - references, 0, reordered);
}

// The most that a decoder may have to store: H.264, table A-1.
int frames_at_level(int64_t level, const StreamHeader& header) {
  constexpr auto kMacroblocks = std::to_array<std::pair<int, int>>({{11, 900},
                                                                    {20, 2376},
                                                                    {21, 4752},
                                                                    {30, 8100},
                                                                    {31, 18000},
                                                                    {32, 20480},
                                                                    {41, 32768},
                                                                    {42, 34816},
                                                                    {50, 110400},
                                                                    {52, 184320}});
  for (const auto& [highest, macroblocks] : kMacroblocks) {
    if (level > highest) continue;
    return std::min<int64_t>(256 * macroblocks / (header.width * header.height), kMostStoredFrames);
  }
  return kMostStoredFrames;
}

// H.264, 7.3.2.1.1.
void read_h264_sps(NalReader& in, StreamHeader& header) {
  constexpr std::array kHighProfiles = {44,  83,  86,  100, 110, 118, 122,
                                        128, 134, 135, 138, 139, 244};
  constexpr int kBaseline = 66;
  const int64_t profile = in.bits(8);
  in.bits(8);
  const int64_t level = in.bits(8);
  in.number();
  header.chroma_format = 1;
  header.depth = 8;
  if (std::count(kHighProfiles.begin(), kHighProfiles.end(), profile) > 0) {
    header.chroma_format = static_cast<int>(in.number(3));
    if (header.chroma_format == 3) in.flag();
    header.depth = 8 + static_cast<int>(in.number(8));
    in.number();
    in.flag();
    const int lists = !in.flag() ? 0 : header.chroma_format == 3 ? 12 : 8;
    for (int i = 0; i < lists; ++i) {
      if (in.flag()) skip_scaling_list(in, i < 6 ? 16 : 64);
    }
  }
  in.number();
  const int64_t order_type = in.number(2);
  if (order_type == 0) in.number();
  if (order_type == 1) {
    in.flag();
    in.skip_numbers(2);
    in.skip_numbers(in.number(255));
  }
  header.references = static_cast<int>(in.number(kMostStoredFrames));
  in.flag();
  header.width = 16 * (in.number(vision::kMaxSide) + 1);
  header.height = 16 * (in.number(vision::kMaxSide) + 1);
  if (!in.flag()) {  // it counts a field's rows
    header.height *= 2;
    in.flag();
  }
  in.flag();
  if (in.flag()) in.skip_numbers(4);  // cropping
  const std::optional<int> stated = reordering_in_vui(in, header.references);
  const bool is_in_order = order_type == 2 || profile == kBaseline;
  header.reordered = stated.value_or(is_in_order ? 0 : kUsualReordering);
  header.reordered_in_file = stated.value_or(
      std::max(frames_at_level(level, header) - header.references, header.reordered));
}

// H.265, 7.3.2.2.
void read_h265_sps(NalReader& in, StreamHeader& header) {
  constexpr int kProfileBits = 88;
  in.bits(4);
  const int64_t sub_layers = in.bits(3);
  in.bits(1 + kProfileBits + 8);
  int further_bits = 0;
  for (int i = 0; sub_layers > 0 && i < 8; ++i) {
    const int64_t present = in.bits(2);  // a profile, and a level
    if (i < sub_layers) further_bits += ((present & 2) != 0 ? kProfileBits : 0) + (present & 1) * 8;
  }
  in.bits(further_bits);
  in.number();
  header.chroma_format = static_cast<int>(in.number(3));
  if (header.chroma_format == 3) in.flag();
  header.width = in.number(16 * vision::kMaxSide);
  header.height = in.number(16 * vision::kMaxSide);
  if (in.flag()) in.skip_numbers(4);  // cropping
  header.depth = 8 + static_cast<int>(in.number(8));
  in.skip_numbers(2);
  if (in.flag()) in.skip_numbers(3 * sub_layers);  // the highest layer needs the most
  header.references = static_cast<int>(in.number(kMostStoredFrames));
  header.reordered = header.reordered_in_file = 0;  // that counts both
}

// Of several parameter sets, any may come into use, so the costliest counts.
class SpsFinder {
 public:
  explicit SpsFinder(StreamHeader& header) : header_(header) {}

  bool has_found() const { return has_found_; }

  // False at a slice, since a frame's parameter sets come before those.
  bool offer(ByteSpan unit) {
    if (unit.size() < 2) return true;
    const bool is_h264 = header_.codec == StreamCodec::kH264;
    const int type = is_h264 ? unit[0] & 31 : (unit[0] >> 1) & 63;
    if (type != (is_h264 ? 7 : 33)) return is_h264 ? type == 0 || type > 5 : type >= 32;
    StreamHeader read = header_;
    NalReader in(unit.subspan(is_h264 ? 1 : 2));
    (is_h264 ? read_h264_sps : read_h265_sps)(in, read);
    if (in.has_failed()) return true;
    if (!has_found_ || cost(read) > cost(header_)) header_ = read;
    has_found_ = true;
    return true;
  }

  // Offers up to `count` units that each follow their length, and gives what is left.
  ByteSpan offer_counted(ByteSpan bytes, size_t length_bytes, int count) {
    while (count-- > 0 && bytes.size() > length_bytes) {
      size_t length = 0;
      for (size_t i = 0; i < length_bytes; ++i) length = length << 8 | bytes[i];
      length = std::min(length, bytes.size() - length_bytes);
      if (!offer(bytes.subspan(length_bytes, length))) return {};
      bytes = bytes.subspan(length_bytes + length);
    }
    return bytes;
  }

  void offer_delimited(ByteSpan bytes) {
    constexpr std::array<uint8_t, 3> kStart = {0, 0, 1};
    for (auto at = bytes.begin();
         (at = std::search(at, bytes.end(), kStart.begin(), kStart.end())) != bytes.end();) {
      at += kStart.size();
      if (!offer({at, bytes.end()})) return;
    }
  }

  // ISO 14496-15's avcC and hvcC.
  void offer_record(ByteSpan record) {
    const bool is_h264 = header_.codec == StreamCodec::kH264;
    const size_t fixed = is_h264 ? 6 : 23;
    if (record.size() < fixed) return;
    header_.length_bytes = (record[fixed - 2] & 3) + 1;
    const int count = record[fixed - 1];
    record = record.subspan(fixed);
    if (is_h264) offer_counted(record, 2, count & 31);
    for (int i = 0; !is_h264 && i < count && record.size() > 3; ++i) {
      record = offer_counted(record.subspan(3), 2, record[1] << 8 | record[2]);
    }
  }

 private:
  static int64_t cost(const StreamHeader& header) {
    return header.decoder_bytes(1, header.reordered_in_file);
  }

  StreamHeader& header_;
  bool has_found_ = false;
};

bool has_nal_units(StreamCodec codec) {
  return codec == StreamCodec::kH264 || codec == StreamCodec::kH265;
}

}  // namespace

std::optional<StreamHeader> StreamHeader::of(const GstCaps* caps) {
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  const auto* traits = std::find_if(kCodecs.begin(), kCodecs.end(), [&](const CodecTraits& each) {
    return gst_structure_has_name(fields, each.media_type);
  });
  if (traits == kCodecs.end()) return {};
  int width = 0;
  int height = 0;
  guint depth = 8;
  gst_structure_get_int(fields, "width", &width);
  gst_structure_get_int(fields, "height", &height);
  gst_structure_get_uint(fields, "bit-depth-luma", &depth);
  const char* chroma = gst_structure_get_string(fields, "chroma-format");
  StreamHeader header = {.codec = static_cast<Codec>(traits - kCodecs.begin()),
                         .width = std::clamp(width, 0, 16 * vision::kMaxSide),
                         .height = std::clamp(height, 0, 16 * vision::kMaxSide),
                         .chroma_format = g_strcmp0(chroma, "4:4:4") == 0   ? 3
                                          : g_strcmp0(chroma, "4:2:2") == 0 ? 2
                                                                            : 1,
                         .depth = static_cast<int>(depth),
                         .references = traits->references,
                         .reordered = traits->reordered,
                         .reordered_in_file = traits->reordered};
  const GValue* record = gst_structure_get_value(fields, "codec_data");
  GstMapInfo map;
  if (has_nal_units(header.codec) && record != nullptr && GST_VALUE_HOLDS_BUFFER(record) &&
      gst_buffer_map(gst_value_get_buffer(record), &map, GST_MAP_READ) != FALSE) {
    SpsFinder(header).offer_record({map.data, map.size});
    gst_buffer_unmap(gst_value_get_buffer(record), &map);
  }
  return header;
}

bool StreamHeader::update(std::span<const uint8_t> frame) {
  if (!has_nal_units(codec)) return false;
  SpsFinder finder(*this);
  if (length_bytes > 0) {
    finder.offer_counted(frame, length_bytes, INT_MAX);
  } else {
    finder.offer_delimited(frame);
  }
  return finder.has_found();
}

int64_t StreamHeader::decoder_bytes(int threads, int copies) const {
  constexpr std::array kSamplesPerPixel = {1.5, 1.5, 2.0, 3.0};
  constexpr int64_t kThreadBytes = 768 * kKiB;
  const CodecTraits& traits = kCodecs[static_cast<int>(codec)];
  // Rows are padded for vector instructions, and there are a few more of them.
  const auto pixels =
      static_cast<double>((width + 127) / 128 * 128 * ((height + 15) / 16 * 16 + 4));
  const double samples = kSamplesPerPixel[chroma_format];
  // A further thread has a frame of its own, and keeps one that the others are done with.
  const int held = references + reordered + (threads == 1 ? 1 : 2 * threads);
  const double per_pixel = (held + copies) * samples * (depth > 8 ? 2 : 1) +
                           held * traits.with_frame + threads * traits.with_thread;
  return static_cast<int64_t>(pixels * per_pixel) + (threads == 1 ? 2 : threads + 2) * kThreadBytes;
}

std::string StreamHeader::text() const {
  return fmt::format("{}x{} {}{} with {} reference frame{}", width, height,
                     depth > 8 ? fmt::format("{}-bit ", depth) : "",
                     kCodecs[static_cast<int>(codec)].name, references, references == 1 ? "" : "s");
}

}  // namespace tare::gstreamer
