#include <algorithm>
#include <bit>

#include "base/failure.h"
#include "base/units.h"
#include "engine/description.h"
#include "engine/engine_generated.h"

namespace tare {
namespace {

using flatbuffers::Offset;
using flatbuffers::Vector;

constexpr int kMaxNesting = 8;  // of tables; the schema has six levels
// Shapes and names are stored once, so a few bytes could otherwise unfold into gigabytes. Real
// programs grow about tenfold at most.
constexpr int64_t kMaxGrowth = 32;

// Files hold these numbers, so a new value goes at the end of its enumeration.
static_assert(static_cast<int>(DataType::kBool) == 6 && static_cast<int>(Device::kCuda) == 1 &&
              static_cast<int>(Space::kOutput) == 4 && static_cast<int>(Dim::Kind::kMax) == 6 &&
              static_cast<int>(Fn::kSelect) == 53 &&
              static_cast<int>(CudaCall::Field::Kind::kTensorMap) == 3);

template <class Enum>
Enum named(uint8_t number, Enum last, const char* what) {
  if (number > static_cast<uint8_t>(last)) {
    fail(ErrorCode::kUnsupported, "tare {} knows no {} numbered {}", version(), what, number);
  }
  return static_cast<Enum>(number);
}

DataType type_of(uint8_t number) { return named(number, DataType{kTypeCount - 1}, "type"); }

class Decoder {
 public:
  Decoder(int64_t stored_bytes, Purpose purpose)
      : room_(32 * kMiB + kMaxGrowth * stored_bytes), for_reports_(purpose == Purpose::kReport) {}

  Program read(const stored::Program& in) {
    symbols_ = list<Symbol>(in.symbols());
    if (in.expressions() != nullptr) {
      charge(in.expressions()->size() * sizeof(Dim));
      for (const stored::Expression* entry : *in.expressions()) dims_.push_back(read(*entry));
    }
    return {.name = text(in.name()),
            .builder = text(in.builder()),
            .target = read(*in.target()),
            .threads = in.threads(),
            .budget = in.budget() < 0 ? std::nullopt : std::optional(in.budget()),
            .reserve = in.reserve(),
            .symbols = symbols_,
            .requirements = list<Requirement>(in.requirements()),
            .inputs = list<Program::Port>(in.inputs()),
            .outputs = list<Program::Port>(in.outputs()),
            .buffers = list<Buffer>(in.buffers()),
            .steps = list<Step>(in.steps()),
            .code = list<Code>(in.code()),
            .arena_bytes = in.arena_bytes(),
            .arena_lower_bound = in.arena_lower_bound(),
            .streams_from_host = in.streams_from_host(),
            .alternatives = list<Program::Alternative>(for_reports_ ? in.alternatives() : nullptr),
            .kept = list<KeptLayer>(for_reports_ ? in.kept() : nullptr),
            .state_bytes = in.state_bytes(),
            .state_lengths = list<StateLength>(in.state_lengths()),
            .decoding = in.decoding() != nullptr ? read(*in.decoding()) : Decoding{},
            .metadata = in_pairs(list<std::string>(in.metadata()))};
  }

 private:
  void charge(size_t bytes) {
    room_ -= static_cast<int64_t>(bytes);
    if (room_ < 0) fail("its description unfolds to over {} times its size", kMaxGrowth);
  }

  std::string text(const flatbuffers::String* in) { return in == nullptr ? "" : read(*in); }

  const Dim& dim(uint32_t position) const {
    if (position >= dims_.size()) fail("expression {} is used before it is defined", position);
    return dims_[position];
  }

  template <class T, class Stored, class Convert>
  std::vector<T> convert(const Vector<Stored>* in, Convert one) {
    std::vector<T> items;
    if (in == nullptr) return items;
    charge(in->size() * sizeof(T));
    items.reserve(in->size());
    for (const auto& item : *in) items.push_back(one(item));
    return items;
  }

  Shape dims(const Vector<uint32_t>* in) {
    return convert<Dim>(in, [this](uint32_t position) { return dim(position); });
  }

  template <class T>
  std::vector<T> numbers(const Vector<T>* in) {
    return convert<T>(in, [](T value) { return value; });
  }

  template <class T, class Stored>
  std::vector<T> list(const Vector<Stored>* in) {
    return convert<T>(in, [this](const auto* item) { return this->read(*item); });
  }

  std::string read(const flatbuffers::String& in) {
    charge(in.size());
    return in.str();
  }

  Dim read(const stored::Expression& in) const {
    switch (named(in.kind(), Dim::Kind::kMax, "expression")) {
      case Dim::Kind::kConstant: return in.value();
      case Dim::Kind::kSymbol:
        if (in.value() < 0 || in.value() >= std::ssize(symbols_)) fail("no symbol {}", in.value());
        return Dim::symbol(static_cast<int>(in.value()), symbols_[in.value()]);
      case Dim::Kind::kAdd: return dim(in.a()) + dim(in.b());
      case Dim::Kind::kMultiply: return dim(in.a()) * dim(in.b());
      case Dim::Kind::kFloorDiv: return floor_div(dim(in.a()), dim(in.b()));
      case Dim::Kind::kMin: return min(dim(in.a()), dim(in.b()));
      case Dim::Kind::kMax: break;
    }
    return max(dim(in.a()), dim(in.b()));
  }

  Symbol read(const stored::Symbol& in) {
    Symbol symbol{text(in.name()), in.min(), in.max(), in.usual(), in.decided()};
    if (symbol.min < 0 || symbol.min > symbol.usual || symbol.usual > symbol.max ||
        symbol.max > kMaxElements) {
      fail("dimension '{}' has the range {}..{}, usually {}", symbol.name, symbol.min, symbol.max,
           symbol.usual);
    }
    return symbol;
  }

  Requirement read(const stored::Requirement& in) {
    return {dim(in.a()), dim(in.b()), text(in.place())};
  }

  Program::Port read(const stored::Port& in) {
    return {text(in.name()), type_of(in.type()), dims(in.shape()), in.count(), in.counted_axis()};
  }

  Buffer read(const stored::Buffer& in) {
    return {.name = text(in.name()),
            .space = named(in.space(), Space::kState, "space"),
            .offset = in.offset(),
            .bytes = in.bytes(),
            .first = in.first(),
            .last = in.last()};
  }

  View read(const stored::View& in) {
    return {.buffer = in.buffer(),
            .offset = dim(in.offset()),
            .type = type_of(in.type()),
            .shape = dims(in.shape()),
            .strides = dims(in.strides()),
            .written = in.written()};
  }

  Term read(const stored::Term& in) const {
    return {.fn = named(in.fn(), static_cast<Fn>(kFnCount - 1), "function"),
            .type = type_of(in.type()),
            .a = in.a(),
            .b = in.b(),
            .c = in.c(),
            .index = in.index(),
            .real = std::bit_cast<float>(in.real_bits()),
            .integer = dim(in.integer())};
  }

  CpuCall::Attribute read(const stored::Attribute& in) {
    return {text(in.name()), dims(in.integers()), numbers(in.reals())};
  }

  CpuCall read(const stored::CpuCall& in) {
    return {.operation = text(in.operation()),
            .attributes = list<CpuCall::Attribute>(in.attributes()),
            .inputs = in.inputs(),
            .operands = in.operands(),
            .epilogue = {list<Term>(in.epilogue())}};
  }

  TensorMapRecipe read(const stored::TensorMap& in) {
    return {.view = in.view(),
            .offset = dim(in.offset()),
            .type = type_of(in.type()),
            .sizes = dims(in.sizes()),
            .strides = dims(in.strides()),
            .box = numbers(in.box()),
            .steps = numbers(in.steps()),
            .lower_corner = dims(in.lower_corner()),
            .upper_corner = dims(in.upper_corner()),
            .swizzle_bytes = in.swizzle_bytes()};
  }

  CudaCall::Field read(const stored::Field& in) const {
    return {.kind = named(in.kind(), CudaCall::Field::Kind::kFault, "kernel argument"),
            .offset = in.offset(),
            .index = in.index(),
            .value = dim(in.value())};
  }

  CudaCall read(const stored::CudaCall& in) {
    const Shape grid = dims(in.grid());
    if (grid.size() != 3) fail("a grid has {} axes", grid.size());
    return {.code = in.code(),
            .grid = {grid[0], grid[1], grid[2]},
            .threads = in.threads(),
            .shared_bytes = in.shared_bytes(),
            .starts_early = in.starts_early(),
            .struct_bytes = in.struct_bytes(),
            .fields = list<CudaCall::Field>(in.fields()),
            .maps = list<TensorMapRecipe>(in.maps())};
  }

  ControlCall read(const stored::ControlCall& in) {
    return {named(in.kind(), ControlCall::Kind::kMeasure, "kind of control"), in.symbol(),
            dim(in.times()), list<Requirement>(in.requirements())};
  }

  Call call_of(const stored::Step& in) {
    if (const auto* cpu = in.call_as_CpuCall()) return read(*cpu);
    if (const auto* cuda = in.call_as_CudaCall()) return CudaCalls{read(*cuda)};
    if (const auto* cuda = in.call_as_CudaCalls()) return list<CudaCall>(cuda->calls());
    if (const auto* custom = in.call_as_CustomCall()) {
      return CustomCall{text(custom->name()), text(custom->state())};
    }
    if (const auto* control = in.call_as_ControlCall()) return read(*control);
    if (in.call_as_FetchCall() != nullptr) return FetchCall{};
    fail(ErrorCode::kUnsupported, "tare {} knows no call numbered {}", version(),
         static_cast<int>(in.call_type()));
  }

  Step::Rival read(const stored::Rival& in) {
    return {text(in.tactic()), in.seconds(), text(in.reason())};
  }

  Step read(const stored::Step& in) {
    return {.name = text(in.name()),
            .sources = list<std::string>(for_reports_ ? in.sources() : nullptr),
            .tactic = text(in.tactic()),
            .views = list<View>(in.views()),
            .has_scratch = in.has_scratch(),
            .awaits = in.awaits(),
            .call = call_of(in),
            .seconds = in.seconds(),
            .flops = in.flops(),
            .rivals = list<Step::Rival>(for_reports_ ? in.rivals() : nullptr)};
  }

  Code read(const stored::Code& in) {
    if (in.bytes() == nullptr) fail("a kernel has no code");
    charge(in.bytes()->size());
    return {in.is_ptx(), {reinterpret_cast<const char*>(in.bytes()->data()), in.bytes()->size()}};
  }

  Target read(const stored::Target& in) {
    const stored::Gpu& g = *in.gpu();
    const stored::Platform& p = *in.platform();
    return {.name = text(in.name()),
            .device = named(in.device(), Device::kCuda, "device"),
            .cores = in.cores(),
            .gpu = {g.sm(), g.multiprocessors(), g.shared_per_block(),
                    g.shared_per_multiprocessor(), g.l2_bytes(), g.cuda_version(), g.shared_ram()},
            .platform = {p.measured(), p.process(), p.thread(), p.driver_host(),
                         p.driver_host_exclusive(), p.driver_device(), p.driver_device_exclusive(),
                         p.device_startup(), p.device_granule()},
            .fp32_flops = in.fp32_flops(),
            .fp16_flops = in.fp16_flops(),
            .memory_bandwidth = in.memory_bandwidth(),
            .fetch_bandwidth = in.fetch_bandwidth()};
  }

  KeptLayer read(const stored::KeptLayer& in) { return {text(in.layer()), text(in.reason())}; }

  Program::Alternative read(const stored::Alternative& in) {
    return {text(in.flags()), text(in.description()), in.peak(), in.seconds()};
  }

  StateLength read(const stored::StateLength& in) const {
    return {in.symbol(), dim(in.before()), dim(in.after())};
  }

  Decoding read(const stored::Decoding& in) {
    return {text(in.tokens()),        text(in.logits()),    numbers(in.start_tokens()),
            numbers(in.end_tokens()), numbers(in.banned()), numbers(in.banned_first())};
  }

  static decltype(Program::metadata) in_pairs(const std::vector<std::string>& words) {
    std::vector<std::pair<std::string, std::string>> pairs;
    for (size_t i = 0; i + 1 < words.size(); i += 2) pairs.emplace_back(words[i], words[i + 1]);
    return pairs;
  }

  int64_t room_;  // bytes that may yet be allocated
  bool for_reports_;
  std::vector<Symbol> symbols_;
  std::vector<Dim> dims_;
};

}  // namespace

Program decode_program(std::span<const std::byte> bytes, Purpose purpose) {
  // A table takes four bytes at the least, unless it is shared, as ours are not.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                                 kMaxNesting, bytes.size() / 4);
  if (!stored::VerifyProgramBuffer(verifier)) fail("its description is malformed");
  return Decoder(std::ssize(bytes), purpose).read(*stored::GetProgram(bytes.data()));
}

}  // namespace tare
