// Each object's children are made in statements of their own, never as arguments of one call: the
// order of those is the compiler's choice, and it would decide the file's bytes.
#include <bit>
#include <map>
#include <tuple>

#include "engine/description.h"
#include "engine/engine_generated.h"

namespace tare {
namespace {

using flatbuffers::Offset;
using flatbuffers::Vector;

template <class Enum>
uint8_t number(Enum value) {
  return static_cast<uint8_t>(value);
}

class Encoder {
 public:
  Encoder() { dim(0); }  // so that a dim left at its default is 0

  std::vector<std::byte> encode(const Program& program) {
    out_.Finish(write(program));
    const auto* start = reinterpret_cast<const std::byte*>(out_.GetBufferPointer());
    return {start, start + out_.GetSize()};
  }

 private:
  uint32_t dim(const Dim& value) {
    const Dim::Parts parts = value.parts();
    const bool is_leaf = parts.kind == Dim::Kind::kConstant || parts.kind == Dim::Kind::kSymbol;
    const uint32_t a = is_leaf ? 0 : dim(parts.a);
    const uint32_t b = is_leaf ? 0 : dim(parts.b);
    const int64_t leaf = is_leaf ? parts.value : 0;
    const auto [entry, is_new] =
        positions_.try_emplace({parts.kind, leaf, a, b}, expressions_.size());
    if (is_new) expressions_.emplace_back(leaf, a, b, number(parts.kind));
    return entry->second;
  }

  // Stripes repeat the same few shapes thousands of times, so each is stored once.
  Offset<Vector<uint32_t>> dims(std::span<const Dim> values) {
    if (values.empty()) return {};
    std::vector<uint32_t> positions;
    positions.reserve(values.size());
    for (const Dim& value : values) positions.push_back(dim(value));
    auto& stored = shapes_[positions];
    if (stored.IsNull()) stored = out_.CreateVector(positions);
    return stored;
  }

  Offset<flatbuffers::String> write(const std::string& text) {
    return out_.CreateSharedString(text);
  }

  template <class T>
  Offset<Vector<T>> numbers(const std::vector<T>& values) {
    return values.empty() ? Offset<Vector<T>>() : out_.CreateVector(values);
  }

  template <class Stored, class T>
  Offset<Vector<Offset<Stored>>> list(const std::vector<T>& items) {
    if (items.empty()) return {};
    std::vector<Offset<Stored>> offsets;
    offsets.reserve(items.size());
    for (const T& item : items) offsets.push_back(write(item));
    return out_.CreateVector(offsets);
  }

  Offset<stored::Symbol> write(const Symbol& symbol) {
    return stored::CreateSymbol(out_, write(symbol.name), symbol.min, symbol.max, symbol.usual,
                                symbol.decided);
  }

  Offset<stored::Requirement> write(const Requirement& requirement) {
    const uint32_t a = dim(requirement.a);
    const uint32_t b = dim(requirement.b);
    return stored::CreateRequirement(out_, a, b, write(requirement.place));
  }

  Offset<stored::Port> write(const Program::Port& port) {
    const auto name = write(port.name);
    return stored::CreatePort(out_, name, number(port.type), dims(port.shape), port.count,
                              port.counted_axis);
  }

  Offset<stored::Buffer> write(const Buffer& buffer) {
    return stored::CreateBuffer(out_, write(buffer.name), number(buffer.space), buffer.offset,
                                buffer.bytes, buffer.first, buffer.last);
  }

  Offset<stored::View> write(const View& view) {
    const uint32_t offset = dim(view.offset);
    const auto shape = dims(view.shape);
    const auto strides = dims(view.strides);
    return stored::CreateView(out_, view.buffer, offset, number(view.type), shape, strides,
                              view.written);
  }

  Offset<stored::Term> write(const Term& term) {
    return stored::CreateTerm(out_, number(term.fn), number(term.type), term.a, term.b, term.c,
                              term.index, std::bit_cast<uint32_t>(term.real), dim(term.integer));
  }

  Offset<stored::Attribute> write(const CpuCall::Attribute& attribute) {
    const auto name = write(attribute.name);
    const auto integers = dims(attribute.integers);
    return stored::CreateAttribute(out_, name, integers, numbers(attribute.reals));
  }

  Offset<stored::CpuCall> write(const CpuCall& call) {
    const auto operation = write(call.operation);
    const auto attributes = list<stored::Attribute>(call.attributes);
    const auto epilogue = list<stored::Term>(call.epilogue.terms);
    return stored::CreateCpuCall(out_, operation, attributes, call.inputs, call.operands, epilogue);
  }

  Offset<stored::TensorMap> write(const TensorMapRecipe& map) {
    const uint32_t offset = dim(map.offset);
    const auto sizes = dims(map.sizes);
    const auto strides = dims(map.strides);
    const auto box = numbers(map.box);
    const auto steps = numbers(map.steps);
    const auto lower = dims(map.lower_corner);
    const auto upper = dims(map.upper_corner);
    return stored::CreateTensorMap(out_, map.view, offset, number(map.type), sizes, strides, box,
                                   steps, lower, upper, map.swizzle_bytes);
  }

  Offset<stored::CudaCall> write(const CudaCall& call) {
    const auto grid = dims(call.grid);
    std::vector<stored::Field> flat;
    flat.reserve(call.fields.size());
    for (const CudaCall::Field& field : call.fields) {
      flat.emplace_back(field.offset, field.index, dim(field.value), number(field.kind));
    }
    const auto fields = out_.CreateVectorOfStructs(flat);
    const auto maps = list<stored::TensorMap>(call.maps);
    return stored::CreateCudaCall(out_, call.code, grid, call.threads, call.shared_bytes,
                                  call.starts_early, call.struct_bytes, fields, maps);
  }

  Offset<stored::ControlCall> write(const ControlCall& call) {
    const uint32_t times = dim(call.times);
    const auto requirements = list<stored::Requirement>(call.requirements);
    return stored::CreateControlCall(out_, number(call.kind), call.symbol, times, requirements);
  }

  std::pair<stored::Call, Offset<void>> write(const Call& call) {
    if (const auto* cpu = std::get_if<CpuCall>(&call)) {
      return {stored::Call::CpuCall, write(*cpu).Union()};
    }
    if (const auto* cuda = std::get_if<CudaCalls>(&call)) {
      if (cuda->size() == 1) return {stored::Call::CudaCall, write(cuda->front()).Union()};
      return {stored::Call::CudaCalls,
              stored::CreateCudaCalls(out_, list<stored::CudaCall>(*cuda)).Union()};
    }
    if (const auto* custom = std::get_if<CustomCall>(&call)) {
      const auto type = write(custom->type);
      return {stored::Call::CustomCall,
              stored::CreateCustomCall(out_, type, write(custom->state)).Union()};
    }
    if (const auto* control = std::get_if<ControlCall>(&call)) {
      return {stored::Call::ControlCall, write(*control).Union()};
    }
    return {stored::Call::FetchCall, stored::CreateFetchCall(out_).Union()};
  }

  Offset<stored::Rival> write(const Step::Rival& rival) {
    const auto tactic = write(rival.tactic);
    return stored::CreateRival(out_, tactic, rival.seconds, write(rival.reason));
  }

  Offset<stored::Step> write(const Step& step) {
    const auto name = write(step.name);
    const auto sources = list<flatbuffers::String>(step.sources);
    const auto tactic = write(step.tactic);
    const auto views = list<stored::View>(step.views);
    const auto [kind, call] = write(step.call);
    const auto rivals = list<stored::Rival>(step.rivals);
    return stored::CreateStep(out_, name, sources, tactic, views, step.has_scratch, step.awaits,
                              kind, call, step.seconds, step.flops, rivals);
  }

  Offset<stored::Code> write(const Code& code) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(code.bytes.data());
    return stored::CreateCode(out_, code.is_ptx, out_.CreateVector(bytes, code.bytes.size()));
  }

  Offset<stored::Target> write(const Target& target) {
    const auto name = write(target.name);
    const Gpu& g = target.gpu;
    const auto gpu =
        stored::CreateGpu(out_, g.sm, g.multiprocessors, g.shared_per_block,
                          g.shared_per_multiprocessor, g.l2_bytes, g.cuda_version, g.shared_ram);
    const Platform& p = target.platform;
    const auto platform = stored::CreatePlatform(
        out_, p.measured, p.process, p.thread, p.driver_host, p.driver_host_exclusive,
        p.driver_device, p.driver_device_exclusive, p.device_startup, p.device_granule);
    return stored::CreateTarget(out_, name, number(target.device), target.cores, gpu, platform,
                                target.fp32_flops, target.fp16_flops, target.memory_bandwidth,
                                target.fetch_bandwidth);
  }

  Offset<stored::KeptLayer> write(const KeptLayer& kept) {
    const auto layer = write(kept.layer);
    return stored::CreateKeptLayer(out_, layer, write(kept.reason));
  }

  Offset<stored::Alternative> write(const Program::Alternative& other) {
    const auto flags = write(other.flags);
    const auto description = write(other.description);
    return stored::CreateAlternative(out_, flags, description, other.peak, other.seconds);
  }

  Offset<stored::StateLength> write(const StateLength& length) {
    const uint32_t before = dim(length.before);
    return stored::CreateStateLength(out_, length.symbol, before, dim(length.after));
  }

  Offset<stored::Decoding> write(const Decoding& decoding) {
    if (!decoding.is_decoder()) return {};
    const auto tokens = write(decoding.tokens);
    const auto logits = write(decoding.logits);
    const auto start = numbers(decoding.start_tokens);
    const auto end = numbers(decoding.end_tokens);
    const auto banned = numbers(decoding.banned);
    const auto first = numbers(decoding.banned_first);
    return stored::CreateDecoding(out_, tokens, logits, start, end, banned, first);
  }

  Offset<stored::Program> write(const Program& program) {
    const auto code = list<stored::Code>(program.code);  // what is made first lies last
    const auto name = write(program.name);
    const auto builder = write(program.builder);
    const auto target = write(program.target);
    const auto symbols = list<stored::Symbol>(program.symbols);
    const auto requirements = list<stored::Requirement>(program.requirements);
    const auto inputs = list<stored::Port>(program.inputs);
    const auto outputs = list<stored::Port>(program.outputs);
    const auto buffers = list<stored::Buffer>(program.buffers);
    const auto steps = list<stored::Step>(program.steps);
    const auto alternatives = list<stored::Alternative>(program.alternatives);
    const auto kept = program.kept.empty() ? 0 : list<stored::KeptLayer>(program.kept);
    const auto lengths = list<stored::StateLength>(program.state_lengths);
    const auto decoding = write(program.decoding);
    std::vector<std::string> words;
    for (const auto& [key, value] : program.metadata) words.insert(words.end(), {key, value});
    const auto metadata = list<flatbuffers::String>(words);
    const auto expressions = out_.CreateVectorOfStructs(expressions_);
    return stored::CreateProgram(
        out_, name, builder, target, program.threads, program.budget.value_or(-1), program.reserve,
        symbols, expressions, requirements, inputs, outputs, buffers, steps, code,
        program.arena_bytes, program.arena_lower_bound, program.streams_from_host, alternatives,
        kept, program.state_bytes, lengths, decoding, metadata);
  }

  flatbuffers::FlatBufferBuilder out_;
  std::vector<stored::Expression> expressions_;
  std::map<std::tuple<Dim::Kind, int64_t, uint32_t, uint32_t>, uint32_t> positions_;
  std::map<std::vector<uint32_t>, Offset<Vector<uint32_t>>> shapes_;
};

}  // namespace

std::vector<std::byte> encode_program(const Program& program) { return Encoder().encode(program); }

}  // namespace tare
