#include "report/engine/footprint.h"

#include <algorithm>

#include "report/engine/ledger_json.h"

namespace tare::report {
namespace {

bool is_fetch(const Step& step) { return std::holds_alternative<FetchCall>(step.call); }

// For each step, the one that it works for: itself, or the first that awaits it.
std::vector<int> clients_of(const std::vector<Step>& steps) {
  std::vector<int> clients(steps.size());
  int claimed = 0;
  for (int i = 0; i < steps.size(); ++i) {
    clients[i] = i;
    for (; claimed <= steps[i].awaits; ++claimed) {
      if (is_fetch(steps[claimed])) clients[claimed] = i;
    }
  }
  return clients;
}

std::string whole_shape(const View& view, const Buffer& buffer) {
  constexpr int64_t kPadding = 256;
  const Dims dims = dims_at_max(view.shape);
  double bytes = size_of(view.type);
  for (const int64_t extent : dims) bytes *= extent;
  const bool is_whole = bytes <= buffer.bytes && bytes + kPadding > buffer.bytes;
  const bool is_raw = view.type == DataType::kUint8 && dims.size() == 1;
  return is_whole && !is_raw ? fmt::format("{} {}", name_of(view.type), text(dims)) : "";
}

void find_owners(const Program& program, Footprint& footprint) {
  const std::vector<int> clients = clients_of(program.steps);
  for (int i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    for (const View& view : step.views) {
      if (footprint.owners[view.buffer] < 0) footprint.owners[view.buffer] = clients[i];
      std::string& shape = footprint.shapes[view.buffer];
      if (shape.empty()) shape = whole_shape(view, program.buffers[view.buffer]);
    }
    if (step.has_scratch)
      footprint.steps[i].scratch = program.buffers[step.views.back().buffer].bytes;
  }
}

void find_peak(const Program& program, Footprint& footprint) {
  std::vector<int64_t> changes(program.steps.size() + 1);
  for (const Buffer& buffer : program.buffers) {
    if (buffer.space != Space::kArena) continue;
    changes.at(buffer.first) += buffer.bytes;
    changes.at(buffer.last + 1) -= buffer.bytes;
  }
  int64_t alive = 0;
  for (int i = 0; i < program.steps.size(); ++i) {
    footprint.steps[i].alive = alive += changes[i];
    if (alive > footprint.steps[footprint.peak_step].alive) footprint.peak_step = i;
  }
}

}  // namespace

Footprint footprint_of(const Program& program) {
  Footprint footprint;
  footprint.steps.resize(program.steps.size());
  footprint.owners.assign(program.buffers.size(), -1);
  footprint.shapes.resize(program.buffers.size());
  find_owners(program, footprint);
  find_peak(program, footprint);

  Footprint::OfStep nobody;
  for (int i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[i];
    auto& owner = footprint.owners[i] < 0 ? nobody : footprint.steps[footprint.owners[i]];
    if (buffer.space == Space::kWeights || buffer.space == Space::kStreamed) {
      footprint.weights.push_back(i);
      (buffer.space == Space::kWeights ? owner.weights : owner.streamed) += buffer.bytes;
    } else if (buffer.space == Space::kArena && buffer.first <= footprint.peak_step &&
               footprint.peak_step <= buffer.last) {
      footprint.at_peak.push_back(i);
      owner.at_peak += buffer.bytes;
    }
  }
  for (std::vector<int>* list : {&footprint.at_peak, &footprint.weights}) {
    std::stable_sort(list->begin(), list->end(), [&](int a, int b) {
      return program.buffers[a].bytes > program.buffers[b].bytes;
    });
  }
  return footprint;
}

Stack parts_of(const Ledger& ledger, Ledger::Memory memory) {
  using enum Ledger::Part;
  Stack stack{std::string(word(memory))};
  for (const Ledger::Part part :
       {kWeights, kActivations, kIo, kPlatform, kCode, kStaging, kState}) {
    stack.amounts.push_back({std::string(word(part)), ledger.total(memory, part)});
  }
  return stack;
}

std::string precision_of(const Step& step) {
  if (is_fetch(step)) return {};
  for (const View& view : step.views) {
    if (view.written) return std::string(name_of(view.type));
  }
  return {};
}

}  // namespace tare::report
