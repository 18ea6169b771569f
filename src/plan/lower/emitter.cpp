#include "plan/lower/emitter.h"

#include <algorithm>

namespace tare::plan {

Strided strided(const Held& held, const Need& need) {
  const Layout& layout = held.place.layout;
  Shape strides =
      held.constant ? dense_strides(held.shape) : tidy_strides(need, held, layout.strides);
  return {held, std::move(strides), alignment_of(held, layout), held.constant};
}

Held Emitter::allocate(const TensorType& tensor, const Format& format, std::string name) {
  const int buffer = plan_.add_buffer({.name = name, .bytes = bytes_of(tensor, format)});
  return {tensor, {buffer, lay_out(tensor, format)}, nullptr, std::move(name)};
}

Place Emitter::place_of(const Held& tensor) {
  if (!tensor.constant) return tensor.place;
  return {weights_.dense(tensor.constant, tensor.name), {dense_strides(tensor.shape)}};
}

bool Emitter::is_unborn(int buffer) const {
  return plan_.program.buffers[buffer].space == Space::kArena &&
         (buffer >= born_.size() || !born_[buffer]);
}

void Emitter::copy(const Held& from, const Held& to, const std::vector<std::string>& sources) {
  if (!from.constant && from.place == to.place) return;
  emit(copy_problem(strided(from, {}), strided(to, {})), {from, to}, "copy of " + from.name,
       sources);
}

void Emitter::control(ControlCall call, const Held* integer, std::string name, std::string tactic) {
  Step step{.name = std::move(name), .tactic = std::move(tactic), .call = std::move(call)};
  if (integer != nullptr) {
    const Place place = place_of(*integer);
    step.views = {{place.buffer, place.layout.offset * size_of(integer->type), integer->type}};
  }
  append(std::move(step), {node});
}

View Emitter::view_of(const Problem& problem, const Tactic& tactic, int index, const Held& tensor) {
  for (const PackedWeight& weight : tactic.weights) {
    if (weight.view != index) continue;
    return flat_view(weights_.packed(tensor.constant, weight, tensor.name), weight.bytes, false);
  }
  const Place& place = tensor.place;
  return {.buffer = tensor.constant ? weights_.dense(tensor.constant, tensor.name) : place.buffer,
          .offset = is_empty(tensor.shape) ? 0 : place.layout.offset * size_of(tensor.type),
          .type = tensor.type,
          .shape = tensor.shape,
          .strides = problem.view(index).strides,
          .written = index >= problem.output_view()};
}

void Emitter::emit(const Problem& problem, const std::vector<Held>& tensors, std::string name,
                   const std::vector<std::string>& sources) {
  if (std::all_of(problem.outputs.begin(), problem.outputs.end(),
                  [](const Strided& output) { return is_empty(output.shape); })) {
    return;
  }
  const auto& [tactic, rivals, could_expand] = chooser_.choose(problem);
  Step step{.name = std::move(name),
            .sources = sources,
            .tactic = tactic.name,
            .has_scratch = tactic.scratch_bytes > 0,
            .seconds = static_cast<float>(repeats * tactic.seconds),
            .flops = repeats * problem.flops(),
            .rivals = rivals};
  for (int i = 0; i < tensors.size(); ++i) {
    step.views.push_back(view_of(problem, tactic, i, tensors[i]));
  }
  if (step.has_scratch) {
    const int64_t bytes = tactic.scratch_bytes;
    const int buffer = plan_.add_buffer({.name = "scratch of " + step.name, .bytes = bytes});
    step.views.push_back(flat_view(buffer, bytes, true));
  }
  append(std::move(step), {node, tactic.call, tactic.may_overwrite, could_expand});
}

void Emitter::append(Step step, Plan::Origin origin) {
  born_.resize(plan_.program.buffers.size());
  for (const View& view : step.views) born_[view.buffer] = true;
  plan_.program.steps.push_back(std::move(step));
  plan_.origins.push_back(std::move(origin));
}

}  // namespace tare::plan
