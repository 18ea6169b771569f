// Lifetimes and offsets for the buffers of a plan.
#pragma once

#include <vector>

#include "plan/lower/plan.h"
#include "plan/memory/placement.h"

namespace tare::plan {

// Sets each buffer's first and last step, and drops those that no step uses.
void mark_lifetimes(Plan& plan);

// Lets a step write over a tensor that dies in it, where its tactic allows. Marks lifetimes too.
void reuse_in_place(Plan& plan);

// The arena's buffers, in the program's order.
std::vector<Block> arena_blocks(const Program& program);

// Gives every buffer its offset, and the program its totals. `known` is a placement of
// arena_blocks() that stands unless a better one is found.
void assign_offsets(Program& program, const Placement& known);

}  // namespace tare::plan
