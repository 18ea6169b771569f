#include <png.h>

#include <algorithm>

#include "io/pictures/c_library.h"
#include "io/pictures/image.h"

namespace tare {
namespace {

[[noreturn]] void on_error(png_structp png, png_const_charp message) {
  static_cast<CLibraryInput*>(png_get_error_ptr(png))->give_up(message);
}

void on_warning(png_structp /*png*/, png_const_charp /*message*/) {}  // about colour profiles

// Apart from the decoder, so that it is released if that fails while it is being made.
struct Reader {
  explicit Reader(CLibraryInput& input)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, &input, on_error, on_warning)),
        info(png_create_info_struct(png)) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png;
  png_infop info;
};

class PngDecoder final : public ImageDecoder {
 public:
  explicit PngDecoder(std::shared_ptr<const File> file) : input_(std::move(file)), reader_(input_) {
    if (reader_.info == nullptr) throw std::bad_alloc();
    input_.attempt([&] {
      png_init_io(reader_.png, input_.stream());
      // Only the pixels matter, and the library would allocate whatever size another chunk claims.
      png_set_keep_unknown_chunks(reader_.png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(reader_.png, reader_.info);
      png_set_expand(reader_.png);
      png_set_scale_16(reader_.png);
      png_set_gray_to_rgb(reader_.png);
      png_set_strip_alpha(reader_.png);
      passes_ = png_set_interlace_handling(reader_.png);
      png_read_update_info(reader_.png, reader_.info);
    });
    width = static_cast<int>(png_get_image_width(reader_.png, reader_.info));
    height = static_cast<int>(png_get_image_height(reader_.png, reader_.info));
    ensure(png_get_rowbytes(reader_.png, reader_.info) == width * sizeof(Pixel), "rows are RGB");
  }

  void next_row(std::span<Pixel> row) override {
    if (passes_ == 1) return read_row(row[0]);
    // No row of an interlaced picture is complete before the last pass.
    if (y_ == 0) {
      whole_ = {width, height, std::vector<Pixel>(static_cast<size_t>(width) * height)};
      for (int i = 0; i < passes_ * height; ++i) read_row(whole_.at(0, i % height));
    }
    std::copy_n(&whole_.at(0, y_++), width, row.begin());
  }

 private:
  void read_row(Pixel& first) {
    input_.attempt([&] { png_read_row(reader_.png, first.data(), nullptr); });
  }

  CLibraryInput input_;
  Reader reader_;
  int passes_ = 1;
  Canvas whole_;
  int y_ = 0;
};

}  // namespace

std::unique_ptr<ImageDecoder> open_png(std::shared_ptr<const File> file) {
  return std::make_unique<PngDecoder>(std::move(file));
}

void write_png(const std::string& path, const Canvas& canvas) {
  png_image image = {.version = PNG_IMAGE_VERSION,
                     .width = static_cast<png_uint_32>(canvas.width),
                     .height = static_cast<png_uint_32>(canvas.height),
                     .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, canvas.pixels.data(), 0, nullptr) ==
      0) {
    fail(ErrorCode::kSystem, "cannot write {}: {}", path, image.message);
  }
  write_file(path, std::string_view(bytes).substr(0, size));
}

}  // namespace tare
