// Models and engines. Those that are small enough are also built and run.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "base/failure.h"
#include "base/units.h"
#include "builder/builder.h"
#include "engine/checksum.h"
#include "engine/engine_file.h"
#include "fuzz/targets.h"
#include "graph/graph.h"
#include "report/engine/diff.h"
#include "report/subject.h"
#include "tare/engine.h"

namespace tare::fuzz {
namespace {

// A valid file may ask for hours of work, which is no finding.
constexpr double kMostElements = 1 << 15;
constexpr int64_t kMostBytes = kMiB;

bool is_small(const Shape& shape) {
  double count = 1;
  for (const Dim& extent : shape) count *= std::max<double>(extent.at_max(), 1);
  return count <= kMostElements;
}

bool is_small(const Program& program) {
  const auto has_small_views = [](const Step& step) {
    return std::all_of(step.views.begin(), step.views.end() - int{step.has_scratch},
                       [](const View& view) { return is_small(view.shape); });
  };
  const auto is_small_port = [](const Program::Port& port) { return is_small(port.shape); };
  return program.arena_bytes <= kMostBytes && program.threads <= 2 &&
         std::all_of(program.inputs.begin(), program.inputs.end(), is_small_port) &&
         std::all_of(program.outputs.begin(), program.outputs.end(), is_small_port) &&
         std::all_of(program.steps.begin(), program.steps.end(), has_small_views);
}

// From the heap and of the exact size, so that the sanitizer sees a step overrun it.
std::shared_ptr<std::byte> watched_memory(int64_t bytes) {
  void* memory = nullptr;
  ensure(posix_memalign(&memory, Engine::kAlignment, bytes + int{bytes == 0}) == 0, "there is RAM");
  std::memset(memory, 0, bytes);
  return {static_cast<std::byte*>(memory), std::free};
}

// At the top of its range of shapes, and at the bottom.
void run_engine(const std::string& path) {
  const Engine engine = unwrap(Engine::load(path, {.check_free_memory = false}));
  std::vector memory = {watched_memory(engine.arena_bytes())};
  Context context = unwrap(engine.create_context(
      {.arena = std::span(memory[0].get(), engine.arena_bytes()), .own_buffers = false}));
  for (const std::vector<Port>& ports : {engine.inputs(), engine.outputs()}) {
    for (const Port& port : ports) {
      unwrap(context.bind(port.name, memory.emplace_back(watched_memory(port.bytes)).get()));
    }
  }
  unwrap(context.run());
  for (const Port& port : engine.inputs()) unwrap(context.set_shape(port.name, port.min));
  unwrap(context.run());
  for (const Port& port : engine.outputs()) unwrap(context.shape(port.name));
}

void build_model(const std::string& path) {
  const Network network = unwrap(Network::import(path));
  const Graph& graph = graph_of(network);
  if (graph.nodes.size() > 32) return;
  for (const Value& value : graph.values) {
    if (!is_small(value.shape)) return;
  }
  const std::string engine = stored("built.tare", "");
  unwrap(build(network, engine, {.target = "cpu", .threads = 1}));
  run_engine(engine);
}

// The input is an engine's header and description. This adds zeros for its weights, and puts its
// offsets and checksums right, so that mutations reach the checks behind those.
std::string sealed(std::string_view input) {
  struct Header {
    uint64_t magic, version;
    std::array<Section, 3> sections;
    uint64_t checksum;
  } header = {};
  std::string file(input);
  if (file.size() < sizeof header) return file;
  std::memcpy(&header, file.data(), sizeof header);
  header.sections[0] = {sizeof header, std::ssize(file) - int64_t{sizeof header}};
  for (int i = 0; i < 3; ++i) {
    Section& section = header.sections[i];
    if (section.bytes < 0 || section.bytes > kMostBytes) break;
    if (i > 0) section.offset = round_up(std::ssize(file), i == 1 ? 64 * kKiB : 4 * kKiB);
    file.resize(section.offset + section.bytes);
    section.checksum = checksum_of(std::as_bytes(std::span(file)).subspan(section.offset));
  }
  header.checksum =
      checksum_of(std::as_bytes(std::span(&header, 1)).first(offsetof(Header, checksum)));
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

}  // namespace

void onnx(std::string_view input) { build_model(stored("model.onnx", input)); }

// The weights are only a header. A layer that has some is lowered before their lack is reported.
void darknet(std::string_view input) {
  stored("model.weights", std::string(16, '\0'));
  build_model(stored("model.cfg", input));
}

void engine(std::string_view input) {
  const std::string path = stored("engine.tare", sealed(input));
  const EngineFile file = open_engine(std::make_shared<File>(path));
  const auto subject = report::engine_subject(file.program, file.file->size());
  to_text(subject->explain({.steps = true}));
  const report::Inventory inventory = subject->inventory();
  to_text(report::diff("a", inventory, "b", {.kind = inventory.kind}, true).report);
  // A GPU engine's code is trusted, and so is not for mutating.
  if (file.program.target.device == Device::kCpu && is_small(file.program)) run_engine(path);
}

}  // namespace tare::fuzz
