#include "io/pictures/c_library.h"
#include "io/pictures/image.h"

// These need <cstdio> before them, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace tare {
namespace {

// Exif is a TIFF file: a byte order, the offset of a list, and entries of twelve bytes.
int exif_orientation(std::string_view segment) {
  constexpr std::string_view kStart("Exif\0\0", 6);
  constexpr uint32_t kOrientationTag = 0x112;
  if (!segment.starts_with(kStart)) return 1;
  const std::string_view tiff = segment.substr(kStart.size());
  const auto number = [&](size_t at, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (tiff[0] == 'M' ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const size_t list = number(4, 4);
  for (size_t i = 0; i < number(list, 2); ++i) {
    const size_t entry = list + 2 + 12 * i;
    const uint32_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) {
      return static_cast<int>(value);
    }
  }
  return 1;
}

[[noreturn]] void on_error(j_common_ptr info) {
  std::array<char, JMSG_LENGTH_MAX> message = {};
  info->err->format_message(info, message.data());
  static_cast<CLibraryInput*>(info->client_data)->give_up(message.data());
}

// To the library a cut file is worth only a warning, and the rest of the picture is grey.
void on_message(j_common_ptr info, int /*level*/) {
  const int code = info->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER) on_error(info);
}

// Apart from the decoder, so that it is released if that fails while it is being made.
struct Decompressor : jpeg_decompress_struct {
  Decompressor() : jpeg_decompress_struct{} {}
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(this); }
};

class JpegDecoder final : public ImageDecoder {
 public:
  explicit JpegDecoder(std::shared_ptr<const File> file) : input_(std::move(file)) {
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    info_.client_data = &input_;
    input_.attempt([&] {
      jpeg_create_decompress(&info_);
      jpeg_stdio_src(&info_, input_.stream());
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info_, TRUE);
    });
    width = static_cast<int>(info_.image_width);
    height = static_cast<int>(info_.image_height);
    for (const auto* at = info_.marker_list; at != nullptr && orientation == 1; at = at->next) {
      orientation = exif_orientation({reinterpret_cast<const char*>(at->data), at->data_length});
    }
    if (info_.out_color_space == JCS_CMYK) inks_.resize(width);
    if (inks_.empty()) info_.out_color_space = JCS_RGB;
  }

  void next_row(std::span<Pixel> row) override {
    JSAMPROW to = inks_.empty() ? row[0].data() : inks_[0].data();
    input_.attempt([&] {
      if (info_.output_scanline == 0) jpeg_start_decompress(&info_);
      jpeg_read_scanlines(&info_, &to, 1);
    });
    // By Adobe's convention, 255 is no ink.
    for (size_t x = 0; x < inks_.size(); ++x) {
      for (int c = 0; c < 3; ++c) row[x][c] = (inks_[x][c] * inks_[x][3] + 127) / 255;
    }
  }

 private:
  CLibraryInput input_;
  jpeg_error_mgr errors_ = {};
  Decompressor info_;
  std::vector<std::array<uint8_t, 4>> inks_;  // a row of a CMYK picture
};

}  // namespace

std::unique_ptr<ImageDecoder> open_jpeg(std::shared_ptr<const File> file) {
  return std::make_unique<JpegDecoder>(std::move(file));
}

}  // namespace tare
