#include "runner.h"

#include <algorithm>
#include <utility>

#include "errors.h"

namespace tare::python {
namespace {

constexpr uintptr_t kAlignment = 16;  // that Context::bind() asks for

nb::dlpack::dtype dlpack_type(DataType type) {
  using Code = nb::dlpack::dtype_code;
  Code code = Code::Int;
  if (traits_of(type).is_float) code = Code::Float;
  if (traits_of(type).lowest == 0) code = Code::UInt;
  if (type == DataType::kBfloat16) code = Code::Bfloat;
  if (type == DataType::kFloat8) code = static_cast<Code>(10);  // kDLFloat8_e4m3fn
  if (type == DataType::kBool) code = Code::Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(type)), 1};
}

bool is_usable(const nb::ndarray<nb::ro>& array, const Port& port) {
  if (array.dtype() != dlpack_type(port.type)) return false;
  if (array.size() == 0) return true;
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) > 1 && array.stride(axis) != stride) return false;
    stride *= static_cast<int64_t>(array.shape(axis));
  }
  return reinterpret_cast<uintptr_t>(array.data()) % kAlignment == 0;
}

bool is_on_host(const nb::ndarray<nb::ro>& array) {
  return array.device_type() == nb::device::cpu::value ||
         array.device_type() == nb::device::cuda_host::value;
}

std::span<std::byte> bytes_of(const nb::ndarray<nb::ro>& array) {
  return {static_cast<std::byte*>(const_cast<void*>(array.data())), array.nbytes()};
}

}  // namespace

Runner::Runner(Engine engine, int gpu, std::vector<int> counted_axes)
    : engine_(std::move(engine)),
      gpu_(gpu),
      counted_axes_(std::move(counted_axes)),
      context_(checked(engine_.create_context({.own_buffers = engine_.device() == Device::kCuda}))),
      inputs_(engine_.inputs().size()) {}

void Runner::attach(const Array& array, const Port& port) {
  const bool on_gpu = engine_.device() == Device::kCuda;
  if (!is_on_host(array)) {
    if (array.device_type() != nb::device::cuda::value &&
        array.device_type() != nb::device::cuda_managed::value) {
      refuse("'{}' is on neither the host nor an NVIDIA GPU (DLPack's device type {})", port.name,
             array.device_type());
    }
    if (!on_gpu || array.device_id() != gpu_) {
      refuse("'{}' is on GPU {}, but the engine is on {}", port.name, array.device_id(),
             on_gpu ? fmt::format("GPU {}", gpu_) : "the CPU");
    }
  }
  const bool is_copied = on_gpu && is_on_host(array);
  checked(
      context_.bind(port.name, is_copied || array.size() == 0 ? nullptr : bytes_of(array).data()));
}

bool Runner::set_input(size_t index, nb::handle value) {
  const Port& port = engine_.inputs().at(index);
  inputs_[index] = {};
  Array array;
  if (!nb::try_cast(value, array, false) || !array.is_valid() || !is_usable(array, port)) {
    return false;
  }
  checked(context_.set_shape(port.name, {array.shape_ptr(), array.ndim()}));
  attach(array, port);
  inputs_[index] = std::move(array);
  return true;
}

std::vector<Dims> Runner::output_shapes() {
  std::vector<Dims> shapes;
  for (size_t i = 0; i < counted_axes_.size(); ++i) {
    Dims& dims = shapes.emplace_back(found_shape(i));
    // What an earlier run found says nothing of this one.
    const Dims& most = engine_.outputs()[i].max;
    if (const int axis = counted_axes_[i]; axis >= 0)
      std::copy(most.begin() + axis, most.end(), dims.begin() + axis);
  }
  return shapes;
}

Dims Runner::found_shape(size_t index) {
  const auto dims = context_.shape(engine_.outputs().at(index).name);
  // Here the bad input is the caller's arrays, whose shapes do not go together.
  if (!dims && dims.error().code == ErrorCode::kBadInput) refuse("{}", dims.error().message);
  const std::span<const int64_t> found = checked(dims);
  return {found.begin(), found.end()};
}

void Runner::reset() { checked(context_.reset()); }

void Runner::run(const nb::list& outputs, std::optional<uintptr_t> stream) {
  const std::vector<Array> inputs = std::exchange(inputs_, std::vector<Array>(inputs_.size()));
  for (const Array& input : inputs) {
    if (!input.is_valid()) refuse("an input could not be made dense and aligned");
  }
  std::vector<Array> results;
  for (const nb::handle output : outputs) {
    const Port& port = engine_.outputs().at(results.size());
    results.push_back(nb::cast<Array>(output, false));
    if (!is_usable(results.back(), port)) refuse("the array for '{}' is not dense", port.name);
    attach(results.back(), port);
  }

  const nb::gil_scoped_release unlocked;
  if (stream) return checked(context_.enqueue(reinterpret_cast<Stream>(*stream)));
  if (engine_.device() == Device::kCpu) return checked(context_.run());

  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_on_host(inputs[i])) {
      checked(context_.write(engine_.inputs()[i].name, bytes_of(inputs[i])));
    }
  }
  checked(context_.run());
  for (size_t i = 0; i < results.size(); ++i) {
    const Port& port = engine_.outputs()[i];
    int64_t bytes = size_of(port.type);
    for (const int64_t extent : found_shape(i)) bytes *= extent;
    checked(context_.read(port.name, bytes_of(results[i]).first(bytes)));
  }
}

}  // namespace tare::python
