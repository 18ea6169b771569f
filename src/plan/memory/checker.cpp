#include "plan/memory/checker.h"

#include <algorithm>
#include <map>

#include "base/failure.h"
#include "engine/step_lists.h"
#include "engine/views.h"

namespace tare::plan {
namespace {

void require(bool holds, const std::string& subject, std::string_view fault) {
  if (holds) return;
  fail(ErrorCode::kInternal, "internal error: the plan is unsound: '{}' {}", subject, fault);
}

// What the steps do to one buffer.
struct History {
  int first = -1;
  int last = -1;
  bool written = false;
  int fetch = -1;  // the step that fetches into it
};

bool has_elements(const View& view) { return element_count(dims_at_max(view.shape)) > 0; }

void check_bounds(const Step& step, const View& view, const Buffer& buffer) {
  int64_t low = view.offset.at_max();
  int64_t high = low + size_of(view.type);
  require(low % size_of(view.type) == 0, step.name, "has a misaligned view");
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const int64_t reach = (view.shape[axis].at_max() - 1) * view.strides[axis].at_max();
    (reach < 0 ? low : high) += reach * size_of(view.type);
  }
  require(low >= 0 && high <= buffer.bytes, step.name, "reaches outside a buffer");
}

void check_access(const Step& step, const View& view, const Buffer& buffer,
                  const History& history) {
  const bool writable = is_writable(buffer.space);
  if (view.written) return require(writable, step.name, "writes to weights or an input");
  require(history.written || !writable || buffer.space == Space::kState, step.name,
          "reads what nothing has written");
  require(history.fetch <= step.awaits, step.name, "does not await the weights that it reads");
  require(buffer.space != Space::kStreamed || std::holds_alternative<FetchCall>(step.call),
          step.name, "reads weights that are not in memory");
}

std::vector<History> trace(const Program& program) {
  std::vector<History> histories(program.buffers.size());
  for (int index = 0; index < program.steps.size(); ++index) {
    const Step& step = program.steps[index];
    require(step.awaits < index, step.name, "awaits a later step");
    for (const View& view : step.views) {
      History& history = histories.at(view.buffer);
      if (history.first < 0) history.first = index;
      history.last = index;
      if (!has_elements(view)) continue;
      if (!depends_on_data(step)) check_bounds(step, view, program.buffers[view.buffer]);
      check_access(step, view, program.buffers[view.buffer], history);
    }
    for (const View& view : step.views) {
      if (!view.written) continue;
      histories[view.buffer].written = true;
      const bool is_awaited = std::holds_alternative<FetchCall>(step.call) && !fetches_rows(step);
      if (is_awaited) histories[view.buffer].fetch = index;
    }
  }
  for (const auto [begin, end, repeats] : step_lists(program)) {
    for (History& history : histories) {
      if (history.first < 0 || history.first > end || history.last < begin) continue;
      const bool is_local = history.first > begin && history.last < end;
      const bool is_fetched_inside = history.fetch > begin && history.fetch < end;
      require(is_local || !is_fetched_inside, program.steps[begin].name, "fetches for later steps");
      if (is_local || !repeats) continue;
      history.first = std::min(history.first, begin);
      history.last = std::max(history.last, end);
    }
  }
  return histories;
}

// A symbol that a run decides is known from the step that sets it to the end of that step's list.
void check_symbols(const Program& program) {
  std::vector<int> known;
  std::vector<size_t> lists;  // how many were known as each began
  const auto check = [&](const std::string& subject, const Shape& dims) {
    for (const Dim& dim : dims) {
      if (!dim.depends_on_data()) continue;
      for (const int symbol : dim.symbols()) {
        require(
            !program.symbols[symbol].decided || std::count(known.begin(), known.end(), symbol) > 0,
            subject, "uses a size that has not been measured");
      }
    }
  };
  for (const Step& step : program.steps) {
    for (const View& view : step.views) {
      for (const Shape& dims : {view.shape, view.strides, Shape{view.offset}})
        check(step.name, dims);
    }
    const auto* call = std::get_if<ControlCall>(&step.call);
    if (call == nullptr) continue;
    check(step.name, {call->times});
    if (call->kind == ControlCall::Kind::kBegin) lists.push_back(known.size());
    known.push_back(call->symbol);
    if (call->kind != ControlCall::Kind::kEnd) continue;
    known.resize(lists.back());
    lists.pop_back();
  }
  for (const Program::Port& port : program.outputs) check(port.name, port.shape);
}

// Ranges of one space that are in use.
class Occupancy {
 public:
  explicit Occupancy(int64_t capacity) : capacity_(capacity) {}

  void take(const Buffer& buffer) {
    const int64_t end = buffer.offset + buffer.bytes;
    require(buffer.offset >= 0 && end <= capacity_, buffer.name, "lies outside its space");
    const auto above = ends_.lower_bound(buffer.offset);
    const bool clear = (above == ends_.end() || above->first >= end) &&
                       (above == ends_.begin() || std::prev(above)->second <= buffer.offset);
    require(clear, buffer.name, "overlaps a buffer that is alive at the same time");
    ends_[buffer.offset] = end;
  }
  void release(const Buffer& buffer) { ends_.erase(buffer.offset); }

 private:
  int64_t capacity_;
  std::map<int64_t, int64_t> ends_;  // by offset
};

}  // namespace

void check_program(const Program& program) {
  const std::vector<History> histories = trace(program);
  check_symbols(program);
  Occupancy weights(program.weight_bytes);
  Occupancy state(program.state_bytes);
  Occupancy streamed(program.streamed_bytes);
  std::vector<std::vector<const Buffer*>> births(program.steps.size());
  std::vector<std::vector<const Buffer*>> deaths(program.steps.size());
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[i];
    const History& history = histories[i];
    if (buffer.bytes == 0) continue;
    if (buffer.space == Space::kWeights) weights.take(buffer);
    if (buffer.space == Space::kStreamed) streamed.take(buffer);
    if (buffer.space == Space::kState) state.take(buffer);
    if (buffer.space == Space::kOutput) require(history.written, buffer.name, "is never written");
    if (buffer.space != Space::kArena || history.first < 0) continue;
    require(history.fetch < history.last, buffer.name, "is fetched and never awaited");
    births[history.first].push_back(&buffer);
    deaths[history.last].push_back(&buffer);
  }

  Occupancy arena(program.arena_bytes);
  for (size_t step = 0; step < program.steps.size(); ++step) {
    for (const Buffer* buffer : births[step]) arena.take(*buffer);
    for (const Buffer* buffer : deaths[step]) arena.release(*buffer);
  }
}

}  // namespace tare::plan
