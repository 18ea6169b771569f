// What a compressed stream says of itself, as far as that decides its decoder's memory.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "gstreamer/support.h"

namespace tare::gstreamer {

struct StreamHeader {
  enum class Codec : uint8_t { kH264, kH265, kVp8, kVp9, kAv1, kMpeg };

  Codec codec = Codec::kH264;
  int64_t width = 0;
  int64_t height = 0;
  int chroma_format = 1;  // 0 none, 1 4:2:0, 2 4:2:2, 3 4:4:4
  int depth = 8;          // bits of a sample
  int references = 0;     // frames kept to predict others from
  int reordered = 0;      // others, that wait for their turn to be shown
  // Where a stream does not say, a decoder that is in no hurry waits for all that its level allows.
  int reordered_in_file = 0;
  int length_bytes = 0;  // of the length before each NAL unit; 0: they have start codes

  // Nothing for a codec that is not one of those, such as JPEG, whose frames stand alone.
  static std::optional<StreamHeader> of(const GstCaps* caps);
  // Takes in any sequence parameter set among a frame's bytes. False if there is none.
  bool update(std::span<const uint8_t> frame);

  // An estimate of a decoder's memory, with the copies of its frames that it has given out.
  int64_t decoder_bytes(int threads, int copies) const;
  std::string text() const;  // "1920x1080 H.264 with 4 reference frames"
};

}  // namespace tare::gstreamer
