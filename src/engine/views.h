// A program's views at given shapes: where they are, and whether they stay within their buffers.
// Nothing here allocates unless it fails.
#pragma once

#include <cstddef>

#include "engine/executor.h"

namespace tare {

// Bytes from the start of the view's space; for an input or output, from the start of that port.
int64_t offset_of(const Program& program, const View& view, SymbolValues symbols);

// `weights` is where the view's section starts: the resident weights, or for a view in
// Space::kStreamed a copy of the streamed ones.
std::byte* address_of(const Program& program, const View& view, const RunFrame& frame,
                      const std::byte* weights);

// Bytes from the view's start to the end of its last element; 0 if it is empty.
int64_t reach_of(const View& view, SymbolValues symbols);

// Whether all that the step writes, scratch aside, is empty.
bool is_skipped(const Step& step, SymbolValues symbols);

// Every symbol's largest value. This one allocates.
std::vector<int64_t> top_of_range(const Program& program);

inline bool is_writable(Space space) {
  return space == Space::kArena || space == Space::kOutput || space == Space::kState;
}

// Whether a view of it changes with a symbol that a run decides. Such views need not fit one
// another at the top of the range, and are checked only as they run.
bool depends_on_data(const Step& step);

// Each of these fails unless what it says holds.
void check_requirements(const std::vector<Requirement>& requirements, SymbolValues symbols);
// The program's requirements hold, and no output outgrows its memory.
void check_ports(const Program& program, SymbolValues symbols);
// The step is skipped, or its views lie within their buffers.
void check_step(const Program& program, const Step& step, SymbolValues symbols);
// The ports pass, and so do all steps, unless a Sequencer checks those as they run.
void check_views(const Program& program, SymbolValues symbols);

// A CPU's fetch may have three views: a table, the numbers of some of its rows as dense int64, and
// those rows, dense. It ends before the next step starts, and a number out of range fails the run.
inline bool fetches_rows(const Step& step) {
  return std::holds_alternative<FetchCall>(step.call) && step.views.size() == 3;
}

}  // namespace tare
