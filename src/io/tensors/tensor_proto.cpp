#include "io/tensors/tensor_proto.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/failure.h"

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
constexpr std::array<int64_t, 7> kOnnxCodes = {1, 10, 7, 6, 3, 2, 9};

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
  std::vector<double> doubles(tensor.type == kOnnxFloat64 ? array.count() : 0);
  std::byte* to =
      doubles.empty() ? array.bytes().data() : reinterpret_cast<std::byte*>(&doubles[0]);
  for (const Extent& piece : pieces) {
    file.copy(piece, to);
    to += piece.size();
  }
  std::copy(doubles.begin(), doubles.end(), array.as<float>().begin());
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
  if (code == kOnnxFloat64) return DataType::kFloat32;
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
      case kInt64s: tensor.varints.push_back(message.payload()); break;
      case kExternal: parse_entry(message.message(), tensor.external); break;
      case kLocation: tensor.is_external = message.integer() == 1; break;
      default: break;
    }
  }
  return tensor;
}

int64_t raw_size(const TensorProto& tensor) {
  const int64_t width = tensor.type == kOnnxFloat64 ? 8 : size_of(from_onnx_type(tensor.type));
  return checked_multiply(checked_count(tensor.dims), width);
}

ConstantPtr raw_constant(const TensorProto& tensor, const std::shared_ptr<const File>& file,
                         Extent bytes) {
  check_raw_size(tensor, bytes.size());
  if (tensor.type != kOnnxFloat64) {
    return Constant::in_file(file, bytes.begin, from_onnx_type(tensor.type), tensor.dims);
  }
  WireFile wire(file);
  return Constant::of(gathered(tensor, wire, {bytes}));
}

ConstantPtr inline_constant(const TensorProto& tensor, WireFile& file) {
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
