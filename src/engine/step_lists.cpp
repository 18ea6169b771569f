#include "engine/step_lists.h"

#include <algorithm>

#include "base/failure.h"
#include "engine/views.h"

namespace tare {

bool has_control(const Program& program) {
  return std::any_of(program.steps.begin(), program.steps.end(), is_control);
}

std::vector<StepList> step_lists(const Program& program) {
  std::vector<StepList> lists;
  std::vector<StepList> open;
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    const auto* call = std::get_if<ControlCall>(&program.steps[index].call);
    if (call == nullptr || call->kind == ControlCall::Kind::kMeasure) continue;
    if (call->kind == ControlCall::Kind::kBegin) {
      open.push_back({.begin = index, .repeats = call->times.highest() > 1});
      continue;
    }
    if (open.empty()) fail("step {} ends a list that has not begun", index);
    lists.push_back(open.back());
    lists.back().end = index;
    open.pop_back();
  }
  if (!open.empty()) fail("step {} begins a list that has no end", open.back().begin);
  return lists;
}

void SymbolWatch::add(int symbol) {
  const auto same = [&](const auto& entry) { return entry.first == symbol; };
  if (std::none_of(values_.begin(), values_.end(), same)) values_.emplace_back(symbol, 0);
}

void SymbolWatch::add(const Dim& dim) {
  for (const int symbol : dim.symbols()) add(symbol);
}

void SymbolWatch::add(std::span<const Dim> dims) {
  for (const Dim& dim : dims) add(dim);
}

void SymbolWatch::add(const View& view) {
  add(view.offset);
  add(view.shape);
  add(view.strides);
}

void SymbolWatch::add(const SymbolWatch& other) {
  for (const auto& entry : other.values_) add(entry.first);
}

bool SymbolWatch::changed(SymbolValues symbols) const {
  return !noted_ || std::any_of(values_.begin(), values_.end(), [&](const auto& entry) {
    return symbols[entry.first] != entry.second;
  });
}

void SymbolWatch::note(SymbolValues symbols) {
  for (auto& [symbol, value] : values_) value = symbols[symbol];
  noted_ = true;
}

bool Sequencer::checks_steps(const Program& program) {
  return !program.state_lengths.empty() || has_control(program);
}

Sequencer::Sequencer(const Program& program)
    : program_(program), has_control_(has_control(program)) {
  const std::vector<Step>& steps = program.steps;
  const int count = static_cast<int>(steps.size());
  if (!checks_steps(program)) {
    stretches_ = {{0, count}};
    return;
  }
  links_.resize(count);
  turns_.resize(count);
  checked_.resize(count);
  std::vector<int> loops(count + 1);  // how many more are open after each step
  for (const StepList& list : step_lists(program)) {
    links_[list.begin] = list.end;
    links_[list.end] = list.begin;
    loops[list.begin] = list.repeats ? 1 : 0;
    loops[list.end] = -loops[list.begin];
  }
  for (int index = 0, depth = 0; index < count; depth += loops[index++]) {
    for (const View& view : steps[index].views) {
      checked_[index].add(view);
      const Buffer& buffer = program.buffers[view.buffer];
      if (buffer.space == Space::kInput) checked_[index].add(program.inputs[buffer.offset].shape);
      if (buffer.space == Space::kOutput) checked_[index].add(program.outputs[buffer.offset].shape);
    }
    if (is_control(steps[index])) continue;
    if (index == 0 || is_control(steps[index - 1])) {
      links_[index] = static_cast<int>(stretches_.size());
      stretches_.push_back({index, index, depth > 0});
    }
    stretches_.back().end = index + 1;
  }
}

void Sequencer::run(const RunFrame& given, Runner& runner) {
  if (links_.empty()) return runner.run_stretch(0, given);
  RunFrame frame = given;
  if (has_control_) {
    std::copy(given.symbols.begin(), given.symbols.end(), given.decided.begin());
    frame.symbols = given.decided;
  }
  for (int index = 0; index < std::ssize(links_);) {
    if (is_control(program_.steps[index])) {
      index = follow(index, frame, runner);
      continue;
    }
    const Stretch& stretch = stretches_[links_[index]];
    check(stretch, frame.symbols);
    runner.run_stretch(links_[index], frame);
    index = stretch.end;
  }
  if (has_control_) check_ports(program_, frame.symbols);
}

void Sequencer::check(const Stretch& stretch, SymbolValues symbols) {
  for (int index = stretch.begin; index < stretch.end; ++index) {
    if (!checked_[index].changed(symbols)) continue;
    check_step(program_, program_.steps[index], symbols);
    checked_[index].note(symbols);
  }
}

// Gives the next step.
int Sequencer::follow(int index, const RunFrame& frame, Runner& runner) {
  const Step& step = program_.steps[index];
  const auto& call = std::get<ControlCall>(step.call);
  if (call.kind == ControlCall::Kind::kEnd) {
    ++turns_[links_[index]];
    return begin_turn(links_[index], frame, runner);
  }
  check({index, index + 1}, frame.symbols);
  if (call.kind == ControlCall::Kind::kBegin) {
    turns_[index] = 0;
    return begin_turn(index, frame, runner);
  }
  const int64_t value = runner.read_integer(step.views[0], frame);
  const Symbol& symbol = program_.symbols[call.symbol];
  if (value < symbol.min || value > symbol.max) {
    fail(
        "'{}': the data makes '{}' {}, and memory was planned for {} to {}. For more, build the "
        "engine with --bound.",
        step.name, symbol.name, value, symbol.min, symbol.max);
  }
  frame.decided[call.symbol] = value;
  check_requirements(call.requirements, frame.symbols);
  return index + 1;
}

int Sequencer::begin_turn(int begin, const RunFrame& frame, Runner& runner) {
  const Step& step = program_.steps[begin];
  const auto& call = std::get<ControlCall>(step.call);
  const int64_t turn = turns_[begin];
  if (turn >= call.times.at(frame.symbols) ||
      (!step.views.empty() && runner.read_integer(step.views[0], frame) == 0)) {
    return links_[begin] + 1;
  }
  if (call.symbol >= 0) {
    const int64_t last = program_.symbols[call.symbol].max;
    if (turn > last) {
      fail("'{}' would take more than {} turns. Build the engine with a larger --bound.", step.name,
           last + 1);
    }
    frame.decided[call.symbol] = turn;
  }
  check_requirements(call.requirements, frame.symbols);
  return begin + 1;
}

}  // namespace tare
