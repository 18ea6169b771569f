#include <png.h>

#include <algorithm>

#include "io/pictures/c_library.h"
#include "io/pictures/image.h"

namespace tare {
namespace {

constexpr png_byte kExifChunk[] = "eXIf";
constexpr size_t kLargestExif = 1 << 16;  // as in a JPEG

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
      png_set_keep_unknown_chunks(reader_.png, PNG_HANDLE_CHUNK_ALWAYS, kExifChunk, 1);
      png_set_chunk_malloc_max(reader_.png, kLargestExif);
      png_set_chunk_cache_max(reader_.png, 4);
      png_read_info(reader_.png, reader_.info);
      png_set_expand(reader_.png);
      png_set_gray_to_rgb(reader_.png);
      png_set_strip_alpha(reader_.png);
      passes_ = png_set_interlace_handling(reader_.png);
      png_read_update_info(reader_.png, reader_.info);
    });
    width = static_cast<int>(png_get_image_width(reader_.png, reader_.info));
    height = static_cast<int>(png_get_image_height(reader_.png, reader_.info));
    is_deep = png_get_bit_depth(reader_.png, reader_.info) == 16;
    row_bytes_ = png_get_rowbytes(reader_.png, reader_.info);
    ensure(row_bytes_ == width * (is_deep ? sizeof(DeepPixel) : sizeof(Pixel)), "rows are RGB");
    if (passes_ > 1) held_bytes = static_cast<int64_t>(row_bytes_) * height;

    png_unknown_chunkp chunks = nullptr;
    if (png_get_unknown_chunks(reader_.png, reader_.info, &chunks) == 0) return;
    std::vector<uint8_t> exif = {'E', 'x', 'i', 'f', 0, 0};
    exif.insert(exif.end(), chunks[0].data, chunks[0].data + chunks[0].size);
    orientation = exif_orientation(exif);
  }

  void next_row(std::span<DeepPixel> row) override {
    const size_t rows = passes_ > 1 ? height : 1;
    samples_.resize(rows * row_bytes_);
    // No row of an interlaced picture is complete before the last pass.
    for (size_t i = 0; (passes_ == 1 || y_ == 0) && i < passes_ * rows; ++i) {
      input_.attempt([&] { png_read_row(reader_.png, &samples_[i % rows * row_bytes_], nullptr); });
    }
    const uint8_t* from = &samples_[y_++ % rows * row_bytes_];
    for (DeepPixel& pixel : row) {
      for (uint16_t& sample : pixel) {
        sample = is_deep ? from[0] << 8 | from[1] : kLevel * from[0];
        from += is_deep ? 2 : 1;
      }
    }
  }

 private:
  CLibraryInput input_;
  Reader reader_;
  int passes_ = 1;
  size_t row_bytes_ = 0;
  std::vector<uint8_t> samples_;
  size_t y_ = 0;
};

// The library's bytes are gathered, and written between its calls, since no exception may cross it.
class PngEncoder {
 public:
  explicit PngEncoder(const std::string& path)
      : path_(path),
        file_(path),
        png_(png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, on_warning)),
        info_(png_create_info_struct(png_)) {}
  PngEncoder(const PngEncoder&) = delete;
  PngEncoder& operator=(const PngEncoder&) = delete;
  ~PngEncoder() { png_destroy_write_struct(&png_, &info_); }

  void start(int width, int height) {
    if (info_ == nullptr) throw std::bad_alloc();
    attempt([&] {
      const auto gather = [](png_structp png, png_bytep bytes, size_t size) {
        static_cast<std::string*>(png_get_io_ptr(png))
            ->append(reinterpret_cast<char*>(bytes), size);
      };
      png_set_write_fn(png_, &gathered_, gather, [](png_structp) {});
      png_set_compression_level(png_, 3);  // the default is slow on photographs
      png_set_IHDR(png_, info_, width, height, 8, PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
                   PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
      png_write_info(png_, info_);
    });
  }

  void write(const Canvas& band) {
    for (size_t first = 0; first < band.pixels.size(); first += band.width) {
      attempt([&] { png_write_row(png_, band.pixels[first].data()); });
    }
  }

  void finish() {
    attempt([&] { png_write_end(png_, nullptr); });
    file_.commit();
  }

 private:
  template <class Calls>
  void attempt(Calls calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) fail(ErrorCode::kSystem, "cannot encode {}", path_);
    calls();
    file_.write(std::as_bytes(std::span(gathered_)));
    gathered_.clear();
  }

  std::string path_;
  NewFile file_;
  std::string gathered_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

std::unique_ptr<ImageDecoder> open_png(std::shared_ptr<const File> file) {
  return std::make_unique<PngDecoder>(std::move(file));
}

void write_png(const std::string& path, int width, int height,
               const std::function<void(const WriteBand&)>& produce) {
  PngEncoder encoder(path);
  encoder.start(width, height);
  produce([&](const Canvas& band) { encoder.write(band); });
  encoder.finish();
}

}  // namespace tare
