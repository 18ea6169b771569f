// How TensorRT's plain values cross into Python: as integers and tuples, which the package dresses.
#pragma once

#include <NvOnnxParser.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>

namespace nanobind::detail {

// A T that crosses as a Plain. `Converter` has to_plain() and from_plain(), which may refuse.
template <class T, class Plain, class Converter>
struct CasterThrough {
  NB_TYPE_CASTER(T, make_caster<Plain>::Name)

  bool from_python(handle given, uint32_t flags, cleanup_list* cleanup) noexcept {
    make_caster<Plain> plain;
    return plain.from_python(given, flags, cleanup) &&
           Converter::from_plain(plain.operator cast_t<Plain>(), value);
  }
  static handle from_cpp(const T& own, rv_policy policy, cleanup_list* cleanup) noexcept {
    return make_caster<Plain>::from_cpp(Converter::to_plain(own), policy, cleanup);
  }
};

struct AsPlain {
  using Integers = std::vector<int64_t>;
  using Span = std::tuple<int32_t, uintptr_t, int64_t>;  // type, address and count

  template <class Enum>
  static int32_t to_plain(Enum value) {
    return static_cast<int32_t>(value);
  }
  template <class Enum>
  static bool from_plain(int32_t plain, Enum& value) {
    value = static_cast<Enum>(plain);
    return true;
  }

  // Dims that are not known are one extent of INT64_MIN.
  static Integers to_plain(const nvinfer1::Dims& dims) {
    return dims.nbDims < 0 ? Integers{INT64_MIN} : Integers(dims.d, dims.d + dims.nbDims);
  }
  static bool from_plain(const Integers& plain, nvinfer1::Dims& dims) {
    if (plain.size() > nvinfer1::Dims::MAX_DIMS) return false;
    dims = {static_cast<int32_t>(plain.size()), {}};
    std::copy(plain.begin(), plain.end(), dims.d);
    return true;
  }

  static Integers to_plain(const nvinfer1::Permutation& axes) {
    return {std::begin(axes.order), std::end(axes.order)};
  }
  static bool from_plain(const Integers& plain, nvinfer1::Permutation& axes) {
    if (plain.size() > std::size(axes.order)) return false;
    axes = nvinfer1::detail::kSameOrder;
    std::copy(plain.begin(), plain.end(), axes.order);
    return true;
  }

  static Span to_plain(const nvinfer1::Weights& weights) {
    return {to_plain(weights.type), reinterpret_cast<uintptr_t>(weights.values), weights.count};
  }
  static bool from_plain(const Span& plain, nvinfer1::Weights& weights) {
    const auto [type, address, count] = plain;
    weights = {static_cast<nvinfer1::DataType>(type), reinterpret_cast<const void*>(address),
               count};
    return true;
  }
};

#define TARE_CROSSES_AS(Type, Plain) \
  template <>                        \
  struct type_caster<Type> : CasterThrough<Type, Plain, AsPlain> {}

TARE_CROSSES_AS(nvinfer1::Dims, AsPlain::Integers);
TARE_CROSSES_AS(nvinfer1::Permutation, AsPlain::Integers);
TARE_CROSSES_AS(nvinfer1::Weights, AsPlain::Span);
TARE_CROSSES_AS(nvonnxparser::ErrorCode, int32_t);
TARE_CROSSES_AS(nvinfer1::ActivationType, int32_t);
TARE_CROSSES_AS(nvinfer1::BoundingBoxFormat, int32_t);
TARE_CROSSES_AS(nvinfer1::DataType, int32_t);
TARE_CROSSES_AS(nvinfer1::DeviceType, int32_t);
TARE_CROSSES_AS(nvinfer1::ElementWiseOperation, int32_t);
TARE_CROSSES_AS(nvinfer1::EngineCapability, int32_t);
TARE_CROSSES_AS(nvinfer1::ExecutionContextAllocationStrategy, int32_t);
TARE_CROSSES_AS(nvinfer1::FillOperation, int32_t);
TARE_CROSSES_AS(nvinfer1::GatherMode, int32_t);
TARE_CROSSES_AS(nvinfer1::HardwareCompatibilityLevel, int32_t);
TARE_CROSSES_AS(nvinfer1::InterpolationMode, int32_t);
TARE_CROSSES_AS(nvinfer1::LayerInformationFormat, int32_t);
TARE_CROSSES_AS(nvinfer1::LayerType, int32_t);
TARE_CROSSES_AS(nvinfer1::LoopOutput, int32_t);
TARE_CROSSES_AS(nvinfer1::MatrixOperation, int32_t);
TARE_CROSSES_AS(nvinfer1::MemoryPoolType, int32_t);
TARE_CROSSES_AS(nvinfer1::OptProfileSelector, int32_t);
TARE_CROSSES_AS(nvinfer1::PaddingMode, int32_t);
TARE_CROSSES_AS(nvinfer1::PoolingType, int32_t);
TARE_CROSSES_AS(nvinfer1::PreviewFeature, int32_t);
TARE_CROSSES_AS(nvinfer1::ProfilingVerbosity, int32_t);
TARE_CROSSES_AS(nvinfer1::ReduceOperation, int32_t);
TARE_CROSSES_AS(nvinfer1::ResizeCoordinateTransformation, int32_t);
TARE_CROSSES_AS(nvinfer1::ResizeRoundMode, int32_t);
TARE_CROSSES_AS(nvinfer1::ResizeSelector, int32_t);
TARE_CROSSES_AS(nvinfer1::SampleMode, int32_t);
TARE_CROSSES_AS(nvinfer1::ScaleMode, int32_t);
TARE_CROSSES_AS(nvinfer1::ScatterMode, int32_t);
TARE_CROSSES_AS(nvinfer1::TensorIOMode, int32_t);
TARE_CROSSES_AS(nvinfer1::TensorLocation, int32_t);
TARE_CROSSES_AS(nvinfer1::TopKOperation, int32_t);
TARE_CROSSES_AS(nvinfer1::TripLimit, int32_t);
TARE_CROSSES_AS(nvinfer1::UnaryOperation, int32_t);

}  // namespace nanobind::detail

// In a chain of calls on the class C. What a call points to stays its owner's, unless it is new.
#define TARE_CALL(name) def(#name, &C::name, nanobind::rv_policy::reference)
#define TARE_NEW(name) def(#name, &C::name, nanobind::rv_policy::take_ownership)
#define TARE_BOTH(Name) TARE_CALL(get##Name).TARE_CALL(set##Name)

namespace tare::tensorrt {

namespace nb = nanobind;
using namespace nvinfer1;

using Address = uintptr_t;
template <class Pointer = void*>
Pointer at(Address address) {
  return reinterpret_cast<Pointer>(address);
}

// Not bound themselves, since nanobind would ask for the RTTI that plugins are often built without.
struct Creator {
  IPluginCreator* creator;
};
struct Plugin {
  std::shared_ptr<IPluginV2> plugin;
};

void bind_network(nb::module_& module);

}  // namespace tare::tensorrt
