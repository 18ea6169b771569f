#include "io/tensors/tensor_proto.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/failure.h"
#include "graph/elements.h"

namespace tare {
namespace {

// By ONNX's number.
constexpr std::array<std::string_view, 27> kOnnxTypeNames = {
    "undefined",      "float32",  "uint8",        "int8",           "uint16",
    "int16",          "int32",    "int64",        "string",         "bool",
    "float16",        "float64",  "uint32",       "uint64",         "complex64",
    "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
    "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
    "uint2",          "int2"};
// In DataType's order.
constexpr std::array<int64_t, kTypeCount> kOnnxCodes = {1,  10, 7,  6, 3,  2, 9,  16, 5,
                                                        17, 22, 21, 1, 11, 4, 12, 13};

bool is_packed(DataType type) { return traits_of(type).bits == 4; }

// Four-bit elements, two to a byte and the low half first, as one to a byte.
class Unpacked final : public Constant {
 public:
  Unpacked(ConstantPtr bytes, DataType type, const Dims& dims)
      : Constant(type, dims), bytes_(std::move(bytes)) {}

  // The bytes keep the tensor's outer axes where its rows are whole bytes.
  static Dims packed_dims(Dims dims) {
    if (dims.empty() || dims.back() % 2 != 0) return {ceil_div(element_count(dims), 2)};
    dims.back() /= 2;
    return dims;
  }

  Array read(const Box& window) const override {
    Box wider = whole(to_shape(bytes_->dims()));
    Walk source = walk_of(dims(), window);
    const bool by_rows = !dims().empty() && dims().back() % 2 == 0;
    if (by_rows) {
      wider = window;
      wider.back() = {floor_div(window.back().begin, 2), ceil_div(window.back().end, 2)};
      Dims held = dims_at_max(shape_of(wider));
      held.back() *= 2;
      source = {strides_of(held), window.back().begin.constant() % 2};
    }
    const Array bytes = bytes_->read(wider);
    const Array halves(type(), {2 * bytes.count()});
    const int sign = type() == DataType::kInt4 ? 8 : 0;
    int8_t* to = halves.as<int8_t>().data();
    for (const uint8_t pair : bytes.as<uint8_t>()) {
      *to++ = static_cast<int8_t>(((pair & 15) ^ sign) - sign);
      *to++ = static_cast<int8_t>((pair >> 4 ^ sign) - sign);
    }
    Array result(type(), dims_at_max(shape_of(window)));
    copy(result.dims(), halves, source, result, {strides_of(result.dims())});
    return result;
  }

 private:
  ConstantPtr bytes_;
};

int64_t checked_count(const Dims& dims) {
  if (dims.size() > kMaxRank) {
    fail(ErrorCode::kUnsupported, "it has {} axes, and the limit is {}", dims.size(), kMaxRank);
  }
  for (const int64_t extent : dims) {
    if (extent < 0) fail("it has a negative extent: {}", text(dims));
  }
  return element_count(dims);
}

int64_t total_size(const std::vector<Extent>& pieces) {
  int64_t size = 0;
  for (const Extent& piece : pieces) size += piece.size();
  return size;
}

void check_raw_size(const TensorProto& tensor, int64_t size) {
  if (size == raw_size(tensor)) return;
  fail("{} {} takes {} bytes, but {} are stored", kOnnxTypeNames[tensor.type], text(tensor.dims),
       raw_size(tensor), size);
}

Array gathered(const TensorProto& tensor, WireFile& file, const std::vector<Extent>& pieces) {
  check_raw_size(tensor, total_size(pieces));
  Array array(from_onnx_type(tensor.type), tensor.dims);
  std::byte* to = array.bytes().data();
  for (const Extent& piece : pieces) {
    file.copy(piece, to);
    to += piece.size();
  }
  return array;
}

// Narrow integers and the bits of halves are each stored as one varint.
Array decoded(const TensorProto& tensor, WireFile& file) {
  const int64_t count = checked_count(tensor.dims);
  const auto mismatch = [&] {
    fail("it does not hold the {} elements of {}", count, text(tensor.dims));
  };
  if (count > total_size(tensor.varints)) mismatch();
  Array array(from_onnx_type(tensor.type), tensor.dims);
  const int64_t width = size_of(array.type());
  int64_t found = 0;
  for (Extent rest : tensor.varints) {
    while (rest.size() > 0) {
      if (found == count) mismatch();
      const uint64_t value = file.varint(rest);
      std::memcpy(array.bytes().data() + found++ * width, &value, width);
    }
  }
  if (found != count) mismatch();
  return array;
}

// A tensor of four-bit elements as the bytes that store it.
TensorProto as_bytes(TensorProto tensor) {
  checked_count(tensor.dims);
  tensor.type = to_onnx_type(DataType::kUint8);
  tensor.dims = Unpacked::packed_dims(tensor.dims);
  return tensor;
}

void parse_entry(Message message, std::map<std::string, std::string>& entries) {
  std::string key;
  std::string value;
  while (message.next()) {
    if (message.field() == 1) key = message.text();
    if (message.field() == 2) value = message.text();
  }
  entries[key] = value;
}

}  // namespace

DataType from_onnx_type(int64_t code) {
  const auto* found = std::find(kOnnxCodes.begin(), kOnnxCodes.end(), code);
  if (found != kOnnxCodes.end()) return static_cast<DataType>(found - kOnnxCodes.begin());
  if (code <= 0 || code >= std::ssize(kOnnxTypeNames)) fail("{} is not an element type", code);
  fail(ErrorCode::kUnsupported, "type {} is not supported", kOnnxTypeNames[code]);
}

int64_t to_onnx_type(DataType type) { return kOnnxCodes.at(static_cast<size_t>(type)); }

TensorProto TensorProto::parse(Message message) {
  enum : uint32_t {
    kDims = 1,
    kType = 2,
    kFloats = 4,
    kInt32s = 5,
    kInt64s = 7,
    kName = 8,
    kRaw = 9,
    kDoubles = 10,
    kUint64s = 11,
    kExternal = 13,
    kLocation = 14,
  };
  TensorProto tensor;
  while (message.next()) {
    switch (message.field()) {
      case kDims: message.append_to(tensor.dims); break;
      case kType: tensor.type = message.integer(); break;
      case kName: tensor.name = message.text(); break;
      case kRaw:
      case kFloats:
      case kDoubles: tensor.fixed.push_back(message.payload()); break;
      case kInt32s:
      case kUint64s:
      case kInt64s: tensor.varints.push_back(message.payload()); break;
      case kExternal: parse_entry(message.message(), tensor.external); break;
      case kLocation: tensor.is_external = message.integer() == 1; break;
      default: break;
    }
  }
  return tensor;
}

int64_t raw_size(const TensorProto& tensor) {
  const DataType type = from_onnx_type(tensor.type);
  return ceil_div(checked_multiply(checked_count(tensor.dims), traits_of(type).bits), 8);
}

ConstantPtr raw_constant(const TensorProto& tensor, const std::shared_ptr<const File>& file,
                         Extent bytes) {
  check_raw_size(tensor, bytes.size());
  const DataType type = from_onnx_type(tensor.type);
  if (!is_packed(type)) return Constant::in_file(file, bytes.begin, type, tensor.dims);
  return std::make_shared<Unpacked>(raw_constant(as_bytes(tensor), file, bytes), type, tensor.dims);
}

ConstantPtr inline_constant(const TensorProto& tensor, WireFile& file) {
  if (const DataType type = from_onnx_type(tensor.type); is_packed(type)) {
    return std::make_shared<Unpacked>(inline_constant(as_bytes(tensor), file), type, tensor.dims);
  }
  if (!tensor.varints.empty()) return Constant::of(decoded(tensor, file));
  if (tensor.fixed.size() == 1) return raw_constant(tensor, file.file(), tensor.fixed[0]);
  return Constant::of(gathered(tensor, file, tensor.fixed));
}

ConstantPtr open_tensor_proto(std::shared_ptr<const File> source) {
  WireFile file(std::move(source));
  return at_place(file.file()->path(), [&] {
    const TensorProto tensor = TensorProto::parse({file, file.whole()});
    if (tensor.type == 0) fail("not an ONNX TensorProto: it names no element type");
    if (tensor.is_external) fail("its elements are in another file; save it with them inside");
    return inline_constant(tensor, file);
  });
}

}  // namespace tare
