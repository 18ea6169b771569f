#include "vision/decode/outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/dim.h"
#include "base/element.h"
#include "base/failure.h"
#include "base/units.h"

namespace tare::vision {
namespace {

bool is_read_in_place(const Output& output, Device device) {
  return device == Device::kCpu && output.type == DataType::kFloat32;
}

}  // namespace

std::string shapes_of(Outputs outputs) {
  std::string shapes;
  for (const Output& output : outputs) {
    shapes += fmt::format("{}'{}' {}", shapes.empty() ? "" : ", ", output.name, text(output.dims));
  }
  return shapes;
}

bool is_called(const Output& output, std::string_view word) {
  const auto same = [](unsigned char letter, char lower) { return std::tolower(letter) == lower; };
  return std::search(output.name.begin(), output.name.end(), word.begin(), word.end(), same) !=
         output.name.end();
}

int64_t bytes_of(const Output& output) { return element_count(output.dims) * size_of(output.type); }

OutputReader::OutputReader(std::vector<Output> shapes, Device device)
    : outputs_(std::move(shapes)), device_(device) {
  for (const Output& output : outputs_) {
    floats_.emplace_back(is_read_in_place(output, device_) ? 0 : element_count(output.dims));
  }
}

int64_t OutputReader::buffer_bytes(Outputs shapes, Device device) {
  int64_t count = 0;
  for (const Output& output : shapes)
    count += is_read_in_place(output, device) ? 0 : element_count(output.dims);
  return count * int64_t{sizeof(float)};
}

void OutputReader::follow_shapes(Context& context) {
  for (Output& output : outputs_) {
    const auto dims = unwrap(context.shape(output.name)).last(output.dims.size());
    std::copy(dims.begin(), dims.end(), output.dims.begin());
  }
}

Outputs OutputReader::read(Context& context, int64_t item) {
  for (size_t i = 0; i < outputs_.size(); ++i) read(context, item, i);
  return outputs_;
}

const Output& OutputReader::read(Context& context, int64_t item, size_t index) {
  Output& output = outputs_[index];
  const int64_t count = element_count(output.dims);
  if (is_read_in_place(output, device_)) {
    const auto* all = static_cast<const float*>(unwrap(context.buffer(output.name)));
    output.values = {all + item * count, static_cast<size_t>(count)};
    return output;
  }
  const std::span<float> floats = std::span(floats_[index]).first(count);
  output.values = floats;
  if (output.type == DataType::kFloat32) {
    unwrap(context.read(output.name, std::as_writable_bytes(floats), item * bytes_of(output)));
    return output;
  }
  alignas(8) std::array<std::byte, 64 * kKiB> piece;
  const int64_t size = size_of(output.type);
  for (int64_t done = 0; done < count; done += std::ssize(piece) / size) {
    const int64_t now = std::min(count - done, std::ssize(piece) / size);
    unwrap(context.read(output.name, std::span(piece).first(now * size),
                        (item * count + done) * size));
    with_element_type(output.type, [&]<class T>(T /*type*/) {
      const auto* from = reinterpret_cast<const T*>(piece.data());
      std::transform(from, from + now, &floats[done], widened<float, T>);
    });
  }
  return output;
}

}  // namespace tare::vision
