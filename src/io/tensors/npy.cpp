#include "io/tensors/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <limits>

#include "base/failure.h"
#include "io/tensors/runs.h"

namespace tare {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = 1 << 16;

struct Encoding {
  std::string_view code;  // a kind and a size in bytes
  DataType type;

  int64_t size() const { return code[1] - '0'; }
};

constexpr auto kEncodings = std::to_array<Encoding>({
    {"f4", DataType::kFloat32},
    {"f2", DataType::kFloat16},
    {"i8", DataType::kInt64},
    {"i4", DataType::kInt32},
    {"i1", DataType::kInt8},
    {"u1", DataType::kUint8},
    {"b1", DataType::kBool},
    {"f8", DataType::kFloat64},
    {"i2", DataType::kInt16},
    {"u2", DataType::kUint16},
    {"u4", DataType::kUint32},
    {"u8", DataType::kUint64},
});

struct Header {
  Encoding encoding;
  bool big_endian = false;
  bool column_major = false;
  Dims dims = {};
  int64_t end = 0;  // where the elements start
};

// What follows a key in Python's text of a dictionary, which has lost its blanks and double quotes.
std::string_view value_of(std::string_view text, std::string_view key) {
  const std::string start = fmt::format("'{}':", key);
  const size_t at = text.find(start);
  if (at == text.npos) fail("its header has no '{}'", key);
  return text.substr(at + start.size());
}

void parse_type(std::string_view value, Header& header) {
  if (!value.starts_with('\'')) fail("it holds records; save one plain array of numbers");
  const std::string_view written = value.substr(1, value.find('\'', 1) - 1);
  const std::string_view code =
      written.substr(std::min(written.find_first_not_of("<>|="), written.size()));
  const auto* found = std::find_if(kEncodings.begin(), kEncodings.end(),
                                   [&](const Encoding& known) { return known.code == code; });
  if (found == kEncodings.end()) {
    fail(ErrorCode::kUnsupported, "its type is '{}'; save it as floats, integers or bool",
         written.substr(0, 16));
  }
  header.encoding = *found;
  header.big_endian = written.starts_with('>');
}

Dims parse_shape(std::string_view value) {
  Dims dims;
  if (!value.starts_with('(')) fail("its header has no shape");
  for (value.remove_prefix(1); !value.starts_with(')');) {
    int64_t extent = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), extent);
    if (error != std::errc() || extent < 0 || extent > kMaxElements) fail("its shape is malformed");
    if (std::ssize(dims) == kMaxRank) fail("it has more than {} axes", kMaxRank);
    dims.push_back(extent);
    value.remove_prefix(end - value.data());
    if (value.starts_with('L')) value.remove_prefix(1);  // from Python 2
    if (value.starts_with(',')) value.remove_prefix(1);
  }
  return dims;
}

std::string read_text(const File& file, int64_t offset, int64_t bytes) {
  if (offset + bytes > file.size()) fail("it is cut short within its header");
  std::string text(bytes, '\0');
  file.read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

Header read_header(const File& file) {
  const int format = static_cast<uint8_t>(read_text(file, kMagic.size(), 1)[0]);
  if (format < 1 || format > 3) fail(ErrorCode::kUnsupported, "its format, {}, is unknown", format);
  const std::string length_bytes = read_text(file, kMagic.size() + 2, format == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kMaxHeaderBytes) fail("its header is over {} bytes", kMaxHeaderBytes);

  const int64_t start = std::ssize(kMagic) + 2 + std::ssize(length_bytes);
  std::string text = read_text(file, start, length);
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n' || c == '\t'; });
  std::replace(text.begin(), text.end(), '"', '\'');
  Header header = {.column_major = value_of(text, "fortran_order").starts_with("True"),
                   .dims = parse_shape(value_of(text, "shape")),
                   .end = start + length};
  parse_type(value_of(text, "descr"), header);

  const int64_t bytes = checked_multiply(element_count(header.dims), header.encoding.size());
  if (file.size() - header.end < bytes) {
    fail("it is cut short: the shape {} calls for {} bytes of elements, and it has {}",
         tare::text(header.dims), bytes, file.size() - header.end);
  }
  return header;
}

class NpyElements final : public Constant {
 public:
  NpyElements(std::shared_ptr<const File> file, const Header& header)
      : Constant(header.encoding.type, header.dims), file_(std::move(file)), header_(header) {}

  Array read(const Box& window) const override {
    if (!header_.column_major) return read_row_major(dims(), window);
    const Array turned =
        read_row_major({dims().rbegin(), dims().rend()}, {window.rbegin(), window.rend()});
    Array array(type(), {turned.dims().rbegin(), turned.dims().rend()});
    const Dims strides = strides_of(turned.dims());
    copy(array.dims(), turned, {{strides.rbegin(), strides.rend()}}, array,
         {strides_of(array.dims())});
    return array;
  }

 private:
  Array read_row_major(const Dims& stored, const Box& window) const {
    Array array(type(), dims_at_max(shape_of(window)));
    const int64_t size = size_of(type());
    const std::span<std::byte> raw = array.bytes();
    for_each_run(stored, window, [&](int64_t from, int64_t to, int64_t count) {
      file_->read(header_.end + from * size, raw.subspan(to * size, count * size));
    });
    for (auto at = raw.begin(); header_.big_endian && at != raw.end(); at += size) {
      std::reverse(at, at + size);
    }
    if (type() == DataType::kBool) return array.converted(DataType::kUint8).converted(type());
    return array;
  }

  std::shared_ptr<const File> file_;
  Header header_;
};

}  // namespace

bool is_npy(const File& file) {
  return file.size() >= std::ssize(kMagic) && read_text(file, 0, kMagic.size()) == kMagic;
}

Npy open_npy(std::shared_ptr<const File> file) {
  const Header header = at_place(file->path(), [&] { return read_header(*file); });
  return {std::make_shared<NpyElements>(std::move(file), header), header.column_major};
}

DataType npy_type(DataType type) {
  if (type == DataType::kInt4) return DataType::kInt8;
  if (type == DataType::kUint4) return DataType::kUint8;
  return type == DataType::kBfloat16 || type == DataType::kFloat8 ? DataType::kFloat32 : type;
}

std::string npy_header(DataType type, std::span<const int64_t> dims) {
  const auto* encoding = std::find_if(kEncodings.begin(), kEncodings.end(),
                                      [&](const Encoding& known) { return known.type == type; });
  if (encoding == kEncodings.end()) fail("a .npy file cannot hold {}", name_of(type));
  std::string shape;
  for (const int64_t extent : dims) shape += fmt::format("{}, ", extent);
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 size_of(type) == 1 ? '|' : '<', encoding->code, shape);
  const int64_t before = std::ssize(kMagic) + 4;
  text.resize(round_up(before + std::ssize(text) + 1, 64) - before - 1, ' ');
  text += '\n';
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace tare
