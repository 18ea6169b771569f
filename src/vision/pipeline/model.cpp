#include "vision/pipeline/model.h"

#include <algorithm>

#include "base/dim.h"
#include "base/numbers.h"

namespace tare::vision {
namespace {

constexpr int64_t kDecodingBytes = kMiB;  // objects, labels and the scaler's tables
constexpr int64_t kDeviceGranule = 2 * kMiB;
constexpr int kFramesInFlight = 2;  // one being examined, and one with the next element

// Tracks' ids follow one another, so those that are alive seldom share a place.
constexpr int64_t kMemos = 4096;
constexpr int64_t kMemoBytes = 192;

bool keeps_memos(const InferConfig& config) {
  return config.on_objects && config.kind == InferConfig::Kind::kClassifier && !config.keep_tensors;
}

int64_t pixels_in(const Rect& box) { return int64_t{box.width} * box.height; }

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

Ports Ports::of(const InferConfig& config, const Program& program) {
  const auto described = [](const std::vector<Program::Port>& ports) {
    std::vector<Port> all;
    for (const Program::Port& port : ports) {
      all.push_back({port.name, port.type, dims_at_max(port.shape), dims_at_max(port.shape)});
    }
    return all;
  };
  return {config, described(program.inputs), described(program.outputs)};
}

std::vector<Ledger::Line> Ports::buffers(const InferConfig& config, Device device,
                                         bool has_kernel) const {
  const int64_t samples = int64_t{width} * height * config.channels();
  const int64_t mean = config.mean_file.empty() ? 0 : samples;
  int64_t working = kDecodingBytes + 2 * mean;
  if (device == Device::kCuda && !has_kernel) working += samples * size_of(DataType::kFloat32);
  const Decoder decoder(config, outputs, width, height, [](std::string_view) {});
  working += decoder.working_bytes() + OutputReader::buffer_bytes(outputs, device);
  if (keeps_memos(config)) working += kMemos * kMemoBytes;
  int64_t results = decoder.mask_bytes();
  for (const Output& output : outputs) results += config.keep_tensors ? bytes_of(output) : 0;
  int64_t on_device =
      has_kernel ? round_up(kStagingBytes + mean, kDeviceGranule) + kDeviceGranule : 0;
  if (has_kernel && can_sift(decoder.box_parser(), outputs[0], batch)) {
    working += kScoreFilterBytes;
    on_device += kScoreFilterBytes;
  }
  const auto line = [](const char* name, Ledger::Memory memory, int64_t bytes) -> Ledger::Line {
    return {
        name, memory, Ledger::Part::kStaging, Ledger::Scope::kContext, Ledger::Basis::kEstimated,
        bytes};
  };
  return {
      line("scaling and decoding", Ledger::Memory::kHost, working),
      line("masks and tensors in flight", Ledger::Memory::kHost, kFramesInFlight * results * batch),
      line("frame staging and its kernels", Ledger::Memory::kDevice, on_device)};
}

Model::Model(InferConfig config, const Engine& engine, std::span<std::byte> arena,
             const Kernels& kernels, const Warn& warn)
    : config_(std::move(config)),
      ports_(config_, engine.inputs(), engine.outputs()),
      format_(InputFormat::of(config_, ports_.width, ports_.height)),
      context_(unwrap(engine.create_context({.arena = arena}))),
      scales_on_gpu_(!kernels.empty()),
      scaler_(scales_on_gpu_ ? make_gpu_scaler(format_, kernels.scale, config_.device)
                             : make_cpu_scaler(format_)),
      scaled_(engine.device() == Device::kCuda && !scales_on_gpu_ ? format_.count() : 0),
      outputs_(ports_.outputs, engine.device()),
      decoder_(config_, ports_.outputs, ports_.width, ports_.height, warn),
      memos_(keeps_memos(config_) ? kMemos : 0) {
  format_.mean = {};  // the scaler has it
  if (ports_.input.type != DataType::kFloat32) {
    fail("the engine's input is {}; build it with --io-type {}=fp32", name_of(ports_.input.type),
         ports_.input.name);
  }
  const Port& table = engine.outputs()[0];
  const bool is_fixed =
      table.max.size() == 3 && table.min[1] == table.max[1] && table.min[2] == table.max[2];
  if (scales_on_gpu_ && is_fixed &&
      can_sift(decoder_.box_parser(), ports_.outputs[0], ports_.batch)) {
    score_filter_ = make_score_filter(decoder_.box_parser(), ports_.outputs[0], ports_.batch,
                                      decoder_.least_score(), kernels.score_filter, config_.device);
  }
}

bool Model::wants(const Region& object) const {
  const std::vector<int>& classes = config_.on_classes;
  return !object.box.empty() &&
         (config_.on_model < 0 || config_.on_model == object.detection.model) &&
         (classes.empty() ||
          std::count(classes.begin(), classes.end(), object.detection.class_id) > 0) &&
         config_.on_size.admit(object.box);
}

bool Model::skips(const Picture& picture) const {
  return !config_.on_objects && picture.number % (int64_t{config_.interval} + 1) != 0;
}

Model::Memo* Model::memo_of(const Region& object) {
  return memos_.empty() || !object.track_id
             ? nullptr
             : &memos_[static_cast<uint64_t>(*object.track_id) % kMemos];
}

bool Model::recalls(const Picture& picture, Region& object) {
  const Memo* memo = memo_of(object);
  if (memo == nullptr || memo->track != object.track_id || memo->source != picture.source ||
      memo->verdicts.empty())
    return false;
  const int64_t frames = picture.number - memo->frame;
  if (frames <= 0 || frames > config_.reinfer_interval ||
      5 * pixels_in(object.box) > 6 * memo->area)
    return false;
  object.classes.insert(object.classes.end(), memo->verdicts.begin(), memo->verdicts.end());
  return true;
}

void Model::check(const Picture& picture) const {
  const Frame& frame = picture.frame;
  if (std::max(frame.width, frame.height) > kMaxSide || std::min(frame.width, frame.height) < 1) {
    fail("the picture is {}x{}; the limit is {} pixels a side", frame.width, frame.height,
         kMaxSide);
  }
  if (frame.memory == Device::kCuda && !scales_on_gpu_) {
    fail(ErrorCode::kUnsupported,
         "the frame is on the GPU, but this model's frames are scaled on the CPU");
  }
  const auto is_within = [&](const Region& region) {
    const Rect& box = region.box;
    return box.empty() || (box.left >= 0 && box.top >= 0 && box.width <= frame.width - box.left &&
                           box.height <= frame.height - box.top);
  };
  const auto has_pixels = [](const Frame::Component& each) { return each.data != nullptr; };
  if (picture.regions.empty() || picture.regions[0].box.empty() ||
      !std::all_of(picture.regions.begin(), picture.regions.end(), is_within) ||
      !std::all_of(frame.components.begin(), frame.components.end(), has_pixels)) {
    fail(ErrorCode::kInvalidArgument,
         "a picture needs pixels, and regions that lie within its frame");
  }
}

void Model::run(std::span<Picture> pictures) {
  batch_.clear();
  const auto examine = [&](Picture& picture, int region) {
    const Rect& box = picture.regions[region].box;
    batch_.push_back({&picture, region,
                      config_.is_bare
                          ? fitted(box, format_.width, format_.height, config_.exported->fit())
                          : place(box, {0, 0, picture.frame.width, picture.frame.height}, format_,
                                  config_.keep_aspect, config_.centred)});
    if (std::ssize(batch_) == ports_.batch) run_batch();
  };
  for (Picture& picture : pictures) {
    check(picture);
    if (!config_.on_objects) {
      if (skips(picture)) continue;
      picture.examined = true;
      examine(picture, 0);
      continue;
    }
    const auto given = static_cast<int>(picture.regions.size());
    for (int region = 1; region < given; ++region) {
      if (!wants(picture.regions[region])) continue;
      picture.examined = true;
      if (!recalls(picture, picture.regions[region])) examine(picture, region);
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
  if (ports_.batch == 1) outputs_.follow_shapes(context_);
  if (score_filter_)
    score_filter_->filter(unwrap(context_.buffer(ports_.outputs[0].name)),
                          static_cast<int>(batch_.size()));
  for (int64_t item = 0; item < std::ssize(batch_); ++item) decode(batch_[item], item);
  batch_.clear();
}

void Model::decode(const Subject& subject, int64_t item) {
  Regions& regions = subject.picture->regions;
  const auto earlier = std::ssize(regions[subject.region].classes);
  if (config_.keep_tensors) add_tensors(regions[subject.region], item);
  if (const std::optional<Output> rows = score_filter_ ? score_filter_->rows(item) : std::nullopt) {
    std::vector<Output> outputs = {*rows};
    if (decoder_.mask_bytes() > 0 && !rows->values.empty())
      outputs.push_back(outputs_.read(context_, item, 1));
    decoder_.decode_sifted(outputs, subject.placement, regions, subject.region);
  } else if (decoder_.reads_outputs()) {
    decoder_.decode(outputs_.read(context_, item), subject.placement, regions, subject.region);
  }
  const Region& region = regions[subject.region];
  if (Memo* memo = memo_of(region)) {
    *memo = {*region.track_id,
             subject.picture->source,
             subject.picture->number,
             pixels_in(region.box),
             {region.classes.begin() + earlier, region.classes.end()}};
  }
}

void Model::add_tensors(Region& region, int64_t item) {
  for (const Output& output : outputs_.shapes()) {
    std::vector<uint8_t> bytes(bytes_of(output));
    unwrap(context_.read(output.name, std::as_writable_bytes(std::span(bytes)),
                         item * bytes_of(output)));
    region.tensors.push_back(
        {config_.id, output.name, output.type, output.dims, Bytes::of(std::move(bytes))});
  }
}

}  // namespace tare::vision
