#include "io/pictures/c_library.h"
#include "io/pictures/image.h"

// These need <cstdio> before them, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace tare {
namespace {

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
      orientation = exif_orientation({at->data, at->data_length});
    }
    if (info_.out_color_space != JCS_CMYK) info_.out_color_space = JCS_RGB;
    samples_.resize(static_cast<size_t>(width) * (info_.out_color_space == JCS_CMYK ? 4 : 3));
    if (jpeg_has_multiple_scans(&info_) == FALSE) return;
    for (const jpeg_component_info& each : std::span(info_.comp_info, info_.num_components)) {
      held_bytes += int64_t{sizeof(JBLOCK)} * (each.width_in_blocks + each.h_samp_factor) *
                    (each.height_in_blocks + each.v_samp_factor);
    }
  }

  void next_row(std::span<DeepPixel> row) override {
    JSAMPROW from = samples_.data();
    input_.attempt([&] {
      if (info_.output_scanline == 0) jpeg_start_decompress(&info_);
      jpeg_read_scanlines(&info_, &from, 1);
    });
    const bool is_ink = info_.out_color_space == JCS_CMYK;  // by Adobe's convention, 255 is none
    for (DeepPixel& pixel : row) {
      for (int c = 0; c < 3; ++c) {
        pixel[c] = kLevel * (is_ink ? (from[c] * from[3] + 127) / 255 : from[c]);
      }
      from += is_ink ? 4 : 3;
    }
  }

 private:
  CLibraryInput input_;
  jpeg_error_mgr errors_ = {};
  Decompressor info_;
  std::vector<uint8_t> samples_;  // a row
};

}  // namespace

std::unique_ptr<ImageDecoder> open_jpeg(std::shared_ptr<const File> file) {
  return std::make_unique<JpegDecoder>(std::move(file));
}

}  // namespace tare
