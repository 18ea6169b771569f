#include "engine/views.h"

#include <algorithm>

#include "base/failure.h"
#include "engine/step_lists.h"

namespace tare {
namespace {

bool is_empty(const View& view, SymbolValues symbols) {
  return std::any_of(view.shape.begin(), view.shape.end(),
                     [&](const Dim& extent) { return extent.at(symbols) <= 0; });
}

// How far below and above its start a view that is not empty goes, in bytes. Strides may be
// negative.
struct Span {
  int64_t low = 0;
  int64_t high = 0;
};

Span span_of(const View& view, SymbolValues symbols) {
  const int64_t element = size_of(view.type);
  Span span{0, element};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const int64_t step = checked_multiply(view.strides[axis].at(symbols), element);
    const int64_t move = checked_multiply(view.shape[axis].at(symbols) - 1, step);
    int64_t& end = move < 0 ? span.low : span.high;
    end = checked_add(end, move);
  }
  return span;
}

// A caller's buffer need hold a port only at its present shape.
int64_t capacity_of(const Program& program, const Buffer& buffer, SymbolValues symbols) {
  if (buffer.space != Space::kInput && buffer.space != Space::kOutput) return buffer.bytes;
  const auto& ports = buffer.space == Space::kInput ? program.inputs : program.outputs;
  const Program::Port& port = ports[buffer.offset];
  int64_t bytes = size_of(port.type);
  for (const Dim& extent : port.shape) bytes = checked_multiply(bytes, extent.at(symbols));
  return bytes;
}

void check_view(const Program& program, const Step& step, const View& view, SymbolValues symbols) {
  if (is_empty(view, symbols)) return;
  const Buffer& buffer = program.buffers[view.buffer];
  const Span span = span_of(view, symbols);
  const int64_t start = view.offset.at(symbols);
  const int64_t low = checked_add(start, span.low);
  const int64_t high = checked_add(start, span.high);
  const int64_t capacity = capacity_of(program, buffer, symbols);
  if (low < 0 || high > capacity || start % size_of(view.type) != 0) {
    fail("step '{}' would use bytes {} to {} of '{}', which has {}", step.name, low, high,
         buffer.name, capacity);
  }
}

// A port may be smaller than at the top of the range, never larger.
void check_port(const Program::Port& port, SymbolValues symbols) {
  int64_t now = 1;
  int64_t most = 1;
  for (const Dim& extent : port.shape) {
    if (extent.at(symbols) < 0) {
      fail("'{}' would have the shape {}: the inputs are too small for this network", port.name,
           text(dims_at(port.shape, symbols)));
    }
    now = checked_multiply(now, extent.at(symbols));
    most = checked_multiply(most, extent.at_max());
  }
  if (now > most) {
    fail("'{}' would have the shape {}, larger than the {} that memory was planned for", port.name,
         text(dims_at(port.shape, symbols)), text(dims_at_max(port.shape)));
  }
}

}  // namespace

int64_t offset_of(const Program& program, const View& view, SymbolValues symbols) {
  const Buffer& buffer = program.buffers[view.buffer];
  const bool is_port = buffer.space == Space::kInput || buffer.space == Space::kOutput;
  return (is_port ? 0 : buffer.offset) + view.offset.at(symbols);
}

std::byte* address_of(const Program& program, const View& view, const RunFrame& frame,
                      const std::byte* weights) {
  const Buffer& buffer = program.buffers[view.buffer];
  const std::byte* start = weights;
  if (buffer.space == Space::kArena) start = frame.arena;
  if (buffer.space == Space::kState) start = frame.state;
  if (buffer.space == Space::kInput) start = frame.inputs[buffer.offset];
  if (buffer.space == Space::kOutput) start = frame.outputs[buffer.offset];
  // As integers: the start of an empty space is null, and an empty view may point anywhere.
  return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(start) +
                                      offset_of(program, view, frame.symbols));
}

int64_t reach_of(const View& view, SymbolValues symbols) {
  return is_empty(view, symbols) ? 0 : span_of(view, symbols).high;
}

bool is_skipped(const Step& step, SymbolValues symbols) {
  return !is_control(step) &&
         std::none_of(step.views.begin(), step.views.end() - (step.has_scratch ? 1 : 0),
                      [&](const View& view) { return view.written && !is_empty(view, symbols); });
}

std::vector<int64_t> top_of_range(const Program& program) {
  std::vector<int64_t> values;
  values.reserve(program.symbols.size());
  for (const Symbol& symbol : program.symbols) values.push_back(symbol.max);
  return values;
}

bool depends_on_data(const Step& step) {
  return std::any_of(step.views.begin(), step.views.end(), [](const View& view) {
    return view.offset.depends_on_data() || depends_on_data(view.shape) ||
           depends_on_data(view.strides);
  });
}

void check_requirements(const std::vector<Requirement>& requirements, SymbolValues symbols) {
  for (const auto& [a, b, place] : requirements) {
    if (a.at(symbols) == b.at(symbols)) continue;
    fail("{} needs {} to equal {}, but {} they are {} and {}", place, a, b,
         depends_on_data({a, b}) ? "with this data" : "at these input shapes", a.at(symbols),
         b.at(symbols));
  }
}

void check_ports(const Program& program, SymbolValues symbols) {
  check_requirements(program.requirements, symbols);
  for (const Program::Port& port : program.outputs) check_port(port, symbols);
}

void check_step(const Program& program, const Step& step, SymbolValues symbols) {
  if (is_skipped(step, symbols)) return;
  for (const View& view : step.views) check_view(program, step, view, symbols);
}

void check_views(const Program& program, SymbolValues symbols) {
  check_ports(program, symbols);
  if (Sequencer::checks_steps(program)) return;
  for (const Step& step : program.steps) check_step(program, step, symbols);
}

}  // namespace tare
