#include "cuda/runtime/tensor_map.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/units.h"
#include "cuda/runtime/driver.h"

namespace tare::cuda {

#if CUDA_VERSION >= 12000
namespace {

constexpr size_t kMostAxes = 5;

template <class T, class Values>
std::array<T, kMostAxes> evaluated(const Values& values, SymbolValues symbols) {
  if (values.size() > kMostAxes) fail("a tensor map has more than {} axes", kMostAxes);
  std::array<T, kMostAxes> result = {};
  std::transform(values.begin(), values.end(), result.begin(),
                 [&](const Dim& value) { return static_cast<T>(value.at(symbols)); });
  return result;
}

CUtensorMapDataType element_type(DataType type) {
  switch (type) {
    case DataType::kFloat32: return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    case DataType::kFloat16: return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case DataType::kBfloat16: return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case DataType::kTf32: return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;  // float32, rounded as it loads
    case DataType::kInt64: return CU_TENSOR_MAP_DATA_TYPE_INT64;
    case DataType::kInt32: return CU_TENSOR_MAP_DATA_TYPE_INT32;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  }
}

CUtensorMapSwizzle swizzle(int bytes) {
  switch (bytes) {
    case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

// From the first element to the end of the last.
int64_t extent_in_bytes(const TensorMapRecipe& recipe, SymbolValues symbols) {
  int64_t bytes = recipe.sizes.front().at(symbols) * size_of(recipe.type);
  for (size_t axis = 1; axis < recipe.sizes.size() && axis <= recipe.strides.size(); ++axis) {
    bytes += (recipe.sizes[axis].at(symbols) - 1) * recipe.strides[axis - 1].at(symbols);
  }
  return bytes;
}

}  // namespace

void encode_tensor_map(const TensorMapRecipe& recipe, std::byte* view, SymbolValues symbols,
                       std::byte* to) {
  const auto rank = static_cast<cuuint32_t>(recipe.sizes.size());
  auto sizes = evaluated<cuuint64_t>(recipe.sizes, symbols);
  // A kernel that writes something may still have an empty input, which it then never loads.
  for (cuuint64_t& size : sizes) size = std::max<cuuint64_t>(size, 1);
  auto strides = evaluated<cuuint64_t>(recipe.strides, symbols);
  // The driver's manual wants strides to rise, even along axes of extent 1, where they mean
  // nothing.
  for (size_t axis = 2; axis < rank; ++axis) {
    if (sizes[axis] == 1) strides[axis - 1] = strides[axis - 2] * sizes[axis - 1];
  }
  const auto box = evaluated<cuuint32_t>(recipe.box, symbols);
  const auto steps = evaluated<cuuint32_t>(recipe.steps, symbols);
  std::byte* start = view + recipe.offset.at(symbols);

  CUtensorMap map;
  static_assert(sizeof map == kTensorMapBytes);
  if (recipe.lower_corner.empty()) {
    TARE_CU(cuTensorMapEncodeTiled, &map, element_type(recipe.type), rank, start, sizes.data(),
            strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
            swizzle(recipe.swizzle_bytes), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    const auto lower = evaluated<int>(recipe.lower_corner, symbols);
    const auto upper = evaluated<int>(recipe.upper_corner, symbols);
    TARE_CU(cuTensorMapEncodeIm2col, &map, element_type(recipe.type), rank, start, sizes.data(),
            strides.data(), lower.data(), upper.data(), box[0], box[1], steps.data(),
            CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle(recipe.swizzle_bytes),
            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  // Drivers up to 13.1 set a bit that is wrong for small tensors. CUTLASS clears it too.
  static const bool sets_wrong_bit = driver_version() <= 13010;
  if (sets_wrong_bit && extent_in_bytes(recipe, symbols) < 128 * kKiB) {
    map.opaque[1] &= ~(cuuint64_t{1} << 21);
  }
  std::memcpy(to, &map, sizeof map);
}
#else
void encode_tensor_map(const TensorMapRecipe&, std::byte*, SymbolValues, std::byte*) {
  fail(ErrorCode::kUnavailable,
       "this engine uses tensor maps, and tare was compiled with headers older than CUDA 12. "
       "Compile it with newer ones");
}
#endif

}  // namespace tare::cuda
