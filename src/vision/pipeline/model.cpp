#include "vision/pipeline/model.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/dim.h"
#include "base/numbers.h"
#include "report/scan.h"
#include "vision/decode/labels.h"

namespace tare::vision {
namespace {

using Kind = InferConfig::Kind;

constexpr int64_t kDecodingBytes = kMiB;  // candidates, clusters, labels and the scaler's tables
constexpr int64_t kDeviceGranule = 2 * kMiB;
constexpr int kFramesInFlight = 2;  // one being examined, and one with the next element

bool is_read_in_place(const Output& output, Device device) {
  return device == Device::kCpu && output.type == DataType::kFloat32;
}

int64_t bytes_of(const Output& output) { return element_count(output.dims) * size_of(output.type); }

void widen(DataType type, const std::byte* from, std::span<float> to) {
  const auto convert = [&]<class T>(T element) {
    for (size_t i = 0; i < to.size(); ++i) {
      std::memcpy(&element, from + i * sizeof(T), sizeof(T));
      if constexpr (std::is_same_v<T, uint16_t>) {
        to[i] = from_half(element);
      } else {
        to[i] = static_cast<float>(element);
      }
    }
  };
  switch (type) {
    case DataType::kFloat32: return convert(float{});
    case DataType::kFloat16: return convert(uint16_t{});
    case DataType::kInt64: return convert(int64_t{});
    case DataType::kInt32: return convert(int32_t{});
    case DataType::kInt8: return convert(int8_t{});
    default: return convert(uint8_t{});
  }
}

Rect in_frame(const Finding& finding, const Placement& placement) {
  const auto edge = [](float at, int to_start, int to_size, int start, int size) {
    const double along = (double{at} - to_start) / to_size;
    return start + static_cast<int>(std::lround(std::clamp(along, 0.0, 1.0) * size));
  };
  const Rect& from = placement.from;
  const Rect& to = placement.to;
  const auto x = [&](float at) { return edge(at, to.left, to.width, from.left, from.width); };
  const auto y = [&](float at) { return edge(at, to.top, to.height, from.top, from.height); };
  const auto [left, top, right, bottom] = finding.box;
  return {x(left), y(top), x(right) - x(left), y(bottom) - y(top)};
}

bool contains(const std::vector<int>& numbers, int64_t number) {
  return std::find(numbers.begin(), numbers.end(), number) != numbers.end();
}

}  // namespace

Ports::Ports(const InferConfig& config, std::span<const Port> inputs,
             std::span<const Port> all_outputs) {
  if (inputs.size() != 1 || inputs[0].max.size() != 4) {
    fail("the model must have one input, with four axes for a batch of pictures; it has {}",
         inputs.size() == 1 ? text(inputs[0].max) : std::to_string(inputs.size()));
  }
  input = inputs[0];
  Dims dims(input.max.begin() + 1, input.max.end());
  if (config.channels_last) std::rotate(dims.begin(), dims.begin() + 2, dims.end());
  if (dims[0] != config.channels()) {
    fail(
        "the model's input is {}, but the config gives it {} channels, which come {}. Check "
        "model-color-format and network-input-order.",
        text(input.max), config.channels(), config.channels_last ? "last" : "first");
  }
  if (!config.dims.empty() && config.dims != dims) {
    fail("infer-dims is {}, but the model takes {}. Remove that key, or export the model again.",
         text(config.dims), text(dims));
  }
  if (element_count(input.max) == 0 || std::max(dims[1], dims[2]) > kMaxSide ||
      input.max[0] > kMaxBatch) {
    fail("the model's input is {}; the limits are {} pictures and {} pixels a side",
         text(input.max), kMaxBatch, kMaxSide);
  }
  batch = static_cast<int>(input.max[0]);
  height = static_cast<int>(dims[1]);
  width = static_cast<int>(dims[2]);
  if (all_outputs.empty()) fail("the model has no outputs");
  for (const Port& port : all_outputs) {
    const auto is_counted = [&](const Port& other) { return other.name + ".count" == port.name; };
    if (std::any_of(all_outputs.begin(), all_outputs.end(), is_counted)) continue;
    const bool is_batched =
        !port.max.empty() && port.max[0] == batch && port.min[0] == input.min[0];
    if ((!is_batched && batch > 1) || element_count(port.max) == 0) {
      fail("the output '{}' is {}, and so has no part for each of {} pictures; try batch-size=1",
           port.name, text(port.max), batch);
    }
    outputs.push_back({port.name, port.type, {port.max.begin() + is_batched, port.max.end()}});
  }
}

std::vector<Ledger::Line> Ports::buffers(const InferConfig& config, Device device,
                                         bool has_kernel) const {
  const int64_t samples = int64_t{width} * height * config.channels();
  const int64_t mean = config.mean_file.empty() ? 0 : samples;
  int64_t working = kDecodingBytes + 2 * mean;
  if (device == Device::kCuda && !has_kernel) working += samples * size_of(DataType::kFloat32);
  const std::optional<MaskReader> masks = MaskReader::choose(config, outputs);
  int64_t results = masks ? masks->pixels() : 0;
  for (const Output& output : outputs) {
    if (!is_read_in_place(output, device)) working += element_count(output.dims) * sizeof(float);
    if (config.keep_tensors) results += bytes_of(output);
  }
  const int64_t on_device =
      has_kernel ? round_up(kStagingBytes + mean, kDeviceGranule) + kDeviceGranule : 0;
  const auto line = [](const char* name, Ledger::Memory memory, int64_t bytes) -> Ledger::Line {
    return {
        name, memory, Ledger::Part::kStaging, Ledger::Scope::kContext, Ledger::Basis::kEstimated,
        bytes};
  };
  return {
      line("scaling and decoding", Ledger::Memory::kHost, working),
      line("masks and tensors in flight", Ledger::Memory::kHost, kFramesInFlight * results * batch),
      line("frame staging and its kernel", Ledger::Memory::kDevice, on_device)};
}

Model::Model(InferConfig config, const Engine& engine, std::span<std::byte> arena,
             const std::string& kernel, const Warn& warn)
    : config_(std::move(config)),
      ports_(config_, engine.inputs(), engine.outputs()),
      device_(engine.device()),
      format_(InputFormat::of(config_, ports_.width, ports_.height)),
      context_(unwrap(engine.create_context({.arena = arena}))),
      buffers_(ports_.buffers(config_, device_, !kernel.empty())),
      scaler_(kernel.empty() ? make_cpu_scaler(format_)
                             : make_gpu_scaler(format_, kernel, config_.device)),
      scaled_(device_ == Device::kCuda && kernel.empty() ? format_.count() : 0),
      candidates_(config_, ports_.width, ports_.height),
      masks_(MaskReader::choose(config_, ports_.outputs)) {
  format_.mean = {};  // the scaler has it
  if (ports_.input.type != DataType::kFloat32) {
    fail("the engine's input is {}; build it with --io-type {}=fp32", name_of(ports_.input.type),
         ports_.input.name);
  }
  for (const Output& output : ports_.outputs) {
    floats_.emplace_back(is_read_in_place(output, device_) ? 0 : element_count(output.dims));
  }
  if (config_.kind == Kind::kDetector) parse_boxes_ = choose_box_parser(config_, ports_.outputs);
  if (config_.kind == Kind::kClassifier) {
    parse_classes_ = choose_class_parser(config_, ports_.width, ports_.height);
  }
  if (config_.kind == Kind::kOther && !masks_ && !config_.keep_tensors) {
    warn(config_.path + ": network-type=100 gives no results without output-tensor-meta=1");
  }
  const auto is_named = [&](const Output& output) {
    return output.name == config_.output_names[0];
  };
  if (masks_ && ports_.outputs.size() > 1 && !config_.output_names.empty() &&
      std::none_of(ports_.outputs.begin(), ports_.outputs.end(), is_named)) {
    warn(fmt::format("{}: output-blob-names has '{}', but the outputs are {}. The first is used.",
                     config_.path, config_.output_names[0], shapes_of(ports_.outputs)));
  }
  if (!config_.labels.empty() && (parse_boxes_ || parse_classes_)) read_labels(warn);
}

void Model::read_labels(const Warn& warn) {
  const Result<std::vector<std::string>> lines =
      guarded([&] { return tare::read_labels(config_.labels); });
  if (!lines) return warn(fmt::format("{}. Classes go by their numbers.", lines.error().message));
  const auto is_list = [](const std::string& line) { return line.find(';') != line.npos; };
  if (!parse_classes_ || std::none_of(lines->begin(), lines->end(), is_list)) {
    labels_ = {*lines};
    return;
  }
  for (const std::string& line : *lines) {
    std::vector<std::string>& names = labels_.emplace_back();
    for (const auto name : report::split(line, ";")) names.emplace_back(report::trimmed(name));
  }
}

Verdict Model::verdict_of(const Finding& finding) const {
  const size_t list = labels_.size() == 1 ? 0 : finding.item;
  const bool is_named =
      list < labels_.size() && finding.label >= 0 && finding.label < std::ssize(labels_[list]);
  return {config_.id, static_cast<int>(finding.label),
          is_named ? labels_[list][finding.label] : std::to_string(finding.label), finding.score};
}

bool Model::wants(const Region& object) const {
  return !object.box.empty() &&
         (config_.on_model < 0 || config_.on_model == object.detection.model) &&
         (config_.on_classes.empty() || contains(config_.on_classes, object.detection.class_id)) &&
         config_.on_size.admit(object.box);
}

bool Model::skips(const Picture& picture) const {
  return !config_.on_objects && picture.number % (int64_t{config_.interval} + 1) != 0;
}

void Model::run(std::span<Picture> pictures) {
  batch_.clear();
  const auto examine = [&](Picture& picture, int region) {
    const Rect& box = picture.regions[region].box;
    batch_.push_back({&picture, region, place(box, format_, config_.keep_aspect, config_.centred)});
    picture.examined = true;
    if (std::ssize(batch_) == ports_.batch) run_batch();
  };
  for (Picture& picture : pictures) {
    if (std::max(picture.frame.width, picture.frame.height) > kMaxSide) {
      fail("the picture is {}x{}; the limit is {} pixels a side", picture.frame.width,
           picture.frame.height, kMaxSide);
    }
    if (!config_.on_objects) {
      if (!skips(picture)) examine(picture, 0);
      continue;
    }
    const auto given = static_cast<int>(picture.regions.size());
    for (int region = 1; region < given; ++region) {
      if (wants(picture.regions[region])) examine(picture, region);
    }
  }
  if (!batch_.empty()) run_batch();
}

void Model::run_batch() {
  const Port& input = ports_.input;
  const std::array<int64_t, 4> dims = {std::max<int64_t>(std::ssize(batch_), input.min[0]),
                                       input.max[1], input.max[2], input.max[3]};
  unwrap(context_.set_shape(input.name, dims));
  auto* const tensor = static_cast<float*>(unwrap(context_.buffer(input.name)));
  for (int64_t item = 0; item < std::ssize(batch_); ++item) {
    const Subject& subject = batch_[item];
    float* const to = scaled_.empty() ? tensor + item * format_.count() : scaled_.data();
    scaler_->scale(subject.picture->frame, subject.placement, to);
    const std::span<const std::byte> bytes = std::as_bytes(std::span(scaled_));
    if (!bytes.empty()) unwrap(context_.write(input.name, bytes, item * std::ssize(bytes)));
  }
  scaler_->wait();
  unwrap(context_.run());
  ++runs_;
  if (ports_.batch == 1) follow_shapes();

  for (int64_t item = 0; item < std::ssize(batch_); ++item) {
    const Subject& subject = batch_[item];
    Region& region = subject.picture->regions[subject.region];
    if (config_.keep_tensors) add_tensors(region, item);
    if (parse_boxes_ || parse_classes_ || masks_) fetch_outputs(item);
    if (masks_) {
      region.masks.push_back(
          masks_->read(ports_.outputs, subject.placement.to, format_.width, format_.height));
    } else if (parse_classes_) {
      for (const Finding& best : parse_classes_(ports_.outputs)) {
        region.classes.push_back(verdict_of(best));
      }
    } else if (parse_boxes_) {
      add_objects(subject);
    }
  }
  batch_.clear();
}

// An extent may depend on the data, as after a model's own NonMaxSuppression.
void Model::follow_shapes() {
  for (Output& output : ports_.outputs) {
    const auto dims = unwrap(context_.shape(output.name)).last(output.dims.size());
    std::copy(dims.begin(), dims.end(), output.dims.begin());
  }
}

void Model::fetch_outputs(int64_t item) {
  for (size_t i = 0; i < ports_.outputs.size(); ++i) {
    Output& output = ports_.outputs[i];
    const int64_t count = element_count(output.dims);
    if (is_read_in_place(output, device_)) {
      const auto* all = static_cast<const float*>(unwrap(context_.buffer(output.name)));
      output.values = {all + item * count, static_cast<size_t>(count)};
      continue;
    }
    const std::span<float> floats = std::span(floats_[i]).first(count);
    output.values = floats;
    if (output.type == DataType::kFloat32) {
      unwrap(context_.read(output.name, std::as_writable_bytes(floats), item * bytes_of(output)));
      continue;
    }
    std::array<std::byte, 64 * kKiB> piece;
    const int64_t size = size_of(output.type);
    for (int64_t done = 0; done < count; done += std::ssize(piece) / size) {
      const int64_t now = std::min(count - done, std::ssize(piece) / size);
      unwrap(context_.read(output.name, std::span(piece).first(now * size),
                           (item * count + done) * size));
      widen(output.type, piece.data(), floats.subspan(done, now));
    }
  }
}

void Model::add_objects(const Subject& subject) {
  parse_boxes_(ports_.outputs, candidates_);
  for (const Finding& finding : candidates_.cluster()) {
    const Rect box = in_frame(finding, subject.placement);
    const ClassSettings& settings = config_.of_class(finding.label);
    if (box.empty() || contains(config_.dropped_classes, finding.label) ||
        !settings.size.admit(box) || box.top < settings.top_offset ||
        box.bottom() > subject.picture->frame.height - settings.bottom_offset) {
      continue;
    }
    subject.picture->regions.push_back({box, subject.region, verdict_of(finding)});
  }
}

void Model::add_tensors(Region& region, int64_t item) {
  for (const Output& output : ports_.outputs) {
    std::vector<uint8_t> bytes(bytes_of(output));
    unwrap(context_.read(output.name, std::as_writable_bytes(std::span(bytes)),
                         item * bytes_of(output)));
    region.tensors.push_back(
        {config_.id, output.name, output.type, output.dims, Bytes::of(std::move(bytes))});
  }
}

}  // namespace tare::vision
