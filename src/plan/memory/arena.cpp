#include "plan/memory/arena.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/step_lists.h"

namespace tare::plan {
namespace {

bool same_elements(const View& a, const View& b) {
  if (size_of(a.type) != size_of(b.type) || a.offset != b.offset || a.shape != b.shape)
    return false;
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] != 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

// Whether the step reads `buffer` only through views that `output` may overwrite.
bool may_take(const Step& step, const std::vector<int>& may_overwrite, const View& output,
              int buffer) {
  for (int i = 0; i < step.views.size(); ++i) {
    if (step.views[i].buffer != buffer) continue;
    const bool allowed = std::count(may_overwrite.begin(), may_overwrite.end(), i) > 0;
    if (!allowed || !same_elements(step.views[i], output)) return false;
  }
  return true;
}

int64_t pack(Program& program, Space space) {
  int64_t end = 0;
  for (Buffer& buffer : program.buffers) {
    if (buffer.space != space) continue;
    buffer.offset = round_up(end, buffer_alignment(program.target));
    end = buffer.offset + buffer.bytes;
  }
  return end;
}

}  // namespace

void mark_lifetimes(Plan& plan) {
  Program& program = plan.program;
  std::vector<bool> used(program.buffers.size());
  for (int index = 0; index < program.steps.size(); ++index) {
    for (const View& view : program.steps[index].views) {
      Buffer& buffer = program.buffers[view.buffer];
      if (!used[view.buffer]) buffer.first = index;
      used[view.buffer] = true;
      buffer.last = index;
    }
  }

  // What a loop shares with the steps around it must last through all of its turns.
  for (const auto [begin, end, repeats] : step_lists(program)) {
    for (int index = begin; repeats && index < end; ++index) {
      for (const View& view : program.steps[index].views) {
        Buffer& buffer = program.buffers[view.buffer];
        if (buffer.first > begin && buffer.last < end) continue;
        buffer.first = std::min(buffer.first, begin);
        buffer.last = std::max(buffer.last, end);
      }
    }
  }

  std::vector<Buffer> buffers = std::exchange(program.buffers, {});
  auto writers = std::exchange(plan.writers, {});
  std::vector<int> numbers(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const bool is_port = buffers[i].space == Space::kInput || buffers[i].space == Space::kOutput;
    if (!used[i] && !is_port && buffers[i].space != Space::kState) continue;
    numbers[i] = plan.add_buffer(std::move(buffers[i]), std::move(writers[i]));
  }
  for (Step& step : program.steps) {
    for (View& view : step.views) view.buffer = numbers[view.buffer];
  }
}

void reuse_in_place(Plan& plan) {
  mark_lifetimes(plan);
  std::vector<Buffer>& buffers = plan.program.buffers;
  std::vector<int> host(buffers.size());  // the buffer that each has moved into
  std::iota(host.begin(), host.end(), 0);
  for (int index = 0; index < plan.program.steps.size(); ++index) {
    Step& step = plan.program.steps[index];
    for (View& view : step.views) view.buffer = host[view.buffer];
    if (is_control(step)) continue;
    View& output = *std::find_if(step.views.begin(), step.views.end(),
                                 [](const View& view) { return view.written; });
    const Buffer& born = buffers[output.buffer];
    if (born.space != Space::kArena || born.first != index) continue;
    const std::vector<int>& may_overwrite = plan.origins[index].may_overwrite;
    for (int candidate : may_overwrite) {
      const int number = step.views[candidate].buffer;
      Buffer& dying = buffers[number];
      if (dying.space != Space::kArena || dying.last != index || dying.bytes != born.bytes)
        continue;
      if (!may_take(step, may_overwrite, output, number)) continue;
      dying.last = born.last;
      host[output.buffer] = number;
      for (View& view : step.views) view.buffer = host[view.buffer];
      break;
    }
  }
  mark_lifetimes(plan);
}

std::vector<Block> arena_blocks(const Program& program) {
  std::vector<Block> blocks;
  for (const Buffer& buffer : program.buffers) {
    if (buffer.space != Space::kArena) continue;
    blocks.push_back(
        {buffer.first, buffer.last, round_up(buffer.bytes, buffer_alignment(program.target))});
  }
  return blocks;
}

void assign_offsets(Program& program, const Placement& known) {
  const Placement fresh = place_blocks(arena_blocks(program), Effort::kFull);
  const Placement& placement = fresh.bytes < known.bytes ? fresh : known;
  auto offset = placement.offsets.begin();
  for (Buffer& buffer : program.buffers) {
    if (buffer.space == Space::kArena) buffer.offset = *offset++;
  }
  program.arena_bytes = placement.bytes;
  program.arena_lower_bound = fresh.lower_bound;
  program.weight_bytes = pack(program, Space::kWeights);
  program.streamed_bytes = pack(program, Space::kStreamed);
}

}  // namespace tare::plan
